package agent

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/fetchagent/fetchagent/internal/client/statedb"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// BenchmarkIntake takes in one reply of 10,000 tasks, each with an input and an output of its own.
func BenchmarkIntake(b *testing.B) {
	const tasks = 10_000
	var body []byte
	for range b.N {
		b.StopTimer()
		r := newRig(b, jobs(1, 0), testproject.Options{})
		r.intercept(func(w http.ResponseWriter, req *http.Request, project http.Handler) {
			if body != nil {
				_, _ = io.Copy(io.Discard, req.Body)
			} else {
				b.StopTimer()
				one := httptest.NewRecorder()
				project.ServeHTTP(one, req)
				body = multiplied(b, one.Body.String(), tasks)
				b.StartTimer()
			}
			_, _ = w.Write(body)
		})
		a, err := Open(b.Context(), r.Options)
		if err != nil {
			b.Fatal(err)
		}
		b.StartTimer()
		_, err = a.Fetch(b.Context(), forceOrder)
		b.StopTimer()
		info, statErr := os.Stat(filepath.Join(r.Dir, statedb.FileName))
		if held := len(a.engine.Tasks()); err != nil || statErr != nil || held != tasks || a.Close() != nil {
			b.Fatal(held, err, statErr)
		}
		b.ReportMetric(float64(info.Size())/(1<<20), "state-MB")
	}
}

func multiplied(b *testing.B, text string, tasks int) []byte {
	r, err := wire.ParseReply(text)
	if err != nil {
		b.Fatal(err)
	}
	in, out := r.Files[len(r.Files)-2], r.Files[len(r.Files)-1]
	for i := 1; i < tasks; i++ {
		workunit, result, name := r.Workunits[0], r.Results[0], fmt.Sprint("job_", i)
		workunit.Name, result.Name, result.Workunit, in.Name, out.Name = name, name+"_0", name, name+"_in", name+"_0_out"
		workunit.Inputs, result.Outputs = []wire.FileRef{{Name: in.Name, OpenName: "in"}, workunit.Inputs[1]}, []wire.FileRef{{Name: out.Name, OpenName: "out"}}
		r.Workunits, r.Results, r.Files = append(r.Workunits, workunit), append(r.Results, result), append(r.Files, in, out)
	}
	return r.Encode()
}

package testproject

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/boinc/codesign"
	"github.com/fetchagent/fetchagent/internal/testproject/demoapp"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// TableName is the input that all tasks share. It is sticky, and offered gzipped.
const TableName = "table.txt"

var table = sync.OnceValues(func() (plain, gzipped []byte) {
	for n := range 4000 {
		plain = fmt.Appendf(plain, "%d %d\n", n, n*n)
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(plain) // a buffer cannot fail
	_ = w.Close()
	return plain, packed.Bytes()
})

func outputName(task string) string { return task + "_out" }

// input is made once, so that a resent task gets the same one.
func (p *Project) input(t selection.Task) []byte {
	name := t.Workunit + "_in"
	if _, made := p.downloads[name]; !made {
		p.downloads[name] = []byte(t.Workunit + "\n")
		if makeInput := p.options.Apps[t.Version.App].Input; makeInput != nil {
			p.downloads[name] = makeInput(t)
		}
	}
	return p.downloads[name]
}

// offer makes a file available, and describes it.
func (p *Project) offer(base, name string, content []byte) wire.File {
	p.downloads[name] = content
	return wire.File{
		Name: name, URLs: []string{base + downloadPath + url.PathEscape(name)},
		Size: int64(len(content)), MD5: codesign.Sum(content),
	}
}

func (p *Project) addFiles(reply *wire.Reply, base string) {
	for i := range reply.AppVersions {
		reply.Files = append(reply.Files, p.addProgram(&reply.AppVersions[i], base))
	}
	if len(reply.Results) == 0 {
		return
	}
	plain, gzipped := table()
	shared, packed := p.offer(base, TableName, plain), p.offer(base, TableName+".gz", gzipped)
	shared.Sticky, shared.GzippedURLs, shared.GzippedSize = true, packed.URLs, packed.Size
	reply.Files = append(reply.Files, shared)

	// The model writes a workunit for each result, in the same order.
	for i := range reply.Results {
		t, _ := p.model.Task(reply.Results[i].Name)
		in := p.offer(base, t.Workunit+"_in", p.input(t))
		out := wire.File{Name: outputName(t.Name), URLs: []string{base + uploadPath}, MaxSize: maxFileBytes}
		out.Certificate = p.uploadKey.Certify(out.Name, out.MaxSize)
		reply.Files = append(reply.Files, in, out)
		reply.Workunits[i].Inputs = []wire.FileRef{{Name: in.Name, OpenName: demoapp.InputName}, {Name: TableName, OpenName: "table"}}
		reply.Results[i].Outputs = []wire.FileRef{{Name: out.Name, OpenName: demoapp.OutputName}}
	}
}

func (p *Project) addProgram(v *wire.AppVersion, base string) wire.File {
	app := p.options.Apps[v.App]
	name := strings.TrimSuffix(fmt.Sprintf("%s_%d_%s__%s", v.App, v.VersionNum, v.Platform, v.PlanClass), "__") + app.Suffix
	program := p.offer(base, name, app.Program)
	program.Executable, program.Signature = true, p.codeKey.Sign(app.Program)
	v.APIVersion, v.Files = demoapp.APIVersion, []wire.FileRef{{Name: name, MainProgram: true}}
	if app.isDemo {
		// It takes none of a plan class's arguments.
		if v.Cmdline = ""; v.GPURAM > 0 {
			v.Cmdline = demoapp.NeedArgs(v.GPURAM)
		}
	}
	return program
}

func (p *Project) serveDownload(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	content, ok := p.downloads[r.PathValue("name")]
	p.mu.Unlock()
	if !ok {
		http.NotFound(w, r)
		return
	}
	deliver(w, p.fault(Downloading), func(w http.ResponseWriter) {
		w.Header().Set("Content-Type", "application/octet-stream")
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	})
}

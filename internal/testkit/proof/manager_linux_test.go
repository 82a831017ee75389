//go:build peers

package proof

import (
	"bufio"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/boinc/guirpc"
	"github.com/fetchagent/fetchagent/internal/testkit/peertest"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/internal/testproject/demoapp"
)

// viewer asks what a Manager does with its Tasks tab open, and all tasks shown.
type viewer struct {
	tb   testing.TB
	conn net.Conn
	in   *bufio.Reader
	// seen is the number of the last message.
	seen string
}

func (v *viewer) ask(request string) string {
	_, err := fmt.Fprintf(v.conn, "<%s>\n%s\n</%[1]s>\n%[3]c", guirpc.RequestRoot, request, guirpc.EndOfMessage)
	check(v.tb, err)
	reply, err := v.in.ReadString(guirpc.EndOfMessage)
	check(v.tb, err)
	return reply
}

// poll returns the number of tasks shown.
func (v *viewer) poll() int {
	v.ask("<get_cc_status/>")
	if messages := v.ask("<get_messages>\n<seqno>" + v.seen + "</seqno>\n</get_messages>"); strings.Contains(messages, "<seqno>") {
		v.seen, _, _ = strings.Cut(messages[strings.LastIndex(messages, "<seqno>")+len("<seqno>"):], "<")
	}
	v.ask("<get_project_status/>")
	return strings.Count(v.ask("<get_results>\n<active_only>0</active_only>\n</get_results>"), "<result>")
}

func BenchmarkPeerManager(b *testing.B) {
	if !peertest.BenchmarkInNamespace(b) {
		return
	}
	const tasks, seconds = 1000, 120
	both := contenders(b, func() *testproject.Project {
		return testproject.StartFor(b, queue(1, selection.Job{FLOP: 3e12, FLOPBound: 1e16, MemoryMB: 50, DiskMB: 1, DelaySeconds: 365 * 86400}), testproject.Options{
			Job:        func(selection.Task) demoapp.Job { return demoapp.Job{Seconds: 3600} },
			OnExchange: func(x testproject.Exchange) { multiply(x.Reply, tasks) },
		})
	})
	for i, c := range both {
		c.guiPort = fmt.Sprint(31416 + i)
		c.launch()
	}
	var viewers []*viewer
	for _, c := range both {
		c.settle()
		conn, err := net.Dial("tcp", "127.0.0.1:"+c.guiPort)
		check(b, err)
		defer conn.Close()
		viewers = append(viewers, &viewer{b, conn, bufio.NewReader(conn), "0"})
	}
	before, ticks := make([]time.Duration, len(both)), time.Tick(time.Second)
	var began time.Time
	for second := -10; second < seconds; second++ {
		for i, c := range both {
			if second == 0 {
				before[i], began = c.cpuTime(), time.Now()
			}
			if shown := viewers[i].poll(); shown != tasks {
				b.Fatalf("%s shows %d tasks:\n%s", c.name, shown, c.output())
			}
		}
		<-ticks
	}
	for i, c := range both {
		b.ReportMetric(1000*(c.cpuTime()-before[i]).Seconds()/time.Since(began).Seconds(), c.name+"-cpu-ms/s")
		b.ReportMetric(c.megabytes("Pss"), c.name+"-MB")
	}
}

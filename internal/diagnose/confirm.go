package diagnose

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/boinc/guirpc"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/stock/change"
)

// Outcome is what became of a change once it was written.
type Outcome struct {
	// Running says that a client runs in the directory, and Reread that it read its files again.
	Running, Reread bool
	// Err is why it could not be asked to.
	Err error
	// Confirmed lists the settings that the client shows to be in force, and
	// Unconfirmed those that it should and does not.
	Confirmed, Unconfirmed []Setting
	// Complaints are the alerts that it logged while reading.
	Complaints []string
	// Restart names the tags and files that it reads only when it starts.
	Restart []string
	// Lingering names the apps whose usage was removed. The client keeps the old
	// one until the project next sends the app's version.
	Lingering []string
}

// Setting is one thing that a change asks of the client.
type Setting struct {
	Exclusion *appconfig.Exclusion
	App       string
	GPUUsage  float64
}

// Took reports whether a running client has taken the change, as far as it can without a restart.
func (o Outcome) Took() bool { return !o.Running || o.Reread && len(o.Unconfirmed) == 0 }

// Confirm has the client read files that were changed, and checks in its own
// log and state that it took them.
func Confirm(ctx context.Context, t Target, dir *stock.Dir, files []change.File) (o Outcome) {
	conn, running, err := t.Connect(ctx, dir.Host.CPID)
	if o.Running, o.Err = running, err; !running {
		return o
	}
	c := confirmer{Outcome: &o, dir: dir}
	if conn != nil {
		defer conn.Close()
		o.Err = stock.Explain(c.reread(ctx, conn))
	}
	for _, f := range files {
		switch filepath.Base(f.Path) {
		case appconfig.ClientConfigFile:
			c.checkClientConfig(ctx, conn, f)
		case appconfig.AppConfigFile:
			c.checkAppConfig(ctx, conn, f)
		case appconfig.AppInfoFile:
			o.Restart = append(o.Restart, appconfig.AppInfoFile)
		}
	}
	return o
}

type confirmer struct {
	*Outcome
	dir      *stock.Dir
	messages []guirpc.Message
}

func (c *confirmer) reread(ctx context.Context, conn *guirpc.Conn) error {
	password, err := stock.Password(c.dir.Path)
	if err != nil {
		return err
	}
	if err := conn.Authorize(ctx, password); err != nil {
		return err
	}
	if c.messages, err = conn.Reread(ctx); err != nil {
		return err
	}
	c.Reread = true
	for _, m := range c.messages {
		if m.Alert() {
			c.Complaints = append(c.Complaints, m.Text)
		}
	}
	return nil
}

func (c *confirmer) note(s Setting, inForce bool) {
	switch {
	case !c.Reread:
	case inForce:
		c.Confirmed = append(c.Confirmed, s)
	default:
		c.Unconfirmed = append(c.Unconfirmed, s)
	}
}

// echo is the line that the client logs for an exclusion.
func echo(x appconfig.Exclusion) string {
	device := "all"
	if x.Device != nil {
		device = strconv.Itoa(*x.Device)
	}
	return fmt.Sprintf("Config: excluded GPU.  Type: %s.  App: %s.  Device: %s", cmp.Or(x.Type, "all"), cmp.Or(x.App, "all"), device)
}

func (c *confirmer) checkClientConfig(ctx context.Context, conn *guirpc.Conn, f change.File) {
	// Both contents have been read within the limits before.
	old, _ := appconfig.ReadClientConfig(f.Before)
	now, _ := appconfig.ReadClientConfig(f.After)
	before, after := old.Stock, now.Stock
	lacks := func(config appconfig.ClientConfig, x appconfig.Exclusion) bool {
		return !slices.ContainsFunc(config.Exclusions, func(y appconfig.Exclusion) bool { return y.URL == x.URL && echo(y) == echo(x) })
	}
	for _, x := range after.Exclusions {
		if p := c.dir.Project(x.URL); p != nil && lacks(before, x) {
			c.note(Setting{Exclusion: &x}, slices.ContainsFunc(c.messages, func(m guirpc.Message) bool {
				return m.Text == echo(x) && (m.Project == p.Name || appconfig.SameProject(m.Project, p.URL))
			}))
		}
	}
	restart := func(name string, changed bool) {
		if changed {
			c.Restart = append(c.Restart, name)
		}
	}
	restart("use_all_gpus", before.UseAllGPUs != after.UseAllGPUs)
	restart("no_gpus", before.NoGPUs != after.NoGPUs)
	restart("no_opencl", before.NoOpenCL != after.NoOpenCL)
	restart("ignored devices", !maps.EqualFunc(before.Ignored, after.Ignored, slices.Equal))
	restart("coproc", !slices.Equal(before.Coprocs, after.Coprocs))
	// Tasks that were once excluded from every card stay marked so.
	if c.Reread && slices.ContainsFunc(before.Exclusions, func(x appconfig.Exclusion) bool { return lacks(after, x) }) {
		tasks, _ := conn.Tasks(ctx, false)
		restart("the lifting of an exclusion from every card", slices.ContainsFunc(tasks, func(t guirpc.Task) bool { return t.GPUMissing }))
	}
}

func (c *confirmer) checkAppConfig(ctx context.Context, conn *guirpc.Conn, f change.File) {
	old, _ := appconfig.ReadAppConfig(f.Before)
	now, _ := appconfig.ReadAppConfig(f.After)
	for _, a := range old.Stock.Apps {
		if a.GPUs > 0 && now.Stock.App(a.Name).GPUs == 0 {
			c.Lingering = append(c.Lingering, a.Name)
		}
	}
	if !c.Reread {
		return
	}
	text, err := conn.State(ctx)
	state := new(stock.State)
	if err == nil {
		state, err = stock.ParseState(text)
	}
	if err != nil {
		c.Err = err
		return
	}
	for _, p := range state.Projects {
		if !strings.EqualFold(filepath.Base(stock.FilesOf("", p.URL).Dir), filepath.Base(filepath.Dir(f.Path))) {
			continue
		}
		for _, v := range p.Versions {
			usage, _ := now.Stock.Apply(v.App, v.PlanClass, appconfig.Usage{GPUs: v.GPUs(), CPUs: v.CPUs})
			s := Setting{App: v.App, GPUUsage: usage.GPUs}
			if set := now.Stock.App(v.App).GPUs; v.GPUs() > 0 && set > 0 && set != old.Stock.App(v.App).GPUs && !slices.Contains(c.Confirmed, s) {
				c.note(s, math.Abs(usage.GPUs-v.GPUs()) < 1e-5)
			}
		}
	}
}

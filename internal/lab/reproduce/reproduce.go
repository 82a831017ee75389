// Package reproduce makes, from the files that someone has posted, a host and the project folders that fit them.
package reproduce

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/boinc/schedlog"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/diagnose/posted"
	"github.com/fetchagent/fetchagent/internal/lab/explain"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// usualPlatform is taken where no file names one.
const usualPlatform = "x86_64-pc-linux-gnu"

// Case is a host and its projects, as files.
type Case struct {
	// Files has them by path, with slashes. None holds a key or a project's URL.
	Files    map[string][]byte
	Host     probe.Host
	Projects []Project
	// Guesses says what the posted files did not tell.
	Guesses []string
}

// Project is one of a case's.
type Project struct {
	Folder, Name string
	Versions     int
}

// source is what was posted of one project.
type source struct {
	explain.Evidence
	url       string
	jobs      map[string]selection.Job // by app
	appConfig string
}

// Make fails if no file describes a host, unless one is given.
func Make(set *posted.Set, host *probe.Host) (c *Case, err error) {
	c = &Case{Files: map[string][]byte{}}
	if host != nil {
		c.Host = *host
	} else if c.Host, err = set.Host(); err != nil {
		return nil, err
	}
	sources, err := sourcesOf(set)
	if err != nil {
		return nil, err
	}
	for _, s := range sources {
		for _, reply := range s.Replies {
			for _, v := range reply.AppVersions {
				c.Host.System.Platform = cmp.Or(c.Host.System.Platform, v.Platform)
			}
		}
	}
	if c.Host.System.Platform == "" {
		c.Host.System.Platform, c.Guesses = usualPlatform, append(c.Guesses, "No file names the platform, so it is "+usualPlatform+".")
	}
	if c.Host.About != "" {
		c.Guesses = append(c.Guesses, c.Host.About)
	}
	if c.Files[diagnose.ProfileFile], err = c.Host.Profile(); err != nil {
		return nil, err
	}
	for i, s := range sources {
		s.Platform = c.Host.System.Platform
		c.add(s, strings.TrimSuffix(fmt.Sprint("project-", i+1), "-1"))
	}
	c.Guesses = append(c.Guesses, "A project's plan classes, quota and limits are not public. Those in the folder are guessed from what was posted; edit them to fit what you know.")
	return c, nil
}

func sourcesOf(set *posted.Set) (all []*source, err error) {
	of := func(url string) *source {
		i := slices.IndexFunc(all, func(s *source) bool {
			return url == "" || url == stock.UnknownProject || s.url == "" || appconfig.SameProject(s.url, url)
		})
		if i < 0 {
			i, all = len(all), append(all, &source{url: url, jobs: map[string]selection.Job{}})
		}
		return all[i]
	}
	projects, replied := set.Projects(), map[string]*source{}
	for _, f := range set.Of(posted.Reply) {
		reply, err := wire.ParseReply(f.Text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", f.Name, err)
		}
		s := of(reply.MasterURL)
		s.Replies, replied[f.Name] = append(s.Replies, reply), s
		for _, w := range reply.Workunits {
			s.jobs[w.App] = selection.Job{FLOP: w.FLOP, MemoryMB: w.MemoryBound / (1 << 20), DiskMB: w.DiskBound / (1 << 20)}
		}
	}
	for _, p := range projects {
		of(p.URL).addHeld(p)
	}
	for _, f := range set.Of(posted.Request) {
		reply, _ := set.ReplyTo(f)
		if request, err := wire.ParseRequest(f.Text); err == nil && (replied[reply.Name] != nil || len(all) <= 1) {
			cmp.Or(replied[reply.Name], of("")).Request = request
		}
	}
	for _, f := range set.Of(posted.ProjectConfig) {
		config, err := wire.ParseProjectConfig(f.Text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", f.Name, err)
		}
		of(config.MasterURL).Config = config
	}
	for _, f := range set.Files {
		switch {
		case f.Kind == posted.ServerLog:
			of("").Served = schedlog.Parse(f.Text)
		case f.Kind == posted.AppConfig, f.Kind == posted.InPlace && path.Base(f.Name) == appconfig.AppConfigFile:
			of(posted.OwnerOf(f, projects)).appConfig = f.Text
		}
	}
	of("") // a host alone gets a project with the server's built-in classes
	return all, nil
}

// addHeld takes what the state says of a project as one more reply.
func (s *source) addHeld(p *stock.Project) {
	reply := &wire.Reply{ProjectName: p.Name}
	for _, v := range p.Versions {
		reply.AppVersions = append(reply.AppVersions, *v)
	}
	s.Replies = append(s.Replies, reply)
	for _, t := range p.Tasks {
		job := s.jobs[t.App]
		if job.FLOP, job.MemoryMB = t.FLOP, t.Memory/(1<<20); t.Received > 0 && t.Deadline > t.Received {
			job.DelaySeconds = t.Deadline - t.Received
		}
		s.jobs[t.App] = job
	}
}

func (c *Case) add(s *source, folder string) {
	const jobs = 1000
	p, _ := explain.Guess(s.Evidence)
	explain.Settle(p, s.Evidence, c.Host)
	for i, a := range p.Apps {
		p.Jobs[i] = selection.Jobs{App: a.Name, Count: jobs, Job: s.jobs[a.Name]}
	}
	p.Config.Name = cmp.Or(p.Config.Name, "Posted Project")
	for name, content := range folderOf(p) {
		c.Files[folder+"/"+name] = content
	}
	if s.appConfig != "" {
		c.Files[folder+"/"+appconfig.AppConfigFile] = []byte(s.appConfig)
	}
	c.Projects = append(c.Projects, Project{folder, p.Config.Name, len(p.Versions)})
}

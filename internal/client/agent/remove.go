package agent

import "errors"

// remove deletes some of a project's files outside the lock, after those that it was
// told to delete before. It is called under the lock, and so is then, which may be nil.
func (a *Agent) remove(url string, do func() error, then func()) {
	before, done := a.removals[url], make(chan struct{})
	a.removals[url] = done
	a.removing.Go(func() {
		defer close(done)
		if before != nil {
			<-before
		}
		if err := do(); err != nil {
			a.logOf(url).Warn("cannot clean up", "project", url, "error", err)
		}
		a.read(func(float64) {
			if then != nil {
				then()
			}
			if a.removals[url] == done {
				delete(a.removals, url)
			}
		})
	})
}

// afterRemovals is [Agent.update] for an event that may need a project's files
// again, and so must not come while any are being deleted.
func (a *Agent) afterRemovals(url string, event func(now float64)) error {
	for {
		var busy chan struct{}
		err := a.update(func(now float64) {
			if busy = a.removals[url]; busy == nil {
				event(now)
			}
		})
		if busy == nil {
			return err
		}
		<-busy
	}
}

func (a *Agent) discard(url string, names []string) error {
	dir, err := a.files.Project(url)
	if err != nil {
		return err
	}
	for _, name := range names {
		err = errors.Join(err, dir.Discard(name))
	}
	return err
}

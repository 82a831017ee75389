package runner

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/fetchagent/fetchagent/internal/boinc/appipc"
	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/internal/client/store"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// The server's database holds trickle messages of up to 256 KB.
const maxTrickleBytes = 256 << 10

// named returns what follows a prefix in the names of the slot's files.
func (j *job) named(prefix string) (rests []string) {
	entries, _ := fs.ReadDir(j.slot.FS(), ".") // what cannot be listed now is found next time
	for _, entry := range entries {
		if rest, ok := strings.CutPrefix(entry.Name(), prefix); ok {
			rests = append(rests, rest)
		}
	}
	return rests
}

func (p *Process) forwardFiles(handle func(Event)) {
	p.forwardTrickles(handle)
	requested := p.named(appipc.UploadRequestPrefix)
	for _, ref := range p.task.Result.Outputs {
		same := func(f wire.File) bool { return f.Name == ref.Name }
		var sent, asked bool
		p.whileRunning(func() { sent, asked = slices.ContainsFunc(p.record.Sent, same), slices.ContainsFunc(p.asked, same) })
		if !slices.Contains(requested, openName(ref)) || asked {
			continue
		}
		if sent { // by a run that was killed before it heard so
			_ = p.UploadStatus(ref.Name, 0)
			continue
		}
		file, err := p.collect(ref)
		if failure, ok := errors.AsType[*Failure](err); ok {
			_ = p.UploadStatus(ref.Name, failure.ExitStatus) // else the request stays, and is met again
		} else if err == nil {
			p.whileRunning(func() { p.asked = append(p.asked, file) })
			handle(Event{Kind: WantsUpload, File: file})
		}
	}
}

// forwardTrickles moves a message aside before handling it and deletes it
// after, so that neither the application's next one nor a kill can lose it.
func (j *job) forwardTrickles(handle func(Event)) {
	forward := func() {
		if text, err := j.tail(trickleFile, maxTrickleBytes); err == nil {
			handle(Event{Kind: TrickledUp, Trickle: wire.Trickle(fmt.Sprintf("<result_name>%s</result_name>\n<time>%d</time>\n%s",
				boincxml.Escape(j.task.Result.Name), time.Now().Unix(), text))})
			_ = j.slot.Delete(trickleFile) // at worst it is sent twice
		}
	}
	forward()
	if j.slot.Rename(appipc.TrickleUpFile, trickleFile) == nil {
		forward()
	}
}

// UploadStatus tells the application how the upload that it asked for has
// ended: 0 for success, or else a status such as [boinc.ExitUploadFailed].
func (p *Process) UploadStatus(file string, status int) (err error) {
	p.whileRunning(func() {
		for _, ref := range p.task.Result.Outputs {
			if ref.Name != file {
				continue
			}
			if status == 0 {
				if err = p.retire(file); err != nil {
					return
				}
			}
			if err = p.slot.Replace(appipc.UploadStatusPrefix+openName(ref), fmt.Appendf(nil, "<status>%d</status>\n", status)); err == nil {
				p.uploadStatus, err = true, p.slot.Delete(appipc.UploadRequestPrefix+openName(ref))
			}
		}
	})
	return err
}

// TrickleDown leaves a project's message for the task that it names, running
// or not. A message for a task that has no slot is dropped.
func (r *Runner) TrickleDown(project string, message wire.Trickle) error {
	doc, err := boincxml.Parse(string(message), "")
	if err != nil {
		return err
	}
	owner, sent, body := store.Owner{Project: project}, time.Now().Unix(), string(message)
	// The header comes first, and the application's own text may use the same tags.
	for e := range doc.Root.Children() {
		if e.Name == "result_name" && owner.Task == "" {
			owner.Task, body = e.Text(), doc.Source[e.End:]
			continue
		}
		if seconds, ok := e.Float(); ok && e.Name == "time" {
			sent, body = int64(seconds), doc.Source[e.End:]
		}
		break
	}
	slot := r.store.FindSlot(owner)
	if slot == nil {
		return nil
	}
	for slot.Has(fmt.Sprint(appipc.TrickleDownPrefix, sent)) {
		sent++
	}
	if err := slot.WriteFile(fmt.Sprint(appipc.TrickleDownPrefix, sent), []byte(strings.TrimSpace(body)+"\n"), store.FileMode); err != nil {
		return err
	}
	if running, ok := r.running.Load(owner); ok {
		p := running.(*Process)
		p.whileRunning(func() { p.trickleDown = true })
	}
	return nil
}

package eventlog

import (
	"cmp"
	"strings"
	"time"
)

// readInContext settles the events whose meaning lies in those before them.
func (l *Log) readInContext() {
	var started, daemon, fetching, httpError *Line
	for i := range l.Lines {
		line := &l.Lines[i]
		// With http_debug the library's words come first, and say more than "transient HTTP error".
		cause := func(otherwise string) string {
			if httpError != nil && line.Time.Sub(httpError.Time) <= replyTime && httpError.Project == cmp.Or(line.Project, httpError.Project) {
				return httpError.Args[0]
			}
			return otherwise
		}
		switch line.Kind {
		case ClientStarted:
			started, daemon, fetching = line, nil, nil
		case Daemon:
			daemon = line
		// Old clients do not add that a Windows service has no GPUs.
		case NoGPUs:
			if daemon != nil && started != nil && strings.HasPrefix(started.Args[1], "windows") {
				daemon.Kind = ServiceWithoutGPUs
			}
		case HTTPError:
			httpError = line
		case Attaching, MasterFetching:
			fetching = line
		case RequestFailed, MasterFailed:
			line.Args[0], fetching = cause(line.Args[0]), nil
		case UploadFailed, DownloadFailed:
			line.Args[1], fetching = cause(line.Args[1]), nil
		case MasterFetched, RequestSent, ManagerContacted:
			fetching = nil
		// Most clients say no more than this when a project's first page does not come.
		case CommunicationFailed:
			const timeLimit = 10 * time.Minute // twice the client's
			if fetching != nil && line.Time.Sub(fetching.Time) <= timeLimit {
				if fetching.Kind = MasterFailed; fetching.Project == "" {
					fetching.Kind = AttachFailed
				}
				fetching.Args[0], fetching = cause("Project communication failed"), nil
			}
		}
	}
}

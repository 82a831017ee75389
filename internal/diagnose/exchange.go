package diagnose

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/stock/history"
	"github.com/fetchagent/fetchagent/internal/text/textfile"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// MaxExchangeBytes is the largest request or reply that is read.
const MaxExchangeBytes = 256 * textfile.MB

// Exchange is what a project's request and reply files hold. Either may be nil:
// the client rewrites them in place, and a failed request leaves no reply.
type Exchange struct {
	Request *wire.Request
	Reply   *wire.Reply
	// Paired is set when the reply answers that request, as far as their contents tell.
	Paired bool
	// Asked and Answered are the files' times, which mean nothing in a copy.
	Asked, Answered time.Time
	Digest          string
	// Key is the request's, and is here only to be kept out of what is shown.
	Key wire.Secret
}

// ReadExchange reads the request, the reply, and the request again: if that is
// unchanged, no new exchange began in between.
func ReadExchange(files stock.Files) (*Exchange, error) {
	request, asked, requestErr := readStamped(files.Request)
	reply, answered, replyErr := readStamped(files.Reply)
	again, askedAgain, _ := readStamped(files.Request)
	if requestErr != nil && replyErr != nil {
		return nil, replyErr
	}
	x := &Exchange{Asked: asked, Answered: answered, Digest: fmt.Sprintf("%.8x", sha256.Sum256([]byte(request+reply)))}
	if r, err := wire.ParseRequest(request); err == nil {
		x.Key, r.Authenticator, x.Request = r.Authenticator, "", r
	}
	if r, err := wire.ParseReply(reply); err == nil {
		for i := range r.Messages {
			// Some servers quote the key that they refuse.
			r.Messages[i].Raw = wire.Redact(r.Messages[i].Raw, x.Key)
		}
		x.Reply = r
	}
	x.Paired = x.Request != nil && x.Reply != nil && again == request && askedAgain.Equal(asked) && x.acksOnlyReported()
	if errors.Is(requestErr, os.ErrNotExist) {
		requestErr = nil
	}
	return x, cmp.Or(requestErr, replyErr)
}

func readStamped(path string) (text string, modified time.Time, err error) {
	if text, err = textfile.Read(path, MaxExchangeBytes); err != nil {
		return "", modified, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return "", modified, err
	}
	return text, info.ModTime(), nil
}

func (x *Exchange) acksOnlyReported() bool {
	reported := map[string]bool{}
	for _, r := range x.Request.Reports {
		reported[r.Name] = true
	}
	return !slices.ContainsFunc(x.Reply.Acks, func(ack wire.Named) bool { return !reported[ack.Name] })
}

// Needs returns the GPU memory that the reply states, whichever request it answers.
func (x *Exchange) Needs(project string) (needs []history.Need) {
	if x == nil || x.Reply == nil {
		return nil
	}
	for _, v := range x.Reply.AppVersions {
		if v.GPURAM > 0 && v.GPUs() > 0 {
			needs = append(needs, history.Need{
				Project: project, App: v.App, PlanClass: v.PlanClass, Version: v.VersionNum, Type: v.Resource().Type(), Bytes: v.GPURAM,
			})
		}
	}
	return needs
}

package schedclient

import (
	"fmt"
	"net/http"
	"net/url"
	"time"
)

// Cause is the kind of an [Error].
type Cause string

// The ways in which a request fails.
const (
	Unreachable Cause = "unreachable"  // no connection, or a bad certificate
	Broken      Cause = "broken"       // the connection was reset or closed early
	Stalled     Cause = "stalled"      // the server went silent
	HTTPStatus  Cause = "http-status"  // a status other than 200
	BadRedirect Cause = "bad-redirect" // a redirect that is not safe to follow
	BadBody     Cause = "bad-body"     // not what was asked for, or past a limit
)

// Error is a request that brought no usable answer. It holds no secret.
type Error struct {
	Cause Cause
	URL   string // without its query
	// Status and RetryAfter are set for [HTTPStatus].
	Status     int
	RetryAfter time.Duration
	// Delivered means that the server may have acted on the request, so that
	// tasks may have been lost with the reply.
	Delivered bool
	// Stranger is the host that a [BadRedirect] led to, if [Client.Trusted] would have let it be followed.
	Stranger string
	Err      error
}

func (e *Error) Error() string {
	switch e.Cause {
	case Unreachable:
		return fmt.Sprintf("cannot reach %s: %v", e.URL, e.Err)
	case Broken:
		return fmt.Sprintf("the reply from %s was cut off, as the connection was closed or reset: %v", e.URL, e.Err)
	case Stalled:
		return fmt.Sprintf("%s stalled and timed out: %v", e.URL, e.Err)
	case HTTPStatus:
		text := fmt.Sprintf("%s answered HTTP %d %s", e.URL, e.Status, http.StatusText(e.Status))
		if e.RetryAfter > 0 {
			text += fmt.Sprintf(" and asks for a wait of %v", e.RetryAfter.Round(time.Second))
		}
		return text
	case BadRedirect:
		return fmt.Sprintf("refused a redirect from %s: %v", e.URL, e.Err)
	}
	return fmt.Sprintf("refused the reply from %s: %v", e.URL, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

func badRedirect(to *url.URL, why string) *Error {
	return &Error{Cause: BadRedirect, Err: fmt.Errorf("it leads to %s, %s", public(to), why)}
}

// public leaves out the parts of an address that can hold credentials.
func public(u *url.URL) string {
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
}

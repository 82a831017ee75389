package acctmgr

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/boinc/codesign"
	"github.com/fetchagent/fetchagent/schedclient"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Refusal is a reply of which nothing is obeyed.
type Refusal struct {
	// Number is BOINC's for the cause.
	Number int
	Why    string
}

func (r *Refusal) Error() string { return r.Why }

// BOINC's numbers for errors.
const (
	errNetwork     = -113
	errUnreadable  = -112
	errNotFound    = -136
	errSignature   = -120
	errBadUserName = -188
	errBadEmail    = -205
	errBadPassword = -206
	errOther       = -1
)

// ErrorNumber returns BOINC's number for why a contact failed, or 0 if it did not.
func ErrorNumber(err error) int {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal.Number
	}
	failure, ok := errors.AsType[*schedclient.Error](err)
	switch {
	case err == nil:
		return 0
	case !ok:
		return errOther
	case failure.Cause == schedclient.BadBody:
		return errUnreadable
	}
	return errNetwork
}

// Order is what is done about one project.
type Order struct {
	wire.Account
	// Project is the URL under which it is attached, or is to be.
	Project string
	New     bool
	// NewKey, if set, is the key to use from now on. OwnKey is as in [Project].
	NewKey wire.Secret
	OwnKey bool
}

// Verdict is what is obeyed of a reply.
type Verdict struct {
	Orders []Order
	// Refused says what is not, and why.
	Refused []string
}

// Judge checks a reply against the pinned key, which is "" before the first. The error is a [*Refusal].
// With barred set, no project is attached, for that reason.
func Judge(reply *wire.ManagerReply, pinnedKey string, projects []Project, barred string) (v Verdict, err error) {
	if err := refusalIn(reply); err != nil {
		return v, err
	}
	key, err := signingKey(reply.SigningKey, pinnedKey)
	if err != nil {
		return v, &Refusal{errSignature, err.Error()}
	}
	v.Refused = slices.Clone(reply.Unreadable)
	for _, account := range reply.Accounts {
		order, err := judge(account, key, projects, barred)
		switch {
		case err != nil:
			v.Refused = append(v.Refused, fmt.Sprintf("%s %v", cmp.Or(account.URL, "An account without a URL"), err))
		case order == nil:
		case slices.ContainsFunc(v.Orders, func(o Order) bool { return sameDirectory(o.Project, order.Project) }):
			v.Refused = append(v.Refused, order.Project+" is listed twice, and only its first entry counts")
		default:
			v.Orders = append(v.Orders, *order)
		}
	}
	return v, nil
}

func sameDirectory(a, b string) bool { return boinc.ProjectDirName(a) == boinc.ProjectDirName(b) }

func refusalIn(reply *wire.ManagerReply) error {
	text := cmp.Or(reply.ErrorMessage, reply.Error)
	if text == "" && reply.ErrorNum == 0 {
		return nil
	}
	known := map[int]string{
		errNotFound: "it has no such account", errBadUserName: "it has no account of that name",
		errBadEmail: "it has no account with that e-mail address", errBadPassword: "the password is wrong",
	}
	why := cmp.Or(text, known[reply.ErrorNum], fmt.Sprint("error ", reply.ErrorNum))
	return &Refusal{cmp.Or(reply.ErrorNum, errOther), fmt.Sprintf("the account manager refused the request: %s", why)}
}

func signingKey(offered, pinned string) (*codesign.Key, error) {
	if offered == "" {
		return nil, errors.New("the account manager sent no signing key, so none of its orders is obeyed")
	}
	key, err := codesign.ParseKey(offered)
	if err != nil {
		return nil, fmt.Errorf("the account manager's signing key cannot be read, so none of its orders is obeyed: %w", err)
	}
	if old, err := codesign.ParseKey(pinned); pinned != "" && (err != nil || old.String() != key.String()) {
		return nil, errors.New("the account manager's signing key is not the one that it first sent, so none of its orders is obeyed")
	}
	return key, nil
}

// judge returns nil for an account that calls for nothing.
func judge(a wire.Account, key *codesign.Key, projects []Project, barred string) (*Order, error) {
	url, urlErr := schedclient.MasterURL(a.URL)
	var p *Project
	named := func(p Project) bool { return appconfig.SameProject(p.URL, url) || appconfig.SameProject(p.Master, url) }
	if i := slices.IndexFunc(projects, named); i >= 0 {
		p = &projects[i]
	}
	leaves := a.Detach || a.DetachWhenDone != nil && *a.DetachWhenDone
	switch {
	case urlErr != nil:
		return nil, fmt.Errorf("is not attached: %w", urlErr)
	case p == nil && leaves, p != nil && (p.Detaching || a.Detach && !p.Managed):
		return nil, nil
	case p != nil && p.Managed:
		// Managers do not sign what they tell a host to leave, and this project is theirs already.
		return keyed(a, p), nil
	}
	signed := key.Verify(codesign.Sum([]byte(a.URL)), a.Signature) == nil
	switch {
	case !signed && p != nil:
		return nil, errors.New("stays yours alone: its address is not signed with the manager's key")
	case !signed:
		return nil, errors.New("is not attached: its address is not signed with the manager's key")
	case p != nil:
		return keyed(a, p), nil
	case barred != "":
		return nil, errors.New("is not attached: " + barred)
	case a.Key == "":
		return nil, errors.New("is not attached: no account key came with it")
	case slices.ContainsFunc(projects, func(p Project) bool { return sameDirectory(p.URL, url) }):
		return nil, errors.New("is not attached: it would share its directory with another project")
	}
	return &Order{Account: a, Project: url, New: true, NewKey: a.Key}, nil
}

// keyed keeps the account that a project has. Only a weak key gives way to another, as it changes with the password.
func keyed(a wire.Account, p *Project) *Order {
	weak := func(key wire.Secret) bool { return strings.Contains(string(key), "_") }
	o := &Order{Account: a, Project: p.URL}
	switch {
	case a.Key == p.Key:
	case weak(a.Key) && weak(p.Key):
		o.NewKey = a.Key
	default:
		o.OwnKey = p.OwnKey || !p.Managed
	}
	return o
}

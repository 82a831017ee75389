package testproject

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/internal/boinc/codesign"
	"github.com/fetchagent/fetchagent/internal/text/textfile"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// ManagerPath is where a project plays an account manager, below its master URL.
const ManagerPath = "manager/"

const managerName = "Test Manager"

// ManagerOptions say how the account manager answers. With the zero value, it attaches hosts to its own project.
type ManagerOptions struct {
	// Orders returns each reply. A name, a signing key or a signature that it lacks is filled in.
	// An account without a URL stands for this project, and has its key.
	Orders func(*wire.ManagerRequest) (*wire.ManagerReply, error)
	// OnExchange, if set, is told of each request. Calls do not overlap.
	OnExchange func(ManagerExchange)
}

// ManagerExchange is one request to the account manager, and its reply.
type ManagerExchange struct {
	Text    string // of the request
	Request *wire.ManagerRequest
	Reply   *wire.ManagerReply
}

// manager is safe for concurrent use.
type manager struct {
	ManagerOptions
	project *Project
	signer  *codesign.Signer

	mu        sync.Mutex
	hosts     int
	exchanges []ManagerExchange
}

func (p *Project) playManager(o ManagerOptions) error {
	signer, err := codesign.NewSigner()
	p.manager = &manager{ManagerOptions: o, project: p, signer: signer}
	p.mux.HandleFunc("GET /"+ManagerPath+"{$}", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, "<!DOCTYPE html>\n<title>%s</title>\n<p>An account manager for tests.</p>\n", managerName)
	})
	p.mux.HandleFunc("/"+ManagerPath+"get_project_config.php", func(w http.ResponseWriter, _ *http.Request) {
		writeXML(w, (&wire.ProjectConfig{Name: managerName, AccountManager: true}).Encode())
	})
	p.mux.HandleFunc("POST /"+ManagerPath+"rpc.php", p.manager.serve)
	return err
}

// ManagerExchanges returns the last thousand requests to the account manager, oldest first.
func (p *Project) ManagerExchanges() []ManagerExchange {
	p.manager.mu.Lock()
	defer p.manager.mu.Unlock()
	return slices.Clone(p.manager.exchanges)
}

func (m *manager) serve(w http.ResponseWriter, r *http.Request) {
	var x ManagerExchange
	var err error
	if x.Text, err = textfile.Decode(r.Body, wire.MaxBytes); err == nil {
		// Real managers read with strict parsers.
		err = xml.Unmarshal([]byte(x.Text), new(struct{}))
	}
	if err == nil {
		x.Request, err = wire.ParseManagerRequest(x.Text)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if err != nil {
		x.Reply = &wire.ManagerReply{ErrorNum: -112, ErrorMessage: "can't parse request: " + err.Error()}
	} else if x.Reply, err = m.answer(x.Request, baseURL(r)); err != nil {
		x.Reply = &wire.ManagerReply{ErrorNum: -1, ErrorMessage: err.Error()}
	}
	if m.exchanges = append(m.exchanges[max(len(m.exchanges)+1-keptExchanges, 0):], x); m.OnExchange != nil {
		m.OnExchange(x)
	}
	writeXML(w, x.Reply.Encode())
}

func (m *manager) answer(req *wire.ManagerRequest, base string) (*wire.ManagerReply, error) {
	reply := wire.ManagerReply{Accounts: []wire.Account{{}}}
	if m.Orders != nil {
		given, err := m.Orders(req)
		if err != nil {
			return nil, err
		}
		reply = *given
		reply.Accounts = slices.Clone(given.Accounts)
	}
	if !m.admits(req, reply.Authenticator) {
		return &wire.ManagerReply{ErrorNum: -206}, nil
	}
	reply.Name, reply.SigningKey = cmp.Or(reply.Name, managerName), cmp.Or(reply.SigningKey, m.signer.Key().String())
	if reply.Opaque == "" && boincxml.Unescape(req.Opaque) == "" {
		m.hosts++
		reply.Opaque = fmt.Sprintf("<host_id>%d</host_id>", m.hosts)
	}
	for i := range reply.Accounts {
		a := &reply.Accounts[i]
		if a.URL == "" {
			a.URL, a.Key = base, cmp.Or(a.Key, m.project.source.User.Key, AnyKey)
		}
		a.Signature = cmp.Or(a.Signature, m.signer.Sign([]byte(a.URL)))
	}
	return &reply, nil
}

// admits checks the login as account lookup does, or the authenticator that the replies give.
func (m *manager) admits(req *wire.ManagerRequest, authenticator wire.Secret) bool {
	only := strings.ToLower(m.project.options.Email)
	if req.Authenticator != "" {
		return only == "" || req.Authenticator == authenticator
	}
	return only == "" || strings.ToLower(req.Login) == only && string(req.PasswordHash) == codesign.Sum([]byte(m.project.options.Password+only))
}

package testproject

import (
	"cmp"
	"fmt"
	"html"
	"net/http"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/internal/boinc/codesign"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// AnyKey is the key that account lookup gives where the catalog names none,
// and so accepts all.
const AnyKey wire.Secret = "00000000000000000000000000000001"

func (p *Project) name() string { return cmp.Or(p.source.Config.Name, "Test Project") }

const masterPage = `<!DOCTYPE html>
<html lang="en">
<head>
<title>%[1]s</title>
<!-- <scheduler>%[2]s</scheduler> -->
<link rel="boinc_scheduler" href="%[2]s">
</head>
<body><h1>%[1]s</h1><p>A test project. Attach a BOINC client to this address.</p></body>
</html>
`

func (p *Project) serveMasterPage(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	fmt.Fprintf(w, masterPage, html.EscapeString(p.name()), html.EscapeString(baseURL(r)+schedulerPath))
}

func writeXML(w http.ResponseWriter, body []byte) {
	w.Header().Set("Content-Type", "text/xml")
	_, _ = w.Write(body) // a client that has left needs no answer
}

func (p *Project) serveConfig(w http.ResponseWriter, r *http.Request) {
	config := wire.ProjectConfig{Name: p.name(), MasterURL: baseURL(r), WebRPCBase: baseURL(r)}
	retired := map[string]bool{}
	for _, a := range p.source.Apps {
		retired[a.Name] = a.Deprecated
	}
	for _, v := range p.source.Versions {
		offered := wire.OfferedPlatform{Name: v.Platform, Title: v.Platform, PlanClass: v.PlanClass}
		if !v.Deprecated && !retired[v.App] && !slices.Contains(config.Platforms, offered) {
			config.Platforms = append(config.Platforms, offered)
		}
	}
	writeXML(w, config.Encode())
}

func (p *Project) serveLookup(w http.ResponseWriter, r *http.Request) {
	type failure struct {
		Number  int    `boinc:"error_num"`
		Message string `boinc:"error_msg"`
	}
	type account struct {
		Key wire.Secret `boinc:"authenticator"`
	}
	email, only := strings.ToLower(r.FormValue("email_addr")), strings.ToLower(p.options.Email)
	switch {
	case email == "" || only != "" && email != only:
		writeXML(w, boincxml.Encode("error", &failure{-136, "Not found"}))
	case only != "" && r.FormValue("passwd_hash") != codesign.Sum([]byte(p.options.Password+only)):
		writeXML(w, boincxml.Encode("error", &failure{-206, "Invalid password"}))
	default:
		writeXML(w, boincxml.Encode("account_out", &account{cmp.Or(p.source.User.Key, AnyKey)}))
	}
}

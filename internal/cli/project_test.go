package cli

import (
	"net/http"
	"net/http/httptest"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/fetchagent/fetchagent/internal/testproject"
)

// cmdProject is `project`: it starts the demo project, at $URL, with the account
// vol@example.org and the password "pass word". $PROXY serves it under any name.
// It plays an account manager at ${URL}manager/.
func cmdProject(ts *testscript.TestScript, _ bool, _ []string) {
	p, err := testproject.Start(testproject.Demo(), testproject.Options{Email: "vol@example.org", Password: "pass word", Manager: &testproject.ManagerOptions{}})
	ts.Check(err)
	ts.Defer(p.Close)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Host = p.URL[len("http://") : len(p.URL)-1]
		p.ServeHTTP(w, r)
	}))
	ts.Defer(proxy.Close)
	ts.Setenv("URL", p.URL)
	ts.Setenv("PROXY", proxy.URL)
}

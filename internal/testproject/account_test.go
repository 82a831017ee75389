package testproject

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

func TestFolderGivesPreferencesAndOrders(t *testing.T) {
	folder := fstest.MapFS{
		"global_prefs.xml": {Data: []byte("\ufeff<global_preferences>\r\n<max_ncpus_pct>50</max_ncpus_pct>\r\n</global_preferences>"), ModTime: time.Unix(1234, 0)},
		OrdersFile:         {Data: []byte("<acct_mgr_reply><account><resource_share>5</resource_share><suspend/></account></acct_mgr_reply>")},
	}
	if got, err := ReadPreferences(folder); got != "<mod_time>1234</mod_time>\n<max_ncpus_pct>50</max_ncpus_pct>" {
		t.Errorf("%q, %v", got, err)
	}
	if got, err := ReadOrders(folder); err != nil || *got.Accounts[0].Share != 5 || !*got.Accounts[0].Suspend {
		t.Errorf("%+v, %v", got, err)
	}
	folder[OrdersFile].Data = []byte("<acct_mgr_reply><repeat_sec>soon</repeat_sec></acct_mgr_reply>")
	if _, err := ReadOrders(folder); err == nil || !strings.Contains(err.Error(), `acct_mgr_reply.xml: <repeat_sec> is "soon"`) {
		t.Error(err)
	}
}

func TestManagerRefusesWhatIsNotXML(t *testing.T) {
	p, err := New(Demo(), Options{Manager: &ManagerOptions{}})
	if err != nil {
		t.Fatal(err)
	}
	for name, accounts := range map[string]int{"R&amp;D": 1, "R&D": 0} {
		body, answer := "<acct_mgr_request><name>"+name+"</name></acct_mgr_request>", httptest.NewRecorder()
		p.ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "http://127.0.0.1/manager/rpc.php", strings.NewReader(body)))
		if reply, err := wire.ParseManagerReply(answer.Body.String()); err != nil || len(reply.Accounts) != accounts {
			t.Errorf("%s: %s", name, answer.Body)
		}
	}
}

package rules

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/fetch/audit"
	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// auditConstants returns the values of the string constants in a file of package audit.
func auditConstants(t *testing.T, file string) (values []string) {
	t.Helper()
	parsed, err := parser.ParseFile(token.NewFileSet(), filepath.Join(sharedtest.Root(t), "fetch", "audit", file), nil, 0)
	if err != nil {
		t.Fatal(err)
	}
	ast.Inspect(parsed, func(n ast.Node) bool {
		if spec, ok := n.(*ast.ValueSpec); ok && spec.Type != nil && len(spec.Values) == 1 {
			if literal, ok := spec.Values[0].(*ast.BasicLit); ok {
				values = append(values, strings.Trim(literal.Value, `"`))
			}
		}
		return true
	})
	if len(values) == 0 {
		t.Fatal("no constants in", file)
	}
	return values
}

func TestEveryAuditCodeIsWordedAndDocumented(t *testing.T) {
	manual := sharedtest.Read(t, sharedtest.Root(t), "docs", "findings.md")
	for _, code := range auditConstants(t, "finding.go") {
		if auditWording[finding.Code(code)] == nil || !strings.Contains(manual, "`"+code+"`") {
			t.Errorf("%s has no wording, or is not in docs/findings.md", code)
		}
	}
	for _, reason := range auditConstants(t, "cause.go") {
		f := audit.Finding{Code: audit.SlowerVersion, Causes: []audit.Cause{{Reason: audit.Reason(reason)}}}
		if reason != string(audit.UnderstatedMemory) && AuditFindings([]audit.Finding{f})[0].Fix == "" {
			t.Errorf("%s has no cure", reason)
		}
	}
}

func TestRecordedFindingsAreWorded(t *testing.T) {
	host, err := probe.Builtin("three-vendors")
	if err != nil {
		t.Fatal(err)
	}
	check := func(t *testing.T, dir string) {
		request, _ := wire.ParseRequest(sharedtest.Read(t, dir, "request.xml"))
		reply, err := wire.ParseReply(sharedtest.Read(t, dir, "reply.xml"))
		if err != nil {
			t.Fatal(err)
		}
		project, err := selection.LoadDir(filepath.Join(dir, "project"))
		if err != nil {
			t.Fatal(err)
		}
		// A host that is not the request's brings out the findings about cards.
		for _, x := range []audit.Exchange{{}, {Project: project}, {Project: project, Host: &host}, {Project: project, Host: &host, Ours: true}} {
			x.Request, x.Reply = request, reply
			for _, f := range AuditFindings(audit.Check(x).Findings) {
				if !strings.HasSuffix(f.Message, ".") || f.Fix == "" || strings.Contains(f.Message+f.Fix, "%!") || strings.Contains(f.Message, "()") {
					t.Errorf("%+v", f)
				}
			}
		}
	}
	sharedtest.Each(t, "recordings/scheduler/named/*", check)
	t.Run("random", func(t *testing.T) {
		sharedtest.Glob(t, filepath.Join(sharedtest.Unpack(t, "recordings/scheduler/random.tar.gz"), "*"), check)
	})
}

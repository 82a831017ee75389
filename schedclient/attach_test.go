package schedclient

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
)

func TestMasterURL(t *testing.T) {
	for typed, want := range map[string]string{
		" Project.Example/alpha ":                     "https://project.example/alpha/",
		"HTTPS://project.example:443/alpha/index.php": "https://project.example/alpha/",
		"http://project.example":                      "http://project.example/",
		"127.0.0.1:8080/p//":                          "http://127.0.0.1:8080/p/",
		"[::1]:80":                                    "http://[::1]/",
		"ftp://project.example/":                      "",
		"https://":                                    "",
		"https://me:secret@project.example/":          "",
		"https://project.example/?auth=secret":        "",
		"a secret":                                    "",
	} {
		got, err := MasterURL(typed)
		if got != want || (err == nil) != (want != "") || err != nil && strings.Contains(err.Error(), "secret") {
			t.Errorf("MasterURL(%q) = %q, %v; want %q", typed, got, err, want)
		}
	}
}

func TestSchedulersOnPage(t *testing.T) {
	got := schedulersOn(`<!-- <scheduler> http://a.example/cgi?x=1&amp;y </scheduler> --><scheduler>file:///etc</scheduler>
		<link href='/cgi' rel=boinc_scheduler><link rel="boinc_scheduler" href="http://a.example/cgi?x=1&y"/>
		<link rel="stylesheet" href="a.css"><link rel="boinc_scheduler">`, "https://b.example/p/")
	if want := []string{"https://b.example/cgi", "http://a.example/cgi?x=1&y"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestPublishedMasterPages(t *testing.T) {
	for name, want := range map[string]int{"seti-bare.html": 1, "casathome.html": 2, "odlk1.html": 1} {
		page := sharedtest.Read(t, sharedtest.Full(t, "field-files/master_page"), name)
		if got := schedulersOn(page, "https://project.example/"); len(got) != want || !strings.HasSuffix(got[0], "_cgi/cgi") {
			t.Errorf("%s: got %q, want %d", name, got, want)
		}
	}
}

func TestPageWithoutScheduler(t *testing.T) {
	_, failure := call(t, &Client{}, serve(t, says("<html>Welcome")))
	if failure == nil || failure.Delivered || !strings.Contains(failure.Error(), "names no scheduler") {
		t.Errorf("got %v", failure)
	}
}

func TestLookupAccount(t *testing.T) {
	recorded := sharedtest.Read(t, sharedtest.Sample(t, "recordings/lifecycle/http/02-lookup-account.reply"))
	const stockHash = "5f9b0ab6c0b9ae6d3aa1bf35d2730093" // what the stock client sent
	master := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.FormValue("email_addr") == "broken@example.org":
			w.WriteHeader(http.StatusInternalServerError)
		case r.FormValue("email_addr") != "vol@example.org":
			fmt.Fprint(w, "<error><error_num>-136</error_num></error>")
		case r.FormValue("passwd_hash") != stockHash:
			fmt.Fprint(w, "<error><error_num>-206</error_num></error>")
		default:
			fmt.Fprint(w, recorded)
		}
	})
	var c Client
	if key, err := c.LookupAccount(t.Context(), master, nil, " Vol@Example.org", "madeup-pass"); key != "502b5feefd9bb380662804f8276fbbbd" {
		t.Errorf("got another key, or %v", err)
	}
	if _, err := c.LookupAccount(t.Context(), master, nil, "vol@example.org", "guess"); !errors.Is(err, ErrWrongPassword) {
		t.Errorf("wrong password: %v", err)
	}
	if _, err := c.LookupAccount(t.Context(), master, nil, "who@example.org", "x"); !errors.Is(err, ErrNoAccount) {
		t.Errorf("unknown address: %v", err)
	}
	if _, err := c.LookupAccount(t.Context(), master, nil, "broken@example.org", "x"); err == nil || strings.Contains(err.Error(), "passwd_hash") {
		t.Errorf("server error: %v", err)
	}
}

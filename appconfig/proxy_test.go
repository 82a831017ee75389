package appconfig

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestProxyAsPeopleTypeIt(t *testing.T) {
	for tags, want := range map[string]string{
		"use_http_proxy=1": "<nil>",
		"http_server_name=proxy http_server_port=3128 socks_server_name=s":   "http://proxy:3128",
		"http_server_name=http://proxy:8080/ http_server_port=80":            "http://proxy:8080",
		"http_server_name=::1 http_server_port=8 http_user_name=a@b":         "http://a%40b:@[::1]:8",
		"socks_server_name=s socks5_user_name=me socks5_user_passwd=hunter2": "socks5://me:hunter2@s:1080",
		"http_server_name=proxy http_server_port=70000":                      "must be from 1 to 65535",
		"http_server_name=me:hunter2@:x":                                     "is not a host name",
	} {
		var content string
		for tag := range strings.FieldsSeq(tags) {
			name, value, _ := strings.Cut(tag, "=")
			content += "<" + name + ">" + value + "</" + name + ">"
		}
		file := []byte("<cc_config><options><proxy_info>" + content + "</proxy_info></options></cc_config>")
		r, err := ReadClientConfig(file)
		if err != nil {
			t.Fatal(err)
		}
		if u, err := r.Meant.Proxy.URL(); err == nil && fmt.Sprint(u) != want || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("%s: %v, %v", tags, u, err)
		}
		if report, _ := Check(KindClientConfig, file, Host{}); strings.Contains(fmt.Sprint(report.Settings(), r.Values), "passwd hunter2") {
			t.Errorf("%s: the password is listed", tags)
		}
	}
	got := Proxy{NoProxy: "LocalHost, https://a.example:8443/boinc/;*.lan\n::1,"}.Direct()
	if !slices.Equal(got, []string{"localhost", "a.example", ".lan", "::1"}) {
		t.Errorf("direct: %q", got)
	}
}

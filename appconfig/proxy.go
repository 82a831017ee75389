package appconfig

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"unicode"
)

// Proxy is the proxy_info of cc_config.xml. As for the stock client, a server's name is enough to turn it on.
type Proxy struct {
	HTTPServer    string `boinc:"http_server_name"`
	HTTPPort      int    `boinc:"http_server_port"`
	HTTPUser      string `boinc:"http_user_name"`
	HTTPPassword  string `boinc:"http_user_passwd"`
	SOCKSServer   string `boinc:"socks_server_name"`
	SOCKSPort     int    `boinc:"socks_server_port"`
	SOCKSUser     string `boinc:"socks5_user_name"`
	SOCKSPassword string `boinc:"socks5_user_passwd"`
	NoProxy       string `boinc:"no_proxy"`
}

// URL returns the proxy to use, the HTTP one if both are named, or nil.
func (p Proxy) URL() (*url.URL, error) {
	scheme, server, port, user, password := "http", p.HTTPServer, p.HTTPPort, p.HTTPUser, p.HTTPPassword
	if server == "" {
		scheme, server, port, user, password = "socks5", p.SOCKSServer, p.SOCKSPort, p.SOCKSUser, p.SOCKSPassword
	}
	if server == "" {
		return nil, nil //nolint:nilnil // as [net/http.Transport.Proxy] has it
	}
	u, err := pasted(scheme, server)
	if err != nil || u.Hostname() == "" {
		return nil, errors.New("the server of <proxy_info> is not a host name or address") // not quoted, as it may hold a password
	}
	if port < 0 || port > 65535 {
		return nil, fmt.Errorf("the port of <proxy_info> is %d, and must be from 1 to 65535", port)
	}
	if u.Port() == "" {
		const usual = 1080 // what the stock client's library assumes
		u.Host = net.JoinHostPort(u.Hostname(), strconv.Itoa(cmp.Or(port, usual)))
	}
	if u.Path = ""; user != "" {
		u.User = url.UserPassword(user, password)
	}
	return u, nil
}

// Direct returns the hosts of no_proxy, in lower case. One that begins with a dot stands for a domain.
func (p Proxy) Direct() (hosts []string) {
	for entry := range strings.FieldsFuncSeq(strings.ToLower(p.NoProxy), func(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) }) {
		if u, err := pasted("http", entry); err == nil {
			hosts = append(hosts, strings.TrimPrefix(u.Hostname(), "*"))
		}
	}
	return hosts
}

// pasted reads a host that may have come with its scheme, port and path.
func pasted(scheme, text string) (*url.URL, error) {
	if strings.Contains(text, ":") && net.ParseIP(text) != nil {
		text = "[" + text + "]"
	}
	if !strings.Contains(text, "://") {
		text = scheme + "://" + text
	}
	return url.Parse(text)
}

package schedclient

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"
)

// site returns what the servers of one owner have in common: the registrable domain. An
// address or a bare name has none, and there another port may be anybody's server.
func site(u *url.URL) string {
	name := strings.TrimSuffix(hostname(u), ".")
	if _, err := netip.ParseAddr(name); err != nil {
		if domain, err := publicsuffix.EffectiveTLDPlusOne(strings.TrimPrefix(name, "www.")); err == nil {
			return domain
		}
	}
	return net.JoinHostPort(strings.TrimPrefix(name, "www."), cmp.Or(u.Port(), defaultPorts[u.Scheme]))
}

// trusts reports whether what is meant for some addresses may be sent to u.
func (c *Client) trusts(addresses []string, u *url.URL) bool {
	for _, address := range addresses {
		own, err := url.Parse(address)
		if err == nil && (site(own) == site(u) || own.Scheme == "http" && u.Scheme == "https" && hostname(own) == hostname(u)) {
			return true
		}
	}
	return slices.ContainsFunc(c.Trusted, func(host string) bool {
		return strings.EqualFold(host, u.Host) || strings.EqualFold(host, u.Hostname())
	})
}

// MayMove reports whether a project that names another address as its own is believed.
func (c *Client) MayMove(from, to string) bool {
	old, err1 := url.Parse(from)
	next, err2 := url.Parse(to)
	return err1 == nil && err2 == nil && (hostname(old) == hostname(next) || c.trusts([]string{from}, next))
}

// SecureHost returns the host and port of an https address, and else "".
func SecureHost(address string) string {
	if u, err := url.Parse(address); err == nil && u.Scheme == "https" {
		return u.Host
	}
	return ""
}

// Secured returns an http address as https, for a project that has been reached so at secureHost.
func Secured(address, secureHost string) string {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" || secureHost == "" {
		return address
	}
	if u.Scheme, u.Host = "https", strings.TrimSuffix(u.Host, ":80"); hostname(u) == hostname(&url.URL{Host: secureHost}) {
		u.Host = secureHost
	}
	return u.String()
}

// Safest leaves out the schedulers without https if there are others. A project
// that has been reached by https is not believed that it has none.
func Safest(schedulers []string, secureHost string) []string {
	list := slices.DeleteFunc(slices.Clone(schedulers), func(address string) bool { return SecureHost(address) == "" })
	if len(list) > 0 {
		return list
	}
	for _, address := range schedulers {
		list = append(list, Secured(address, secureHost))
	}
	return list
}

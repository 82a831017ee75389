// Package loopback serves HTTP to this machine and to no other.
package loopback

import (
	"context"
	"fmt"
	"net"
	"net/http"

	"github.com/fetchagent/fetchagent/schedclient"
)

// Check refuses an address that other machines could reach.
func Check(address string) error {
	if _, _, err := net.SplitHostPort(address); err != nil {
		return fmt.Errorf("%q is not a host and port, such as 127.0.0.1:8080", address)
	}
	if !schedclient.IsLoopback("http://" + address) {
		return fmt.Errorf("%s is not a loopback address, such as 127.0.0.1:8080; nothing here asks for a password, so only this machine is served", address)
	}
	return nil
}

// Listen listens on an address that passes [Check], and returns its URL.
func Listen(address string) (l net.Listener, url string, err error) {
	if err := Check(address); err != nil {
		return nil, "", err
	}
	if l, err = new(net.ListenConfig).Listen(context.Background(), "tcp", address); err != nil {
		return nil, "", err
	}
	return l, "http://" + l.Addr().String() + "/", nil
}

// Only answers under a loopback name alone, which keeps out web pages that
// have pointed a name of their own at this machine.
func Only(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !schedclient.IsLoopback("http://" + r.Host + "/") {
			http.Error(w, "this server answers only as localhost or a loopback address", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

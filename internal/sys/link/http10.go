package link

import (
	"bytes"
	"context"
	"net"
	"net/http"
)

// downgraded returns a transport that speaks HTTP/1.0 where a proxy can read it. With one
// request to a connection and a stated length, only the version tells that from what net/http writes.
func downgraded(base *http.Transport) *http.Transport {
	t := base.Clone()
	t.DisableKeepAlives, t.Protocols, t.TLSClientConfig = true, new(http.Protocols), nil
	t.Protocols.SetHTTP1(true)
	t.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := base.DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &oldConn{Conn: conn}, nil
	}
	return t
}

type oldConn struct {
	net.Conn
	asked bool // before the request, there may be a SOCKS proxy's greeting
}

func (c *oldConn) Write(p []byte) (int, error) {
	if line, _, _ := bytes.Cut(p, []byte("\r\n")); !c.asked && bytes.HasSuffix(line, []byte(" HTTP/1.1")) {
		c.asked, p = true, bytes.Clone(p)
		p[len(line)-1] = '0'
	}
	return c.Conn.Write(p)
}

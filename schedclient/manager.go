package schedclient

import (
	"context"

	"github.com/fetchagent/fetchagent/internal/text/textfile"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// maxManagerReplyBytes holds about a thousand projects.
const maxManagerReplyBytes = 1 * textfile.MB

// CallManager makes one request to an account manager. The error is an [*Error]; a refusal is an ordinary reply.
func (c *Client) CallManager(ctx context.Context, managerURL string, req *wire.ManagerRequest) (*wire.ManagerReply, error) {
	address := managerURL + "rpc.php"
	got, failure := c.do(ctx, request{url: address, post: req.Encode(), limitBytes: maxManagerReplyBytes, own: []string{managerURL}})
	if failure != nil {
		return nil, failure
	}
	reply, err := wire.ParseManagerReply(got.text)
	if err != nil {
		return nil, &Error{Cause: BadBody, URL: address, Delivered: true, Err: err}
	}
	return reply, nil
}

package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strings"

	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/internal/client/store"
	"github.com/fetchagent/fetchagent/internal/text/textfile"
	"github.com/fetchagent/fetchagent/internal/version"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// A file under resumableBytes costs less to send again than to ask about.
const resumableBytes = 8192

var requestHead = fmt.Sprintf(`<data_server_request>
    <core_client_major_version>%d</core_client_major_version>
    <core_client_minor_version>%d</core_client_minor_version>
    <core_client_release>%d</core_client_release>
`, version.ProtocolMajor, version.ProtocolMinor, version.ProtocolRelease)

// The handler reads this line by line, and takes all after <data> to be the file.
const uploadHead = `<file_upload>
<file_info>
<name>%s</name>
<xml_signature>
%s</xml_signature>
<max_nbytes>%.0f</max_nbytes>
</file_info>
<nbytes>%d</nbytes>
<md5_cksum>%s</md5_cksum>
<offset>%d</offset>
<data>
`

// Upload sends an output to the project, from where an earlier attempt stopped unless afresh.
// Only the handler's own refusal, or [ErrSpoiled], is permanent: a finished
// result is not given up for anything that a web server says.
func (c *Client) Upload(ctx context.Context, p *store.Project, f wire.File, afresh bool, progress Progress) error {
	return describe("uploading", f.Name, c.upload(ctx, p, f, afresh, progress))
}

// ErrSpoiled is an output that is missing, or not as it was made.
var ErrSpoiled = errors.New("it is no longer as its task left it")

func (c *Client) upload(ctx context.Context, p *store.Project, f wire.File, afresh bool, progress Progress) error {
	check := func() error {
		sum, size, err := p.Sum(f.Name)
		switch {
		case errors.Is(err, fs.ErrNotExist), store.BadName(err):
			return permanent(fmt.Errorf("%w: %w", ErrSpoiled, err))
		case err == nil && f.MD5 != "" && sum != f.MD5:
			return permanent(fmt.Errorf("%w: its MD5 sum is %s, not %s", ErrSpoiled, sum, f.MD5))
		}
		f.MD5, f.Size = sum, size
		return err
	}
	if err := check(); err != nil {
		return err
	}
	content, _, err := p.OpenRegular(f.Name)
	if err != nil {
		return err
	}
	defer content.Close()
	if err := firstSuccess(ctx, f.Destinations(), func(url string) error {
		return c.attempt(ctx, progress).send(url, &f, afresh, content)
	}); err != nil {
		return err
	}
	// It may have changed on its way. If it has only gone, what was sent came from the open file.
	if err := check(); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (a *attempt) send(url string, f *wire.File, afresh bool, content io.ReaderAt) error {
	name, offset := boincxml.Escape(f.Name), int64(0)
	if f.Size >= resumableBytes && !afresh {
		query := requestHead + "    <get_file_size>" + name + "</get_file_size>\n</data_server_request>\n"
		reply, err := a.post(url, int64(len(query)), func() io.Reader { return strings.NewReader(query) })
		if err != nil || reply.Size == f.Size {
			return err
		}
		if reply.Size > 0 && reply.Size < f.Size {
			offset = reply.Size
		}
	}
	head := requestHead + fmt.Sprintf(uploadHead, name, boincxml.Escape(f.Certificate), f.MaxSize, f.Size, f.MD5, offset)
	_, err := a.post(url, int64(len(head))+f.Size-offset, func() io.Reader {
		return io.MultiReader(strings.NewReader(head), &meter{a, io.NewSectionReader(content, offset, f.Size-offset), offset, f.Size})
	})
	return err
}

type handlerReply struct {
	Status  int    `boinc:"status"` // 0 is done, above it "try again", below it "never"
	Message string `boinc:"message"`
	Size    int64  `boinc:"file_size"`
}

func (a *attempt) post(url string, size int64, body func() io.Reader) (*handlerReply, error) {
	const maxRedirects = 3
	for range maxRedirects {
		req, err := a.request(http.MethodPost, url)
		if err != nil {
			return nil, err
		}
		req.Header.Set("Content-Type", "text/xml")
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(body()), nil }
		req.Body, req.ContentLength = io.NopCloser(body()), size
		resp, err := a.http.Do(req)
		if err != nil {
			return nil, err
		}
		text, err := textfile.Decode(resp.Body, textfile.MB)
		resp.Body.Close()
		switch {
		case resp.Request.Method != http.MethodPost:
			// A redirect made a GET of it, which the handler would refuse for good.
			url = resp.Request.URL.String()
		case resp.StatusCode != http.StatusOK:
			return nil, statusError(resp)
		case err != nil:
			return nil, err
		default:
			return parseHandlerReply(text)
		}
	}
	return nil, errors.New("the upload handler keeps moving")
}

func parseHandlerReply(text string) (*handlerReply, error) {
	doc, err := boincxml.Parse(text, "data_server_reply")
	if err != nil || !doc.Complete {
		return nil, fmt.Errorf("the answer is not an upload handler's: %.60q", text)
	}
	reply := handlerReply{Status: 1}
	boincxml.Decode(doc.Root, &reply)
	if reply.Status != 0 {
		return nil, &Error{
			Err:       fmt.Errorf("the upload handler says: %.200s", cmp.Or(reply.Message, "no")),
			Permanent: reply.Status < 0,
		}
	}
	return &reply, nil
}

package testproject

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

type upload struct {
	content []byte
	size    int64 // as announced
}

// uploadRequest is the header of either command: a question, or a file.
type uploadRequest struct {
	SizeOf string    `boinc:"get_file_size"`
	File   wire.File `boinc:"file_info"`
	Size   int64     `boinc:"nbytes"`
	Offset int64     `boinc:"offset"`
}

type uploadReply struct {
	Status  int    `boinc:"status"`
	Size    *int   `boinc:"file_size"`
	Message string `boinc:"message,omit"`
}

// The statuses other than success. All come with HTTP 200.
const (
	tryAgain = 1
	giveUp   = -1
)

const maxHeaderBytes = 64 << 10

// readHeader reads by line, as the real handler does, up to the line that starts the data.
func readHeader(body *bufio.Reader) (req uploadRequest, hasData bool, err error) {
	var header strings.Builder
	for !hasData && err == nil {
		var line []byte
		line, err = body.ReadSlice('\n')
		tag := strings.TrimSpace(string(line))
		// The header is never closed, so its fields are read without the elements around them.
		if hasData = tag == "<data>"; !hasData && tag != "<file_upload>" && !strings.HasSuffix(tag, "data_server_request>") {
			header.Write(line)
		}
		if header.Len() > maxHeaderBytes {
			return req, false, errors.New("the header is too long")
		}
	}
	doc, err := boincxml.Parse(header.String(), "")
	if err != nil {
		return req, false, err
	}
	if bad := boincxml.Decode(doc.Root, &req); len(bad) > 0 {
		return req, false, bad[0]
	}
	return req, hasData, nil
}

func (p *Project) serveUpload(w http.ResponseWriter, r *http.Request) {
	body, fault := bufio.NewReader(r.Body), p.fault(Uploading)
	var reply uploadReply
	switch req, hasData, err := readHeader(body); {
	case fault == Busy:
	case err != nil:
		reply = uploadReply{Status: giveUp, Message: err.Error()}
	case req.SizeOf != "":
		reply.Size = new(len(p.Uploaded(req.SizeOf)))
	case hasData:
		reply = p.receive(&req, body, fault)
	default:
		reply = uploadReply{Status: tryAgain, Message: "no command"}
	}
	answer(w, fault, boincxml.Encode("data_server_reply", &reply))
}

// receive keeps what arrives, however little, so that the upload can be resumed.
func (p *Project) receive(req *uploadRequest, body io.Reader, fault Fault) uploadReply {
	f := &req.File
	switch {
	case p.uploadKey.Key().VerifyCertificate(f.Name, f.MaxSize, f.Certificate) != nil:
		return uploadReply{Status: giveUp, Message: "invalid signature"}
	case float64(req.Size) > f.MaxSize:
		return uploadReply{Status: giveUp, Message: fmt.Sprintf("the file has %d bytes, and may have %.0f", req.Size, f.MaxSize)}
	case req.Offset < 0 || req.Offset > req.Size:
		return uploadReply{Status: giveUp, Message: "the offset is outside the file"}
	}
	rest := req.Size - req.Offset
	if fault == Cut {
		body = io.LimitReader(body, rest/2)
	}
	data, _ := io.ReadAll(io.LimitReader(body, rest)) // a broken connection shows as a short read

	held := p.Uploaded(f.Name)
	if int64(len(held)) < req.Offset {
		return uploadReply{Status: tryAgain, Message: fmt.Sprintf("only %d bytes are here, fewer than the offset", len(held))}
	}
	p.mu.Lock()
	p.uploads[f.Name] = &upload{slices.Concat(held[:req.Offset], data), req.Size}
	p.mu.Unlock()
	if int64(len(data)) < rest {
		return uploadReply{Status: tryAgain, Message: fmt.Sprintf("the data ended after %d of %d bytes", len(data), rest)}
	}
	return uploadReply{}
}

// Uploaded returns what has arrived of a file. The caller must not change it.
func (p *Project) Uploaded(name string) []byte {
	return locked(p, func() []byte {
		if u := p.uploads[name]; u != nil {
			return u.content
		}
		return nil
	})
}

package stock

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/text/textfile"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/detect"
)

// Cards returns the GPUs that the client found, whether or not it uses them.
// Only coproc_info.xml tells them apart. Without it, as before 7.2, a vendor's
// cards are all taken to be like the one that the state describes.
func (d *Dir) Cards() (probe.Host, error) {
	path := filepath.Join(d.Path, CoprocFile)
	text, err := textfile.Read(path, appconfig.MaxBytes)
	switch {
	case errors.Is(err, fs.ErrNotExist) && d.hostMarkup == "":
		return probe.Host{}, nil
	case errors.Is(err, fs.ErrNotExist):
		path, text = d.StatePath, d.hostMarkup
	case err != nil:
		return probe.Host{}, Explain(err)
	}
	host, err := detect.Parse(text)
	if err != nil {
		return host, fmt.Errorf("%s: %w", path, err)
	}
	return host, nil
}

// Package textfile is where bytes become text, under a limit of size.
package textfile

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MB is the unit of limits, as BOINC counts it.
const MB = 1 << 20

// TooLargeError is an input past its limit.
type TooLargeError struct{ LimitBytes int64 }

func (e TooLargeError) Error() string {
	return fmt.Sprintf("larger than the limit of %g MB", float64(e.LimitBytes)/MB)
}

// Decode reads r as UTF-8, or as its byte order mark says. A run of bytes that
// are neither becomes U+FFFD.
func Decode(r io.Reader, limitBytes int64) (string, error) {
	return decode(r, limitBytes, 0)
}

// Read is [Decode] for a file. Its errors name the file.
func Read(path string, limitBytes int64) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return "", err
	}
	if info.Size() > limitBytes {
		return "", fmt.Errorf("%s: %w", path, TooLargeError{limitBytes})
	}
	// The decoder alone would read 4 KB at a time.
	text, err := decode(bufio.NewReaderSize(f, 64<<10), limitBytes, int(info.Size()))
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}

// A file of no known kind may be this large, and tells its kind within so many bytes.
const usual, nearStart = 64 * MB, 64 << 10

// DecodeLarge is [ReadLarge] for a stream.
func DecodeLarge(r io.Reader, mark string, limitBytes int64) (string, error) {
	head, err := io.ReadAll(io.LimitReader(r, nearStart))
	if err != nil {
		return "", err
	}
	if start, _ := Decode(bytes.NewReader(head), nearStart); !strings.Contains(start, mark) {
		limitBytes = min(limitBytes, usual)
	}
	return Decode(io.MultiReader(bytes.NewReader(head), r), limitBytes)
}

// ReadLarge is [Read] where only one kind of file, which has mark near its
// start, may pass 64 MB. Any other is refused before it costs memory.
func ReadLarge(path, mark string, limitBytes int64) (string, error) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() <= usual {
		return Read(path, min(limitBytes, usual))
	}
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	if start, _ := Decode(io.LimitReader(f, nearStart), nearStart); !strings.Contains(start, mark) {
		return "", fmt.Errorf("%s: %w for a file without %s", path, TooLargeError{usual}, mark)
	}
	return Read(path, limitBytes)
}

func decode(r io.Reader, limitBytes int64, sizeHint int) (string, error) {
	var text strings.Builder
	text.Grow(sizeHint)
	limited := &io.LimitedReader{R: r, N: limitBytes + 1}
	_, err := io.Copy(doubling{&text}, transform.NewReader(limited, unicode.BOMOverride(transform.Nop)))
	if limited.N == 0 {
		return "", TooLargeError{limitBytes}
	}
	if utf8.ValidString(text.String()) { // many times quicker than the repair, even of nothing
		return text.String(), err
	}
	return strings.ToValidUTF8(text.String(), "\uFFFD"), err
}

// doubling grows a builder by its own size. Writing alone grows it by a quarter, and so copies a long text five times over.
type doubling struct{ *strings.Builder }

func (d doubling) Write(p []byte) (int, error) {
	d.Grow(len(p))
	return d.Builder.Write(p)
}

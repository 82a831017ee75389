//go:build packaging

// Command tool does the parts of packaging/build that would otherwise depend on
// which programs the build machine has:
//
//	tool standin FILE       build the stand-in drivers with $CC
//	tool archive DIR FILE   pack what is in DIR as FILE, a .tar.gz or a .zip
package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/fetchagent/fetchagent/internal/lab/emulate"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "packaging/tool:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	switch {
	case len(args) == 2 && args[0] == "standin":
		library, err := emulate.Compile()
		if err != nil {
			return err
		}
		return os.WriteFile(args[1], library, 0o644)
	case len(args) == 3 && args[0] == "archive":
		write := writeTar
		if strings.HasSuffix(args[2], ".zip") {
			write = writeZip
		}
		var out bytes.Buffer
		if err := write(&out, os.DirFS(args[1])); err != nil {
			return err
		}
		return os.WriteFile(args[2], out.Bytes(), 0o644)
	}
	return errors.New("usage: tool standin FILE | tool archive DIR FILE")
}

func writeZip(w io.Writer, files fs.FS) error {
	archive := zip.NewWriter(w)
	return errors.Join(archive.AddFS(files), archive.Close())
}

// writeTar does not use AddFS, which records who owns each file.
func writeTar(w io.Writer, files fs.FS) error {
	compressed := gzip.NewWriter(w)
	archive := tar.NewWriter(compressed)
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		header := &tar.Header{Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime(), Uname: "root", Gname: "root"}
		var content []byte
		if info.IsDir() {
			header.Name += "/"
		} else if content, err = fs.ReadFile(files, name); err != nil {
			return err
		}
		header.Size = int64(len(content))
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		_, err = archive.Write(content)
		return err
	})
	return errors.Join(err, archive.Close(), compressed.Close())
}

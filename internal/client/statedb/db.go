// Package statedb keeps the records of package state in one bbolt file.
package statedb

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strconv"
	"sync"
	"time"

	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/sys/private"

	"go.etcd.io/bbolt"
	bberrors "go.etcd.io/bbolt/errors"

	"github.com/fetchagent/fetchagent/internal/client/store"
)

// Format is the version of the layout below. Values are JSON and its CRC-32, unless noted.
//
//	meta       "format" -> decimal text; "host" -> Host; "clock" -> Clock
//	projects   URL -> Project
//	keys       URL -> the account key, as text
//	exchanges  URL -> Exchange
//	summaries  URL -> Summary
//	tasks      Serial, 8 bytes big-endian -> Task
//	specs      Serial -> Spec, less its program
//	programs   URL, a zero byte, a hash -> what the specs of one app version share
//	files      URL, a zero byte, the name -> File
//	runs       a sequence number, likewise -> Run
const Format = 2

// FileName is the state's name in the data directory.
const FileName = "state.db"

type bucket string

const (
	meta      bucket = "meta"
	projects  bucket = "projects"
	keys      bucket = "keys"
	exchanges bucket = "exchanges"
	summaries bucket = "summaries"
	tasks     bucket = "tasks"
	specs     bucket = "specs"
	programs  bucket = "programs"
	files     bucket = "files"
	runs      bucket = "runs"
)

func (b bucket) in(tx *bbolt.Tx) *bbolt.Bucket { return tx.Bucket([]byte(b)) }

var formatKey, hostKey, clockKey = []byte("format"), []byte("host"), []byte("clock")

// ErrInUse means that another process has the state open.
var ErrInUse = errors.New("in use by another fetchagent process")

// DB is the open state file. One process has it at a time.
type DB struct {
	path     string
	identity fs.FileInfo
	swap     sync.RWMutex // keeps readers off while bolt is replaced
	bolt     *bbolt.DB
}

// Open opens the state in a data directory, creating both if need be. It
// writes nothing to an existing state of this format, so that it works on a full disk.
func Open(dir string) (db *DB, err error) {
	path := filepath.Join(dir, FileName)
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := create(path); err != nil {
			return nil, writeError(path, err)
		}
	} else if err == nil && info.Size() == 0 {
		return nil, damaged(path, errors.New("it is empty"))
	}
	defer catchDamage(path, &err)()
	const wait = 500 * time.Millisecond // for a process that is just ending
	var bolt *bbolt.DB
	if err = inspect(path, wait); err == nil {
		bolt, err = openBolt(path, wait)
	}
	switch {
	case errors.Is(err, bberrors.ErrTimeout):
		return nil, fmt.Errorf("%s is %w; wait for it to end, or name another directory with --data-dir", dir, ErrInUse)
	case errors.As(err, new(*fs.PathError)):
		return nil, err
	case err != nil:
		return nil, damaged(path, err)
	}
	defer func() {
		if db == nil { // also at a panic
			bolt.Close()
		}
	}()
	if err := migrate(bolt); err != nil {
		return nil, fmt.Errorf("bringing the state up to format %d: %w", Format, writeError(path, err))
	}
	if err := bolt.View(checkFormat); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	identity, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	return &DB{path: path, identity: identity, bolt: bolt}, nil
}

// openBolt maps more than the file needs, since bbolt copies all that a commit holds each time
// that the map must grow. Address space costs nothing, except on Windows, where the file grows with it.
func openBolt(path string, wait time.Duration) (*bbolt.DB, error) {
	options := &bbolt.Options{Timeout: wait}
	if runtime.GOOS != "windows" {
		options.InitialMmapSize = 256 << 20
	}
	bolt, err := bbolt.Open(path, store.FileMode, options)
	if err == nil {
		bolt.AllocSize = 128 << 10
	}
	return bolt, err
}

// Close releases the state.
func (db *DB) Close() error { return db.bolt.Close() }

// create builds the file under another name, so that no kill leaves half of one.
func create(path string) error {
	if err := private.MkdirAll(filepath.Dir(path)); err != nil {
		return err
	}
	draft, err := newDraft(path)
	if err != nil {
		return err
	}
	defer os.Remove(draft)
	bolt, err := bbolt.Open(draft, store.FileMode, nil)
	if err != nil {
		return err
	}
	if err := errors.Join(bolt.Update(initialise), bolt.Close()); err != nil {
		return err
	}
	// Unlike a rename, a link cannot replace the state of a process that was quicker.
	if err := os.Link(draft, path); err != nil && !errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("making a hard link, which FAT and exFAT disks lack: %w", err)
	}
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_ = dir.Sync() // not possible on Windows
		dir.Close()
	}
	return nil
}

// newDraft makes an empty file beside the state, for its owner alone.
func newDraft(path string) (string, error) {
	f, err := private.Create(path+"."+rand.Text(), store.FileMode)
	if err != nil {
		return "", err
	}
	return f.Name(), f.Close()
}

func initialise(tx *bbolt.Tx) error {
	for _, b := range []bucket{meta, projects, keys, exchanges, summaries, tasks, specs, programs, files, runs} {
		if _, err := tx.CreateBucket([]byte(b)); err != nil {
			return err
		}
	}
	return errors.Join(meta.in(tx).Put(formatKey, []byte(strconv.Itoa(Format))), put(meta.in(tx), hostKey, NewHost()))
}

// NewHost returns an identity that no server has seen.
func NewHost() *state.Host {
	var id [16]byte
	_, _ = rand.Read(id[:]) // it never fails
	cpid := hex.EncodeToString(id[:])
	return &state.Host{CPID: cpid, Name: "fetchagent-" + cpid[:8]}
}

func checkFormat(tx *bbolt.Tx) error {
	if meta.in(tx) == nil {
		return errors.New("this is not fetchagent's state")
	}
	if got := string(meta.in(tx).Get(formatKey)); got != strconv.Itoa(Format) {
		return fmt.Errorf("the state has format %.20q, and this fetchagent reads format %d; use a newer release", got, Format)
	}
	return nil
}

// catchDamage turns into an error the panic or fault with which bbolt meets a damaged file.
func catchDamage(path string, err *error) func() {
	before := debug.SetPanicOnFault(true)
	return func() {
		debug.SetPanicOnFault(before)
		if cause := recover(); cause != nil {
			if _, fault := cause.(runtime.Error); fault {
				cause = "a page is missing or garbled"
			}
			*err = damaged(path, fmt.Errorf("%v", cause))
		}
	}
}

func damaged(path string, cause error) error {
	return fmt.Errorf("%s is damaged (%w); restore it from a backup, or move it away and attach again", path, cause)
}

func writeError(path string, err error) error {
	if store.DiskFull(err) {
		return fmt.Errorf("the disk is full, so %s cannot be written; what it held is intact: %w", path, err)
	}
	return fmt.Errorf("cannot write %s: %w", path, err)
}

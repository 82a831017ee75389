package statedb

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"

	"go.etcd.io/bbolt"
)

// ErrDamaged is a single record that is missing, or not what was written.
var ErrDamaged = errors.New("its record in " + FileName + " is damaged")

func number(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

// within returns the key of something that is a project's.
func within(url, name string) []byte { return []byte(url + "\x00" + name) }

// seal adds a checksum, since bbolt has none and a changed digit is still JSON.
func seal(text []byte) []byte { return binary.BigEndian.AppendUint32(text, crc32.ChecksumIEEE(text)) }

func put[T any](b *bbolt.Bucket, key []byte, record *T) error {
	text, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return b.Put(key, seal(text))
}

func decode[T any](value []byte, record *T) error {
	n := len(value) - crc32.Size
	if n <= 0 || binary.BigEndian.Uint32(value[n:]) != crc32.ChecksumIEEE(value[:n]) || json.Unmarshal(value[:n], record) != nil {
		return ErrDamaged
	}
	return nil
}

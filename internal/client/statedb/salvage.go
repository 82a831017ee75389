package statedb

import (
	"bytes"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"go.etcd.io/bbolt"
)

// vital buckets cannot be done without. Damage to their pages is left for the volunteer to see to.
var vital = []bucket{meta, projects, keys}

var expendable = []bucket{exchanges, summaries, tasks, specs, programs, files, runs}

// walk visits a bucket's records from one end, and reports whether it reached
// the other. A damaged page, or a key that is out of order, stops it.
func walk(tx *bbolt.Tx, b bucket, backward bool, visit func(key, value []byte)) (whole bool) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { _ = recover() }() // which is how bbolt meets such a page
	c := b.in(tx).Cursor()
	first, next, order := c.First, c.Next, 1
	if backward {
		first, next, order = c.Last, c.Prev, -1
	}
	var last []byte
	for key, value := first(); key != nil; key, value = next() {
		if len(key) == 0 || last != nil && bytes.Compare(key, last) != order {
			return false
		}
		visit(key, value)
		last = key
	}
	return true
}

// salvage writes the file anew, without the pages that cannot be read, and returns the buckets that had any.
func (db *DB) salvage() (hurt []bucket, err error) {
	err = db.view(func(tx *bbolt.Tx) error {
		hurt = slices.DeleteFunc(slices.Concat(vital, expendable), func(b bucket) bool { return walk(tx, b, false, func(_, _ []byte) {}) })
		if len(hurt) > 0 && slices.Contains(vital, hurt[0]) {
			return fmt.Errorf("its %s cannot be read", hurt[0])
		}
		return nil
	})
	if err != nil || len(hurt) == 0 {
		return nil, err
	}
	err = db.replace(func(next *bbolt.DB) error {
		return db.view(func(from *bbolt.Tx) error {
			return next.Update(func(to *bbolt.Tx) (err error) {
				for _, b := range slices.Concat(vital, expendable) {
					err = errors.Join(err, copyBucket(from, to, b))
				}
				return err
			})
		})
	})
	if err != nil {
		return nil, writeError(db.path, err)
	}
	return hurt, nil
}

func copyBucket(from, to *bbolt.Tx, b bucket) error {
	into, err := to.CreateBucket([]byte(b))
	if err != nil {
		return err
	}
	var records [][2][]byte
	keep := func(key, value []byte) {
		if len(key) <= bbolt.MaxKeySize && int64(len(value)) <= from.Size() {
			records = append(records, [2][]byte{bytes.Clone(key), bytes.Clone(value)})
		}
	}
	if !walk(from, b, false, keep) {
		n := len(records)
		walk(from, b, true, keep)
		slices.Reverse(records[n:])
	}
	for _, r := range records {
		err = errors.Join(err, into.Put(r[0], r[1]))
	}
	return errors.Join(err, into.SetSequence(b.in(from).Sequence()))
}

// Package exchange passes rows between the tasks of a merge, through files in the bucket.
//
// A file holds sections, each for one reader, who fetches it with one request. A section is a run of blocks:
// a format byte, a length, a checksum, and some rows or a task's description.
package exchange

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"iter"
	"regexp"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/zeebo/xxh3"

	"github.com/silt/silt/internal/base/ahead"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/delta/tablepath"
	"github.com/silt/silt/storage"
)

const (
	format     = 1
	headerSize = 1 + 4 + 8
	extension  = ".exchange"
)

var ownName = regexp.MustCompile(`^` + tablepath.StagedFolder + `[0-9a-f-]{36}\` + extension + `$`)

// IsName reports a name that a Writer could have given its file.
func IsName(name string) bool { return ownName.MatchString(name) }

// Section is a part of a file.
type Section struct {
	// File is left out where the file is known.
	File   string `json:"file,omitempty"`
	Offset int64  `json:"at"`
	Length int64  `json:"size"`
	Rows   int64  `json:"rows,omitempty"`
	// Sum checks the bytes. Digest is a sum over the rows, so that those of several sections can be added.
	Sum    uint64 `json:"sum,string"`
	Digest uint64 `json:"digest,omitempty,string"`
}

// Streams has a file's sections by the name of their stream, and then by their reader.
type Streams map[string]map[int64]Section

func appendBlock(dst, packed []byte) []byte {
	dst = binary.LittleEndian.AppendUint32(append(dst, format), uint32(len(packed)))
	return append(binary.LittleEndian.AppendUint64(dst, xxh3.Hash(packed)), packed...)
}

// blocks yields the content of each block of a section, which lasts until the next.
func (s Section) blocks(ctx context.Context, store storage.Store) iter.Seq2[[]byte, error] {
	return ahead.Try(func(yield func([]byte) bool) error {
		damaged := fault.Dataf("%s/%s is damaged; delete it and commit again, which gives its task back", store.URL(), s.File)
		if !IsName(s.File) || s.Offset < 0 || s.Length <= 0 {
			return fault.Dataf("the task is damaged: it names no part of a file that silt has staged; use a line of silt commit as it is")
		}
		r, err := store.Get(ctx, s.File, s.Offset, s.Length)
		if err != nil {
			return fmt.Errorf("read %s/%s: %w", store.URL(), s.File, err)
		}
		defer func() { _ = r.Close() }()
		var packed bytes.Buffer
		next := func(size int64) ([]byte, error) {
			packed.Reset()
			if _, err := io.CopyN(&packed, r, size); err == io.EOF {
				return nil, damaged
			} else if err != nil {
				return nil, fmt.Errorf("read %s/%s: %w", store.URL(), s.File, err)
			}
			return packed.Bytes(), nil
		}
		var all uint64
		for left := s.Length; left > 0; {
			header, err := next(headerSize)
			if err != nil {
				return err
			}
			if header[0] != format {
				return damaged
			}
			size, sum := int64(binary.LittleEndian.Uint32(header[1:])), binary.LittleEndian.Uint64(header[5:])
			body, err := next(size)
			if err != nil {
				return err
			}
			if left, all = left-headerSize-size, all+sum; xxh3.Hash(body) != sum {
				return damaged
			}
			if !yield(body) {
				return nil
			}
		}
		if all != s.Sum {
			return damaged
		}
		return nil
	})
}

// Bytes returns what Writer.Put has stored.
func (s Section) Bytes(ctx context.Context, store storage.Store) (data []byte, err error) {
	for block, err := range s.blocks(ctx, store) {
		if err != nil {
			return nil, err
		}
		data = append(data, block...)
	}
	return data, nil
}

// Read yields the rows of sections, in order.
func Read(ctx context.Context, store storage.Store, sections []Section) iter.Seq2[arrow.RecordBatch, error] {
	const inFlight = 8
	rows := func(ctx context.Context, s Section) iter.Seq2[arrow.RecordBatch, error] {
		return ahead.Try(func(yield func(arrow.RecordBatch) bool) error {
			for block, err := range s.blocks(ctx, store) {
				if err != nil {
					return err
				}
				b, err := decodeRows(block)
				if err != nil {
					return fault.Dataf("%s/%s holds no rows at byte %d: %v", store.URL(), s.File, s.Offset, err)
				}
				if !yield(b) {
					return nil
				}
			}
			return nil
		})
	}
	return ahead.Chain(ctx, slices.Values(sections), inFlight, 1, rows)
}

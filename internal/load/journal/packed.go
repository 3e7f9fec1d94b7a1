package journal

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"slices"

	"github.com/klauspost/compress/zstd"
)

// mostPlainFiles is the longest list of files that a record holds as it is.
const mostPlainFiles = 1000

// packed returns r as it is stored. The statistics of a million files would otherwise make it a gigabyte.
func (r *Record) packed() (_ *Record, err error) {
	stored := *r
	stored.Tables = slices.Clone(r.Tables)
	for i, part := range stored.Tables {
		if len(part.Files) <= mostPlainFiles {
			continue
		}
		stored.Tables[i].Files = nil
		if stored.Tables[i].PackedFiles, err = pack(part.Files); err != nil {
			return nil, err
		}
	}
	if r.Spread != nil {
		stored.Spread = &Spread{Shares: r.Spread.Shares}
		stored.Spread.PackedSteps, err = pack(r.Spread.Steps)
	}
	return &stored, err
}

func pack[T any](items []T) ([]byte, error) {
	var list bytes.Buffer
	w, err := zstd.NewWriter(&list, zstd.WithEncoderLevel(zstd.SpeedFastest))
	if err != nil {
		return nil, err
	}
	for k, encoder := 0, json.NewEncoder(w); k < len(items) && err == nil; k++ {
		err = encoder.Encode(&items[k])
	}
	err = errors.Join(err, w.Close())
	return list.Bytes(), err
}

func (t *Table) unpack() error { return unpack(&t.PackedFiles, &t.Files) }

// unpack moves the items of packed to the end of a list.
func unpack[T any](packed *[]byte, items *[]T) error {
	if *packed == nil {
		return nil
	}
	r, err := zstd.NewReader(bytes.NewReader(*packed))
	if err != nil {
		return err
	}
	defer r.Close()
	*packed = nil
	for decoder := json.NewDecoder(r); ; {
		var item T
		if err := decoder.Decode(&item); err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		*items = append(*items, item)
	}
}

package rejects

import (
	"context"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/delta/scan"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/txlog"
)

// Known is the rejects that a table has. A source that is read from a cursor sends a bad row until a later row moves that.
type Known map[xxh3.Uint128]int

// ReadKnown reads a table of rejects.
func ReadKnown(ctx context.Context, snap *txlog.Snapshot, table scan.Table) (Known, error) {
	known := Known{}
	options := scan.FileOptions{Columns: []string{SourceColumn, RawColumn, RawBytesColumn, errorColumn}}
	for f, err := range snap.Files(ctx) {
		if err != nil {
			return nil, err
		}
		for b, err := range table.ReadFile(ctx, f, options) {
			if err != nil {
				return nil, err
			}
			source, raw, rawBytes := columns.Named(b, SourceColumn), columns.Named(b, RawColumn), columns.Named(b, RawBytesColumn)
			problem := columns.Named(b, errorColumn)
			for row := range int(b.NumRows()) {
				text := raw
				if raw.IsNull(row) && rawBytes.IsNull(row) {
					text = problem
				}
				known[digest(cast.ValueAt(source, row).Bytes, cast.ValueAt(text, row).Bytes, cast.ValueAt(rawBytes, row).Bytes)]++
			}
		}
	}
	return known, nil
}

// Meets reports that the same row of the same source has been rejected before. A concealed row is known by the mark in
// its error. Rows that differ only in what is concealed share that, so each stored one stands for only one of them.
func (k Known) Meets(r normalize.Reject) bool {
	source := []byte(asText(r.Source))
	if r.Raw != nil || r.IsFile() {
		return r.Raw != nil && k[digest(source, r.Raw, nil)] > 0
	}
	key := digest(source, []byte(asText(r.Problem.Error())), nil)
	if k[key] == 0 {
		return false
	}
	k[key]--
	return true
}

func digest(source, raw, rawBytes []byte) xxh3.Uint128 {
	return xxh3.Hash128(slices.Concat(source, []byte{0}, raw, rawBytes))
}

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
type Known map[xxh3.Uint128]struct{}

// ReadKnown reads a table of rejects.
func ReadKnown(ctx context.Context, snap *txlog.Snapshot, table scan.Table) (Known, error) {
	known := Known{}
	options := scan.FileOptions{Columns: []string{SourceColumn, RawColumn, RawBytesColumn}}
	for f, err := range snap.Files(ctx) {
		if err != nil {
			return nil, err
		}
		for b, err := range table.ReadFile(ctx, f, options) {
			if err != nil {
				return nil, err
			}
			source, raw, rawBytes := columns.Named(b, SourceColumn), columns.Named(b, RawColumn), columns.Named(b, RawBytesColumn)
			for row := range int(b.NumRows()) {
				known[digest(cast.ValueAt(source, row).Bytes, cast.ValueAt(raw, row).Bytes, cast.ValueAt(rawBytes, row).Bytes)] = struct{}{}
			}
		}
	}
	return known, nil
}

// Has reports that the same row of the same source has been rejected before.
func (k Known) Has(r normalize.Reject) bool {
	_, has := k[digest([]byte(asText(r.Source)), r.Raw, nil)]
	return has && r.Raw != nil
}

func digest(source, raw, rawBytes []byte) xxh3.Uint128 {
	return xxh3.Hash128(slices.Concat(source, []byte{0}, raw, rawBytes))
}

package fileformat

import (
	"context"

	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/format/parquetread"
)

func startsAsParquet(f File) bool {
	magic := make([]byte, len(parquetMagic))
	n, _ := f.At.ReadAt(magic, 0) // Opening the file as a stream reports any error.
	return string(magic[:n]) == parquetMagic
}

// readParquet reports progress in step with the rows, beyond the bytes that have been reported already.
func readParquet(ctx context.Context, n *normalize.Normalizer, f File, o Options, reported int64) error {
	file, err := parquetread.Open(f.At, f.Size, f.Name, o.rowLimit())
	if err != nil {
		return err
	}
	advance := func(to int64) {
		if to > reported {
			o.Progress(to - reported)
			reported = to
		}
	}
	var rows int64
	for batch, err := range file.Batches(ctx, parquetread.Options{Origins: parquetread.EveryGroup, RowGroups: o.rowGroups, Memory: o.Memory.Bytes()}) {
		if err != nil {
			return err
		}
		rows += batch.NumRows()
		if err := n.AddBatch(ctx, f.Name, batch, false); err != nil {
			return err
		}
		advance(int64(float64(f.Size) * float64(rows) / float64(max(file.NumRows(), rows, 1))))
	}
	advance(f.Size)
	return nil
}

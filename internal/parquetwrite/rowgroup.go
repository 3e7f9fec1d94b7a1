package parquetwrite

import (
	"context"
	"fmt"
	"runtime"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/parquet-go/parquet-go/format"
	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/columns"
)

// RowGroup is an encoded row group that is not yet part of a file.
type RowGroup struct {
	rows    int64
	columns []column
}

// column is one top-level column of a row group.
type column struct {
	schema []format.SchemaElement
	chunks []chunk
	stats  []leafStats
}

// chunk is one leaf's pages. The offsets in meta count from the start of data.
type chunk struct {
	meta          format.ColumnMetaData
	hasDictionary bool
	data          []byte
}

// cores keeps the encoders of all tables and files to one for each core.
var cores = make(chan struct{}, runtime.GOMAXPROCS(0))

// Encode makes one row group of batches. Columns of schema that a batch lacks are null there.
func Encode(ctx context.Context, schema *arrow.Schema, batches []arrow.RecordBatch, codec Codec) (*RowGroup, error) {
	g := &RowGroup{columns: make([]column, schema.NumFields())}
	for _, b := range batches {
		g.rows += b.NumRows()
	}
	const smallestUsefulPage = 1024
	if g.rows < int64(len(batches))*smallestUsefulPage {
		joined, err := columns.Concat(batches, schema)
		if err != nil {
			return nil, err
		}
		batches = []arrow.RecordBatch{joined}
	}
	parts := make([][]arrow.Array, schema.NumFields())
	for _, b := range batches {
		for i, col := range columns.Align(b, schema).Columns() {
			parts[i] = append(parts[i], col)
		}
	}
	var encoders errgroup.Group
	for i, field := range schema.Fields() {
		select {
		case cores <- struct{}{}:
		case <-ctx.Done():
			_ = encoders.Wait()
			return nil, context.Cause(ctx)
		}
		encode := func() (err error) {
			defer func() { <-cores }()
			if _, nested := field.Type.(arrow.NestedType); nested {
				g.columns[i], err = encodeNested(field, parts[i], codec)
			} else {
				g.columns[i], err = encodeFlat(field, parts[i], int(g.rows), codec)
			}
			if err != nil {
				return fmt.Errorf("encode column %q: %w", field.Name, err)
			}
			return nil
		}
		if g.rows >= smallestUsefulPage {
			encoders.Go(encode)
		} else if err := encode(); err != nil {
			return nil, err
		}
	}
	return g, encoders.Wait()
}

package merging

import (
	"context"
	"errors"
	"math"
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/delta/scan"
	"github.com/silt/silt/internal/load/staging"
	"github.com/silt/silt/txlog"
)

// Sieve drops a mirror's unchanged rows while they are read, so that they are neither staged nor matched. It holds
// the hashes of all rows of one version of a table without children, and gives up where they could mislead.
type Sieve struct {
	table scan.Table
	snap  *txlog.Snapshot
	key   []string
	// names are the columns to compare. They are known, and the table read, at the first batch.
	names []string

	// These are by the rows' order in the table, and slots has their numbers plus one.
	keys, contents []uint64
	seen           []bool
	slots          []uint32
	next           int
}

// ErrSieve ends a mirror whose Sieve has dropped rows that it now needs. It must be made again without one.
var ErrSieve = errors.New("the table or the source has changed in a way that needs all rows")

// NewSieve returns nil if the table's hashes do not fit in memory.
func NewSieve(ctx context.Context, table scan.Table, snap *txlog.Snapshot, key []string, memory int64) (*Sieve, error) {
	const bytesPerRow = 8 + 8 + 1 + 2*4
	var rows int64
	for f, err := range snap.Files(ctx) {
		count, counted := scan.LiveRows(f)
		if rows += count; err != nil || !counted || rows > min(memory/bytesPerRow, math.MaxInt32) {
			return nil, err
		}
	}
	if rows == 0 || slices.ContainsFunc(key, func(name string) bool { return columns.Index(table.Metadata.Schema, name) < 0 }) {
		return nil, nil
	}
	return &Sieve{table: table, snap: snap, key: key, keys: make([]uint64, 0, rows), contents: make([]uint64, 0, rows)}, nil
}

func (s *Sieve) read(ctx context.Context, loaded *arrow.Schema) error {
	s.names = comparedColumns(s.table.Metadata.Schema, loaded, s.key)
	for b, err := range s.table.Scan(ctx, s.snap, scan.Options{Columns: slices.Concat(s.key, s.names)}) {
		if err != nil {
			return err
		}
		s.keys, s.contents = append(s.keys, columns.Hashes(b, s.key)...), append(s.contents, columns.Hashes(b, s.names)...)
	}
	s.seen, s.slots = make([]bool, len(s.keys)), make([]uint32, 2*len(s.keys)+1)
	for row, key := range s.keys {
		slot := s.slot(key)
		if *slot != 0 {
			return ErrSieve
		}
		*slot = uint32(row) + 1
	}
	return nil
}

func (s *Sieve) slot(key uint64) *uint32 {
	at, _ := bits.Mul64(key, uint64(len(s.slots)))
	for s.slots[at] != 0 && s.keys[s.slots[at]-1] != key {
		at = (at + 1) % uint64(len(s.slots))
	}
	return &s.slots[at]
}

// find returns -1 for a new key. A source mostly gives its rows in the order in which the table got them.
func (s *Sieve) find(key uint64) int {
	row := s.next
	if row >= len(s.keys) || s.keys[row] != key {
		if row = int(*s.slot(key)) - 1; row < 0 {
			return row
		}
	}
	s.next = row + 1
	return row
}

// fit returns b as the table would hold it. Other types give other hashes, and a new column must be added even if it is null.
func (s *Sieve) fit(ctx context.Context, b arrow.RecordBatch) (arrow.RecordBatch, error) {
	schema := s.table.Metadata.Schema
	for _, f := range b.Schema().Fields() {
		if i := columns.Index(schema, f.Name); i < 0 || !arrow.TypeEqual(schema.Field(i).Type, f.Type) {
			return nil, ErrSieve
		}
	}
	if s.slots == nil {
		if err := s.read(ctx, b.Schema()); err != nil {
			return nil, err
		}
	}
	return FitKeys(b, s.table.Metadata, s.key)
}

// Changed returns the rows of b that the table lacks, or has with other values.
func (s *Sieve) Changed(ctx context.Context, b arrow.RecordBatch) (rows []int32, err error) {
	if b, err = s.fit(ctx, b); err != nil {
		return nil, err
	}
	contents := columns.Hashes(b, s.names)
	for i, key := range columns.Hashes(b, s.key) {
		row := s.find(key)
		if row >= 0 && s.seen[row] {
			return nil, ErrSieve // Which of two rows wins is for the merge to say.
		}
		if row >= 0 {
			s.seen[row] = true
		}
		if row < 0 || s.contents[row] != contents[i] {
			rows = append(rows, int32(i))
		}
	}
	return rows, nil
}

// Absent yields the keys of the table that no batch has had.
func (s *Sieve) Absent(ctx context.Context) staging.Batches {
	if s.slots != nil && !slices.Contains(s.seen, false) {
		return func(func(arrow.RecordBatch, error) bool) {}
	}
	return MapBatches(s.table.Scan(ctx, s.snap, scan.Options{Columns: s.key}), func(b arrow.RecordBatch) (arrow.RecordBatch, error) {
		var rows []int32
		for i, key := range columns.Hashes(b, s.key) {
			if s.slots == nil || !s.seen[s.find(key)] {
				rows = append(rows, int32(i))
			}
		}
		return columns.Select(b, rows), nil
	})
}

package merging

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/delta/scan"
	"github.com/silt/silt/merge"
	"github.com/silt/silt/txlog"
)

// placement has updated rows take the very places of those that they replace, so that a column in which nothing
// has changed keeps its stored chunks. A row that finds no place is written with the other arrivals.
type placement struct {
	schema *arrow.Schema
	key    []string
	// fixed names the columns in which a row must not change to stay in its file.
	fixed []string
	// waiting is what has been held so far, and room how much more may be.
	waiting []arrow.RecordBatch
	room    int64

	// rows is nil until all have been held. byKey finds them, and placed marks those that have their place.
	rows   arrow.RecordBatch
	byKey  map[string]int32
	placed []atomic.Bool
}

// newPlacement returns nil unless some file gains by it.
func (w *writer) newPlacement(kept *keptValues) *placement {
	t, spec := w.t, w.Record.Merge
	if t.Member != w.Root || len(spec.PrimaryKey) == 0 || kept != nil || t.Marks != nil || t.update != nil || w.where != nil {
		return nil
	}
	for i, f := range t.Live {
		if hits, ok := t.Decision.Hits(i); ok && w.gainsByPlacing(f, hits) {
			// A joined column of text must stay well within Arrow's offsets.
			room := min(w.Memory.For(budget.PlacedRows).Bytes(), 512<<20)
			return &placement{schema: w.meta.Schema, key: spec.PrimaryKey, fixed: slices.Concat(w.meta.PartitionColumns, w.files.ClusterBy), room: room}
		}
	}
	return nil
}

// gainsByPlacing reports a file that is copied, and has updates in most of its parts. Fewer are better off in a file of
// their own, which is all that the next update of the same rows has to write.
func (w *writer) gainsByPlacing(f txlog.File, hits merge.Hits) bool {
	const partRows = 64 << 10
	rows, counted := scan.Rows(f)
	if !counted || w.isSmall(f) || w.usesVectors() {
		return false
	}
	touched, parts := int64(0), int64(0)
	for first, has := int64(0), groupsWith(hits.Updated); first < rows; first += partRows {
		if parts++; has(first, partRows, scan.Bounds{}) {
			touched++
		}
	}
	return 2*touched > parts
}

// hold takes the updates among shaped rows, while there is room, and returns the other rows.
func (p *placement) hold(b arrow.RecordBatch, updates []int32) arrow.RecordBatch {
	const indexBytes = 64
	if p == nil || len(updates) == 0 || p.room <= 0 || !b.Schema().Equal(p.schema) {
		return b
	}
	held := columns.Select(b, updates)
	// They are copied once more, when they are joined.
	p.waiting, p.room = append(p.waiting, held), p.room-2*columns.Size(held)-indexBytes*held.NumRows()
	return columns.Select(b, complement(updates, int(b.NumRows())))
}

func (p *placement) index() (err error) {
	if len(p.waiting) == 0 {
		return nil
	}
	if p.rows, err = columns.Concat(p.waiting, p.schema); err != nil {
		return err
	}
	p.waiting, p.byKey, p.placed = nil, make(map[string]int32, p.rows.NumRows()), make([]atomic.Bool, p.rows.NumRows())
	encode := p.keyEncoder(p.rows)
	var key []byte
	for row := range int32(p.rows.NumRows()) {
		key = encode(key[:0], int(row))
		p.byKey[string(key)] = row
	}
	return nil
}

func (p *placement) keyEncoder(b arrow.RecordBatch) func([]byte, int) []byte {
	keys := make([]arrow.Array, len(p.key))
	for i, name := range p.key {
		keys[i] = columns.Named(b, name)
	}
	return columns.KeyEncoder(keys)
}

// place returns the rows of b that are not dead, with those among updated replaced where they can be, and how many were.
func (p *placement) place(b scan.Batch, updated, dead *roaring64.Bitmap) (_ arrow.RecordBatch, placed int64, err error) {
	var rows, from []int32
	var key []byte
	encode := p.keyEncoder(b)
	for _, row := range rowsInside(updated, b) {
		key = encode(key[:0], int(row))
		// A table may have a key twice, and then only one of its rows stays.
		if held, ok := p.byKey[string(key)]; ok && p.stays(b, row, held) && !p.placed[held].Swap(true) {
			rows, from = append(rows, row), append(from, held)
		}
	}
	patched := slices.Clone(b.Columns())
	for i := range p.schema.NumFields() {
		if patched[i], err = columns.Patch(patched[i], rows, p.rows.Column(i), from); err != nil {
			return nil, 0, err
		}
	}
	gone := slices.DeleteFunc(rowsInside(dead, b), func(row int32) bool {
		_, isPlaced := slices.BinarySearch(rows, row)
		return isPlaced
	})
	all := array.NewRecordBatch(b.Schema(), patched, b.NumRows())
	if len(gone) == 0 {
		return all, int64(len(rows)), nil
	}
	return columns.Select(all, complement(gone, int(b.NumRows()))), int64(len(rows)), nil
}

func (p *placement) stays(b arrow.RecordBatch, row, held int32) bool {
	return !slices.ContainsFunc(p.fixed, func(name string) bool {
		old := columns.Named(b, name)
		return old != nil && !columns.Same(old, int(row), columns.Named(p.rows, name), int(held))
	})
}

// removeAndPlace follows the arrivals, since it needs the updates among them.
func (w *writer) removeAndPlace(ctx context.Context) error {
	p := w.placing
	if err := p.index(); err != nil {
		return err
	}
	if err := w.removeRows(ctx); err != nil || p.rows == nil {
		return err
	}
	left := slices.DeleteFunc(columns.Sequence(len(p.placed)), func(row int32) bool { return p.placed[row].Load() })
	return w.files.WriteShaped(ctx, columns.Select(p.rows, left))
}

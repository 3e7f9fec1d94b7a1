package merging

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/zeebo/xxh3"

	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/spill"
	"github.com/silt/silt/internal/delta/scan"
	"github.com/silt/silt/internal/delta/tablewrite"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/staging"
)

// needed names the columns that some stream is made of, as far as schema has them.
func needed(sends []send, schema *arrow.Schema, more ...string) []string {
	for _, s := range sends {
		more = slices.Concat(more, s.Columns, s.Version, s.Required)
	}
	names := []string{}
	for _, name := range more {
		if i := columns.Index(schema, name); i >= 0 && !slices.Contains(names, schema.Field(i).Name) {
			names = append(names, schema.Field(i).Name)
		}
	}
	return names
}

func (w *step) sendStored(ctx context.Context) error {
	var filter RowFilter
	var kept []string
	if w.t.Member == w.Root {
		filter = w.currentRows(w.t.Meta)
	}
	if k := w.newKept(w.t, w.t.Meta); k != nil {
		kept = k.columns()
	}
	options := scan.FileOptions{
		KeepDeleted: true, Columns: needed(w.Sends, w.t.Meta.Schema, append(slices.Clip(kept), filter.Column)...),
		RowIDs: kept != nil && tablewrite.RowTracking(w.t.Meta) != nil,
	}
	reader := w.ReaderOf(w.t.Member, w.t.Meta)
	reader.Memory = w.Memory.For(budget.KeySearch).Bytes()
	for i, f := range w.Files {
		dead, err := family.DeadRows(ctx, reader, f)
		if err != nil {
			return err
		}
		for b, err := range reader.ReadFile(ctx, f, options) {
			if err != nil {
				return err
			}
			rows := filter.among(b, rowsOutside(dead, b))
			if err := w.sendRows(b.RecordBatch, rows, int64(i)<<rowBits+b.First, kept); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *step) sendLoaded(ctx context.Context) error {
	rows, children, err := w.loadedKeys(ctx)
	defer children.close()
	if err != nil {
		return err
	}
	var first int64
	for b, err := range rows {
		for i := 0; err == nil && i < len(w.Sends); i++ {
			err = columns.CheckKeys(b, w.Sends[i].Required, w.From+first)
		}
		if err == nil {
			b, err = children.attach(b, first)
		}
		if err == nil {
			err = w.sendRows(b, columns.Sequence(int(b.NumRows())), first, nil)
		}
		if err != nil {
			return err
		}
		first += b.NumRows()
	}
	return nil
}

// loadedKeys reads the share's rows as a match sees them. children is nil unless they are part of those.
func (w *step) loadedKeys(ctx context.Context) (_ staging.Batches, children *childSums, err error) {
	rows := w.t.Staged
	if w.Present {
		rows = rows.Present.Slice(w.From, w.To)
	}
	if w.t.Member != w.Root {
		w.rootMatch, err = w.readFates(ctx, rootFates, nil)
		return w.withInsertedRoots(ctx, w.t, needed(w.Sends, rows.Columns)), nil, err
	}
	var ids, keys []string
	if len(w.Children) > 0 {
		ids, children = []string{normalize.ColumnID}, &childSums{spill.NewSums(w.Memory.For(budget.ChildSums).Bytes())}
	}
	for _, name := range slices.Backward(w.Children) {
		t := w.named(name)
		if err := children.addLoaded(ctx, child{name: name, parent: w.parentName(t.Staged.Table), meta: t.Meta, staged: t.Staged}); err != nil {
			return nil, children, err
		}
	}
	for _, s := range w.Sends {
		keys = append(keys, s.Required...)
	}
	return Fitted(ctx, rows, w.t.Meta, keys)(needed(w.Sends, rows.Columns, ids...)), children, nil
}

// sendRows puts some rows of b into each stream. Its first row has the place first.
func (w *step) sendRows(b arrow.RecordBatch, rows []int32, first int64, kept []string) error {
	if len(rows) == 0 {
		return nil
	}
	b, places := columns.Select(b, rows), make([]int64, len(rows))
	for i, row := range rows {
		places[i] = first + int64(row)
	}
	origin := withLongs(withLongs(only(b), shareColumn, slices.Repeat([]int64{w.Share}, len(rows))), placeColumn, places)
	for _, s := range w.Sends {
		names := append(slices.Clip(s.Columns), childrenColumn)
		if s.Keeps {
			names = append(names, kept...)
		}
		keys := withColumns(origin, b, names)
		if s.Short {
			hashes := columns.Hashes(b, s.Version)
			keys = columns.With(keys, arrow.Field{Name: versionColumn}, columns.Of(arrow.PrimitiveTypes.Int64, hashes))
		} else if s.Long {
			digests := columns.NewDigester(b, s.Version)
			keys, _ = withDigests(keys, func(row int) (xxh3.Uint128, error) { return digests.Row(row), nil }) // It cannot fail.
		}
		if err := w.deal(keys, s, nil); err != nil {
			return err
		}
	}
	return nil
}

// deal sends rows whose children, if they have any, are summed up in below.
func (w *step) deal(b arrow.RecordBatch, s send, below *childSums) (err error) {
	if s.Stream != sums {
		b, err = below.attach(b, -1)
	} else {
		var scratch []byte
		own, ids := columns.Named(b, versionColumn).(*array.Binary), columns.Named(b, normalize.ColumnID)
		b, err = withDigests(only(b, normalize.ColumnParentID), func(row int) (xxh3.Uint128, error) {
			return below.whole(&scratch, w.t.Name, own.Value(row), ids, row, -1)
		})
	}
	if err != nil {
		return err
	}
	return w.out.Hash(s.Stream, b, s.By, w.shares)
}

func (w *step) fold(ctx context.Context) error {
	below := &childSums{spill.NewSums(w.Memory.For(budget.ChildSums).Bytes())}
	defer below.close()
	name := w.t.Name
	if w.t.Member == w.Root {
		name = ""
	}
	var scratch []byte
	for b, err := range w.read(ctx, sums) {
		if err != nil {
			return err
		}
		parents, digests := columns.Named(b, normalize.ColumnParentID), columns.Named(b, versionColumn).(*array.Binary)
		for row := range parents.Len() {
			if err := below.Add(rowKey(&scratch, name, parents, row, -1), digestOf(digests.Value(row))); err != nil {
				return err
			}
		}
	}
	for b, err := range w.read(ctx, unfolded) {
		if err == nil {
			err = w.deal(b, w.Sends[0], below)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// digestOf undoes Uint128.Bytes.
func digestOf(b []byte) xxh3.Uint128 {
	return xxh3.Uint128{Hi: binary.BigEndian.Uint64(b), Lo: binary.BigEndian.Uint64(b[8:])}
}

// only returns those of the named columns that b has.
func only(b arrow.RecordBatch, names ...string) arrow.RecordBatch {
	return withColumns(array.NewRecordBatch(arrow.NewSchema(nil, nil), nil, b.NumRows()), b, names)
}

func withColumns(b, from arrow.RecordBatch, names []string) arrow.RecordBatch {
	for _, name := range names {
		if col := columns.Named(from, name); col != nil {
			b = columns.With(b, arrow.Field{Name: name, Nullable: true}, col)
		}
	}
	return b
}

func withLongs(b arrow.RecordBatch, name string, values []int64) arrow.RecordBatch {
	return columns.With(b, arrow.Field{Name: name}, columns.Of(arrow.PrimitiveTypes.Int64, values))
}

func longs(b arrow.RecordBatch, name string) []int64 {
	return columns.Values[int64](columns.Named(b, name))
}

func withDigests(b arrow.RecordBatch, digest func(row int) (xxh3.Uint128, error)) (arrow.RecordBatch, error) {
	all := array.NewBinaryBuilder(memory.DefaultAllocator, arrow.BinaryTypes.Binary)
	for row := range int(b.NumRows()) {
		d, err := digest(row)
		if err != nil {
			return nil, err
		}
		bytes := d.Bytes()
		all.Append(bytes[:])
	}
	return columns.With(b, arrow.Field{Name: versionColumn}, all.NewArray()), nil
}

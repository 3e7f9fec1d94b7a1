package merging

import (
	"context"
	"encoding/binary"
	"math"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/zeebo/xxh3"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/batch/spill"
	"github.com/silt/silt/internal/delta/scan"
	"github.com/silt/silt/internal/dlt/naming"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/staging"
	"github.com/silt/silt/merge"
	"github.com/silt/silt/txlog"
)

// Fill completes the updates of a load that leave some columns as they are. A value comes from the load's last earlier row
// with the key, or else from the table. It runs before the load is recorded, so a record only ever holds whole rows.
type Fill struct {
	Staged *staging.Reader
	Key    []string
	// Snapshot is nil if the load starts from no rows.
	Snapshot *txlog.Snapshot
	Table    scan.Table
	Memory   int64

	// wanted names the columns that any row leaves, and index finds them by the names in the marks.
	wanted []string
	index  map[string]int
	// values has, for each key that an update needs, where the wanted values of its row lie on the disk. They are nil while it has no row.
	values map[xxh3.Uint128][]spill.Extent
	// orphans names a column of each key whose last update found no row. A source that repeats itself sends such
	// updates, and then a delete or a whole row.
	orphans map[xxh3.Uint128]string
	disk    spill.File
	buffer  []byte
	// recalled counts the bytes that the present batch has taken from the disk.
	recalled int64
}

// OrphanError is that of an update whose values are nowhere to be found.
type OrphanError struct{ error }

func (e *OrphanError) Unwrap() error { return e.error }

// Run hands all rows of the load to write, in order, and without their marks.
func (f *Fill) Run(ctx context.Context, write func(arrow.RecordBatch) error) error {
	defer f.disk.Close()
	f.orphans = map[xxh3.Uint128]string{}
	f.index, f.values = map[string]int{}, map[xxh3.Uint128][]spill.Extent{}
	if err := f.findNeeds(ctx); err != nil {
		return err
	}
	if err := f.readStored(ctx); err != nil {
		return err
	}
	var deleted []spill.Extent
	for b, err := range f.Staged.Read(ctx, staging.FieldNames(f.Staged.Columns)) {
		if err != nil {
			return err
		}
		for b.NumRows() > 0 {
			var done arrow.RecordBatch
			if done, deleted, err = f.complete(b, deleted); err != nil {
				return err
			}
			if err := write(columns.Without(done, normalize.ColumnUnchanged)); err != nil {
				return err
			}
			b = b.NewSlice(done.NumRows(), b.NumRows())
		}
	}
	for _, column := range f.orphans {
		return &OrphanError{fault.Dataf("an update leaves the column %q as it is, and the table does not have its row", column)}
	}
	return nil
}

// keys returns the key columns of staged rows, in the table's types.
func (f *Fill) keys(b arrow.RecordBatch) (arrow.RecordBatch, error) {
	b = columns.Without(b, slices.DeleteFunc(staging.FieldNames(b.Schema()), func(name string) bool { return slices.Contains(f.Key, name) })...)
	if f.Snapshot == nil {
		return b, nil
	}
	return FitKeys(b, f.Snapshot.Metadata(), f.Key)
}

func (f *Fill) findNeeds(ctx context.Context) error {
	var previous xxh3.Uint128
	for b, err := range f.Staged.Read(ctx, append(slices.Clip(f.Key), normalize.ColumnUnchanged)) {
		if err != nil {
			return err
		}
		keys, err := f.keys(b)
		if err != nil {
			return err
		}
		digests, marks := columns.NewDigester(keys, f.Key), columns.Named(b, normalize.ColumnUnchanged).(*array.String)
		for row := range marks.Len() {
			own := digests.Row(row)
			if marks.IsValid(row) {
				names, moved := normalize.ParseUnchanged(marks.Value(row))
				if err := f.want(names); err != nil {
					return err
				}
				if f.values[own] = nil; moved {
					f.values[previous] = nil
				}
			}
			previous = own
		}
	}
	return nil
}

func (f *Fill) want(names []string) error {
	for _, name := range names {
		if _, known := f.index[name]; known {
			continue
		}
		at := -1
		for _, spelling := range []string{naming.Legacy(name), naming.Normalize(name), name} {
			if f.Snapshot != nil {
				spelling = deltaschema.Current(f.Snapshot.Metadata().Schema, spelling)
			}
			if i := columns.Index(f.Staged.Columns, spelling); i >= 0 {
				at = i
			}
		}
		if at < 0 {
			// The schema_contract has kept it out.
			f.index[name] = -1
			continue
		}
		field := f.Staged.Columns.Field(at)
		if _, nested := field.Type.(arrow.NestedType); nested {
			return fault.Dataf("an update leaves the nested column %q as it is, which silt can do only for plain values", field.Name)
		}
		f.index[strings.Clone(name)], f.wanted = len(f.wanted), append(f.wanted, field.Name)
	}
	return nil
}

// readStored finds the needed rows by their keys first, so that the large values of other rows are mostly not read.
func (f *Fill) readStored(ctx context.Context) error {
	if f.Snapshot == nil {
		return nil
	}
	var files []txlog.File
	source := func(names []string) staging.Batches { return MapBatches(f.Staged.Read(ctx, names), f.neededKeys) }
	match, err := merge.Match(ctx, merge.Spec{Strategy: merge.Upsert, PrimaryKey: f.Key}, source, func(search merge.Search) error {
		files = nil
		for file, err := range f.Snapshot.Files(ctx) {
			if err == nil && search.MayMatch(f.Table.Bounds(file).Range) {
				err = f.visitKeys(ctx, search, len(files), file)
				files = append(files, file)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}, f.Memory)
	if err != nil {
		return err
	}
	schema := f.Snapshot.Metadata().Schema
	names := slices.DeleteFunc(slices.Clone(f.wanted), func(name string) bool { return columns.Index(schema, name) < 0 || slices.Contains(f.Key, name) })
	for i, file := range files {
		hits, found := match.Hits(i)
		if !found {
			continue
		}
		options := scan.FileOptions{Columns: slices.Concat(f.Key, names), KeepDeleted: true, RowGroup: groupsWith(hits.Updated)}
		for b, err := range f.Table.ReadFile(ctx, file, options) {
			if err != nil {
				return err
			}
			digests, values := columns.NewDigester(b.RecordBatch, f.Key), f.wantedOf(b.RecordBatch)
			for _, row := range rowsInside(hits.Updated, b) {
				if f.values[digests.Row(int(row))], err = f.keep(values, int(row), nil, nil); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (f *Fill) neededKeys(b arrow.RecordBatch) (arrow.RecordBatch, error) {
	keys, err := f.keys(b)
	if err != nil {
		return nil, err
	}
	digests := columns.NewDigester(keys, f.Key)
	return columns.Select(keys, slices.DeleteFunc(columns.Sequence(int(b.NumRows())), func(row int32) bool {
		_, needed := f.values[digests.Row(int(row))]
		return !needed
	})), nil
}

func (f *Fill) visitKeys(ctx context.Context, search merge.Search, number int, file txlog.File) error {
	dead, err := family.DeadRows(ctx, f.Table, file)
	if err != nil {
		return err
	}
	options := scan.FileOptions{Columns: search.Columns, KeepDeleted: true, RowGroup: func(_, _ int64, b scan.Bounds) bool { return search.MayMatch(b.Range) }}
	for b, err := range f.Table.ReadFile(ctx, file, options) {
		if err == nil {
			err = search.Visit(number, b.First, b.RecordBatch, rowsOutside(dead, b))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// wantedOf has nil for a column that b lacks.
func (f *Fill) wantedOf(b arrow.RecordBatch) []arrow.Array {
	values := make([]arrow.Array, len(f.wanted))
	for i, name := range f.wanted {
		values[i] = columns.Named(b, name)
	}
	return values
}

// keep puts a row's values on the disk. Those that it leaves are there already, at earlier.
func (f *Fill) keep(values []arrow.Array, row int, leaves []bool, earlier []spill.Extent) (kept []spill.Extent, err error) {
	kept = make([]spill.Extent, len(values))
	for i, a := range values {
		if leaves != nil && leaves[i] {
			kept[i] = earlier[i]
			continue
		}
		var v cast.Value
		if a != nil {
			v = cast.ValueAt(a, row)
		}
		f.buffer = binary.LittleEndian.AppendUint64(append(f.buffer[:0], byte(v.Kind)), uint64(v.Int))
		f.buffer = append(binary.LittleEndian.AppendUint64(f.buffer, math.Float64bits(v.Float)), v.Bytes...)
		if kept[i], err = f.disk.Append(f.buffer); err != nil {
			return nil, err
		}
	}
	return kept, nil
}

// recall undoes keep for one value, which lasts until the next call of either.
func (f *Fill) recall(at spill.Extent) (v cast.Value, err error) {
	if f.buffer, err = f.disk.Read(at, f.buffer); err != nil {
		return v, err
	}
	f.recalled += int64(len(f.buffer))
	word := func(at int) uint64 { return binary.LittleEndian.Uint64(f.buffer[at:]) }
	return cast.Value{Kind: cast.Kind(f.buffer[0]), Int: int64(word(1)), Float: math.Float64frombits(word(9)), Bytes: f.buffer[17:]}, nil
}

// complete fills in the first rows of b, which grow by up to a part of the memory. deleted has the values of the row before it, if that was a delete.
func (f *Fill) complete(b arrow.RecordBatch, deleted []spill.Extent) (arrow.RecordBatch, []spill.Extent, error) {
	keys, err := f.keys(b)
	if err != nil {
		return nil, nil, err
	}
	digests, values := columns.NewDigester(keys, f.Key), f.wantedOf(b)
	marks, deletes := columns.Named(b, normalize.ColumnUnchanged).(*array.String), columns.Named(b, staging.DeletedColumn)
	builders, leaves := make([]*cast.Builder, len(values)), make([]bool, len(values))
	for i, a := range values {
		builders[i] = cast.NewBuilder(a.DataType(), a.Len(), 0)
	}
	row := 0
	for f.recalled = 0; row < marks.Len() && f.recalled <= f.Memory/16; row++ {
		key := digests.Row(row)
		own, needed := f.values[key]
		earlier := own
		clear(leaves)
		if marks.IsValid(row) {
			names, moved := normalize.ParseUnchanged(marks.Value(row))
			// A move that comes a second time finds its row under the new key.
			if moved && deleted != nil {
				earlier = deleted
			}
			if earlier == nil {
				f.orphans[key] = strings.Clone(names[0])
			}
			for _, name := range names {
				if i := f.index[name]; i >= 0 && earlier != nil {
					leaves[i] = true
				}
			}
		}
		if err := f.appendRow(builders, values, row, leaves, earlier); err != nil {
			return nil, nil, err
		}
		orphan := marks.IsValid(row) && earlier == nil
		if !orphan {
			delete(f.orphans, key)
		}
		switch deleted = nil; {
		case !needed || orphan:
		case deletes != nil && columns.Marked(deletes, row):
			deleted, f.values[key] = own, nil
		default:
			if f.values[key], err = f.keep(values, row, leaves, earlier); err != nil {
				return nil, nil, err
			}
		}
	}
	b = columns.Select(b, columns.Sequence(row))
	for i, name := range f.wanted {
		b = columns.With(b, b.Schema().Field(columns.Index(b.Schema(), name)), builders[i].Array())
	}
	return b, deleted, nil
}

func (f *Fill) appendRow(builders []*cast.Builder, values []arrow.Array, row int, leaves []bool, earlier []spill.Extent) (err error) {
	for i, builder := range builders {
		v := cast.ValueAt(values[i], row)
		if leaves[i] {
			if v, err = f.recall(earlier[i]); err != nil {
				return err
			}
		}
		if !builder.Append(v) {
			return fault.Schemaf("the stored value of the column %q does not fit its new type", f.wanted[i])
		}
	}
	return nil
}

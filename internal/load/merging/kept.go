package merging

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/delta/scan"
	"github.com/silt/silt/internal/delta/tablewrite"
	"github.com/silt/silt/txlog"
)

// keptValues are what an updated row takes over from the row that it replaces: its identity values and its row id.
// They are held in memory, by primary key, for the rows that the merge updates.
type keptValues struct {
	meta       txlog.Metadata
	key        []string
	identities []string
	rows       map[string]int32
	// values has the identity columns, and then the row ids if the table tracks them.
	values [][]int64
}

// readKept returns nil for a table that has nothing to keep.
func (w *writer) readKept(ctx context.Context) (*keptValues, error) {
	k := &keptValues{meta: w.meta, key: w.Record.Merge.PrimaryKey, rows: map[string]int32{}}
	k.identities = tablewrite.IdentityColumns(w.meta.Schema)
	tracked := tablewrite.RowTracking(w.meta) != nil
	if w.t.Member != w.Root || w.scd2() || len(k.key) == 0 || !w.t.losesRows() || len(k.identities) == 0 && !tracked {
		return nil, nil
	}
	names := slices.Clone(k.identities)
	for _, name := range k.key {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	k.values = make([][]int64, len(k.identities))
	if tracked {
		k.values = append(k.values, nil)
	}
	var key []byte
	for b, err := range w.leavingWith(ctx, w.t, w.meta, scan.FileOptions{Columns: names, RowIDs: tracked}, nil) {
		if err != nil {
			return nil, err
		}
		cols, keys := slices.Clone(b.Columns()[:len(k.identities)]), k.keyColumns(b)
		if tracked {
			cols = append(cols, b.Column(len(names)))
		}
		for row := range int(b.NumRows()) {
			key = columns.AppendRowKey(key[:0], keys, row)
			k.rows[string(key)] = int32(len(k.values[0]))
			for i, col := range cols {
				k.values[i] = append(k.values[i], col.(*array.Int64).Value(row))
			}
		}
	}
	return k, nil
}

func (k *keptValues) keyColumns(b arrow.RecordBatch) []arrow.Array {
	cols := make([]arrow.Array, len(k.key))
	for i, name := range k.key {
		cols[i] = columns.Named(b, name)
	}
	return cols
}

func (k *keptValues) lookUp(b arrow.RecordBatch) (identities map[string]arrow.Array, rowIDs []arrow.Array, err error) {
	if k == nil {
		return nil, nil, nil
	}
	if b, err = tablewrite.Fit(b, k.meta.Schema, true); err != nil {
		return nil, nil, err
	}
	keys, rows := k.keyColumns(b), make([]int32, b.NumRows())
	var key []byte
	for row := range rows {
		key = columns.AppendRowKey(key[:0], keys, row)
		if at, found := k.rows[string(key)]; found {
			rows[row] = at
		} else {
			rows[row] = -1
		}
	}
	identities = map[string]arrow.Array{}
	for i, values := range k.values {
		col := columns.Take(columns.Of(arrow.PrimitiveTypes.Int64, values), rows)
		if i < len(k.identities) {
			identities[k.identities[i]] = col
		} else {
			rowIDs = []arrow.Array{col, columns.Nulls(col.DataType(), len(rows))}
		}
	}
	return identities, rowIDs, nil
}

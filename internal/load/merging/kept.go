package merging

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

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

// newKept returns nil for a table that has nothing to keep.
func (m *Merge) newKept(t *Table, meta txlog.Metadata) *keptValues {
	k := &keptValues{meta: meta, key: m.Record.Merge.PrimaryKey, rows: map[string]int32{}, identities: tablewrite.IdentityColumns(meta.Schema)}
	if k.values = make([][]int64, len(k.identities)); tablewrite.RowTracking(meta) != nil {
		k.values = append(k.values, nil)
	}
	if t.Member != m.Root || m.scd2() || len(k.key) == 0 || len(k.values) == 0 {
		return nil
	}
	return k
}

// columns names those that have the values.
func (k *keptValues) columns() []string {
	return slices.Concat(k.identities, tablewrite.RowTracking(k.meta))[:len(k.values)]
}

// add takes rows that leave, with their key and their values.
func (k *keptValues) add(b arrow.RecordBatch) {
	keys, first := k.keyColumns(b), len(k.values[0])
	var key []byte
	for row := range int(b.NumRows()) {
		key = columns.AppendRowKey(key[:0], keys, row)
		k.rows[string(key)] = int32(first + row)
	}
	for i, name := range k.columns() {
		k.values[i] = append(k.values[i], columns.Values[int64](columns.Named(b, name))...)
	}
}

// readKept returns nil if no row has anything to keep.
func (w *writer) readKept(ctx context.Context) (*keptValues, error) {
	k := w.newKept(w.t, w.meta)
	if k == nil || !w.t.losesRows() {
		return nil, nil
	}
	tracked := tablewrite.RowTracking(w.meta) != nil
	names := slices.Clone(k.identities)
	for _, name := range k.key {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	for b, err := range w.leavingWith(ctx, w.t, w.meta, scan.FileOptions{Columns: names, RowIDs: tracked}, nil) {
		if err != nil {
			return nil, err
		}
		k.add(b)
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
	identities = map[string]arrow.Array{}
	for i, col := range k.find(b) {
		if i < len(k.identities) {
			identities[k.identities[i]] = col
		} else {
			rowIDs = []arrow.Array{col, columns.Nulls(col.DataType(), col.Len())}
		}
	}
	return identities, rowIDs, nil
}

// find returns the values for rows whose key has the table's types. They are null for a key that no row had.
func (k *keptValues) find(b arrow.RecordBatch) (found []arrow.Array) {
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
	for _, values := range k.values {
		found = append(found, columns.Take(columns.Of(arrow.PrimitiveTypes.Int64, values), rows))
	}
	return found
}

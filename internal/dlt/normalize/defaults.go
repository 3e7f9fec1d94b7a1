package normalize

import (
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/columns"
)

// nullAt is a key of a root row that the input set to null.
type nullAt struct {
	node *node
	row  int32
}

func (t *tape) putNull(n *node, row int32) {
	if t.keepsNulls && n.set == t.sets[0] {
		t.nulls = append(t.nulls, nullAt{n, row})
	}
}

// fillDefaults gives a column's default to the root rows that have neither a value nor a null for it.
func (b *tableBuilder) fillDefaults() error {
	defaults := b.schema.opts.Defaults
	if len(defaults) == 0 || !b.isRoot() {
		return nil
	}
	columnOf := map[*node]*column{}
	nulled := map[*column][]int32{}
	for _, null := range b.nulls {
		c, known := columnOf[null.node]
		if !known {
			c = b.set.table.find(null.node.names())
			columnOf[null.node] = c
		}
		if null.row >= b.from && null.row < b.to {
			nulled[c] = append(nulled[c], null.row-b.from)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(defaults)) {
		c := b.set.table.exact[name]
		if c == nil || c.system != "" {
			continue
		}
		d := b.draft(c)
		if d.array == nil {
			d.array = columns.Nulls(c.typ, b.rows())
		}
		value, err := cast.Array(defaults[name], d.array.DataType())
		if err != nil {
			return err
		}
		withDefault, err := array.Concatenate([]arrow.Array{d.array, value}, memory.DefaultAllocator)
		if err != nil {
			return err
		}
		rows := slices.Repeat([]int32{int32(b.rows())}, b.rows())
		for _, row := range nulled[c] {
			rows[row] = row
		}
		for _, cell := range d.cells {
			rows[cell.row-b.from] = cell.row - b.from
		}
		d.array = columns.Take(withDefault, rows)
	}
	return nil
}

package normalize

import (
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/format/csvscan"
)

// Chunks are built side by side, so each widens a column for itself. As they are emitted, level gives
// every chunk the widest types so far.

// widening is the open type that a chunk has for a column, where that is not simply the column's.
type widening struct {
	table  *table
	column *column
	typ    arrow.DataType
	// large marks a new column of longs that a double cannot hold.
	large bool
}

// errWidened has a column built again.
var errWidened = errors.New("the column has become wider")

// mayWiden is false for plain files and exports, which have no table that could follow.
func (o *Options) mayWiden(c *column) bool {
	switch {
	case o.Existing == nil || c.system != "" || c.variant || c.computed:
		return false
	case c.exists:
		return o.Contract.DataType == Evolve && (c.hint.Type == nil || cast.Widens(c.stored, c.hint.Type))
	}
	return c.hint.Type == nil
}

// allowed returns what the hint and the contract let a table's column become, when its values need the type grown.
func (o *Options) allowed(c *column, grown arrow.DataType) arrow.DataType {
	switch {
	case grown == c.stored || o.Contract.Columns != Evolve && cast.GainsFields(c.stored, grown):
		return c.stored
	case c.hint.Type != nil:
		return c.hint.Type
	}
	return grown
}

// typeFor returns the open type in which the batch stores a.
func (b *typedBatch) typeFor(a arrow.Array, c *column) arrow.DataType {
	switch {
	case !b.opts.mayWiden(c):
		return c.typ
	case c.exists:
		return b.opts.allowed(c, cast.Grow(c.stored, a))
	}
	own, err := cast.OpenType(a.DataType())
	if err != nil {
		return c.typ
	}
	wider, _ := cast.Wider(c.openType(), own)
	return wider
}

func (c *column) openType() arrow.DataType {
	if c.open != nil {
		return c.open
	}
	return c.typ
}

func exceedsDouble(a arrow.Array) bool {
	if a.DataType().ID() != arrow.INT64 {
		return false
	}
	for _, n := range columns.Values[int64](a) {
		if uint64(n+1<<53) > 1<<54 {
			return true
		}
	}
	return false
}

// widen looks, at the first value that does not fit a table's column, for a type that holds more of them.
func (b *tableBuilder) widen(col *column) bool {
	d, opts := b.byColumn[col], b.schema.opts
	if d.typ != nil || !col.exists || !opts.mayWiden(col) {
		return false
	}
	grown := col.stored
	for _, c := range d.cells {
		v, reading := b.value(c), csvscan.Read
		if c.fromCSV() {
			v, reading = b.standard(c)
		}
		if !b.isDropped(c.row) && reading == csvscan.Read {
			grown = cast.GrowFor(grown, col.stored, v)
		}
	}
	if d.typ = opts.allowed(col, grown); d.typ == col.stored {
		return false
	}
	b.widened = append(b.widened, widening{table: b.set.table, column: col, typ: d.typ})
	return true
}

// level gives the columns of a chunk the widest types that they have had so far.
func (n *Normalizer) level(chunk *Chunk) (err error) {
	if len(chunk.widened)+len(n.widest) == 0 {
		return nil
	}
	own := map[*column]arrow.DataType{}
	for _, w := range chunk.widened {
		if own[w.column] = w.typ; w.column.widest == nil {
			w.column.widest, n.widest[w.table.name] = w.column.openType(), append(n.widest[w.table.name], w.column)
		}
		w.column.large = w.column.large || w.large
	}
	one := func(table string, b arrow.RecordBatch) (arrow.RecordBatch, error) {
		for _, c := range n.widest[table] {
			at := b.Schema().FieldIndices(c.name)
			if len(at) == 0 {
				continue
			}
			f, typ := b.Schema().Field(at[0]), own[c]
			if typ == nil {
				typ = f.Type
			}
			if wider, _ := cast.Wider(c.widest, typ); !c.large || wider.ID() != arrow.FLOAT64 {
				c.widest = wider
			}
			if typ = cast.Closed(c.widest); arrow.TypeEqual(typ, f.Type) {
				continue
			}
			a, err := cast.Array(b.Column(at[0]), typ)
			if err != nil {
				return nil, fmt.Errorf("table %s: column %q: %w, which earlier rows gave it; give the column another type in type_hints", table, c.name, err)
			}
			b = columns.With(b, f, a)
		}
		return b, nil
	}
	if chunk.Root != nil {
		chunk.Root, err = one(n.opts.Table, chunk.Root)
	}
	for i := 0; i < len(chunk.Children) && err == nil; i++ {
		chunk.Children[i].Rows, err = one(chunk.Children[i].Table, chunk.Children[i].Rows)
	}
	return err
}

// wayThrough says what loads a typed value that its column cannot hold.
func (o *Options) wayThrough(c *column, a arrow.Array) string {
	switch {
	case c.hint.Type != nil && (!c.exists || !cast.Widens(c.hint.Type, c.stored)):
		return "correct the value or the column's hint"
	case !c.exists:
		return "give the column another type in type_hints"
	case c.computed:
		return "the table computes the column, so leave it out"
	case o.Contract.DataType == Freeze:
		return "schema_contract freezes data_type"
	case o.Contract.Columns == Freeze && cast.GainsFields(c.stored, cast.Grow(c.stored, a)):
		return "schema_contract freezes columns; set columns to evolve to add it"
	}
	return fmt.Sprintf(`%s cannot widen to hold it; give the column another type with %s, load everything again with --refresh, `+
		`or set such rows aside with on_bad_row = "reject"`, deltaschema.TypeName(c.stored), fault.Command("alter", o.Table, "--change-type", c.name+"=TYPE"))
}

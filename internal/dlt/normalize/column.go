package normalize

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/format/csvscan"
)

// buildColumn converts the cells of one column, and sends on those that do not fit.
func (b *tableBuilder) buildColumn(d *draft) error {
	c := d.column
	if c.system != "" && c.system != ColumnID {
		return nil
	}
	if err := b.collect(d); err != nil {
		return err
	}
	if mode := b.schema.newColumnMode(b.set.table, c); mode != Evolve && len(d.cells) > 0 {
		for _, cell := range d.cells {
			if mode == Freeze && !b.isDropped(cell.row) {
				if err := b.fail(cell, frozenColumn(b.set.table, c)); err != nil {
					return err
				}
				continue
			}
			b.discard(mode, cell, cause{column: c})
		}
		d.cells = nil
	}
	if len(d.moved) > 0 {
		d.cells = slices.Concat(d.cells, d.moved)
		slices.SortStableFunc(d.cells, byRow)
		for i := 1; i < len(d.cells); i++ {
			if d.cells[i].row == d.cells[i-1].row {
				if err := b.fail(d.cells[i], fault.Schemaf("a value belongs in the variant column %q, which the row fills itself", c.name)); err != nil {
					return err
				}
			}
		}
		d.cells = slices.CompactFunc(d.cells, inOneRow)
	}
	if len(d.cells) == 0 && c.hint.Type == nil {
		return nil
	}
	return b.convert(d)
}

func byRow(x, y cell) int     { return cmp.Compare(x.row, y.row) }
func inOneRow(x, y cell) bool { return x.row == y.row }

// collect joins the cells of all the keys that lead to one column.
func (b *tableBuilder) collect(d *draft) error {
	if len(d.nodes) == 1 {
		d.cells = cellsIn(d.nodes[0].cells, b.from, b.to)
		return nil
	}
	for _, n := range d.nodes {
		d.cells = append(d.cells, cellsIn(n.cells, b.from, b.to)...)
	}
	slices.SortStableFunc(d.cells, byRow)
	for i := 1; i < len(d.cells); i++ {
		x, y := d.cells[i-1], d.cells[i]
		if x.row != y.row || bytes.Equal(b.value(x).AppendJSON(nil), b.value(y).AppendJSON(nil)) {
			continue
		}
		holder := func(c cell) *node {
			return d.nodes[slices.IndexFunc(d.nodes, func(n *node) bool { return slices.Contains(cellsIn(n.cells, c.row, c.row+1), c) })]
		}
		problem := fault.Dataf("the keys %q and %q both become the column %q, and their values differ; "+
			"set rename_columns or exclude_columns for one", holder(x), holder(y), d.column.name)
		if err := b.fail(y, problem); err != nil {
			return err
		}
	}
	d.cells = slices.CompactFunc(d.cells, inOneRow)
	return nil
}

func (b *tableBuilder) convert(d *draft) error {
	col := d.column
	typ := col.typ
	if d.typ != nil {
		typ = cast.Closed(d.typ)
	}
	id, size := typ.ID(), 0
	if id == arrow.STRING || id == arrow.BINARY {
		for _, c := range d.cells {
			if c.kind < anyTrue {
				size += int(c.size)
			}
		}
	}
	if size == 0 {
		touch(b.tape.buf, d.cells)
	}
	out := cast.NewBuilder(typ, b.rows(), size)
	for rest := b.appendUsual(out, col, id, d.cells); len(rest) > 0; rest = b.appendUsual(out, col, id, rest[1:]) {
		c := rest[0]
		out.PadTo(int(c.row - b.from))
		if err := b.appendCell(out, col, c); errors.Is(err, errWidened) {
			return b.convert(d)
		} else if err != nil {
			if err := b.fail(c, err); err != nil {
				return err
			}
		}
	}
	out.PadTo(b.rows())
	b.report.CutTimestamps += out.Cut()
	d.array = out.Array()
	return nil
}

func (b *tableBuilder) appendCell(out *cast.Builder, col *column, c cell) error {
	if b.isDropped(c.row) {
		return nil
	}
	isText := col.typ.ID() == arrow.STRING
	v := b.value(c)
	if deltaschema.IsVariant(col.typ) {
		return b.appendToVariantType(out, col, c, v)
	}
	if c.fromCSV() && c.style == csvscan.Plain && col.commas.Load() {
		c.style = csvscan.UnknownMark
	}
	// Text stays as it was written, except that a column of dates has one spelling.
	if c.fromCSV() && (!isText || col.hint.Time || col.holdsDates(c.style)) {
		standard, reading := b.standard(c)
		switch {
		case reading == csvscan.Ambiguous:
			return fault.Dataf("the value %s in the column %q %s", v, col.name, c.style.Doubt())
		case reading == csvscan.Foreign && !isText:
			return b.misfit(col, c, classText)
		case reading != csvscan.Foreign:
			v = standard
			if isText || col.key {
				b.checkSpelling(col, v)
			}
		}
	}
	switch {
	case v.Kind == cast.Null:
	case col.hint.JSON && isText:
		v = asJSON(v, c.fromCSV())
	case col.hint.Time && (v.Kind != cast.Text || !cast.IsTimeOfDay(v.Bytes)):
		return b.misfit(col, c, classText)
	}
	if out.Append(v) {
		return nil
	}
	return b.misfit(col, c, b.class(c, false))
}

// appendToVariantType serves a column of Delta's variant type. A field of CSV is JSON text, whatever the file's style.
func (b *tableBuilder) appendToVariantType(out *cast.Builder, col *column, c cell, v cast.Value) error {
	ok := true
	if c.kind == csvEmpty {
		v = cast.Value{}
	} else if c.fromCSV() {
		v, ok = cast.ReadJSON(v)
	}
	if ok && out.Append(v) {
		return nil
	}
	return b.misfit(col, c, classText)
}

// asJSON formats a value for a json column. Text that holds an object or list is JSON already.
func asJSON(v cast.Value, untyped bool) cast.Value {
	if v.Kind == cast.Text {
		opener := jsonscan.At(v.Bytes, jsonscan.Space(v.Bytes, 0))
		if (untyped || opener == '{' || opener == '[') && jsonscan.Valid(v.Bytes) {
			v.Kind = cast.JSON
		}
	}
	if v.Kind == cast.JSON {
		return v
	}
	return cast.Value{Kind: cast.Text, Bytes: v.AppendJSON(nil)}
}

// misfit deals with a value that its column cannot hold.
func (b *tableBuilder) misfit(col *column, c cell, of class) error {
	if b.widen(col) {
		return errWidened
	}
	mode := b.schema.opts.Contract.DataType
	if mode == DiscardRow || mode == DiscardValue && !col.required() {
		b.discard(mode, c, cause{col, true})
		return nil
	}
	if advice := noVariant(col, mode); advice != "" {
		typ := cast.TypeName(col.typ)
		if col.hint.Time {
			typ = "time"
		}
		return fault.Schemaf("the value %s does not fit the column %q, which is %s; %s", b.value(c), col.name, typ, advice)
	}
	d := b.draft(b.schema.variant(b.set.table, col, of))
	d.moved = append(d.moved, c)
	return nil
}

// noVariant says why a column takes no variant, or nothing if it does.
func noVariant(c *column, mode Mode) string {
	switch {
	case deltaschema.IsVariant(c.typ):
		return cast.VariantRule
	case c.hint.Type != nil:
		return "correct the value or the column's hint"
	case c.required():
		return "the column needs a value in every row, so correct the value or hint the column as text"
	case mode == Freeze:
		return "schema_contract freezes data_type"
	case c.variant || c.system != "":
		return "correct the value"
	}
	return ""
}

package normalize

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sort"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/dlt/naming"
)

// part is a run of a tape's root rows that becomes one chunk.
type part struct {
	from, to int32
	bytes    int64
}

// rowsOf returns the rows of a set that belong to p.
func (t *tape) rowsOf(set *rowSet, p part) (from, to int32) {
	if set == t.sets[0] {
		return p.from, p.to
	}
	search := func(root int32) int32 {
		return int32(sort.Search(len(set.links), func(i int) bool { return set.links[i].root >= root }))
	}
	return search(p.from), search(p.to)
}

func cellsIn(cells []cell, from, to int32) []cell {
	search := func(row int32) int { return sort.Search(len(cells), func(i int) bool { return cells[i].row >= row }) }
	return cells[search(from):search(to)]
}

// divide splits t so that no chunk is larger than limit. A null takes room in a column
// and none in the input, so sparse rows grow many times over.
func (t *tape) divide(limit int64) ([]part, error) {
	const bytesPerValue, bytesOfIDs = 8, 64
	var parts []part
	for todo := []part{{to: int32(len(t.spans))}}; len(todo) > 0; {
		p := todo[len(todo)-1]
		todo = todo[:len(todo)-1]
		for _, n := range t.used {
			if from, to := t.rowsOf(n.set, p); len(cellsIn(n.cells, from, to)) > 0 {
				p.bytes += int64(to-from) * bytesPerValue
			}
		}
		if p.to-p.from == 1 && p.bytes > 4*int64(t.rowLimit) {
			return nil, t.locate(t.sets[0], cell{row: p.from}, fault.Dataf("the lists of one row would take %d MiB as tables; "+
				"raise memory_limit, or set max_table_nesting", p.bytes>>20))
		}
		for _, set := range t.sets {
			from, to := t.rowsOf(set, p)
			p.bytes += int64(to-from) * bytesOfIDs
		}
		if middle := (p.from + p.to) / 2; p.bytes > limit && middle > p.from {
			todo = append(todo, part{from: middle, to: p.to}, part{from: p.from, to: middle})
		} else {
			parts = append(parts, p)
		}
	}
	return parts, nil
}

// chunkBuilder makes the chunk for one part.
type chunkBuilder struct {
	first discarded
	*tape
	cellReader
	tables map[*rowSet]*tableBuilder
	report Report
	// problems has the root rows that are rejected.
	problems Problems
	widened  []widening
}

// tableBuilder makes the batch for one table of a chunk.
type tableBuilder struct {
	*chunkBuilder
	set      *rowSet
	from, to int32
	drafts   []*draft
	byColumn map[*column]*draft
	// dropped marks the rows that are left out. It is nil while there are none.
	dropped []bool
	// discards holds the row of each value that the contract discards.
	discards []int32
	ids      arrow.Array
}

// draft is one column of one batch.
type draft struct {
	column *column
	nodes  []*node
	cells  []cell
	// moved holds the values that came here as variants.
	moved []cell
	array arrow.Array
	// typ is nil until a value does not fit, and then the open type that the column has here.
	typ arrow.DataType
}

// build makes a chunk. If that turns up bad rows, it is made again without them.
func (t *tape) build(p part) (Chunk, Report, error) {
	var rejected Chunk
	for _, u := range t.unparsed {
		if u.before >= p.from && (u.before < p.to || int(p.to) == len(t.spans)) {
			rejected.Rejects = append(rejected.Rejects, u.Reject)
		}
	}
	var lines lineCounter
	reject := func(row int32, problem error) Reject { return t.rejectRow(p.from+row, &lines, problem) }
	for problems := (Problems{}); ; {
		known := maps.Clone(problems)
		b := &chunkBuilder{tape: t, cellReader: cellReader{buf: t.buf}, tables: map[*rowSet]*tableBuilder{}, problems: problems}
		chunk, err := b.build(p)
		if err != nil {
			return Chunk{}, Report{}, err
		}
		root := b.tables[t.sets[0]]
		if len(problems) == len(known) {
			if chunk.Rejects, chunk.RejectedKeys = rejected.Rejects, rejected.RejectedKeys; t.schema.opts.Reject && root != nil {
				chunk.origin = &origin{t.schema.opts, reject, root.kept()}
			}
			if first := b.first; first.set != nil {
				b.report.FirstDiscard = t.locate(first.set, first.cell, errors.New(first.why.String())).Error()
			}
			return chunk, b.report, nil
		}
		bad := slices.DeleteFunc(problems.rows(), func(row int32) bool { return known[row] != nil })
		rejects := make([]Reject, len(bad))
		for i, row := range bad {
			bad[i], rejects[i] = row-p.from, reject(row-p.from, problems[row])
		}
		rejected.addRejects(rejects, t.schema.opts.rejectedKeys(bad, rejects, func(name string) arrow.Array {
			return root.byColumn[root.set.table.byHint[name]].array
		}))
	}
}

func (b *chunkBuilder) build(p part) (Chunk, error) {
	t := b.tape
	var order []*tableBuilder
	for _, set := range t.sets {
		if from, to := t.rowsOf(set, p); to > from {
			b.tables[set] = &tableBuilder{chunkBuilder: b, set: set, from: from, to: to, byColumn: map[*column]*draft{}}
			order = append(order, b.tables[set])
		}
	}
	// A parent's path is the start of its child's.
	slices.SortFunc(order, func(x, y *tableBuilder) int { return cmp.Compare(x.set.table.path, y.set.table.path) })
	for _, n := range t.used {
		if tb := b.tables[n.set]; tb != nil && n.column != nil {
			d := tb.draft(n.column)
			d.nodes = append(d.nodes, n)
		}
	}
	for row := range b.problems {
		order[0].drop(row)
	}
	var chunk Chunk
	var rootRows []int32
	for _, tb := range order {
		batch, err := tb.build()
		if err != nil {
			return Chunk{}, err
		}
		switch {
		case tb.isRoot():
			chunk.Root, rootRows = batch, tb.positions()
		case batch != nil:
			child := Child{Table: tb.set.table.name, Parent: tb.set.table.parent, Rows: batch, RootRow: make([]int32, 0, batch.NumRows())}
			for row := tb.from; row < tb.to; row++ {
				if !tb.isDropped(row) {
					child.RootRow = append(child.RootRow, rootRows[tb.set.links[row].root-p.from])
				}
			}
			chunk.Children = append(chunk.Children, child)
		}
	}
	chunk.widened = b.widened
	return chunk, nil
}

func (b *tableBuilder) isRoot() bool { return b.set == b.sets[0] }
func (b *tableBuilder) rows() int    { return int(b.to - b.from) }

func (b *tableBuilder) isDropped(row int32) bool { return b.dropped != nil && b.dropped[row-b.from] }

func (b *tableBuilder) drop(row int32) {
	if b.dropped == nil {
		b.dropped = make([]bool, b.rows())
	}
	b.dropped[row-b.from] = true
}

// discard leaves out a cell, or its row, as the contract says.
func (b *tableBuilder) discard(mode Mode, c cell, why cause) {
	if root := b.rootRow(b.set, c.row); !b.isDropped(c.row) && (b.first.set == nil || root < b.rootRow(b.first.set, b.first.cell.row)) {
		b.first = discarded{b.set, c, why}
	}
	if mode == DiscardValue {
		b.discards = append(b.discards, c.row)
	} else if !b.isDropped(c.row) {
		b.drop(c.row)
		b.report.DiscardedRows++
	}
}

// positions gives each row's index among those that are kept.
func (b *tableBuilder) positions() []int32 {
	if len(b.tables) == 1 {
		return nil
	}
	at, next := make([]int32, b.rows()), int32(0)
	for i := range at {
		at[i] = next
		if !b.isDropped(b.from + int32(i)) {
			next++
		}
	}
	return at
}

func (b *tableBuilder) draft(c *column) *draft {
	if b.byColumn[c] == nil {
		b.byColumn[c] = &draft{column: c}
		b.drafts = append(b.drafts, b.byColumn[c])
	}
	return b.byColumn[c]
}

// build returns nil if no row is kept.
func (b *tableBuilder) build() (arrow.RecordBatch, error) {
	if err := b.admitRows(); err != nil {
		return nil, err
	}
	for _, c := range b.set.table.declared {
		b.draft(c)
	}
	// Variant columns come second, because the others add to them.
	for _, variants := range []bool{false, true} {
		for i := 0; i < len(b.drafts); i++ {
			if d := b.drafts[i]; d.column.variant == variants {
				if err := b.buildColumn(d); err != nil {
					return nil, err
				}
			}
		}
	}
	if err := b.fillDefaults(); err != nil {
		return nil, err
	}
	if err := b.checkRequired(); err != nil {
		return nil, err
	}
	b.addSystemColumns()
	for _, row := range b.discards {
		if !b.isDropped(row) {
			b.report.DiscardedValues++
		}
	}
	return b.batch(), nil
}

// admitRows drops the rows whose parent is gone, and applies the contract for new tables.
func (b *tableBuilder) admitRows() error {
	var above *tableBuilder
	for row := b.from; row < b.to && !b.isRoot(); row++ {
		l := &b.set.links[row]
		if above == nil || above.set != l.list.owner.set {
			above = b.tables[l.list.owner.set]
		}
		if l.overwritten || above.isDropped(l.parent) {
			b.drop(row)
		}
	}
	if b.isRoot() && b.schema.opts.Shaping != nil {
		if err := b.admitShaped(); err != nil {
			return err
		}
	}
	mode := b.schema.opts.Contract.Tables
	for row := b.from; row < b.to && mode != Evolve && !b.set.table.exists; row++ {
		if mode == Freeze && b.isRoot() {
			return b.locate(b.set, cell{row: row}, frozenTable(b.set.table))
		}
		if mode == Freeze && !b.isDropped(row) {
			if err := b.fail(cell{row: row}, frozenTable(b.set.table)); err != nil {
				return err
			}
		}
		b.discard(DiscardRow, cell{row: row}, cause{})
	}
	return nil
}

func (b *tableBuilder) checkRequired() error {
	for _, c := range b.set.table.declared {
		a := b.byColumn[c].array
		if !c.required() || c.system != "" || a != nil && a.NullN() == 0 {
			continue
		}
		var deletes arrow.Array
		if i := slices.IndexFunc(b.drafts, func(d *draft) bool { return b.schema.opts.marksDeletes(d.column) }); i >= 0 {
			deletes = b.drafts[i].array
		}
		for row := b.from; row < b.to; row++ {
			if !b.isDropped(row) && c.lacks(a, deletes, int(row-b.from)) {
				if err := b.fail(cell{row: row}, b.missing(c, row)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// missing explains why a row has no value for c. An object or a list there has gone to other columns or tables.
func (b *tableBuilder) missing(c *column, row int32) error {
	for _, d := range b.drafts {
		if strings.HasPrefix(d.column.name, c.name+naming.Separator) && len(cellsIn(d.cells, row, row+1)) > 0 {
			return fault.Dataf("%q is an object, whose fields become columns such as %q; name that column instead, "+
				"or hint %q as json to keep it whole", c.name, d.column.name, c.name)
		}
	}
	for _, set := range b.sets[1:] {
		if from, to := b.rowsOf(set, part{from: row, to: row + 1}); to > from && set.table.path == b.set.table.path+naming.Separator+c.name {
			return fault.Dataf("%q is a list, which becomes the table %s; hint it as json to keep it in its column", c.name, set.table.name)
		}
	}
	return missingValue(c)
}

// kept lists the rows that are not dropped. It is nil if none is.
func (b *tableBuilder) kept() []int32 {
	if b.dropped == nil {
		return nil
	}
	return slices.DeleteFunc(columns.Sequence(b.rows()), func(i int32) bool { return b.dropped[i] })
}

func (b *tableBuilder) batch() arrow.RecordBatch {
	rows, kept := b.rows(), b.kept()
	if kept != nil {
		if rows = len(kept); rows == 0 {
			return nil
		}
	}
	fields, arrays := make([]arrow.Field, 0, len(b.drafts)), make([]arrow.Array, 0, len(b.drafts))
	add := func(d *draft) {
		a := d.array
		if a != nil && kept != nil {
			a = columns.Take(a, kept)
		}
		if a == nil || a.NullN() == rows && d.column.hint.Type == nil && b.schema.opts.Defaults[d.column.name] == nil {
			return
		}
		f := d.column.field()
		if d.typ != nil {
			f.Type = a.DataType()
		}
		fields, arrays = append(fields, f), append(arrays, a)
		for _, c := range d.moved {
			if !b.isDropped(c.row) {
				b.report.addVariants(b.set.table.name, d.column.name, 1)
			}
		}
	}
	for _, d := range b.drafts {
		if d.column.system == "" {
			add(d)
		}
	}
	for _, c := range b.set.table.system {
		add(b.byColumn[c])
	}
	return array.NewRecordBatch(b.set.table.schemaOf(fields), arrays, int64(rows))
}

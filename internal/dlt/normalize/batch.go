package normalize

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/duration"
)

// typedBatch is input that has columns and types already.
type typedBatch struct {
	name    string
	rows    arrow.RecordBatch
	withIDs bool
	// afterText is set if earlier rows of the load have brought the ids' columns.
	afterText bool
	table     *table
	columns   []*column // one for each field of rows
	opts      *Options
	// units has what the durations of each column count, as of this batch.
	units   map[*column]duration.Units
	widened []widening
	// nullColumn is a column of the table that rows has as Arrow's null type, if there is one.
	nullColumn *column

	input   *SourceFile
	misfits Misfits
	// shaped is nil without Options.Shaping.
	shaped *shapedBatch
	// before counts the earlier rows of its source.
	before int64
	// log and offsets name the rows instead, if they are records.
	log     string
	offsets []int64

	report Report
	// firstDiscard is the row of report.FirstDiscard.
	firstDiscard int
	dropped      []bool
	problems     Problems
}

// AddBatch loads typed rows. withIDs adds _dlt_id and _dlt_load_id.
// A batch without rows is emitted too, since it has a schema.
func (n *Normalizer) AddBatch(ctx context.Context, name string, b arrow.RecordBatch, withIDs bool) error {
	return n.AddWithMisfits(ctx, name, b, withIDs, nil)
}

// Misfits has, by row, the values that a source could not put in its batch, which has nulls in their place.
type Misfits map[int32][]Misfit

// Misfit is one such value.
type Misfit struct {
	Column  int
	JSON    []byte
	Problem error
}

// AddWithMisfits is AddBatch for a load that rejects the rows with misfits.
func (n *Normalizer) AddWithMisfits(ctx context.Context, name string, b arrow.RecordBatch, withIDs bool, misfits Misfits) error {
	return n.addTyped(ctx, &typedBatch{name: name, rows: b, withIDs: withIDs, misfits: misfits})
}

func (n *Normalizer) addTyped(ctx context.Context, typed *typedBatch) error {
	name, b := typed.name, typed.rows
	if b.NumRows() > 0 {
		n.pieces++
	}
	if err := n.failed(ctx); err != nil {
		return err
	}
	if err := n.flush(); err != nil {
		return err
	}
	root, err := n.schema.table(n.opts.Table, "")
	if err != nil {
		return err
	}
	b.Retain() // Arrow's readers release a batch when they move to the next.
	if name != n.typedName {
		n.typedName, n.typedRows = name, 0
	}
	typed.rows, typed.afterText, typed.table, typed.opts = n.withGiven(b), n.inferred, root, &n.opts
	typed.input, typed.before, typed.problems = n.current, n.typedRows, Problems{}
	n.typedRows += b.NumRows()
	return n.submit(&job{batch: typed}, columns.Size(typed.rows))
}

// AddSchema gives new columns their types, and loads no row.
func (n *Normalizer) AddSchema(ctx context.Context, name string, schema *arrow.Schema) error {
	none := array.NewRecordBatch(arrow.NewSchema(nil, nil), nil, 0)
	return n.AddBatch(ctx, name, columns.Align(none, schema), false)
}

func (n *Normalizer) startBatch(b *typedBatch) error {
	if n.shaper != nil {
		if err := n.shaper.batch(b); err != nil {
			return fmt.Errorf("%s: %w", b.name, err)
		}
	} else {
		for row, list := range b.misfits {
			b.reject(int(row), list[0].Problem)
		}
	}
	if err := n.schema.settleBatch(b); err != nil {
		return fmt.Errorf("%s: %w", b.name, err)
	}
	if n.shaper != nil {
		if err := n.shaper.checkRenamedMask(b); err != nil {
			return fmt.Errorf("%s: %w", b.name, err)
		}
	}
	b.units = map[*column]duration.Units{}
	for i, c := range b.columns {
		if c == nil {
			continue
		}
		if n.settleUnits(c, duration.Of(b.rows.Column(i).DataType())); c.units != nil {
			b.units[c] = c.units
		}
	}
	return n.start(func() (Chunk, Report, error) {
		chunk, err := b.build(n.schema)
		if chunk.widened = b.widened; err != nil {
			err = fmt.Errorf("%s: %w", b.name, err)
		}
		return chunk, b.report, err
	}, columns.Size(b.rows), nil)
}

func (s *schema) settleBatch(b *typedBatch) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	fields := b.rows.Schema().Fields()
	unseen := b.rows.Schema() != s.lastBatch
	if unseen {
		keys := make([]names, len(fields))
		for i, f := range fields {
			keys[i] = s.opts.namesOf(f.Name)
		}
		s.lastBatch, s.lastColumns = b.rows.Schema(), b.table.resolve(keys)
	}
	b.columns = slices.Clone(s.lastColumns)
	if b.table.tooWide() {
		return tooManyColumns(b.table)
	}
	for i, c := range b.columns {
		var err error
		switch {
		case fields[i].Type.ID() == arrow.NULL:
			b.columns[i] = nil
			if c.exists {
				b.nullColumn = c
			}
		case (c.typ == nil || unseen && s.opts.mayWiden(c)) && nestsDeeper(fields[i].Type, jsonscan.MaxDepth):
			return fault.Dataf("column %q: structs, lists and maps nest deeper than the limit of %d levels", fields[i].Name, jsonscan.MaxDepth)
		case c.typ == nil:
			if c.open, err = cast.OpenType(fields[i].Type); err != nil {
				return fmt.Errorf("column %q: %w", fields[i].Name, err)
			}
			c.typ = cast.Closed(c.open)
		}
		if unseen {
			c.note(fields[i].Type)
		}
	}
	return nil
}

func (b *typedBatch) build(s *schema) (Chunk, error) {
	if mode := b.opts.Contract.Tables; mode == Freeze && !b.table.exists {
		return Chunk{}, frozenTable(b.table)
	} else if mode != Evolve && !b.table.exists {
		if b.report.DiscardedRows = b.rows.NumRows(); b.rows.NumRows() > 0 {
			b.noteDiscard(0, cause{})
		}
		return Chunk{}, nil
	}
	order, arrays, err := b.buildColumns(s)
	if err != nil {
		return Chunk{}, err
	}
	return b.assemble(order, arrays), nil
}

func (b *typedBatch) buildColumns(s *schema) ([]*column, map[*column]arrow.Array, error) {
	var order []*column
	arrays := map[*column]arrow.Array{}
	for i, c := range b.columns {
		if c == nil {
			continue
		}
		a, err := b.convert(b.rows.Column(i), c, s.newColumnMode(b.table, c))
		switch earlier := arrays[c]; {
		case err != nil:
			return nil, nil, err
		case earlier != nil && !array.Equal(earlier, a):
			return nil, nil, fault.Dataf("the columns %q and %q both become %q, and their values differ; "+
				"set rename_columns or exclude_columns for one",
				b.rows.ColumnName(slices.Index(b.columns, c)), b.rows.ColumnName(i), c.name)
		case earlier == nil && a != nil:
			order, arrays[c] = append(order, c), a
		}
	}
	rows := int(b.rows.NumRows())
	var deletes arrow.Array
	if i := slices.IndexFunc(order, b.opts.marksDeletes); i >= 0 {
		deletes = arrays[order[i]]
	}
	for _, c := range b.table.declared {
		if c.system != "" {
			continue
		}
		for row, a := 0, arrays[c]; c.required() && row < rows && (a == nil || a.NullN() > 0); row++ {
			if c.lacks(a, deletes, row) && (b.dropped == nil || !b.dropped[row]) {
				if !b.opts.Reject {
					return nil, nil, missingValue(c)
				}
				b.reject(row, missingValue(c))
			}
		}
		if arrays[c] == nil && c.hint.Type != nil {
			order, arrays[c] = append(order, c), columns.Nulls(c.typ, rows)
		}
	}
	for _, c := range b.table.system {
		if own := arrays[c]; b.withIDs || b.afterText || c.exists || slices.Contains(b.table.declared, c) || own != nil && own.NullN() > 0 {
			arrays[c] = b.systemColumn(c, arrays)
			if own == nil {
				order = append(order, c)
			}
		}
	}
	if len(order) == 0 && rows > 0 && (b.dropped == nil || slices.Contains(b.dropped, false)) {
		// Rows can be stored only in a column.
		c := b.nullColumn
		if c == nil {
			return nil, nil, fault.Dataf("no column is left that has a type; give one a type in type_hints")
		}
		order, arrays[c] = append(order, c), columns.Nulls(c.typ, rows)
	}
	return order, arrays, nil
}

func (b *typedBatch) discard(mode Mode, row int) {
	if mode == DiscardValue {
		b.report.DiscardedValues++
		return
	}
	if b.dropped == nil {
		b.dropped = make([]bool, b.rows.NumRows())
	}
	b.dropped[row] = true
}

// convert returns nil for a column that the contract keeps out.
func (b *typedBatch) convert(a arrow.Array, c *column, whenNew Mode) (arrow.Array, error) {
	if whenNew == Freeze && !b.opts.Reject {
		return nil, frozenColumn(b.table, c)
	}
	if whenNew != Evolve {
		for row := range a.Len() {
			if a.IsValid(row) && whenNew == Freeze {
				b.reject(row, frozenColumn(b.table, c))
			} else if a.IsValid(row) {
				b.noteDiscard(row, cause{column: c})
				b.discard(whenNew, row)
			}
		}
		return nil, nil
	}
	var converter cast.Converter
	out, err := b.fit(&converter, a, c)
	if err != nil {
		return nil, fmt.Errorf("column %q: %w", c.name, err)
	}
	if !validText(out) {
		problem := fault.Dataf("column %q: its text is not valid UTF-8, so other engines could not read the table; hint the column as binary", c.name)
		if !b.opts.Reject {
			return nil, problem
		}
		for row := range int32(out.Len()) {
			if !validText(columns.Take(out, []int32{row})) {
				b.reject(int(row), problem)
			}
		}
	}
	b.report.CutTimestamps += converter.Cut
	return out, nil
}

// fit gives a the type and the units of its column, which widens if it must and may.
func (b *typedBatch) fit(converter *cast.Converter, given arrow.Array, c *column) (arrow.Array, error) {
	mode := b.opts.Contract.DataType
	newFields := mode == Evolve && b.opts.Contract.Columns != Evolve && c.exists && cast.GainsFields(c.stored, cast.Grow(c.stored, given))
	if newFields {
		mode = b.opts.Contract.Columns
	}
	var misfit func(row int, problem error)
	if mode == DiscardRow || mode == DiscardValue && !c.required() {
		misfit = func(row int, _ error) {
			b.noteDiscard(row, cause{c, true})
			b.discard(mode, row)
		}
	} else if b.opts.Reject {
		misfit = b.reject
	}
	a, err := inUnits(given, b.units[c], misfit)
	if err != nil {
		return nil, err
	}
	open := b.typeFor(a, c)
	typ := cast.Closed(open)
	if misfit != nil {
		converter.Misfit = func(row int) {
			misfit(row, fault.Schemaf("the value %s does not fit the column %q, which is %s", cast.ValueAt(a, row), c.name, cast.TypeName(typ)))
		}
	}
	out, err := converter.Array(a, typ)
	if err != nil {
		return nil, fmt.Errorf("%w; %s", err, b.opts.wayThrough(c, a))
	}
	if newFields && mode == DiscardValue {
		// The values are counted. Only the new fields go, unless others do not fit either.
		if rest, err := (&cast.Converter{DropFields: true}).Array(a, typ); err == nil {
			out = rest
		}
	}
	large := c.open != nil && b.opts.mayWiden(c) && exceedsDouble(out)
	if open != c.typ || large {
		b.widened = append(b.widened, widening{b.table, c, open, large})
	}
	return out, nil
}

func (b *typedBatch) systemColumn(c *column, arrays map[*column]arrow.Array) arrow.Array {
	rows := int(b.rows.NumRows())
	if c.system == ColumnLoadID {
		return repeatText(b.opts.LoadID, rows)
	}
	var members []member
	switch {
	case b.opts.IDs == KeyIDs && len(b.opts.PrimaryKey) > 0 && !c.primary:
		for _, name := range b.opts.PrimaryKey {
			if key := b.table.byHint[name]; arrays[key] != nil {
				members = append(members, member{key.name, b.keyValues(key, arrays[key])})
			}
		}
	case b.opts.IDs == RowIDs:
		for i, a := range b.rows.Columns() {
			if name := b.rows.ColumnName(i); !strings.HasPrefix(name, systemPrefix) && !b.input.describesFile(name) {
				members = append(members, member{name, func(row int) cast.Value { return cast.ValueAt(a, row) }})
			}
		}
	default:
		return makeIDs(rows, arrays[c], nil)
	}
	return makeIDs(rows, nil, objectText(members))
}

func (b *typedBatch) assemble(order []*column, arrays map[*column]arrow.Array) Chunk {
	fields, cols := make([]arrow.Field, len(order)), make([]arrow.Array, len(order))
	for i, c := range order {
		fields[i], cols[i] = b.units[c].Record(c.field()), arrays[c]
		fields[i].Type = cols[i].DataType()
	}
	chunk := Chunk{Root: array.NewRecordBatch(arrow.NewSchema(fields, nil), cols, b.rows.NumRows())}
	if b.opts.Reject {
		chunk.origin = &origin{opts: b.opts, reject: b.describe}
	}
	if b.dropped == nil {
		return chunk
	}
	bad := b.problems.rows()
	rejects := make([]Reject, len(bad))
	for i, row := range bad {
		rejects[i] = b.describe(row, b.problems[row])
	}
	chunk.addRejects(rejects, b.opts.rejectedKeys(bad, rejects, func(name string) arrow.Array { return arrays[b.table.byHint[name]] }))
	kept := slices.DeleteFunc(columns.Sequence(len(b.dropped)), func(row int32) bool { return b.dropped[row] })
	b.report.DiscardedRows = int64(len(b.dropped) - len(kept) - len(bad))
	if chunk = chunk.Select(kept); len(kept) == 0 {
		chunk.Root = nil
	}
	return chunk
}

func (b *typedBatch) reject(row int, problem error) {
	if b.problems[int32(row)] == nil {
		b.problems[int32(row)] = problem
		b.discard(DiscardRow, row)
	}
}

func (b *typedBatch) describe(row int32, problem error) Reject {
	source, mark := b.rows, uint64(0)
	if b.shaped != nil {
		if source, mark = b.shaped.source, b.mark(row); b.shaped.rows != nil {
			row = b.shaped.rows[row]
		}
	}
	raw := []byte{'{'}
	for i, a := range source.Columns() {
		if name := source.ColumnName(i); !b.input.describesFile(name) && !strings.HasPrefix(name, markPrefix) {
			v := cast.ValueAt(a, int(row))
			if at := slices.IndexFunc(b.misfits[row], func(m Misfit) bool { return m.Column == i }); at >= 0 {
				v = cast.Value{Kind: cast.JSON, Bytes: b.misfits[row][at].JSON}
			}
			raw = append(v.AppendJSON(append(jsonscan.Quote(raw, name), ':')), ',')
		}
	}
	b.input.countReject()
	r := Reject{Source: b.name, Position: b.before + int64(row) + 1, Raw: append(bytes.TrimSuffix(raw, []byte{','}), '}'), Problem: problem, mark: mark}
	if b.offsets != nil {
		r.Source, r.Position, r.Record = RecordName(b.log, b.offsets[row]), b.offsets[row], true
	}
	return r
}

package normalize

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/format/csvscan"
	"github.com/silt/silt/internal/sql/expr"
)

// A formula sees each value of a tape in the type that the value has by itself, so its result for a row
// depends neither on the rows around it nor on the table. Rows with the same types are evaluated together.

// classNull stands for a row without a value.
const classNull = class(len(classes))

// result is a formula's values for the root rows of a tape.
type result struct {
	cells  []cell
	failed Problems
	typ    resultType
}

// resultType collects the types of a formula's values. Those from rows with a null input say less, and count only if there are no others.
type resultType struct{ sure, unsure []arrow.DataType }

func (r *resultType) join(other resultType) {
	r.sure, r.unsure = append(r.sure, other.sure...), append(r.unsure, other.unsure...)
}

// decide returns nil if the values must choose, as those of any column do.
func (r *resultType) decide() arrow.DataType {
	types := r.sure
	if len(types) == 0 {
		types = slices.DeleteFunc(r.unsure, func(t arrow.DataType) bool { return arrow.IsInteger(t.ID()) })
	}
	if len(types) == 0 || slices.ContainsFunc(types, func(t arrow.DataType) bool { return !arrow.TypeEqual(t, types[0]) }) {
		return nil
	}
	return types[0]
}

// operand is one input of a formula, by root row.
type operand struct {
	cells   []cell
	classes []class
}

func (o *operand) offer(t *tape, c cell, r *cellReader) {
	if o.classes[c.row] != classNull {
		return
	}
	r.buf = t.buf
	of := r.class(c, true)
	if of == classText && c.fromCSV() && c.style.IsDate() {
		if v, reading := r.standard(c); reading != csvscan.Foreign && reading != csvscan.Ambiguous && len(v.Bytes) == len("2026-12-31") {
			of = classDate
		}
	}
	o.cells[c.row], o.classes[c.row] = c, of
}

// operand finds the values of an input. An object or a list is its JSON.
func (s *shaper) operand(t *tape, f *Formula, name Name, all []placed) (*operand, error) {
	o := &operand{make([]cell, len(t.spans)), slices.Repeat([]class{classNull}, len(t.spans))}
	var r cellReader
	meant := s.meant(t, name, all)
	if len(meant) == 0 {
		meant = slices.DeleteFunc(slices.Clone(all), func(p placed) bool { return !name.loosely(p.at) })
	}
	for _, p := range meant {
		if s.found[name.Text] = true; p.set != t.sets[0] {
			return nil, inList(f, name)
		}
		for _, c := range p.cells {
			o.offer(t, c, &r)
		}
		for row := int32(0); (p.fields != nil || p.items != nil) && int(row) < len(t.spans); row++ {
			if text, has := t.appendValue(nil, p.node, row); has && o.classes[row] == classNull {
				o.offer(t, t.textCell(row, jsonNested, text), &r)
			}
		}
	}
	for _, p := range all {
		rest, inside := name.below(p.at)
		for i := 0; inside && p.set == t.sets[0] && i < len(p.cells); i++ {
			c := p.cells[i]
			if raw := nestedJSON((&cellReader{buf: t.buf}).value(c)); raw != nil {
				v, has := valueAtKey(raw, rest)
				if s.found[name.Text] = s.found[name.Text] || has; v.Kind != cast.Null {
					o.offer(t, t.valueCell(c.row, v), &r)
				}
			}
		}
	}
	return o, nil
}

// valueCell puts a value that is not null on the tape.
func (t *tape) valueCell(row int32, v cast.Value) cell {
	switch v.Kind {
	case cast.Bool:
		return boolCell(row, v.Int != 0)
	case cast.Int:
		return wordCell(row, goInt, uint64(v.Int))
	case cast.Float, cast.Float32:
		return wordCell(row, goFloat, math.Float64bits(v.Float))
	case cast.Timestamp:
		return timeCell(row, v.Int, v.Nanos)
	case cast.Number:
		if _, whole := jsonscan.Number(v.Bytes, 0); whole {
			return t.textCell(row, jsonInteger, v.Bytes)
		}
		return t.textCell(row, jsonNumber, v.Bytes)
	case cast.Binary:
		return t.textCell(row, goBytes, v.Bytes)
	case cast.JSON:
		return t.textCell(row, jsonNested, v.Bytes)
	case cast.Text:
		return t.textCell(row, goText, v.Bytes)
	}
	return t.textCell(row, goText, v.AppendText(nil))
}

func (s *shaper) evalTape(t *tape, f *Formula, all []placed) (result, error) {
	out := result{failed: Problems{}}
	operands := make([]*operand, len(f.inputs))
	for i, name := range f.inputs {
		var err error
		if operands[i], err = s.operand(t, f, name, all); err != nil {
			return out, err
		}
	}
	groups, signature := map[string]*[]int32{}, make([]byte, len(operands))
	for row := range int32(len(t.spans)) {
		for i, o := range operands {
			signature[i] = byte(o.classes[row])
		}
		rows := groups[string(signature)]
		if rows == nil {
			rows = new([]int32)
			groups[string(signature)] = rows
		}
		*rows = append(*rows, row)
	}
	for _, key := range slices.Sorted(maps.Keys(groups)) {
		if err := s.evalRows(t, f, operands, *groups[key], &out); err != nil {
			return out, fmt.Errorf("%s: %w", f.setting(), err)
		}
	}
	slices.SortFunc(out.cells, byRow)
	return out, nil
}

// evalRows evaluates rows whose operands have the same classes.
func (s *shaper) evalRows(t *tape, f *Formula, operands []*operand, rows []int32, out *result) error {
	types, hasNull := make([]arrow.DataType, len(operands)), false
	for i, o := range operands {
		if of := o.classes[rows[0]]; of == classNull {
			types[i], hasNull = arrow.Null, true
		} else {
			types[i] = classes[of].typ
		}
	}
	bound, err := s.bindLoosely(f, types)
	if errors.Is(err, fault.ErrUnsupported) || err != nil && len(operands) == 0 {
		return err
	} else if err != nil {
		for _, row := range rows {
			out.failed[row] = formulaError{f, err}
		}
		return nil
	}
	inputs := make([]arrow.Array, 2*len(operands))
	for i, o := range operands {
		inputs[i], inputs[len(operands)+i] = o.arrays(t, rows, types[i])
	}
	values, err := bound.Eval(len(rows), inputs, func(i int, problem error) { s.noteFailure(out.failed, rows[i], f, problem) })
	if err != nil || values.NullN() == len(rows) {
		return err
	}
	if hasNull {
		out.typ.unsure = append(out.typ.unsure, bound.Type())
	} else {
		out.typ.sure = append(out.typ.sure, bound.Type())
	}
	for i, row := range rows {
		if v := cast.ValueAt(values, i); v.Kind == cast.Text && !utf8.Valid(v.Bytes) {
			out.failed[row] = formulaError{f, errors.New("the result is not valid UTF-8; cast it as binary")}
		} else if v.Kind != cast.Null {
			out.cells = append(out.cells, t.valueCell(row, v))
		}
	}
	return nil
}

// bindLoosely turns types into text where the formula takes no other, as code = 'n/a' does not for a code that is all digits.
func (s *shaper) bindLoosely(f *Formula, types []arrow.DataType) (*expr.Positional, error) {
	bound, first := s.bind(f, types, true)
	if first == nil {
		return bound, nil
	}
	// One at a time at first, so that the others still compare as what they are.
	for _, together := range []bool{false, true} {
		for i, own := range types {
			types[i] = textType
			if bound, err := s.bind(f, types, true); err == nil {
				return bound, nil
			}
			if !together || own.ID() == arrow.BOOL {
				types[i] = own
			}
		}
	}
	return nil, first
}

// arrays returns the values of some rows as typ, and as they were written.
func (o *operand) arrays(t *tape, rows []int32, typ arrow.DataType) (typed, written arrow.Array) {
	texts := cast.NewBuilder(textType, len(rows), 0)
	r := cellReader{buf: t.buf}
	var text []byte
	for i := 0; i < len(rows) && o.classes[rows[0]] != classNull; i++ {
		v := r.value(o.cells[rows[i]])
		if v.Kind == cast.Binary {
			v.Kind = cast.Text
		}
		text = v.AppendText(text[:0])
		texts.AppendBytes(text)
	}
	texts.PadTo(len(rows))
	switch written = texts.Array(); typ.ID() {
	case arrow.STRING:
		return written, written
	case arrow.NULL:
		return array.NewNull(len(rows)), written
	}
	values := cast.NewBuilder(typ, len(rows), 0)
	for i, row := range rows {
		c := o.cells[row]
		v := r.value(c)
		if c.fromCSV() {
			v, _ = r.standard(c)
		}
		values.Append(v)
		values.PadTo(i + 1)
	}
	return values.Array(), written
}

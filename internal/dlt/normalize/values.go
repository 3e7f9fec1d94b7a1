package normalize

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"math"
	"reflect"
	"time"
	"unicode/utf8"
	"unsafe"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/batch/cast"
)

// Values loads Go rows: structs, maps and raw JSON objects, pointers to them, and slices of them.
// Each is copied before the next is asked for. An error from rows is returned as it is.
func Values[T any](ctx context.Context, n *Normalizer, name string, rows iter.Seq2[T, error]) error {
	w := &walker{n: n, name: name, shapes: n.shapes}
	var current T
	v := goValue{Value: reflect.ValueOf(&current).Elem(), shape: n.shapes.of(reflect.TypeFor[T]())}
	for row, err := range rows {
		if err != nil {
			return err
		}
		if err := n.failed(ctx); err != nil {
			return err
		}
		current = row
		if err := w.addRows(v, true); err != nil {
			// Half of a row may be on the tape.
			n.stop(err)
			return err
		}
	}
	return n.failed(ctx)
}

// walker puts Go values on tapes.
type walker struct {
	*tape
	shapes
	n        *Normalizer
	name     string
	rows     int
	rowStart int
}

func (w *walker) fail(err error) error { return fmt.Errorf("%s: row %d: %w", w.name, w.rows+1, err) }

// addRows adds one row, or each row of a page.
func (w *walker) addRows(v goValue, mayBePage bool) error {
	v, err := w.unwrap(v)
	switch {
	case err != nil:
		return w.fail(err)
	case !v.IsValid():
	case v.kind == shapeList && mayBePage:
		for i := range v.Len() {
			if err := w.addRows(goValue{Value: v.Index(i), shape: v.elem}, false); err != nil {
				return err
			}
		}
		return nil
	case v.isList() && mayBePage:
		page, err := v.scalar()
		if err != nil {
			return w.fail(err)
		}
		for _, raw := range jsonscan.Members(page.Bytes) {
			if err := w.addRows(goValue{Value: reflect.ValueOf(raw), shape: v.shape}, false); err != nil {
				return err
			}
		}
		return nil
	}
	if w.tape, err = w.n.tapeFor(true); err != nil {
		return err
	}
	if len(w.segments) == 0 || w.n.walker != w {
		w.n.walker, w.segments = w, append(w.segments, segment{name: w.name, firstRow: int32(len(w.spans)), line: w.rows})
	}
	if err := w.addRow(v); err != nil && !w.reject(v, err) {
		return w.fail(err)
	}
	const rowsBetweenChecks = 32
	w.rows++
	if len(w.buf) > w.n.tapeBytes || w.rows%rowsBetweenChecks == 0 && w.size() > 2*int64(w.n.tapeBytes) {
		return w.n.flush()
	}
	return nil
}

// reject sets the newest row aside, unless it has no form in which it could be kept.
func (w *walker) reject(v goValue, problem error) bool {
	if !w.n.opts.rejects(problem) {
		return false
	}
	raw := []byte("null")
	if v.IsValid() && v.kind == shapeRaw {
		raw = bytes.Clone(v.Bytes())
	} else if v.IsValid() {
		var err error
		if raw, err = json.Marshal(v.Interface()); err != nil {
			return false
		}
	}
	w.takeBack(int32(len(w.spans) - 1))
	w.addUnparsed(nil, Reject{Source: w.name, Position: int64(w.rows) + 1, Raw: raw, Problem: problem})
	// The next row starts a segment, which has its number.
	w.n.walker = nil
	return true
}

func (w *walker) addRow(v goValue) (err error) {
	row, text := int32(len(w.spans)), span{}
	w.rowStart = len(w.buf)
	switch {
	case !v.IsValid():
		err = fault.Dataf("the row is nil")
	case v.kind == shapeRaw:
		text, err = w.rawRow(v.Bytes(), row)
	case v.kind == shapeStruct, v.kind == shapeMap:
		text, err = w.goRow(v, row)
	default:
		err = fault.Dataf("a row is a struct, a map or a JSON object, not a %s", v.Type())
	}
	w.spans = append(w.spans, text)
	return err
}

// goRow adds a struct or a map, and keeps its JSON if its id is a hash of that.
func (w *walker) goRow(v goValue, row int32) (_ span, err error) {
	if err := w.object(v, w.root, row, 1); err != nil || w.schema.opts.IDs != RowIDs {
		return span{}, err
	}
	from := len(w.buf)
	w.buf, err = w.appendJSON(w.buf, v, 0)
	return span{uint32(from), uint32(len(w.buf))}, err
}

// onlyObject parses the row at start, after which the buffer must hold nothing.
func (w *walker) onlyObject(start int, row int32) (end int, err error) {
	if jsonscan.At(w.buf, start) != '{' {
		return start, jsonscan.Expected(w.buf, start, "a row, which is a JSON object")
	}
	if end, err = w.jsonObject(w.buf, start, w.root, row, 1); err != nil {
		return end, err
	}
	if next := jsonscan.Space(w.buf, end); next < len(w.buf) {
		return end, jsonscan.Expected(w.buf, next, "the end of the row")
	}
	return end, nil
}

func (w *walker) rawRow(raw []byte, row int32) (span, error) {
	from, err := w.store(raw)
	if err != nil {
		return span{}, err
	}
	start := jsonscan.Space(w.buf, from)
	end, err := w.onlyObject(start, row)
	if syntax, ok := err.(*jsonscan.Error); ok {
		err = fault.Dataf("byte %d: %s", syntax.Offset-from+1, syntax.Problem)
	}
	return span{uint32(start), uint32(end)}, err
}

// store copies b to the tape.
func (w *walker) store(b []byte) (from int, err error) {
	if from = len(w.buf); from+len(b)-w.rowStart > w.rowLimit {
		return 0, fault.Dataf("the row is longer than the limit of %d MiB; raise memory_limit", w.rowLimit>>20)
	}
	w.buf = append(w.buf, b...)
	return from, nil
}

func (w *walker) object(v goValue, n *node, row int32, depth int) error {
	if v.kind == shapeStruct {
		return w.structFields(v, n, row, depth)
	}
	entries, err := w.entries(v)
	if err != nil {
		return err
	}
	for _, e := range entries {
		f, err := w.field(n, e.key)
		if err != nil {
			return err
		}
		if err := w.value(e.value, f, row, depth); err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) structFields(v goValue, n *node, row int32, depth int) error {
	if n.shape != v.shape {
		n.shape, n.members = v.shape, make([]*node, len(v.fields))
		for i, f := range v.fields {
			var err error
			if n.members[i], err = w.field(n, f.name); err != nil {
				return err
			}
		}
	}
	start := addressOf(v.Value).UnsafePointer()
	for i, into := range n.members {
		f := &v.fields[i]
		if len(f.index) == 1 && w.putPlain(unsafe.Add(start, f.offset), f.shape, into, row) {
			continue
		}
		field := f.in(v.Value)
		if f.shape.kind == shapePointer && field.IsValid() {
			w.use(into)
		}
		if !field.IsValid() || f.shape.kind == shapePointer && field.IsNil() {
			continue
		}
		if err := w.value(goValue{Value: field, shape: f.shape}, into, row, depth); err != nil {
			return err
		}
	}
	return nil
}

// putPlain takes the commonest fields to the same cells as value does, but without reflection, since rows
// are walked on one core. It reports whether the value at p was one of those.
func (w *walker) putPlain(p unsafe.Pointer, s *shape, into *node, row int32) bool {
	if s.kind == shapePointer {
		w.use(into)
		if *(*unsafe.Pointer)(p) == nil {
			return true
		}
		p, s = *(*unsafe.Pointer)(p), s.elem
	}
	switch {
	case s.kind == shapeInt && s.size == 8:
		w.put(into, wordCell(row, goInt, *(*uint64)(p)))
	case s.kind == shapeInt && s.size == 4:
		w.put(into, wordCell(row, goInt, uint64(*(*int32)(p))))
	case s.kind == shapeFloat:
		w.put(into, wordCell(row, goFloat, *(*uint64)(p)))
	case s.kind == shapeString && len(*(*string)(p)) < 1<<10 && utf8.ValidString(*(*string)(p)):
		from := len(w.buf)
		w.buf = append(w.buf, *(*string)(p)...)
		w.put(into, spanCell(row, goText, from, len(w.buf)))
	case s.kind == shapeBool:
		w.put(into, boolCell(row, *(*bool)(p)))
	case s.kind == shapeTime && inRange((*time.Time)(p)):
		t := (*time.Time)(p)
		w.put(into, timeCell(row, t.UnixMicro(), int16(t.Nanosecond()%1000)))
	default:
		return false
	}
	return true
}

func (w *walker) value(v goValue, n *node, row int32, depth int) error {
	v, err := w.unwrap(v)
	var scalar cast.Value
	switch {
	case err != nil:
	case !v.nested():
		scalar, err = v.scalar()
	case depth >= jsonscan.MaxDepth:
		return errTooDeep()
	case w.staysWhole(n):
		scalar.Kind = cast.JSON
		scalar.Bytes, err = w.appendJSON(nil, v, depth)
	case v.kind == shapeList:
		return w.list(v, n, row, depth+1)
	default:
		return w.object(v, n, row, depth+1)
	}
	if err != nil {
		return fmt.Errorf("field %q: %w", n, err)
	}
	if err := w.putScalar(scalar, v.loose, n, row, depth); err != nil {
		return fmt.Errorf("field %q: %w", n, err)
	}
	return nil
}

func (w *walker) putScalar(v cast.Value, loose bool, n *node, row int32, depth int) error {
	switch v.Kind {
	case cast.Null:
		w.putNull(n, row)
	case cast.Bool:
		w.put(n, boolCell(row, v.Int != 0))
	case cast.Int:
		w.put(n, wordCell(row, goInt, uint64(v.Int)))
	case cast.Float:
		w.put(n, wordCell(row, goFloat, math.Float64bits(v.Float)))
	case cast.Timestamp:
		w.put(n, timeCell(row, v.Int, v.Nanos))
	default:
		from, err := w.store(v.Bytes)
		if err != nil {
			return err
		}
		kind := goText
		switch {
		case v.Kind == cast.JSON:
			if _, err = w.jsonValue(w.buf, from, n, row, depth); err != nil {
				return fault.Dataf("%w", err)
			}
			return nil
		case v.Kind == cast.Binary:
			kind = goBytes
		case loose:
			kind = jsonString
		}
		w.put(n, spanCell(row, kind, from, len(w.buf)))
	}
	return nil
}

func (w *walker) list(v goValue, n *node, row int32, depth int) error {
	if v.Len() == 0 {
		return nil
	}
	items, err := w.startList(n, row)
	if err != nil {
		return err
	}
	for i := range v.Len() {
		item, err := w.addItem(items, row, int32(i))
		if err != nil {
			return err
		}
		if err := w.item(goValue{Value: v.Index(i), shape: v.elem}, items, item, depth); err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) item(v goValue, items *node, row int32, depth int) error {
	v, err := w.unwrap(v)
	switch {
	case err != nil || !v.IsValid():
		return err
	case v.nested() && !v.isList():
		return w.object(v, items, row, depth+1)
	case v.kind == shapeRaw && jsonscan.At(v.Bytes(), jsonscan.Space(v.Bytes(), 0)) == '{':
		object, err := v.scalar()
		if err != nil {
			return err
		}
		from, err := w.store(object.Bytes)
		if err != nil {
			return fault.Dataf("%w", err)
		}
		if _, err := w.jsonRow(w.buf, from, items, row, depth); err != nil {
			return fault.Dataf("%w", err)
		}
		return nil
	}
	f, err := w.wrapper(items, v.isList())
	if err != nil {
		return err
	}
	return w.value(v, f, row, depth)
}

package cast

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/columns"
)

// Array converts a to the Delta type to. A value that would lose something is a fault.ErrSchema,
// except that digits past the microsecond are cut.
func Array(a arrow.Array, to arrow.DataType) (arrow.Array, error) {
	return new(Converter).Array(a, to)
}

// Exactly is Array without the exception.
func Exactly(a arrow.Array, to arrow.DataType) (arrow.Array, error) {
	var c Converter
	out, err := c.Array(a, to)
	for i := 0; err == nil && c.Cut > 0 && i < a.Len(); i++ {
		var one Converter
		if _, _ = one.Array(array.NewSlice(a, int64(i), int64(i+1)), to); one.Cut > 0 {
			return nil, fault.Schemaf("the value %s has digits past the microsecond, which the type %s does not hold", ValueAt(a, i), TypeName(to))
		}
	}
	return out, err
}

// Converter converts arrays and keeps count of what it cut.
type Converter struct {
	// Cut counts the timestamps that had digits past the microsecond.
	Cut int64
	// Misfit, if set, is told of each row that does not fit, and that row becomes null.
	Misfit func(row int)
	// DropFields leaves out the fields of a struct that its new type lacks.
	DropFields bool
}

// Array is the package's Array.
func (c *Converter) Array(a arrow.Array, to arrow.DataType) (arrow.Array, error) {
	out, err := c.convert(a, to, nil)
	if err == nil || c.Misfit == nil {
		return out, err
	}
	b := NewBuilder(to, a.Len(), 0)
	for i := range a.Len() {
		if !b.appendAt(a, i) {
			c.Misfit(i)
			b.PadTo(i + 1)
		}
	}
	c.Cut += b.Cut()
	return b.Array(), nil
}

// convert ignores the rows that hidden marks: they lie under a null, and may hold anything.
func (c *Converter) convert(a arrow.Array, to arrow.DataType, hidden []bool) (arrow.Array, error) {
	from := a.DataType()
	if from == to {
		return a, nil
	}
	if _, nested := to.(arrow.NestedType); !nested && arrow.TypeEqual(from, to) {
		return a, nil
	}
	switch a := a.(type) {
	case *array.Timestamp:
		if to.ID() == arrow.TIMESTAMP && from.(*arrow.TimestampType).Unit == arrow.Microsecond {
			return relabel(a, to), nil
		}
		if to.ID() == arrow.TIMESTAMP && from.(*arrow.TimestampType).Unit == arrow.Nanosecond {
			return c.cutNanoseconds(a, to, hidden), nil
		}
	case *array.String:
		if to.ID() == arrow.BINARY {
			return relabel(a, to), nil
		}
	case *array.Decimal128:
		t, ok := to.(*arrow.Decimal128Type)
		if own := from.(*arrow.Decimal128Type); ok && t.Scale == own.Scale && (t.Precision >= own.Precision ||
			!slices.ContainsFunc(a.Values(), func(n decimal128.Num) bool { return !n.FitsInPrecision(t.Precision) })) {
			return relabel(a, to), nil
		}
	case *array.Duration:
		if to.ID() == arrow.INT64 {
			return relabel(a, to), nil
		}
	case *array.Int32:
		if to.ID() == arrow.INT64 {
			out, _ := resize[int32, int64](a, to)
			return out, nil
		}
	case *array.Int64:
		if to.ID() == arrow.INT32 {
			if out, fits := resize[int64, int32](a, to); fits {
				return out, nil
			}
		}
	case *array.Struct:
		switch t, ok := to.(*arrow.StructType); {
		case columns.IsVariant(from) && columns.IsVariant(to):
			return relabel(a, to), nil
		case columns.IsVariant(to) && isStoredVariant(from):
			return unshredVisible(a, hidden)
		// Earlier releases copied a variant as a struct of its parts, and their tables keep that.
		case ok && !columns.IsVariant(to) && (!columns.IsVariant(from) || isStoredVariant(to)):
			return c.convertStruct(a, t, hidden)
		}
	case array.ListLike:
		if t, ok := to.(arrow.ListLikeType); ok && (from.ID() == arrow.MAP) == (to.ID() == arrow.MAP) {
			return c.convertList(a, t, hidden)
		}
		if t, ok := to.(*arrow.StructType); ok && wrapsList(t) {
			return c.assemble(a, t, []arrow.Array{a}, hidden)
		}
	case array.ExtensionArray:
		if stored, ok := a.Storage().(*array.Struct); ok && extensions.IsVariantExtensionName(a.ExtensionType().ExtensionName()) {
			whole, err := unshredVisible(stored, hidden)
			if err != nil {
				return nil, err
			}
			return c.convert(whole, to, hidden)
		}
		if _, nested := a.Storage().DataType().(arrow.NestedType); nested {
			return c.convert(a.Storage(), to, hidden)
		}
	}
	b := NewBuilder(to, a.Len(), 0)
	for i := range a.Len() {
		if hidden != nil && hidden[i] {
			b.PadTo(i + 1)
		} else if !b.appendAt(a, i) {
			return nil, misfit(valueFor(a, i, to), to)
		}
	}
	c.Cut += b.Cut()
	return b.Array(), nil
}

func misfit(v Value, to arrow.DataType) error {
	if columns.IsVariant(to) {
		return fault.Schemaf("the value %s does not fit the type variant: %s", v, VariantRule)
	}
	return fault.Schemaf("the value %s does not fit the type %s", v, TypeName(to))
}

// valueFor reads a value. Typed text goes to a binary column as its own bytes, not as base64, and a variant to a text column as JSON.
func valueFor(a arrow.Array, i int, to arrow.DataType) Value {
	v := ValueAt(a, i)
	// As text, its depth is checked before a nested type takes it apart.
	if (to.ID() == arrow.STRING || v.Kind == JSON && to.ID() != arrow.BINARY) && columns.IsVariant(a.DataType()) && a.IsValid(i) {
		return Value{Kind: Text, Bytes: v.AppendJSON(nil)}
	}
	if v.Kind == Text && to.ID() == arrow.BINARY {
		v.Kind = Binary
	}
	return v
}

// cutNanoseconds is a short way for what pandas writes.
func (c *Converter) cutNanoseconds(a *array.Timestamp, to arrow.DataType, hidden []bool) arrow.Array {
	micros, from := make([]int64, a.Len()), a.DataType().(*arrow.TimestampType)
	for i, n := range columns.Values[int64](a) {
		micros[i] = n / 1000
		if n%1000 != 0 && a.IsValid(i) && (hidden == nil || !hidden[i]) {
			micros[i] = timestampValue(n, from).Int
			c.Cut++
		}
	}
	buffers := []*memory.Buffer{validity(a), memory.NewBufferBytes(columns.Raw(micros))}
	return array.MakeFromData(array.NewData(to, a.Len(), buffers, nil, a.NullN(), 0))
}

// resize is a short way between the commonest integers.
func resize[From, To int32 | int64](a arrow.Array, to arrow.DataType) (_ arrow.Array, fits bool) {
	values := make([]To, a.Len())
	for i, n := range columns.Values[From](a) {
		if values[i] = To(n); From(values[i]) != n {
			return nil, false
		}
	}
	buffers := []*memory.Buffer{validity(a), memory.NewBufferBytes(columns.Raw(values))}
	return array.MakeFromData(array.NewData(to, a.Len(), buffers, nil, a.NullN(), 0)), true
}

// wrapsList reports the struct that earlier releases made of an inner list in Parquet's old form. Their tables keep it.
func wrapsList(t *arrow.StructType) bool {
	return t.NumFields() == 1 && t.Field(0).Type.ID() == arrow.LIST && (t.Field(0).Name == "array" || strings.HasSuffix(t.Field(0).Name, "_tuple"))
}

// relabel keeps the children of a flat array, which are the mark of package origin.
func relabel(a arrow.Array, to arrow.DataType) arrow.Array {
	return array.MakeFromData(array.NewData(to, a.Len(), a.Data().Buffers(), a.Data().Children(), a.NullN(), a.Data().Offset()))
}

// validity returns a's bitmap, starting at bit 0.
func validity(a arrow.Array) *memory.Buffer {
	if a.NullN() == 0 {
		return nil
	}
	bits := make([]byte, (a.Len()+7)/8)
	bitutil.CopyBitmap(a.NullBitmapBytes(), a.Data().Offset(), a.Len(), bits, 0)
	return memory.NewBufferBytes(bits)
}

func (c *Converter) convertStruct(a *array.Struct, to *arrow.StructType, hidden []bool) (arrow.Array, error) {
	if a.NullN() > 0 {
		outer := hidden
		hidden = make([]bool, a.Len())
		for i := range hidden {
			hidden[i] = a.IsNull(i) || outer != nil && outer[i]
		}
	}
	fields := to.Fields()
	sources := make([]arrow.Array, len(fields))
	for i, f := range a.DataType().(*arrow.StructType).Fields() {
		j := fieldIndex(fields, f.Name)
		if j < 0 && (c.DropFields || f.Type.ID() == arrow.NULL) {
			continue
		}
		if j < 0 || sources[j] != nil {
			return nil, fault.Schemaf("the field %q has no place in the type %s", f.Name, TypeName(to))
		}
		sources[j] = a.Field(i)
	}
	return c.assemble(a, to, sources, hidden)
}

// assemble converts one source for each field of to, and gives them a's nulls.
func (c *Converter) assemble(a arrow.Array, to *arrow.StructType, sources []arrow.Array, hidden []bool) (arrow.Array, error) {
	children := make([]arrow.ArrayData, len(sources))
	for i, f := range to.Fields() {
		if sources[i] == nil {
			sources[i] = array.NewNull(a.Len())
		}
		child, err := c.convertField(sources[i], f, hidden)
		if err != nil {
			return nil, fmt.Errorf("field %q: %w", f.Name, err)
		}
		children[i] = child.Data()
	}
	return array.MakeFromData(array.NewData(to, a.Len(), []*memory.Buffer{validity(a)}, children, a.NullN(), 0)), nil
}

func (c *Converter) convertField(a arrow.Array, f arrow.Field, hidden []bool) (arrow.Array, error) {
	out, err := c.convert(a, f.Type, hidden)
	if err != nil || f.Nullable || out.NullN() == 0 {
		return out, err
	}
	for i := range out.Len() {
		if out.IsNull(i) && (hidden == nil || !hidden[i]) {
			return nil, fault.Schemaf("the value null is not allowed here")
		}
	}
	return out, nil
}

func (c *Converter) convertList(a array.ListLike, to arrow.ListLikeType, hidden []bool) (arrow.Array, error) {
	offsets := make([]int32, a.Len()+1)
	var runs [][2]int64
	for i := range a.Len() {
		offsets[i+1] = offsets[i]
		if a.IsNull(i) || hidden != nil && hidden[i] {
			continue
		}
		start, end := a.ValueOffsets(i)
		if int64(offsets[i])+end-start > math.MaxInt32 {
			return nil, fault.Schemaf("one batch holds too many list items; use smaller batches")
		}
		offsets[i+1] += int32(end - start)
		if last := len(runs) - 1; last >= 0 && runs[last][1] == start {
			runs[last][1] = end
		} else if end > start {
			runs = append(runs, [2]int64{start, end})
		}
	}
	if len(runs) == 0 {
		runs = append(runs, [2]int64{})
	}
	parts := make([]arrow.Array, len(runs))
	for i, run := range runs {
		var err error
		if parts[i], err = c.convertItems(array.NewSlice(a.ListValues(), run[0], run[1]), to); err != nil {
			return nil, err
		}
	}
	items := parts[0]
	if len(parts) > 1 {
		var err error
		if items, err = array.Concatenate(parts, memory.DefaultAllocator); err != nil {
			return nil, err
		}
	}
	buffers := []*memory.Buffer{validity(a), memory.NewBufferBytes(columns.Raw(offsets))}
	return array.MakeFromData(array.NewData(to, a.Len(), buffers, []arrow.ArrayData{items.Data()}, a.NullN(), 0)), nil
}

func (c *Converter) convertItems(items arrow.Array, to arrow.ListLikeType) (arrow.Array, error) {
	if to.ID() != arrow.MAP {
		return c.convertField(items, to.ElemField(), nil)
	}
	// Writers disagree on what a map's two fields are called.
	entries := items.(*array.Struct)
	return c.assemble(entries, to.Elem().(*arrow.StructType), []arrow.Array{entries.Field(0), entries.Field(1)}, nil)
}

package cast

import (
	"bytes"
	"encoding/base64"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/batch/columns"
)

// Builder makes one array of a Delta type from the values that fit it.
type Builder struct {
	typ      arrow.DataType
	id       arrow.Type
	rows     int
	gaps     []gap
	words    []int64 // one for a fixed-width value, two for a decimal
	offsets  []int32
	data     []byte
	fields   []arrow.Field
	children []*Builder
	cut      int64
	// variant is set for that type alone.
	variant *variantWriter
}

// gap is a run of nulls.
type gap struct{ from, to int32 }

// NewBuilder makes room for some rows, and for size bytes of text.
func NewBuilder(t arrow.DataType, rows, size int) *Builder {
	b := &Builder{typ: t, id: t.ID()}
	switch b.id {
	case arrow.STRING, arrow.BINARY, arrow.LIST, arrow.MAP:
		b.offsets, b.data = make([]int32, 1, rows+1), make([]byte, 0, size)
	case arrow.STRUCT:
	default:
		b.words = make([]int64, 0, rows*b.wordsPerRow())
	}
	if nested, ok := t.(arrow.NestedType); ok {
		b.fields = nested.Fields()
		for _, f := range b.fields {
			b.children = append(b.children, NewBuilder(f.Type, 0, 0))
		}
	}
	if columns.IsVariant(t) {
		b.variant = new(variantWriter)
	}
	return b
}

func (b *Builder) wordsPerRow() int {
	if b.id == arrow.DECIMAL128 {
		return 2
	}
	return 1
}

// Len is the number of rows so far.
func (b *Builder) Len() int { return b.rows }

// Cut counts the timestamps that had digits past the microsecond.
func (b *Builder) Cut() int64 {
	cut := b.cut
	if b.variant != nil {
		cut += b.variant.cut
	}
	for _, child := range b.children {
		cut += child.Cut()
	}
	return cut
}

// PadTo appends nulls until there are that many rows.
func (b *Builder) PadTo(rows int) {
	if rows > b.rows {
		b.appendNulls(rows - b.rows)
	}
}

func (b *Builder) appendNulls(n int) {
	b.gaps = append(b.gaps, gap{int32(b.rows), int32(b.rows + n)})
	b.rows += n
	switch {
	case b.offsets != nil:
		from := len(b.offsets)
		b.offsets = slices.Grow(b.offsets, n)[:from+n]
		last, added := b.offsets[from-1], b.offsets[from:]
		for i := range added {
			added[i] = last
		}
	case b.id == arrow.STRUCT:
		for _, child := range b.children {
			child.PadTo(b.rows)
		}
	default:
		b.words = append(b.words, make([]int64, n*b.wordsPerRow())...)
	}
}

// AppendWord appends an integer, date, timestamp, boolean or the bits of a double, unchecked.
func (b *Builder) AppendWord(w int64) {
	b.words = append(b.words, w)
	b.rows++
}

// AppendBytes appends to a string or binary column, unchecked.
func (b *Builder) AppendBytes(s []byte) {
	b.data = append(b.data, s...)
	b.offsets = append(b.offsets, int32(len(b.data)))
	b.rows++
}

// AppendStart appends s[:size] as AppendBytes does. It may read the rest of s, since a copy of fixed length is faster.
func (b *Builder) AppendStart(s []byte, size int) {
	const step = 32
	at := len(b.data)
	if size <= step && len(s) >= step && cap(b.data)-at >= step {
		to := b.data[at : at+step]
		*(*[16]byte)(to) = [16]byte(s)
		*(*[16]byte)(to[16:]) = [16]byte(s[16:])
		b.data = b.data[:at+size]
	} else {
		b.data = append(b.data, s[:size]...)
	}
	b.offsets = append(b.offsets, int32(at+size))
	b.rows++
}

// Append converts v and appends it. If something would be lost it appends nothing, and returns false.
func (b *Builder) Append(v Value) bool {
	if v.Kind == Null {
		b.appendNulls(1)
		return true
	}
	var word int64
	var ok bool
	switch b.id {
	case arrow.STRING, arrow.BINARY:
		return b.appendText(v)
	case arrow.STRUCT, arrow.LIST, arrow.MAP:
		if b.variant != nil {
			return b.appendVariant(v)
		}
		return b.appendNested(v)
	case arrow.BOOL:
		var truth bool
		truth, ok = v.boolean()
		word = BoolValue(truth).Int
	case arrow.INT64:
		word, ok = v.integer()
	case arrow.INT8, arrow.INT16, arrow.INT32:
		word, ok = v.integer()
		spare := 64 - 8*columns.Width(b.typ)
		ok = ok && word<<spare>>spare == word
	case arrow.FLOAT64:
		var f float64
		f, ok = v.float64()
		word = int64(math.Float64bits(f))
	case arrow.FLOAT32:
		var f float32
		f, ok = v.float32()
		word = int64(math.Float32bits(f))
	case arrow.DATE32:
		word, ok = v.date()
	case arrow.TIMESTAMP:
		var cut bool
		if word, cut, ok = v.timestamp(); ok && cut {
			b.cut++
		}
	case arrow.DECIMAL128:
		n, fits := v.decimal(b.typ.(*arrow.Decimal128Type))
		if word, ok = n.HighBits(), fits; ok {
			b.words = append(b.words, int64(n.LowBits()))
		}
	}
	if ok {
		b.AppendWord(word)
	}
	return ok
}

func (b *Builder) appendText(v Value) bool {
	data := b.data
	switch {
	case b.id == arrow.STRING && v.Kind != Binary:
		data = v.AppendText(data)
	case v.Kind == Binary && (b.id == arrow.BINARY || utf8.Valid(v.Bytes)):
		data = append(data, v.Bytes...)
	case v.Kind == Text:
		// JSON and CSV carry bytes as base64.
		var err error
		if data, err = base64.StdEncoding.Strict().AppendDecode(data, v.Bytes); err != nil {
			return false
		}
	default:
		return false
	}
	if len(data) > math.MaxInt32 {
		return false
	}
	b.data = data
	b.AppendBytes(nil)
	return true
}

func (b *Builder) appendNested(v Value) bool {
	if v.Kind != JSON && (v.Kind != Text || !jsonscan.Valid(v.Bytes)) {
		return false
	}
	raw := bytes.TrimSpace(v.Bytes)
	var fill func([]byte) bool
	switch {
	case b.id == arrow.STRUCT && raw[0] == '{':
		fill = b.appendFields
	case b.id == arrow.LIST && raw[0] == '[', b.id == arrow.MAP && raw[0] == '{':
		fill = b.appendItems
	case b.id == arrow.MAP && raw[0] == '[':
		fill = b.appendPairs
	default:
		return false
	}
	if !fill(raw) {
		b.truncate(b.rows)
		return false
	}
	b.rows++
	return true
}

func (b *Builder) appendFields(object []byte) bool {
	for key, raw := range jsonscan.Members(object) {
		i, v := fieldIndex(b.fields, view(key)), FromJSON(raw)
		if v.Kind != Null && (i < 0 || b.children[i].rows > b.rows || !b.children[i].Append(v)) {
			return false
		}
	}
	for i, child := range b.children {
		if child.rows == b.rows && !b.fields[i].Nullable {
			return false
		}
		child.PadTo(b.rows + 1)
	}
	return true
}

func (b *Builder) appendItems(nested []byte) bool {
	items := b.children[0]
	for key, raw := range jsonscan.Members(nested) {
		v, into, field := FromJSON(raw), items, b.fields[0]
		if b.id == arrow.MAP {
			into, field = items.children[1], items.fields[1]
			if !items.children[0].Append(Value{Kind: Text, Bytes: key}) {
				return false
			}
			items.rows++
		}
		if v.Kind == Null && !field.Nullable || !into.Append(v) {
			return false
		}
	}
	b.offsets = append(b.offsets, int32(items.rows))
	return true
}

// appendPairs reads a map as silt cat prints it: a list of [key, value].
func (b *Builder) appendPairs(list []byte) bool {
	entries := b.children[0]
	for _, pair := range jsonscan.Members(list) {
		if pair[0] != '[' {
			return false
		}
		i := 0
		for _, raw := range jsonscan.Members(pair) {
			v := FromJSON(raw)
			if i == 2 || v.Kind == Null && !entries.fields[i].Nullable || !entries.children[i].Append(v) {
				return false
			}
			i++
		}
		entries.rows++
		if i != 2 {
			return false
		}
	}
	b.offsets = append(b.offsets, int32(entries.rows))
	return true
}

// truncate takes back everything after the first rows.
func (b *Builder) truncate(rows int) {
	b.rows = rows
	for len(b.gaps) > 0 && int(b.gaps[len(b.gaps)-1].from) >= rows {
		b.gaps = b.gaps[:len(b.gaps)-1]
	}
	switch b.id {
	case arrow.STRUCT:
	case arrow.STRING, arrow.BINARY:
		b.offsets, b.data = b.offsets[:rows+1], b.data[:b.offsets[rows]]
	case arrow.LIST, arrow.MAP:
		b.offsets = b.offsets[:rows+1]
		rows = int(b.offsets[rows])
	default:
		b.words = b.words[:rows*b.wordsPerRow()]
	}
	for _, child := range b.children {
		child.truncate(rows)
	}
}

// Array ends the building.
func (b *Builder) Array() arrow.Array { return array.MakeFromData(b.arrayData()) }

func (b *Builder) arrayData() arrow.ArrayData {
	var valid *memory.Buffer
	nulls := 0
	if len(b.gaps) > 0 {
		bits := bytes.Repeat([]byte{0xff}, (b.rows+7)/8)
		for _, g := range b.gaps {
			if g.to-g.from == 1 {
				bits[g.from>>3] &^= 1 << (g.from & 7)
			} else {
				bitutil.SetBitsTo(bits, int64(g.from), int64(g.to-g.from), false)
			}
			nulls += int(g.to - g.from)
		}
		valid = memory.NewBufferBytes(bits)
	}
	buffers := []*memory.Buffer{valid}
	switch b.id {
	case arrow.STRUCT:
	case arrow.STRING, arrow.BINARY:
		buffers = append(buffers, memory.NewBufferBytes(columns.Raw(b.offsets)), memory.NewBufferBytes(b.data))
	case arrow.LIST, arrow.MAP:
		buffers = append(buffers, memory.NewBufferBytes(columns.Raw(b.offsets)))
	default:
		buffers = append(buffers, memory.NewBufferBytes(b.packedWords()))
	}
	var children []arrow.ArrayData
	for _, child := range b.children {
		children = append(children, child.arrayData())
	}
	return array.NewData(b.typ, b.rows, buffers, children, nulls, 0)
}

func (b *Builder) packedWords() []byte {
	switch b.id {
	case arrow.BOOL:
		bits := make([]byte, (b.rows+7)/8)
		for i, w := range b.words {
			bits[i>>3] |= byte(w) << (i & 7)
		}
		return bits
	case arrow.INT8:
		return narrow[int8](b.words)
	case arrow.INT16:
		return narrow[int16](b.words)
	case arrow.INT32, arrow.DATE32, arrow.FLOAT32:
		return narrow[int32](b.words)
	}
	return columns.Raw(b.words)
}

func narrow[T int8 | int16 | int32](words []int64) []byte {
	out := make([]T, len(words))
	for i, w := range words {
		out[i] = T(w)
	}
	return columns.Raw(out)
}

// fieldIndex finds a field whatever its case, preferring the exact spelling.
func fieldIndex(fields []arrow.Field, name string) int {
	if i := slices.IndexFunc(fields, func(f arrow.Field) bool { return f.Name == name }); i >= 0 {
		return i
	}
	return slices.IndexFunc(fields, func(f arrow.Field) bool { return strings.EqualFold(f.Name, name) })
}

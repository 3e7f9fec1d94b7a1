package cast

import (
	"math"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/variant"
)

// VariantRule says what keeps a value out of a variant.
const VariantRule = "a variant takes valid JSON that has no key twice in an object, and no number of more than 38 digits"

// ReadJSON prepares text from a source without a JSON type for a variant. Text that is JSON stands for its value, and any
// other for itself. It is false for text that starts as an object or a list does and is broken.
func ReadJSON(v Value) (_ Value, ok bool) {
	if v.Kind != Text {
		return v, true
	}
	start := jsonscan.Space(v.Bytes, 0)
	if jsonscan.Valid(v.Bytes) {
		return Value{Kind: JSON, Bytes: v.Bytes[start:]}, true
	}
	opener := jsonscan.At(v.Bytes, start)
	return v, opener != '{' && opener != '['
}

// appendAt is Append for row i of a.
func (b *Builder) appendAt(a arrow.Array, i int) bool {
	if b.variant == nil {
		return b.Append(valueFor(a, i, b.typ))
	}
	if _, nested := a.DataType().(arrow.NestedType); nested && a.IsValid(i) {
		b.variant.Reset()
		return b.variant.row(a, i) && b.endVariant()
	}
	v, ok := ReadJSON(ValueAt(a, i))
	return ok && b.Append(v)
}

func (b *Builder) appendVariant(v Value) bool {
	b.variant.Reset()
	return b.variant.value(v) && b.endVariant()
}

func (b *Builder) endVariant() bool {
	metadata, value := b.variant.Encoded()
	if len(b.children[0].data)+len(metadata) > math.MaxInt32 || len(b.children[1].data)+len(value) > math.MaxInt32 {
		return false
	}
	b.children[0].AppendBytes(metadata)
	b.children[1].AppendBytes(value)
	b.rows++
	return true
}

// variantWriter's methods are false for a value that would lose something.
type variantWriter struct {
	variant.Writer
	// cut counts the timestamps that had digits past the microsecond, which Spark's variants cannot have.
	cut     int64
	scratch []byte
}

func (w *variantWriter) value(v Value) bool {
	switch v.Kind {
	case Null:
		w.Word(variant.Null, 0)
	case Bool:
		w.Word(variant.False-variant.Type(v.Int), 0)
	case Int:
		w.Int(v.Int)
	case Float:
		w.Double(v.Float)
	case Float32:
		w.Word(variant.Float, int64(math.Float32bits(float32(v.Float))))
	case Number:
		return w.number(v.Bytes)
	case Text:
		w.Scalar(variant.String, v.Bytes)
		return utf8.Valid(v.Bytes)
	case Binary:
		w.Scalar(variant.Binary, v.Bytes)
	case JSON:
		_, ok := w.json(v.Bytes, 0)
		return ok
	case Date:
		w.Word(variant.Date, v.Int)
		return v.Int == int64(int32(v.Int))
	case Timestamp, LocalTimestamp:
		if v.Nanos != 0 {
			w.cut++
		}
		w.Word(variant.Timestamp+variant.Type(v.Kind-Timestamp), v.Int)
	}
	return true
}

// number chooses as Spark does: an integer, else a decimal unless there is an exponent, else a double.
// Where that double would lose digits, a decimal may still hold them.
func (w *variantWriter) number(text []byte) bool {
	if n, ok := ParseInt(text); ok {
		w.Int(n)
		return true
	}
	if n, scale, ok := plainDecimal(text); ok {
		w.Decimal(n, scale)
		return true
	}
	if f, ok := ParseFloat(text); ok {
		w.Double(f)
		return true
	}
	_, exponent := significant(w.scratch[:0], text)
	t := &arrow.Decimal128Type{Precision: variant.MaxDigits, Scale: int32(min(max(-exponent, 0), variant.MaxDigits))}
	n, ok := Value{Kind: Number, Bytes: text}.decimal(t)
	if ok {
		w.Decimal(n, t.Scale)
	}
	return ok
}

// plainDecimal reads a JSON number that has no exponent, and keeps its places.
func plainDecimal(text []byte) (n decimal128.Num, scale int32, ok bool) {
	const mostInWord = 18
	var word int64
	figures, point := 0, false
	for _, c := range text {
		switch {
		case c == '-':
			continue
		case c == '.':
			point = true
			continue
		case c-'0' > 9:
			return n, 0, false
		case point:
			scale++
		}
		if figures > 0 || c != '0' {
			figures++
		}
		if figures > variant.MaxDigits || scale > variant.MaxDigits {
			return n, 0, false
		} else if figures <= mostInWord {
			word = word*10 + int64(c-'0')
			n = decimal128.FromI64(word)
		} else {
			n = n.Mul(decimal128.FromI64(10)).Add(decimal128.FromI64(int64(c - '0')))
		}
	}
	if text[0] == '-' {
		// Only a double has a negative zero.
		return n.Negate(), scale, figures > 0
	}
	return n, scale, true
}

// json writes the checked value at b[i], and returns its end.
func (w *variantWriter) json(b []byte, i int) (end int, ok bool) {
	switch b[i] {
	case '{', '[':
		return w.jsonMembers(b, i)
	case '"':
		text, end := w.jsonString(b, i)
		w.Scalar(variant.String, text)
		return end, true
	case 'n':
		return i + len("null"), w.value(Value{})
	case 't':
		return i + len("true"), w.value(BoolValue(true))
	case 'f':
		return i + len("false"), w.value(BoolValue(false))
	}
	end, _ = jsonscan.Number(b, i)
	return end, w.number(b[i:end])
}

func (w *variantWriter) jsonString(b []byte, i int) (text []byte, end int) {
	end, escaped, _ := jsonscan.String(b, i)
	if text = b[i+1 : end-1]; escaped {
		w.scratch = jsonscan.Unescape(w.scratch[:0], text)
		text = w.scratch
	}
	return text, end
}

func (w *variantWriter) jsonMembers(b []byte, i int) (end int, ok bool) {
	nest, t, closer := w.Begin(), variant.Array, b[i]+2
	if b[i] == '{' {
		t = variant.Object
	}
	for i = jsonscan.Space(b, i+1); b[i] != closer; {
		if t == variant.Object {
			key, end := w.jsonString(b, i)
			w.Key(key)
			i = jsonscan.Space(b, jsonscan.Space(b, end)+1)
		} else {
			w.Item()
		}
		if i, ok = w.json(b, i); !ok {
			return i, false
		}
		if i = jsonscan.Space(b, i); b[i] == ',' {
			i = jsonscan.Space(b, i+1)
		}
	}
	return i + 1, w.End(nest, t)
}

// row writes a typed value. Its parts keep their types, and a map becomes an object.
func (w *variantWriter) row(a arrow.Array, i int) bool {
	if _, nested := a.DataType().(arrow.NestedType); !nested || a.IsNull(i) {
		return w.value(ValueAt(a, i))
	}
	nest := w.Begin()
	switch a := a.(type) {
	case *array.Struct:
		if columns.IsVariant(a.DataType()) {
			v, err := columns.VariantAt(a, i)
			return err == nil && w.Copy(v)
		}
		for f := range a.NumField() {
			if !w.member([]byte(a.DataType().(*arrow.StructType).Field(f).Name), a.Field(f), i) {
				return false
			}
		}
		return w.End(nest, variant.Object)
	case *array.Map:
		for j, end := a.ValueOffsets(i); j < end; j++ {
			if !w.member(ValueAt(a.Keys(), int(j)).AppendText(nil), a.Items(), int(j)) {
				return false
			}
		}
		return w.End(nest, variant.Object)
	case array.ListLike:
		for j, end := a.ValueOffsets(i); j < end; j++ {
			if w.Item(); !w.row(a.ListValues(), int(j)) {
				return false
			}
		}
		return w.End(nest, variant.Array)
	}
	return w.value(ValueAt(a, i))
}

func (w *variantWriter) member(key []byte, a arrow.Array, i int) bool {
	w.Key(key)
	return utf8.Valid(key) && w.row(a, i)
}

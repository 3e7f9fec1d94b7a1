package variant

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
)

// Writer encodes one variant after another, in the same memory. Reset starts each.
type Writer struct {
	value []byte
	// keys is the dictionary. known outlasts it, so that a key which most values have is allocated once.
	keys  []*key
	known map[string]*key
	// members are those of the objects and arrays that have not ended.
	members []member
	header  []byte
}

type key struct {
	text []byte
	// id is -1 for a key that the present value lacks.
	id int
}

type member struct {
	key    *key
	offset int
}

// Nest is an object or an array that has begun.
type Nest struct{ offset, members int }

// Reset forgets the value.
func (w *Writer) Reset() {
	const mostKnown = 4096
	for _, k := range w.keys {
		k.id = -1
	}
	if w.known == nil || len(w.known) > mostKnown {
		w.known = map[string]*key{}
	}
	w.value, w.keys, w.members = w.value[:0], w.keys[:0], w.members[:0]
}

// Encoded returns the two parts, which hold until the next call of any method.
func (w *Writer) Encoded() (metadata, value []byte) {
	size := 0
	for _, k := range w.keys {
		size += len(k.text)
	}
	width := widthOf(max(size, len(w.keys)))
	metadata = appendUint(append(w.header[:0], byte(version|(width-1)<<6)), len(w.keys), width)
	metadata, size = appendUint(metadata, 0, width), 0
	for _, k := range w.keys {
		size += len(k.text)
		metadata = appendUint(metadata, size, width)
	}
	for _, k := range w.keys {
		metadata = append(metadata, k.text...)
	}
	w.header = metadata
	return metadata, w.value
}

func widthOf(largest int) int { return max(1, (bits.Len(uint(largest))+7)/8) }

func appendUint(dst []byte, n, width int) []byte {
	return binary.LittleEndian.AppendUint32(dst, uint32(n))[:len(dst)+width]
}

// Word writes a scalar of up to eight bytes, given as the bits of n.
func (w *Writer) Word(t Type, n int64) {
	w.value = binary.LittleEndian.AppendUint64(append(w.value, byte(t)<<2), uint64(n))[:len(w.value)+1+widths[t]]
}

// Int writes an integer in the fewest bytes.
func (w *Writer) Int(n int64) {
	t := Int64
	switch n {
	case int64(int8(n)):
		t = Int8
	case int64(int16(n)):
		t = Int16
	case int64(int32(n)):
		t = Int32
	}
	w.Word(t, n)
}

// Double writes f.
func (w *Writer) Double(f float64) { w.Word(Double, int64(math.Float64bits(f))) }

// Decimal writes a number of at most MaxDigits digits and places.
func (w *Writer) Decimal(unscaled decimal128.Num, scale int32) {
	t := Decimal16
	if scale <= 9 && unscaled.FitsInPrecision(9) {
		t = Decimal4
	} else if scale <= 18 && unscaled.FitsInPrecision(18) {
		t = Decimal8
	}
	end := len(w.value) + 1 + widths[t]
	w.value = binary.LittleEndian.AppendUint64(append(w.value, byte(t)<<2, byte(scale)), unscaled.LowBits())
	w.value = binary.LittleEndian.AppendUint64(w.value, uint64(unscaled.HighBits()))[:end]
}

// Scalar writes content as Value.Bytes returns it.
func (w *Writer) Scalar(t Type, content []byte) {
	const longestShort = 63
	switch {
	case t == String && len(content) <= longestShort:
		w.value = append(w.value, byte(len(content))<<2|basicShortString)
	case t == String || t == Binary:
		w.Word(t, int64(len(content)))
	default:
		w.value = append(w.value, byte(t)<<2)
	}
	w.value = append(w.value, content...)
}

// Begin starts an object or an array. Key or Item comes before each of its values.
func (w *Writer) Begin() Nest { return Nest{len(w.value), len(w.members)} }

// Item announces the next value of an array.
func (w *Writer) Item() { w.members = append(w.members, member{offset: len(w.value)}) }

// Key announces the next value of an object.
func (w *Writer) Key(text []byte) {
	k := w.known[string(text)]
	if k == nil {
		k = &key{bytes.Clone(text), -1}
		w.known[string(text)] = k
	}
	if k.id < 0 {
		k.id, w.keys = len(w.keys), append(w.keys, k)
	}
	w.members = append(w.members, member{k, len(w.value)})
}

// End ends n as an Object or an Array. It is false for an object that has a key twice.
func (w *Writer) End(n Nest, t Type) bool {
	members, size := w.members[n.members:], len(w.value)-n.offset
	width, large := widthOf(size), 0
	if len(members) > math.MaxUint8 {
		large = 1
	}
	header := appendUint(append(w.header[:0], byte((large<<2|(width-1))<<2|basicArray)), len(members), 1+3*large)
	if t == Object {
		slices.SortFunc(members, func(a, b member) int { return bytes.Compare(a.key.text, b.key.text) })
		idWidth := widthOf(max(len(w.keys)-1, 0))
		header[0] = byte((large<<4|(idWidth-1)<<2|(width-1))<<2 | basicObject)
		for i, m := range members {
			if i > 0 && m.key == members[i-1].key {
				return false
			}
			header = appendUint(header, m.key.id, idWidth)
		}
	}
	for _, m := range members {
		header = appendUint(header, m.offset-n.offset, width)
	}
	w.header = appendUint(header, size, width)
	w.value, w.members = slices.Insert(w.value, n.offset, w.header...), w.members[:n.members]
	return true
}

// Copy writes a value of another variant, whose keys get ids in this one. It is false as End is.
func (w *Writer) Copy(v Value) bool {
	t := v.Type()
	if t != Object && t != Array {
		w.Scalar(t, v.Bytes())
		return true
	}
	n := w.Begin()
	for key, member := range v.Members() {
		if t == Object {
			w.Key(key)
		} else {
			w.Item()
		}
		if !w.Copy(member) {
			return false
		}
	}
	return w.End(n, t)
}

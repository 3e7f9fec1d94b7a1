// Package variant reads and writes Parquet's binary encoding of a variant: a dictionary of keys, called its metadata, and a value.
package variant

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"math"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
)

// Type is the number of a primitive type in the encoding, or Object or Array.
type Type uint8

// The types, in the encoding's order.
const (
	Null Type = iota
	True
	False
	Int8
	Int16
	Int32
	Int64
	Double
	Decimal4
	Decimal8
	Decimal16
	Date
	Timestamp
	LocalTimestamp
	Float
	Binary
	String
	Time
	TimestampNanos
	LocalTimestampNanos
	UUID
	Object
	Array
)

// widths has the bytes that follow the header of each primitive. Those of Binary and String hold a length.
var widths = [Object]int{
	Int8: 1, Int16: 2, Int32: 4, Int64: 8, Double: 8, Decimal4: 5, Decimal8: 9, Decimal16: 17, Date: 4, Timestamp: 8,
	LocalTimestamp: 8, Float: 4, Binary: 4, String: 4, Time: 8, TimestampNanos: 8, LocalTimestampNanos: 8, UUID: 16,
}

// The lowest two bits of a value's header.
const (
	basicPrimitive = iota
	basicShortString
	basicObject
	basicArray
)

const (
	version = 1
	// MaxDigits is the precision, and the largest scale, of a decimal.
	MaxDigits = 38
	// maxDepth is as deep as Spark's JSON parser goes.
	maxDepth = 1000
)

var errCut = errors.New("it ends too early")

// uints is a list of little-endian numbers of one width.
type uints struct {
	bytes []byte
	width int
}

func (u uints) len() int { return len(u.bytes) / u.width }

func (u uints) at(i int) (n int) {
	for shift, b := range u.bytes[i*u.width:][:u.width] {
		n |= int(b) << (8 * shift)
	}
	return n
}

func cutUints(b []byte, count, width int) (_ uints, rest []byte, ok bool) {
	if count > len(b)/width {
		return uints{}, nil, false
	}
	return uints{b[:count*width], width}, b[count*width:], true
}

// Metadata is a checked dictionary of keys.
type Metadata struct {
	offsets uints
	text    []byte
}

// ParseMetadata checks b, and borrows it.
func ParseMetadata(b []byte) (Metadata, error) {
	if len(b) == 0 || b[0]&0xf != version {
		return Metadata{}, errors.New("its metadata is not of version 1")
	}
	count, rest, ok := cutUints(b[1:], 1, int(b[0]>>6)+1)
	if !ok {
		return Metadata{}, errCut
	}
	var m Metadata
	// Some writers leave out the one offset of an empty dictionary.
	if m.offsets, m.text, ok = cutUints(rest, count.at(0)+1, count.width); !ok && count.at(0) > 0 {
		return m, errCut
	}
	for id := range count.at(0) {
		if from, to := m.offsets.at(id), m.offsets.at(id+1); from > to || to > len(m.text) || !utf8.Valid(m.text[from:to]) {
			return m, errors.New("its metadata has a damaged key")
		}
	}
	return m, nil
}

func (m Metadata) has(id int) bool   { return m.offsets.bytes != nil && id < m.offsets.len()-1 }
func (m Metadata) key(id int) []byte { return m.text[m.offsets.at(id):m.offsets.at(id+1)] }

// Value is a checked variant, or a part of one.
type Value struct {
	keys Metadata
	b    []byte
}

// Parse checks all of a variant, and borrows its bytes.
func Parse(metadata, value []byte) (Value, error) {
	m, err := ParseMetadata(metadata)
	if err != nil {
		return Value{}, err
	}
	return m.Parse(value)
}

// Parse checks a value whose keys are in m.
func (m Metadata) Parse(value []byte) (Value, error) {
	v := Value{m, value}
	_, err := v.check(0)
	return v, err
}

// check returns the number of bytes that v and its parts take.
func (v Value) check(depth int) (size int, err error) {
	switch {
	case len(v.b) == 0:
		return 0, errCut
	case depth > maxDepth:
		return 0, fmt.Errorf("it nests deeper than %d levels", maxDepth)
	case v.b[0]&3 < basicObject:
		return v.checkScalar()
	}
	ids, offsets, data, ok := v.parts()
	if !ok {
		return 0, errCut
	}
	count := offsets.len() - 1
	total := offsets.at(count)
	if total > len(data) {
		return 0, errCut
	}
	for i := range count {
		if v.b[0]&3 == basicObject && !v.keys.has(ids.at(i)) {
			return 0, errors.New("a key is not in its metadata")
		}
		part, err := Value{v.keys, data[min(offsets.at(i), total):total]}.check(depth + 1)
		if err != nil {
			return 0, err
		}
		// Parts that share their bytes could make a small value endless.
		if size += part; size > total {
			return 0, errors.New("its parts overlap")
		}
	}
	return len(v.b) - len(data) + total, nil
}

func (v Value) checkScalar() (int, error) {
	if v.b[0]&3 == basicPrimitive && Type(v.b[0]>>2) > UUID {
		return 0, fmt.Errorf("it has the unknown type %d", v.b[0]>>2)
	}
	if v.b[0]&3 == basicPrimitive && len(v.b) <= widths[v.Type()] {
		return 0, errCut
	}
	from, to := v.span()
	switch t := v.Type(); {
	case to > len(v.b):
		return 0, errCut
	case t == String && !utf8.Valid(v.b[from:to]):
		return 0, errors.New("its text is not valid UTF-8")
	case t >= Decimal4 && t <= Decimal16 && v.b[from] > MaxDigits:
		return 0, fmt.Errorf("a decimal has the scale %d", v.b[from])
	}
	return to, nil
}

// parts takes an object or an array apart. An array has no ids.
func (v Value) parts() (ids, offsets uints, data []byte, ok bool) {
	header, isObject := int(v.b[0]>>2), v.b[0]&3 == basicObject
	large := header >> 2 & 1
	if isObject {
		large = header >> 4 & 1
	}
	count, data, ok := cutUints(v.b[1:], 1, 1+3*large)
	if ok && isObject {
		ids, data, ok = cutUints(data, count.at(0), header>>2&3+1)
	}
	if ok {
		offsets, data, ok = cutUints(data, count.at(0)+1, header&3+1)
	}
	return ids, offsets, data, ok
}

// span locates the content of a scalar.
func (v Value) span() (from, to int) {
	if v.b[0]&3 == basicShortString {
		return 1, 1 + int(v.b[0]>>2)
	}
	if t := v.Type(); t != Binary && t != String {
		return 1, 1 + widths[t]
	}
	return 5, 5 + int(binary.LittleEndian.Uint32(v.b[1:]))
}

// Type is String for both forms of text.
func (v Value) Type() Type {
	return [...]Type{basicPrimitive: Type(v.b[0] >> 2), basicShortString: String, basicObject: Object, basicArray: Array}[v.b[0]&3]
}

// Bytes returns the content of a scalar.
func (v Value) Bytes() []byte {
	from, to := v.span()
	return v.b[from:to]
}

// Int reads an integer, or the count of a date or a time.
func (v Value) Int() int64 { return signed(v.Bytes()) }

func signed(b []byte) int64 {
	n := int64(int8(b[len(b)-1]))
	for i := len(b) - 2; i >= 0; i-- {
		n = n<<8 | int64(b[i])
	}
	return n
}

// Float reads a Float or a Double.
func (v Value) Float() float64 {
	if v.Type() == Float {
		return float64(math.Float32frombits(uint32(v.Int())))
	}
	return math.Float64frombits(uint64(v.Int()))
}

// Exact reads an integer or a decimal.
func (v Value) Exact() (unscaled decimal128.Num, scale int32) {
	switch b := v.Bytes(); v.Type() {
	case Decimal16:
		return decimal128.New(signed(b[9:]), binary.LittleEndian.Uint64(b[1:])), int32(b[0])
	case Decimal4, Decimal8:
		return decimal128.FromI64(signed(b[1:])), int32(b[0])
	}
	return decimal128.FromI64(v.Int()), 0
}

// Members yields the keys and values of an object, or nil and each item of an array.
func (v Value) Members() iter.Seq2[[]byte, Value] {
	return func(yield func([]byte, Value) bool) {
		ids, offsets, data, _ := v.parts()
		for i := range offsets.len() - 1 {
			var key []byte
			if v.Type() == Object {
				key = v.keys.key(ids.at(i))
			}
			if !yield(key, Value{v.keys, data[offsets.at(i):]}) {
				return
			}
		}
	}
}

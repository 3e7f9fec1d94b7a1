package columns

import (
	"math"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// Fixed lists the Go forms of fixed-width values. A decimal is its low and high halves.
type Fixed interface {
	int8 | int16 | int32 | int64 | uint32 | uint64 | float32 | float64 | [2]uint64
}

// Width is the size in bytes of a value of a fixed-width type, and 0 for any other.
func Width(t arrow.DataType) int {
	if f, ok := t.(arrow.FixedWidthDataType); ok {
		return f.BitWidth() / 8
	}
	return 0
}

// Values views the values of a fixed-width array as T, which must have their width.
func Values[T Fixed](a arrow.Array) []T {
	if a.Len() == 0 {
		return nil
	}
	raw := a.Data().Buffers()[1].Bytes()
	var zero T
	all := unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(raw))), len(raw)/int(unsafe.Sizeof(zero)))
	return all[a.Data().Offset():][:a.Len()]
}

// Bytes views a string or binary array: value i is data[offsets[i]:offsets[i+1]].
func Bytes(a arrow.Array) (offsets []int32, data []byte) {
	if a.Len() == 0 {
		return []int32{0}, nil
	}
	buffers := a.Data().Buffers()
	if buffers[2] != nil {
		data = buffers[2].Bytes()
	}
	return arrow.Int32Traits.CastFromBytes(buffers[1].Bytes())[a.Data().Offset():][:a.Len()+1], data
}

// Raw views values as the bytes that they occupy.
func Raw[T Fixed](values []T) []byte {
	var zero T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(zero)))
}

func bufferOf[T Fixed](values []T) *memory.Buffer { return memory.NewBufferBytes(Raw(values)) }

// Of wraps values as an array of type t without nulls.
func Of[T Fixed](t arrow.DataType, values []T) arrow.Array {
	return array.MakeFromData(array.NewData(t, len(values), []*memory.Buffer{nil, bufferOf(values)}, nil, 0, 0))
}

// Text returns n copies of s.
func Text(s string, n int) arrow.Array {
	b := array.NewStringBuilder(memory.DefaultAllocator)
	b.Append(s)
	return Repeat(b.NewArray(), n)
}

// Int returns value i of an array of integers, dates or timestamps.
func Int(a arrow.Array, i int) int64 {
	switch a := a.(type) {
	case *array.Int8:
		return int64(a.Value(i))
	case *array.Int16:
		return int64(a.Value(i))
	case *array.Int32:
		return int64(a.Value(i))
	case *array.Date32:
		return int64(a.Value(i))
	case *array.Timestamp:
		return int64(a.Value(i))
	}
	return a.(*array.Int64).Value(i)
}

// Validity tells which values of an array are not null, without a call through an interface.
type Validity struct {
	bits   []byte
	offset int
}

// ValidityOf returns the validity of a.
func ValidityOf(a arrow.Array) Validity {
	if a.NullN() == 0 {
		return Validity{}
	}
	return Validity{a.NullBitmapBytes(), a.Data().Offset()}
}

// All reports that no value is null.
func (v Validity) All() bool { return v.bits == nil }

// At reports that value i is not null.
func (v Validity) At(i int) bool {
	i += v.offset
	return v.bits == nil || v.bits[i>>3]>>(i&7)&1 != 0
}

// IsNaN is false for an array that holds no floats.
func IsNaN(a arrow.Array, row int) bool {
	switch a := a.(type) {
	case *array.Float64:
		return math.IsNaN(a.Value(row))
	case *array.Float32:
		return math.IsNaN(float64(a.Value(row)))
	}
	return false
}

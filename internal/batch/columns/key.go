package columns

import (
	"bytes"
	"encoding/binary"
	"math"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/silt/silt/internal/base/fault"
)

// AppendKey appends bytes that compare as value i of a does, nulls first and NaN last.
// No key is the start of another, so the keys of several columns can be joined.
// Integers of every width share one encoding. Variants have no useful order, but equal ones have equal keys.
func AppendKey(dst []byte, a arrow.Array, i int) []byte {
	if a.IsNull(i) {
		return append(dst, 0)
	}
	dst = append(dst, 1)
	switch a := a.(type) {
	case *array.Int64:
		return appendInt(dst, a.Value(i))
	case *array.String:
		s := a.Value(i)
		return appendText(dst, unsafe.Slice(unsafe.StringData(s), len(s)))
	case *array.Timestamp:
		return appendInt(dst, int64(a.Value(i)))
	case *array.Int32:
		return appendInt(dst, int64(a.Value(i)))
	case *array.Date32:
		return appendInt(dst, int64(a.Value(i)))
	case *array.Int16:
		return appendInt(dst, int64(a.Value(i)))
	case *array.Int8:
		return appendInt(dst, int64(a.Value(i)))
	case *array.Float64:
		return appendFloat(dst, a.Value(i))
	case *array.Float32:
		return appendFloat(dst, float64(a.Value(i)))
	case *array.Binary:
		return appendText(dst, a.Value(i))
	case *array.Boolean:
		if a.Value(i) {
			return append(dst, 1)
		}
		return append(dst, 0)
	case *array.Decimal128:
		return binary.BigEndian.AppendUint64(appendInt(dst, a.Value(i).HighBits()), a.Value(i).LowBits())
	case *array.Struct:
		if IsVariant(a.DataType()) {
			if v, err := VariantAt(a, i); err == nil {
				return v.AppendCanonical(dst)
			}
		}
		for f := range a.NumField() {
			dst = AppendKey(dst, a.Field(f), i)
		}
	case array.ListLike:
		for from, to := a.ValueOffsets(i); from < to; from++ {
			dst = AppendKey(append(dst, 1), a.ListValues(), int(from))
		}
		return append(dst, 0)
	case array.ExtensionArray:
		return AppendKey(dst, a.Storage(), i)
	}
	return dst
}

// AppendRowKey joins the keys of row i in each of cols.
func AppendRowKey(dst []byte, cols []arrow.Array, i int) []byte {
	for _, col := range cols {
		dst = AppendKey(dst, col, i)
	}
	return dst
}

// KeyEncoder returns AppendRowKey for cols, with a short way for the commonest key, a single long.
func KeyEncoder(cols []arrow.Array) func(dst []byte, i int) []byte {
	if long, ok := cols[0].(*array.Int64); ok && len(cols) == 1 && long.NullN() == 0 {
		values := long.Int64Values()
		return func(dst []byte, i int) []byte { return appendInt(append(dst, 1), values[i]) }
	}
	return func(dst []byte, i int) []byte { return AppendRowKey(dst, cols, i) }
}

// CheckKeys makes sure that each row of a load has its keys. first is the number of rows before b.
func CheckKeys(b arrow.RecordBatch, keys []string, first int64) error {
	for _, name := range keys {
		col := Named(b, name)
		if col == nil {
			return fault.Dataf("the key column %q is missing from the load; check primary_key and merge_key", name)
		}
		if _, nested := col.DataType().(arrow.NestedType); nested {
			return fault.Schemaf("the key column %q is %s; a key must be a scalar", name, col.DataType())
		}
		for i := 0; col.NullN() > 0; i++ {
			if col.IsNull(i) {
				return fault.Dataf("the key column %q is null in row %d of the load; every row needs its key",
					name, first+int64(i)+1)
			}
		}
	}
	return nil
}

func appendInt(dst []byte, v int64) []byte {
	return binary.BigEndian.AppendUint64(dst, uint64(v)^(1<<63))
}

func appendFloat(dst []byte, v float64) []byte {
	bits := math.Float64bits(v)
	switch {
	case v != v:
		bits = math.MaxUint64
	case v == 0:
		bits = 1 << 63
	case v < 0:
		bits = ^bits
	default:
		bits |= 1 << 63
	}
	return binary.BigEndian.AppendUint64(dst, bits)
}

// appendText ends the value with 0 0, and writes a zero inside it as 0 255.
func appendText(dst, text []byte) []byte {
	for {
		zero := bytes.IndexByte(text, 0)
		if zero < 0 {
			return append(append(dst, text...), 0, 0)
		}
		dst = append(append(dst, text[:zero]...), 0, 255)
		text = text[zero+1:]
	}
}

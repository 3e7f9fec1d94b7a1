package parquetwrite

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/parquet-go/parquet-go/format"

	"github.com/silt/silt/internal/batch/columns"
)

// leafStats are the exact bounds and null count of one column or struct field.
type leafStats struct {
	path  []string
	typ   arrow.DataType
	nulls int64
	// lo and hi have one row each, and are nil until a value is seen.
	lo, hi arrow.Array
	// unbounded is set by a NaN or an infinity, which no bound in JSON can cover.
	unbounded bool
}

func (s *leafStats) observe(a arrow.Array) {
	s.nulls += int64(a.NullN())
	if _, nested := a.DataType().(arrow.NestedType); nested || a.NullN() == a.Len() {
		return
	}
	a = withoutNulls(a)
	var lo, hi int
	switch a := a.(type) {
	case *array.Int64, *array.Timestamp:
		lo, hi, _ = extremes[int64](a)
	case *array.Int32, *array.Date32:
		lo, hi, _ = extremes[int32](a)
	case *array.Float64:
		var finite bool
		lo, hi, finite = extremes[float64](a)
		s.unbounded = s.unbounded || !finite
	case *array.Float32:
		var finite bool
		lo, hi, finite = extremes[float32](a)
		s.unbounded = s.unbounded || !finite
	case *array.String, *array.Binary:
		lo, hi = textExtremes(a)
	case *array.Boolean:
		lo, hi = booleanExtremes(a)
	default:
		lo, hi = keyExtremes(a)
	}
	s.widen(columns.Take(a, []int32{int32(lo)}), columns.Take(a, []int32{int32(hi)}))
}

func (s *leafStats) add(other leafStats) {
	s.nulls += other.nulls
	s.unbounded = s.unbounded || other.unbounded
	if other.lo != nil {
		s.widen(other.lo, other.hi)
	}
}

func (s *leafStats) widen(lo, hi arrow.Array) {
	if s.lo == nil || less(lo, s.lo) {
		s.lo = lo
	}
	if s.hi == nil || less(s.hi, hi) {
		s.hi = hi
	}
}

func less(a, b arrow.Array) bool {
	return bytes.Compare(columns.AppendKey(nil, a, 0), columns.AppendKey(nil, b, 0)) < 0
}

// extremes, like the others of its kind, takes an array with values and without nulls.
func extremes[T int32 | int64 | float32 | float64](a arrow.Array) (lo, hi int, finite bool) {
	values := columns.Values[T](a)
	least, most := values[0], values[0]
	for i, v := range values {
		// A NaN fails the first test too.
		if v >= least && v <= most {
			continue
		}
		switch {
		case v < least:
			least, lo = v, i
		case v > most:
			most, hi = v, i
		default:
			return lo, hi, false
		}
	}
	return lo, hi, !math.IsInf(float64(least), 0) && !math.IsInf(float64(most), 0)
}

func textExtremes(a arrow.Array) (lo, hi int) {
	offsets, data := columns.Bytes(a)
	least := data[offsets[0]:offsets[1]]
	most := least
	leastHead, mostHead := head(least), head(most)
	for i := 1; ; i++ {
		// A value that has the head of a long bound may still lie beyond it.
		from, to := leastHead+leastHead>>3&1, mostHead+1-mostHead>>3&1
		if i += headsWithin(offsets[i:], data, from, max(from, to)-from); i == len(offsets)-1 {
			return lo, hi
		}
		v := data[offsets[i]:offsets[i+1]]
		if h := head(v); h < leastHead || h == leastHead && bytes.Compare(v, least) < 0 {
			least, leastHead, lo = v, h, i
		} else if h > mostHead || h == mostHead && bytes.Compare(v, most) > 0 {
			most, mostHead, hi = v, h, i
		}
	}
}

// head is the first seven bytes of v, and then its length up to eight. Heads sort as their values do.
func head(v []byte) uint64 {
	if len(v) >= 8 {
		return binary.BigEndian.Uint64(v)&^0xff | 8
	}
	var padded [8]byte
	copy(padded[:], v)
	return binary.BigEndian.Uint64(padded[:]) | uint64(len(v))
}

// headMasks keeps the bytes of a head that belong to a value of each length.
var headMasks = [...]uint64{0, 0xff << 56, 0xffff << 48, 0xffffff << 40, 0xffffffff << 32, 0xffffffffff << 24, 0xffffffffffff << 16, 0xffffffffffffff << 8, 0xffffffffffffff << 8}

// headsWithin counts leading values whose head is one of the count from first on. It may stop early, near the end of data.
func headsWithin(offsets []int32, data []byte, first, count uint64) int {
	from := int(offsets[0])
	for i, end := range offsets[1:] {
		size := min(uint(int(end)-from), 8)
		if from+8 > len(data) || (binary.BigEndian.Uint64(data[from:from+8])&headMasks[size]|uint64(size))-first >= count {
			return i
		}
		from = int(end)
	}
	return len(offsets) - 1
}

func booleanExtremes(a *array.Boolean) (lo, hi int) {
	for i := range a.Len() {
		if a.Value(i) != a.Value(0) {
			if a.Value(i) {
				return 0, i
			}
			return i, 0
		}
	}
	return 0, 0
}

func keyExtremes(a arrow.Array) (lo, hi int) {
	var key, least, most []byte
	for i := range a.Len() {
		key = columns.AppendKey(key[:0], a, i)
		if least == nil || bytes.Compare(key, least) < 0 {
			least, lo = append(least[:0], key...), i
		}
		if most == nil || bytes.Compare(key, most) > 0 {
			most, hi = append(most[:0], key...), i
		}
	}
	return lo, hi
}

// footer returns the statistics of a row group. Its bounds are exact or absent.
func (s *leafStats) footer(element format.SchemaElement) format.Statistics {
	const longestBound = 1024
	out := format.Statistics{NullCount: s.nulls}
	if s.lo == nil || s.unbounded {
		return out
	}
	lo, hi := appendPlain(nil, s.lo, element), appendPlain(nil, s.hi, element)
	switch element.Type.V {
	case format.ByteArray:
		lo, hi = lo[4:], hi[4:]
	case format.Float, format.Double:
		// Parquet wants a zero minimum as -0 and a zero maximum as +0.
		if isZero(lo) {
			lo[len(lo)-1] = 0x80
		}
		if isZero(hi) {
			hi[len(hi)-1] = 0
		}
	}
	if max(len(lo), len(hi)) <= longestBound {
		out.MinValue, out.MaxValue = lo, hi
	}
	return out
}

func isZero(float []byte) bool {
	last := len(float) - 1
	return bytes.Count(float[:last], []byte{0}) == last && float[last]&0x7f == 0
}

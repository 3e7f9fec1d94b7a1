package parquetwrite

import (
	"encoding/binary"
	"math/bits"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/silt/silt/internal/batch/columns"
)

// withoutNulls returns the values of a flat array, so that no later step has work for a null.
func withoutNulls(a arrow.Array) arrow.Array {
	switch a.NullN() {
	case 0:
		return a
	case a.Len():
		return array.NewSlice(a, 0, 0)
	}
	rows := validRows(a)
	if !arrow.IsBaseBinary(a.DataType().ID()) {
		return columns.Take(a, rows)
	}
	// The text can stay where it is, unless some lies under a null.
	offsets, _ := columns.Bytes(a)
	kept := make([]int32, len(rows)+1)
	end, gaps := offsets[rows[0]], int32(0)
	kept[0] = end
	for i, row := range rows {
		gaps |= offsets[row] - end
		end = offsets[row+1]
		kept[i+1] = end
	}
	if gaps != 0 {
		return columns.Take(a, rows)
	}
	buffers := []*memory.Buffer{nil, memory.NewBufferBytes(columns.Raw(kept)), a.Data().Buffers()[2]}
	return array.MakeFromData(array.NewData(a.DataType(), len(rows), buffers, nil, 0, 0))
}

// validRows lists the rows that are not null, and passes over nulls many at a time.
func validRows(a arrow.Array) []int32 {
	const step = 56 // A word holds this many bits from any bit of its first byte.
	rows := make([]int32, 0, a.Len()-a.NullN())
	bitmap, offset, length := a.NullBitmapBytes(), a.Data().Offset(), a.Len()
	for from := 0; from < length; from += step {
		var w uint64
		if rest := bitmap[(offset+from)/8:]; len(rest) >= 8 {
			w = binary.LittleEndian.Uint64(rest)
		} else {
			var padded [8]byte
			copy(padded[:], rest)
			w = binary.LittleEndian.Uint64(padded[:])
		}
		for w = w >> ((offset + from) % 8) & (1<<min(step, length-from) - 1); w != 0; w &= w - 1 {
			rows = append(rows, int32(from+bits.TrailingZeros64(w)))
		}
	}
	return rows
}

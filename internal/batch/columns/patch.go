package columns

import (
	"bytes"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// Same reports that value i of a has the very bytes of value j of b, which has its type. Nested values never count as the same.
func Same(a arrow.Array, i int, b arrow.Array, j int) bool {
	if a.IsNull(i) || b.IsNull(j) {
		return a.IsNull(i) == b.IsNull(j)
	}
	switch width := Width(a.DataType()); {
	case a.DataType().ID() == arrow.BOOL:
		return a.(*array.Boolean).Value(i) == b.(*array.Boolean).Value(j)
	case width > 0:
		at := func(a arrow.Array, i int) []byte {
			return a.Data().Buffers()[1].Bytes()[(a.Data().Offset()+i)*width:][:width]
		}
		return bytes.Equal(at(a, i), at(b, j))
	case arrow.IsBaseBinary(a.DataType().ID()):
		at := func(a arrow.Array, i int) []byte {
			offsets, data := Bytes(a)
			return data[offsets[i]:offsets[i+1]]
		}
		return bytes.Equal(at(a, i), at(b, j))
	}
	return false
}

// Patch returns a with value from[k] of other in the place of its value rows[k]. If that changes nothing, it returns a itself.
func Patch(a arrow.Array, rows []int32, other arrow.Array, from []int32) (arrow.Array, error) {
	same := true
	for k := 0; same && k < len(rows); k++ {
		same = Same(a, int(rows[k]), other, int(from[k]))
	}
	if same {
		return a, nil
	}
	both, err := Join([]arrow.Array{a, Retype(Take(other, from), a.DataType())})
	if err != nil {
		return nil, err
	}
	order := Sequence(a.Len())
	for k, row := range rows {
		order[row] = int32(a.Len() + k)
	}
	return Take(both, order), nil
}

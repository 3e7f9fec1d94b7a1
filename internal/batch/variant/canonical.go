package variant

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
)

// AppendCanonical appends bytes that are the same for equal values, however they were encoded: whatever the order of
// their keys, and the width and scale of their exact numbers. No result is the start of another.
func (v Value) AppendCanonical(dst []byte) []byte {
	switch t := v.Type(); t {
	case Object, Array:
		type member struct {
			key   []byte
			value Value
		}
		members := make([]member, 0, 8)
		for key, value := range v.Members() {
			members = append(members, member{key, value})
		}
		if t == Object {
			// Spark sorts keys by their UTF-16.
			slices.SortFunc(members, func(a, b member) int { return bytes.Compare(a.key, b.key) })
		}
		dst = binary.AppendUvarint(append(dst, byte(t)), uint64(len(members)))
		for _, m := range members {
			dst = m.value.AppendCanonical(appendSized(dst, m.key))
		}
		return dst
	case Int8, Int16, Int32, Int64, Decimal4, Decimal8, Decimal16:
		n, scale := withoutTrailingZeros(v.Exact())
		dst = binary.AppendVarint(append(dst, byte(Decimal16), byte(scale)), n.HighBits())
		return binary.AppendVarint(dst, int64(n.LowBits()))
	default:
		return appendSized(append(dst, byte(t)), v.Bytes())
	}
}

func appendSized(dst, b []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(b))), b...)
}

func withoutTrailingZeros(n decimal128.Num, scale int32) (decimal128.Num, int32) {
	if small := int64(n.LowBits()); n.HighBits() == small>>63 {
		for scale > 0 && small%10 == 0 {
			small, scale = small/10, scale-1
		}
		return decimal128.FromI64(small), scale
	}
	for ; scale > 0; scale-- {
		tenth, rest := n.Div(decimal128.FromI64(10))
		if rest.Sign() != 0 {
			break
		}
		n = tenth
	}
	return n, scale
}

package columns

import (
	"math/bits"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/zeebo/xxh3"
)

// Hashes returns 64 bits for the content of each row, which is enough to compare a row with one other. It goes column by
// column, and so is several times as fast as a Digester. A column that the batch lacks counts as null.
func Hashes(b arrow.RecordBatch, names []string) []uint64 {
	hashes := make([]uint64, b.NumRows())
	for _, name := range names {
		a := Named(b, name)
		if a == nil || a.NullN() == a.Len() {
			for i, h := range hashes {
				hashes[i] = mixNull(h)
			}
			continue
		}
		valid := ValidityOf(a)
		switch a.DataType().ID() {
		case arrow.INT64, arrow.TIMESTAMP:
			hashWords(hashes, Values[int64](a), valid)
		case arrow.INT32, arrow.DATE32:
			hashWords(hashes, Values[int32](a), valid)
		case arrow.STRING, arrow.BINARY:
			offsets, data := Bytes(a)
			hashEach(hashes, valid, func(i int) uint64 { return xxh3.Hash(data[offsets[i]:offsets[i+1]]) })
		default:
			var key []byte
			hashEach(hashes, valid, func(i int) uint64 {
				key = AppendKey(key[:0], a, i)
				return xxh3.Hash(key)
			})
		}
	}
	return hashes
}

// mix is one to one in each argument, so rows that differ in one word never collide.
func mix(h, word uint64) uint64 {
	h = (h ^ word) * 0x9e3779b97f4a7c15
	h = (h ^ h>>32) * 0xd6e8feb86659fd93
	return h ^ h>>29 + 0x2545f4914f6cdd1d
}

func mixNull(h uint64) uint64 { return mix(bits.RotateLeft64(h, 23), 0xa0761d6478bd642f) }

func hashWords[T int32 | int64](hashes []uint64, values []T, valid Validity) {
	for i, h := range hashes {
		if valid.All() || valid.At(i) {
			hashes[i] = mix(h, uint64(values[i]))
		} else {
			hashes[i] = mixNull(h)
		}
	}
}

func hashEach(hashes []uint64, valid Validity, of func(i int) uint64) {
	for i, h := range hashes {
		if valid.All() || valid.At(i) {
			hashes[i] = mix(h, of(i))
		} else {
			hashes[i] = mixNull(h)
		}
	}
}

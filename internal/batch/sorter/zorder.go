package sorter

import (
	"bytes"
	"math/rand/v2"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/batch/columns"
)

const (
	// rankBits is how finely each column is divided.
	rankBits   = 10
	sampleRows = 8 << rankBits
	// longestValue is how much of a value decides its rank.
	longestValue = 512
)

// Sample learns how the values of some columns are spread, from a random choice of the rows that it sees.
type Sample struct {
	paths  []columns.Path
	random *rand.Rand
	seen   int64
	// values has the keys of the chosen rows, by column.
	values [][][]byte
}

// NewSample returns an empty Sample. The same rows always make the same one.
func NewSample(paths []columns.Path) *Sample {
	return &Sample{paths: paths, random: rand.New(rand.NewPCG(1, 1)), values: make([][][]byte, len(paths))}
}

// Add shows the rows of b to the sample.
func (s *Sample) Add(b arrow.RecordBatch) {
	cols := arraysAt(b, s.paths)
	var key []byte
	for row := range int(b.NumRows()) {
		slot := s.seen
		s.seen++
		if slot >= sampleRows {
			if slot = s.random.Int64N(s.seen); slot >= sampleRows {
				continue
			}
		}
		for i, col := range cols {
			if int(slot) == len(s.values[i]) {
				s.values[i] = append(s.values[i], nil)
			}
			key = columns.AppendKey(key[:0], col, row)
			s.values[i][slot] = append(s.values[i][slot][:0], key[:min(len(key), longestValue)]...)
		}
	}
}

// ZOrder sorts by the interleaved bits of each value's rank in the sample. Ranks give
// every column the same say, however skewed its values are and whatever prefix they share.
func (s *Sample) ZOrder() Key {
	scales := s.scales()
	return func(b arrow.RecordBatch) func([]byte, int) []byte {
		cols, ranks := arraysAt(b, s.paths), make([]uint16, len(scales))
		var key []byte
		return func(dst []byte, row int) []byte {
			for i, col := range cols {
				key = columns.AppendKey(key[:0], col, row)
				ranks[i] = scales[i].rank(key[:min(len(key), longestValue)])
			}
			return interleave(dst, ranks)
		}
	}
}

// Slice cuts the z-order into that many parts with about as many rows each, and returns what picks the rows of one, counted from 0.
func (s *Sample) Slice(part, parts int) func(arrow.RecordBatch) arrow.RecordBatch {
	places := make([][]byte, len(s.values[0]))
	scales, ranks := s.scales(), make([]uint16, len(s.values))
	for row := range places {
		for i, values := range s.values {
			ranks[i] = scales[i].rank(values[row])
		}
		places[row] = interleave(nil, ranks)
	}
	slices.SortFunc(places, bytes.Compare)
	key := s.ZOrder()
	return func(b arrow.RecordBatch) arrow.RecordBatch {
		var place []byte
		appendKey := key(b)
		return columns.Select(b, slices.DeleteFunc(columns.Sequence(int(b.NumRows())), func(row int32) bool {
			place = appendKey(place[:0], int(row))
			below, _ := slices.BinarySearchFunc(places, place, bytes.Compare)
			return below*parts/(len(places)+1) != part
		}))
	}
}

func (s *Sample) scales() []scale {
	scales := make([]scale, len(s.values))
	for i, values := range s.values {
		scales[i] = newScale(slices.Clone(values))
	}
	return scales
}

// scale has rising values. Each one's rank also serves the values between it and the one before.
type scale struct {
	values [][]byte
	ranks  []uint16
}

func newScale(sample [][]byte) scale {
	slices.SortFunc(sample, bytes.Compare)
	var s scale
	for from, to := 0, 0; from < len(sample); from = to {
		for to < len(sample) && bytes.Equal(sample[to], sample[from]) {
			to++
		}
		// A frequent value takes the middle of its share, so that two equally common ones differ in the top bit.
		rank := uint16((from + to) << (rankBits - 1) / len(sample))
		if last := len(s.ranks) - 1; last >= 0 && s.ranks[last] == rank {
			s.values[last] = sample[from]
		} else {
			s.values, s.ranks = append(s.values, sample[from]), append(s.ranks, rank)
		}
	}
	s.ranks = append(s.ranks, 1<<rankBits-1)
	return s
}

func (s scale) rank(value []byte) uint16 {
	i, _ := slices.BinarySearchFunc(s.values, value, bytes.Compare)
	return s.ranks[i]
}

func interleave(dst []byte, ranks []uint16) []byte {
	var pending, filled byte
	for bit := rankBits - 1; bit >= 0; bit-- {
		for _, rank := range ranks {
			pending = pending<<1 | byte(rank>>bit&1)
			filled++
			if filled == 8 {
				dst, filled = append(dst, pending), 0
			}
		}
	}
	if filled > 0 {
		dst = append(dst, pending<<(8-filled))
	}
	return dst
}

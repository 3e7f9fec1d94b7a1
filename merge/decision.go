package merge

import (
	"iter"
	"math/bits"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
)

// Fate is what becomes of one row of the load.
type Fate int

// The fates of a row.
const (
	Skip Fate = iota
	Insert
	// Update means that the row takes the place of one row of the table.
	Update
)

// Decision is the outcome of Match. Rows of the load are numbered from 0, in order.
type Decision struct {
	rows, repeats    int64
	skipped, updates bitset
	files            map[int]*Hits
}

// Hits are positions in one of the table's files. No row is in both sets.
type Hits struct {
	// Updated rows have a successor in the load or, under SCD2, are retired.
	Updated *roaring64.Bitmap
	Deleted *roaring64.Bitmap
}

// Fate tells what becomes of a row of the load.
func (d *Decision) Fate(row int64) Fate {
	switch {
	case d.skipped.has(row):
		return Skip
	case d.updates.has(row):
		return Update
	}
	return Insert
}

// Counts returns the number of the load's rows with the fates Insert and Update.
func (d *Decision) Counts() (inserts, updates int64) {
	updates = d.updates.count()
	return d.rows - d.skipped.count() - updates, updates
}

// Repeats returns the number of the load's rows that are skipped for another with the same key.
func (d *Decision) Repeats() int64 { return d.repeats }

func (d *Decision) lose(row int64) {
	d.skipped.set(row)
	d.repeats++
}

// Hits returns the rows that leave the numbered file, and whether there are any.
func (d *Decision) Hits(file int) (Hits, bool) {
	h := d.files[file]
	if h == nil || h.Updated.IsEmpty() && h.Deleted.IsEmpty() {
		return Hits{}, false
	}
	return *h, true
}

func (d *Decision) hits(file int) *Hits {
	h := d.files[file]
	if h == nil {
		h = &Hits{roaring64.New(), roaring64.New()}
		d.files[file] = h
	}
	return h
}

type bitset []uint64

func (s *bitset) set(i int64) {
	for int64(len(*s)) <= i>>6 {
		*s = append(*s, 0)
	}
	(*s)[i>>6] |= 1 << (i & 63)
}

func (s bitset) has(i int64) bool { return i>>6 < int64(len(s)) && s[i>>6]>>(i&63)&1 != 0 }

func (s bitset) count() int64 {
	var n int
	for _, word := range s {
		n += bits.OnesCount64(word)
	}
	return int64(n)
}

// without yields, in order, the members that other lacks.
func (s bitset) without(other bitset) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for i, word := range s {
			if i < len(other) {
				word &^= other[i]
			}
			for ; word != 0; word &= word - 1 {
				if !yield(uint64(i<<6 + bits.TrailingZeros64(word))) {
					return
				}
			}
		}
	}
}

func ofFile(sets map[int]*bitset, file int) *bitset {
	if sets[file] == nil {
		sets[file] = new(bitset)
	}
	return sets[file]
}

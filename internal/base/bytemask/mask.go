// Package bytemask finds the bytes that give text its structure, in one pass and ahead of a parser,
// which then steps from one to the next without looking at those between.
package bytemask

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"sync"
	"unicode/utf8"
)

// block is the number of bytes that one word of marks covers.
const block = 64

// Mask has a bit for each byte of a text.
type Mask struct {
	// bits ends in set ones, so that every search ends.
	bits []byte
	// ASCII is set only if the marked text has no other bytes.
	ASCII bool
}

var masks = sync.Pool{New: func() any { return new(Mask) }}

// Mark marks each x, y and control character of text[from:], and the end of the text.
func Mark(text []byte, from int, x, y byte) *Mask {
	m := masks.Get().(*Mask)
	first, last := from/block, len(text)/block
	m.bits = slices.Grow(m.bits[:0], 8*(last+2))[:8*(last+2)]
	var tail [2 * block]byte // Its zeros are control characters.
	copy(tail[:], text[last*block:])
	high := mark(m.bits[8*first:8*last], text[first*block:], x, y)
	m.ASCII = !mark(m.bits[8*last:], tail[:], x, y) && !high
	return m
}

// ASCII reports that text has no other bytes.
func ASCII(text []byte) bool {
	var marks [8 * 64]byte
	for len(text) >= block {
		n := min(len(text)/block, len(marks)/8)
		if mark(marks[:8*n], text, 0, 0) {
			return false
		}
		text = text[n*block:]
	}
	return !slices.ContainsFunc(text, func(c byte) bool { return c >= utf8.RuneSelf })
}

// Release ends the use of m.
func (m *Mask) Release() { masks.Put(m) }

// Next returns the first marked offset from i on. i lies in the marked text, or at its end.
func (m *Mask) Next(i int) int {
	for {
		// A word from any byte on reaches past most values, so this seldom repeats.
		at := uint(i) / 8
		if w := binary.LittleEndian.Uint64(m.bits[at:at+8]) >> (uint(i) % 8); w != 0 {
			return i + bits.TrailingZeros64(w)
		}
		i = int(at*8) + block
	}
}

// markPortable fills each eight bytes of dst from a block of text, and reports whether those have a byte beyond ASCII.
func markPortable(dst, text []byte, x, y byte) (high bool) {
	const ones, low7, highs = 0x0101010101010101, 0x7f7f7f7f7f7f7f7f, 0x8080808080808080
	xs, ys := ones*uint64(x), ones*uint64(y)
	var all uint64
	for k := range len(dst) / 8 {
		var marks uint64
		b := (*[block]byte)(text[k*block:])
		for i := 0; i <= block-8; i += 8 {
			w := binary.LittleEndian.Uint64(b[i:])
			all |= w
			// The top bit of a byte stays set if it differs from x and from y, and is no control character.
			others := ((w^xs)&low7 + low7 | (w ^ xs)) & ((w^ys)&low7 + low7 | (w ^ ys)) & (w&low7 + ones*(0x80-' ') | w)
			// The product gathers the eight top bits in its top byte.
			marks = marks>>8 | (^others&highs)*0x0002040810204081&(0xff<<56)
		}
		binary.LittleEndian.PutUint64(dst[8*k:], marks)
	}
	return all&highs != 0
}

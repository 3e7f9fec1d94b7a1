package fileformat

import (
	"context"
	"math/bits"
	"sync"

	"github.com/silt/silt/internal/format/csvscan"
)

// csvStates is a set of the places in a record that a byte of a CSV file could be at.
type csvStates uint8

const (
	fieldStart csvStates = 1 << iota
	unquoted
	quoted
	// afterQuote follows a quote inside a quoted field, and padding the spaces after a closing one.
	afterQuote
	padding
	// stillQuoted and stillAfterQuote are inside a quoted field that began before the bytes looked at.
	stillQuoted
	stillAfterQuote

	anyState = fieldStart | unquoted | padding | stillQuoted | stillAfterQuote
)

// The kinds of byte.
const (
	otherByte = iota
	quoteByte
	spaceByte
	// endByte is a delimiter or a line end.
	endByte
	byteKinds
)

// step follows csvscan's Record. It returns 0 where that would report an error.
func (s csvStates) step(kind int) csvStates {
	switch inside := s == quoted || s == stillQuoted; {
	case inside && kind == quoteByte:
		return s << 1
	case inside:
		return s
	case kind == endByte, s == fieldStart && kind == spaceByte:
		return fieldStart
	case s == fieldStart && kind == quoteByte:
		return quoted
	case s == fieldStart, s == unquoted:
		return unquoted
	case kind == spaceByte:
		return padding
	case kind == quoteByte && s != padding:
		return s >> 1
	}
	return 0
}

var csvSteps = sync.OnceValue(func() *[256][byteKinds]csvStates {
	var steps [256][byteKinds]csvStates
	for set := range steps {
		for kind := range byteKinds {
			for rest := uint8(set); rest != 0; rest &= rest - 1 {
				steps[set][kind] |= csvStates(1 << bits.TrailingZeros8(rest)).step(kind)
			}
			// The text is malformed, which the task that reads it reports.
			if steps[set][kind] == 0 {
				steps[set][kind] = unquoted
			}
		}
	}
	return &steps
})

// longestQuoted is the longest quoted field that a cut is sure to miss. A cut inside a longer one leaves
// the range before it with a quote that is never closed, so that its task fails.
const longestQuoted = 32 << 20

// csvBoundary finds the start of the first record after a line end at or after offset. first is where the rows begin.
//
// Only the bytes before a line end show whether it lies inside quotes. Every reading of the nearest ones is
// followed, and if two of them still differ at that line end, the search starts again further back.
func (f Ranged) csvBoundary(ctx context.Context, first, offset int64, d csvscan.Dialect) (int64, error) {
	if offset <= first {
		return first, nil
	} else if offset >= f.Size {
		return f.Size, nil
	}
	var kinds [256]uint8
	kinds[' '], kinds['\n'], kinds['\r'] = spaceByte, endByte, endByte
	kinds[d.Delimiter] = endByte
	if d.Quote != 0 {
		kinds[d.Quote] = quoteByte
	}
	steps := csvSteps()
	for back := int64(longestQuoted / 256); ; back *= 16 {
		start, states, doubtful := offset-back, anyState, false
		if start <= first {
			start, states = first, fieldStart
		}
		end, err := f.scan(ctx, start, f.Size, func(block []byte, at int64) (int, bool) {
			s := states
			for i, c := range block {
				if s = steps[s][kinds[c]%byteKinds]; c != '\n' && c != '\r' || at+int64(i) < offset || s&fieldStart == 0 {
					continue
				}
				if back >= longestQuoted || d.Quote == 0 {
					s &^= stillQuoted
				}
				doubtful = s != fieldStart
				return i + 1, true
			}
			states = s
			return 0, false
		})
		if err != nil || !doubtful {
			return end, err
		}
	}
}

package parquetread

import (
	"encoding/binary"
	"errors"

	"github.com/apache/arrow-go/v18/arrow/bitutil"
)

var errShortPage = errors.New("a page has fewer values than it says")

// hybrid reads Parquet's mix of repeats and bit-packed runs a part at a time, so that a long repeat takes no memory.
type hybrid struct {
	rest  []byte
	width int
	// left counts the values of the present run. packed is nil for a repeat of value, and bit is the place in it.
	left   int
	value  uint32
	packed []byte
	bit    int
}

// take returns how many of the wanted values the present run has, which is at least one.
func (h *hybrid) take(wanted int) (int, error) {
	for h.left == 0 {
		header, size := binary.Uvarint(h.rest)
		if size <= 0 || header >= 1<<32 {
			return 0, errShortPage
		}
		count := int(header >> 1)
		h.rest, h.packed, h.value, h.bit = h.rest[size:], nil, 0, 0
		if header&1 == 1 && h.width == 0 {
			h.left = 8 * count
		} else if header&1 == 1 {
			// Some writers do not pad the last run.
			size = min(count*h.width, len(h.rest))
			h.packed, h.rest, h.left = h.rest, h.rest[size:], 8*size/h.width
		} else if size = (h.width + 7) / 8; size > len(h.rest) {
			return 0, errShortPage
		} else {
			for i, b := range h.rest[:size] {
				h.value |= uint32(b) << (8 * i)
			}
			h.rest, h.left = h.rest[size:], count
		}
	}
	n := min(wanted, h.left)
	h.left -= n
	return n, nil
}

// bits writes the next count values, of width 1, to a bitmap of zeros from the place at on.
func (h *hybrid) bits(dst []byte, at, count int) error {
	for end := at + count; at < end; {
		n, err := h.take(end - at)
		switch {
		case err != nil:
			return err
		case h.packed != nil:
			bitutil.CopyBitmap(h.packed, h.bit, n, dst, at)
			h.bit += n
		case h.value == 1:
			bitutil.SetBitsTo(dst, int64(at), int64(n), true)
		case h.value > 1:
			return errors.New("a page has a level that its column cannot have")
		}
		at += n
	}
	return nil
}

// numbers fills dst with the next values.
func (h *hybrid) numbers(dst []uint32) error {
	for len(dst) > 0 {
		n, err := h.take(len(dst))
		if err != nil {
			return err
		}
		if h.packed != nil {
			h.unpack(dst[:n])
		} else {
			for i := range n {
				dst[i] = h.value
			}
		}
		dst = dst[n:]
	}
	return nil
}

func (h *hybrid) unpack(dst []uint32) {
	packed, bit, width, mask := h.packed, h.bit, h.width, uint64(1)<<h.width-1
	for i := range dst {
		var word uint64
		if from := packed[bit>>3:]; len(from) >= 8 {
			word = binary.LittleEndian.Uint64(from)
		} else {
			var padded [8]byte
			copy(padded[:], from)
			word = binary.LittleEndian.Uint64(padded[:])
		}
		dst[i], bit = uint32(word>>(bit&7)&mask), bit+width
	}
	h.bit = bit
}

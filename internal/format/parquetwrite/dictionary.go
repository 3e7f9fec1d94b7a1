package parquetwrite

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/zeebo/xxh3"

	"github.com/silt/silt/internal/batch/columns"
)

const (
	maxDictionaryBytes = 1 << 20
	maxDictionaryLen   = 1 << 16
	// dictionarySample is the number of values after which a column that looks unique is given up.
	dictionarySample = 4096
)

// dictionary finds the distinct values of a column chunk.
type dictionary struct {
	// slots is an open-addressed table of entry numbers plus one.
	slots []int32
	shift uint
	// words holds each entry's number, or a digest of its text.
	words   []uint64
	offsets []int32
	text    []byte
	indices []int32
	rows    int
	limit   int
}

// build returns the distinct values and fills d.indices, or returns nil if a dictionary would not pay.
// The pages have no nulls, though rows counts those too. The result is good until the next call.
func (d *dictionary) build(pages []arrow.Array, rows int) arrow.Array {
	const fewestRows = 32
	t := pages[0].DataType()
	width, isText := columns.Width(t), arrow.IsBaseBinary(t.ID())
	if rows < fewestRows || !isText && (width == 0 || width > 8) {
		return nil
	}
	d.reset(rows)
	for _, page := range pages {
		var ok bool
		switch width {
		case 0:
			ok = d.addText(page)
		case 1:
			ok = addNumbers[int8](d, page)
		case 2:
			ok = addNumbers[int16](d, page)
		case 4:
			ok = addNumbers[int32](d, page)
		default:
			ok = addNumbers[int64](d, page)
		}
		if !ok {
			return nil
		}
	}
	switch {
	case len(d.words) == 0:
		return nil
	case isText:
		buffers := []*memory.Buffer{nil, memory.NewBufferBytes(columns.Raw(d.offsets)), memory.NewBufferBytes(d.text)}
		return array.MakeFromData(array.NewData(t, len(d.words), buffers, nil, 0, 0))
	case width == 1:
		return narrow[int8](t, d.words)
	case width == 2:
		return narrow[int16](t, d.words)
	case width == 4:
		return narrow[int32](t, d.words)
	}
	return columns.Of(t, d.words)
}

func narrow[T int8 | int16 | int32](t arrow.DataType, words []uint64) arrow.Array {
	values := make([]T, len(words))
	for i, w := range words {
		values[i] = T(w)
	}
	return columns.Of(t, values)
}

func (d *dictionary) reset(rows int) {
	d.rows, d.limit = rows, min(rows/2, maxDictionaryLen)
	size := bits.Len(uint(d.limit)) + 1
	d.slots = slices.Grow(d.slots[:0], 1<<size)[:1<<size]
	clear(d.slots)
	d.shift = uint(64 - size)
	d.words, d.offsets, d.text = d.words[:0], append(d.offsets[:0], 0), d.text[:0]
	d.indices = slices.Grow(d.indices[:0], rows)
}

// tooManyDistinct is asked before each new entry. Of n values drawn from D, about n²/2D repeat,
// so the sample tells whether the chunk has fewer distinct values than a third of its rows.
func (d *dictionary) tooManyDistinct() bool {
	entries, seen := len(d.words), len(d.indices)
	if entries == dictionarySample && (seen-entries)*2*d.rows/3 < seen*seen {
		return true
	}
	return entries >= d.limit || len(d.text) > maxDictionaryBytes
}

const scatter = 0x9e3779b97f4a7c15

func (d *dictionary) firstSlot(word uint64) int { return int(word * scatter >> (d.shift & 63)) }

func addNumbers[T int8 | int16 | int32 | int64](d *dictionary, page arrow.Array) bool {
	mask := len(d.slots) - 1
	for _, v := range columns.Values[T](page) {
		word := uint64(v)
		slot := d.firstSlot(word)
		for d.slots[slot] != 0 && d.words[d.slots[slot]-1] != word {
			slot = (slot + 1) & mask
		}
		if d.slots[slot] == 0 {
			if d.tooManyDistinct() {
				return false
			}
			d.words = append(d.words, word)
			d.slots[slot] = int32(len(d.words))
		}
		d.indices = append(d.indices, d.slots[slot]-1)
	}
	return true
}

func (d *dictionary) addText(page arrow.Array) bool {
	offsets, data := columns.Bytes(page)
	if !allEqual(offsets, data) {
		return d.addTexts(offsets, data)
	}
	if !d.addTexts(offsets[:2], data) {
		return false
	}
	first := len(d.indices) - 1
	d.indices = d.indices[:first+page.Len()]
	for rest, done := d.indices[first:], 1; done < len(rest); done *= 2 {
		copy(rest[done:], rest[:done])
	}
	return true
}

// allEqual reports that there are values, and that each is the first again.
func allEqual(offsets []int32, data []byte) bool {
	if len(offsets) < 2 {
		return false
	}
	size, all := offsets[1]-offsets[0], data[offsets[0]:offsets[len(offsets)-1]]
	if !bytes.HasPrefix(all, all[size:]) {
		return false
	}
	for i, end := range offsets[1:] {
		if end-offsets[i] != size {
			return false
		}
	}
	return true
}

// addKnownShort takes values for as long as each is short, and in the first slot that it could have. It returns how many.
func (d *dictionary) addKnownShort(offsets []int32, data []byte) int {
	slots, words, shift, from := d.slots, d.words, d.shift&63, int(offsets[0])
	indices := d.indices[len(d.indices):][:0]
	for _, end := range offsets[1:] {
		size := uint(int(end) - from)
		if size >= 8 || from+8 > len(data) {
			break
		}
		word := binary.LittleEndian.Uint64(data[from:from+8])&(1<<(8*size)-1) | uint64(size)<<56
		entry := slots[word*scatter>>shift] - 1
		if entry < 0 || words[entry] != word {
			break
		}
		indices = indices[:len(indices)+1]
		indices[len(indices)-1], from = entry, int(end)
	}
	d.indices = d.indices[:len(d.indices)+len(indices)]
	return len(indices)
}

func (d *dictionary) addTexts(offsets []int32, data []byte) bool {
	mask := len(d.slots) - 1
	for i := 0; i < len(offsets)-1; i++ {
		if offsets[i+1]-offsets[i] < 8 {
			if i += d.addKnownShort(offsets[i:], data); i == len(offsets)-1 {
				break
			}
		}
		value := data[offsets[i]:offsets[i+1]]
		// A value of under eight bytes is its own digest, with its length in the top byte.
		short := len(value) < 8
		var word uint64
		switch {
		case !short:
			word = xxh3.Hash(value) | 1<<63
		case cap(value) >= 8:
			word = binary.LittleEndian.Uint64(value[:8])&(1<<(8*len(value))-1) | uint64(len(value))<<56
		default:
			var padded [8]byte
			copy(padded[:], value)
			word = binary.LittleEndian.Uint64(padded[:]) | uint64(len(value))<<56
		}
		slot := d.firstSlot(word)
		for ; d.slots[slot] != 0; slot = (slot + 1) & mask {
			entry := d.slots[slot] - 1
			if d.words[entry] == word && (short || bytes.Equal(d.text[d.offsets[entry]:d.offsets[entry+1]], value)) {
				break
			}
		}
		if d.slots[slot] == 0 {
			if d.tooManyDistinct() {
				return false
			}
			d.words, d.text = append(d.words, word), append(d.text, value...)
			d.offsets = append(d.offsets, int32(len(d.text)))
			d.slots[slot] = int32(len(d.words))
		}
		d.indices = append(d.indices, d.slots[slot]-1)
	}
	return true
}

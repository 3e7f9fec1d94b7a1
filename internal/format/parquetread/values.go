package parquetread

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/silt/silt/internal/batch/columns"
)

// reader decodes the pages as a type for which isFlat holds, or as booleans.
func (p *pages) reader(t arrow.DataType) (columnReader, error) {
	switch columns.Width(t) {
	case 4:
		return fixedPages[int32](p, t)
	case 8:
		return fixedPages[int64](p, t)
	}
	if t.ID() == arrow.BOOL {
		return p.booleans(), nil
	}
	return p.texts(t)
}

func arrayOf(t arrow.DataType, rows int, valid []byte, nulls int, parts ...[]byte) arrow.Array {
	buffers := make([]*memory.Buffer, 1, 3)
	if valid != nil {
		buffers[0] = memory.NewBufferBytes(valid)
	}
	for _, part := range parts {
		buffers = append(buffers, memory.NewBufferBytes(part))
	}
	return array.MakeFromData(array.NewData(t, rows, buffers, nil, nulls, 0))
}

func fixedPages[T int32 | int64](p *pages, t arrow.DataType) (columnReader, error) {
	stored, count, err := p.entries(nil)
	if err != nil {
		return nil, err
	} else if count*columns.Width(t) > len(stored) {
		return nil, errShortPage
	}
	entries := arrow.GetData[T](stored)[:count]
	return func(rows int) (arrow.Array, error) {
		values, filled := make([]T, rows), 0
		valid, nulls, err := p.read(rows, func(count int) error {
			dst := values[filled:][:count]
			if filled += count; p.indexed {
				return p.eachIndexes(count, len(entries), func(indexes []uint32) error {
					for i, index := range indexes {
						dst[i] = entries[index]
					}
					dst = dst[len(indexes):]
					return nil
				})
			}
			raw := columns.Raw(dst)
			if copy(raw, p.plain) < len(raw) {
				return errShortPage
			}
			p.plain = p.plain[len(raw):]
			return nil
		})
		if err != nil {
			return nil, err
		}
		// The values come packed, so they move back to their rows, last first.
		for row := rows - 1; row >= filled; row-- {
			has := T(valid[row>>3] >> (row & 7) & 1)
			filled -= int(has)
			values[row] = values[filled] & -has
		}
		return arrayOf(t, rows, valid, nulls, columns.Raw(values)), nil
	}, nil
}

func (p *pages) booleans() columnReader {
	// used counts the bits that have been taken of the page that has after pages behind it.
	used, after := 0, -1
	return func(rows int) (arrow.Array, error) {
		values, filled := make([]byte, (rows+7)/8), 0
		valid, nulls, err := p.read(rows, func(count int) error {
			if p.indexed {
				filled += count
				return p.indexes.bits(values, filled-count, count)
			}
			if after != len(p.rest) {
				used, after = 0, len(p.rest)
			}
			if used+count > 8*len(p.plain) {
				return errShortPage
			}
			bitutil.CopyBitmap(p.plain, used, count, values, filled)
			used, filled = used+count, filled+count
			return nil
		})
		if err != nil {
			return nil, err
		}
		for row := rows - 1; row >= filled; row-- {
			has := bitutil.BitIsSet(valid, row)
			if has {
				filled--
			}
			bitutil.SetBitTo(values, row, has && bitutil.BitIsSet(values, filled))
		}
		return arrayOf(arrow.FixedWidthTypes.Boolean, rows, valid, nulls, values), nil
	}
}

// textBuilder collects values in Arrow's layout. ends is as long as it will ever be, and starts with a 0.
type textBuilder struct {
	data  []byte
	ends  []int32
	count int
}

// short is the length up to which a value is copied in one move, together with what follows it.
const short = 32

// addPlain takes values that each follow their length, and returns what is left of src.
func (b *textBuilder) addPlain(src []byte, count int) ([]byte, error) {
	end := 0
	for range count {
		if len(src)-end < 4 {
			return nil, errShortPage
		}
		if end += 4 + int(binary.LittleEndian.Uint32(src[end:])); end > len(src) {
			return nil, errShortPage
		}
	}
	data, at, err := b.grow(end - 4*count)
	if err != nil {
		return nil, err
	}
	ends := b.ends[b.count+1:][:count]
	for i := range ends {
		size := int(binary.LittleEndian.Uint32(src))
		if size <= short && len(src) >= 4+short {
			*(*[short]byte)(data[at:]) = [short]byte(src[4:])
		} else {
			copy(data[at:], src[4:4+size])
		}
		src, at = src[4+size:], at+size
		ends[i] = int32(at)
	}
	b.count += count
	return src, nil
}

func (b *textBuilder) addEntries(dictionary *textBuilder, indexes []uint32) error {
	offsets, total := dictionary.ends, 0
	for _, index := range indexes {
		total += int(offsets[index+1] - offsets[index])
	}
	data, at, err := b.grow(total)
	if err != nil {
		return err
	}
	src, ends := dictionary.data[:cap(dictionary.data)], b.ends[b.count+1:][:len(indexes)]
	for i, index := range indexes {
		from := offsets[index]
		size := int(offsets[index+1] - from)
		if size <= short {
			*(*[short]byte)(data[at:]) = [short]byte(src[from:])
		} else {
			copy(data[at:], src[from:][:size])
		}
		at += size
		ends[i] = int32(at)
	}
	b.count += len(indexes)
	return nil
}

// grow adds size bytes, which start at the place at. The data that it returns has room for a short move past them.
func (b *textBuilder) grow(size int) (data []byte, at int, err error) {
	if at = len(b.data); at+size > math.MaxInt32 {
		return nil, 0, errTooMuchText
	}
	b.data = slices.Grow(b.data, size+short)[:at+size]
	return b.data[:at+size+short], at, nil
}

func (p *pages) texts(t arrow.DataType) (columnReader, error) {
	buffer := pageBuffers.Get().(*[]byte)
	defer pageBuffers.Put(buffer)
	stored, count, err := p.entries(*buffer)
	if cap(stored) > cap(*buffer) {
		*buffer = stored
	}
	if err != nil {
		return nil, err
	} else if 4*count > len(stored) {
		return nil, errShortPage
	}
	dictionary := &textBuilder{ends: make([]int32, count+1)}
	if _, err := dictionary.addPlain(stored, count); err != nil {
		return nil, err
	}
	return func(rows int) (arrow.Array, error) {
		s := scratches.Get().(*scratch)
		defer scratches.Put(s)
		b := textBuilder{data: s.data[:0], ends: make([]int32, rows+1)}
		valid, nulls, err := p.read(rows, func(count int) (err error) {
			if p.indexed {
				return p.eachIndexes(count, dictionary.count, func(indexes []uint32) error { return b.addEntries(dictionary, indexes) })
			}
			p.plain, err = b.addPlain(p.plain, count)
			return err
		})
		if s.data = b.data; err != nil {
			return nil, err
		}
		// A null ends where the value before it does.
		for row := rows; row > b.count; row-- {
			b.ends[row] = b.ends[b.count]
			b.count -= int(valid[(row-1)>>3] >> ((row - 1) & 7) & 1)
		}
		return arrayOf(t, rows, valid, nulls, columns.Raw(b.ends), slices.Clone(b.data)), nil
	}, nil
}

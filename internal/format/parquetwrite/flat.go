package parquetwrite

import (
	"encoding/binary"
	"hash/crc32"
	"math/bits"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/silt/silt/internal/batch/columns"
)

// A page is small enough to stay in the core's cache between encoding and compression.
const (
	pageRows  = 32 << 10
	pageBytes = 512 << 10
)

// flatEncoder holds the buffers that one column chunk needs while it is made.
type flatEncoder struct {
	element    format.SchemaElement
	chunk      chunk
	page       []byte
	compressor compressor
	runs       []byte
	dictionary dictionary
}

var flatEncoders = sync.Pool{New: func() any { return new(flatEncoder) }}

func encodeFlat(field arrow.Field, parts []arrow.Array, rows int, codec Codec) (column, error) {
	element, err := flatElement(field)
	if err != nil {
		return column{}, err
	}
	if copied, ok := copyFlat(field, element, parts, codec); ok {
		return copied, nil
	}
	e := flatEncoders.Get().(*flatEncoder)
	defer flatEncoders.Put(e)
	e.element, e.compressor = element, compressor{codec: codec, out: e.compressor.out}
	e.chunk = chunk{data: e.chunk.data[:0], meta: format.ColumnMetaData{
		Type: element.Type.V, PathInSchema: []string{field.Name}, Codec: codec.format(), NumValues: int64(rows),
		Encoding: []format.Encoding{format.Plain, format.RLE},
	}}

	stats := leafStats{path: []string{field.Name}, typ: field.Type}
	pages := paginate(parts)
	values := make([]arrow.Array, len(pages))
	for i, page := range pages {
		values[i] = withoutNulls(page)
		stats.nulls += int64(page.NullN())
	}
	if distinct := e.dictionary.build(values, rows); distinct != nil {
		stats.observe(distinct)
		err = e.writeIndexed(pages, distinct)
	} else {
		for i, page := range pages {
			stats.observe(values[i])
			e.page = appendPlain(appendLevels(e.page[:0], page), values[i], element)
			if err = e.writeDataPage(page, format.Plain); err != nil {
				break
			}
		}
	}
	e.chunk.meta.Statistics = stats.footer(element)
	e.chunk.meta.TotalCompressedSize = int64(len(e.chunk.data))
	// A chunk may wait long for its turn, so it gets no more room than it needs.
	done := e.chunk
	done.data = slices.Clone(done.data)
	return column{[]format.SchemaElement{element}, []chunk{done}, []leafStats{stats}}, err
}

func paginate(parts []arrow.Array) []arrow.Array {
	var pages []arrow.Array
	for _, part := range parts {
		var offsets []int32
		if arrow.IsBaseBinary(part.DataType().ID()) {
			offsets, _ = columns.Bytes(part)
		}
		for from := 0; from < part.Len(); {
			to := min(from+pageRows, part.Len())
			for offsets != nil && to-from > 1 && offsets[to]-offsets[from] > pageBytes {
				to = from + (to-from)/2
			}
			if to-from == part.Len() {
				pages = append(pages, part)
			} else {
				pages = append(pages, array.NewSlice(part, int64(from), int64(to)))
			}
			from = to
		}
	}
	return pages
}

func (e *flatEncoder) writeIndexed(pages []arrow.Array, distinct arrow.Array) error {
	e.page = appendPlain(e.page[:0], distinct, e.element)
	err := e.writePage(format.PageHeader{Type: format.DictionaryPage, DictionaryPageHeader: thrift.New(
		format.DictionaryPageHeader{NumValues: int32(distinct.Len()), Encoding: format.Plain})})
	if err != nil {
		return err
	}
	e.chunk.hasDictionary = true
	e.chunk.meta.DataPageOffset = int64(len(e.chunk.data))
	e.chunk.meta.Encoding = append(e.chunk.meta.Encoding, format.RLEDictionary)
	encoding := rle.Encoding{BitWidth: max(1, bits.Len(uint(distinct.Len()-1)))}
	indices := e.dictionary.indices
	for _, page := range pages {
		n := page.Len() - page.NullN()
		if e.runs, err = encoding.EncodeInt32(e.runs[:0], indices[:n]); err != nil {
			return err
		}
		indices = indices[n:]
		e.page = append(append(appendLevels(e.page[:0], page), byte(encoding.BitWidth)), e.runs...)
		if err := e.writeDataPage(page, format.RLEDictionary); err != nil {
			return err
		}
	}
	return nil
}

func (e *flatEncoder) writeDataPage(page arrow.Array, encoding format.Encoding) error {
	return e.writePage(format.PageHeader{Type: format.DataPage, DataPageHeader: thrift.New(format.DataPageHeader{
		NumValues: int32(page.Len()), Encoding: encoding, DefinitionLevelEncoding: format.RLE, RepetitionLevelEncoding: format.RLE,
		Statistics: format.Statistics{NullCount: int64(page.NullN())},
	})})
}

func (e *flatEncoder) writePage(header format.PageHeader) error {
	compressed, err := e.compressor.compress(e.page)
	if err != nil {
		return err
	}
	header.UncompressedPageSize, header.CompressedPageSize = int32(len(e.page)), int32(len(compressed))
	header.CRC = int32(crc32.ChecksumIEEE(compressed))
	encoded, err := thrift.Marshal(new(thrift.CompactProtocol), &header)
	if need := len(encoded) + len(compressed); need > cap(e.chunk.data)-len(e.chunk.data) {
		// append grows a large slice by a quarter, and so would copy it many times.
		e.chunk.data = slices.Grow(e.chunk.data, need+len(e.chunk.data))
	}
	e.chunk.data = append(append(e.chunk.data, encoded...), compressed...)
	e.chunk.meta.TotalUncompressedSize += int64(len(encoded) + len(e.page))
	return err
}

// appendLevels writes definition levels. Bit-packed at a width of one, they are Arrow's validity bitmap.
func appendLevels(dst []byte, a arrow.Array) []byte {
	start, n := len(dst), a.Len()
	dst = append(dst, 0, 0, 0, 0)
	switch a.NullN() {
	case 0:
		dst = append(binary.AppendUvarint(dst, uint64(n)<<1), 1)
	case n:
		dst = append(binary.AppendUvarint(dst, uint64(n)<<1), 0)
	default:
		size := (n + 7) / 8
		dst = append(binary.AppendUvarint(dst, uint64(size)<<1|1), make([]byte, size)...)
		bitutil.CopyBitmap(a.NullBitmapBytes(), a.Data().Offset(), n, dst[len(dst)-size:], 0)
	}
	binary.LittleEndian.PutUint32(dst[start:], uint32(len(dst)-start-4))
	return dst
}

// appendPlain writes the values of a that are not null.
func appendPlain(dst []byte, a arrow.Array, element format.SchemaElement) []byte {
	if a.NullN() == a.Len() {
		return dst
	}
	switch a := withoutNulls(a).(type) {
	case *array.Boolean:
		start := len(dst)
		dst = append(dst, make([]byte, (a.Len()+7)/8)...)
		bitutil.CopyBitmap(a.Data().Buffers()[1].Bytes(), a.Data().Offset(), a.Len(), dst[start:], 0)
	case *array.String, *array.Binary:
		offsets, data := columns.Bytes(a)
		dst = appendTexts(dst, offsets, data)
	case *array.Decimal128:
		for _, v := range columns.Values[[2]uint64](a) {
			dst = appendDecimal(dst, v, element)
		}
	case *array.Int8, *array.Int16:
		for i := range a.Len() {
			dst = binary.LittleEndian.AppendUint32(dst, uint32(columns.Int(a, i)))
		}
	case *array.Int32, *array.Date32, *array.Float32:
		dst = append(dst, columns.Raw(columns.Values[int32](a))...)
	default:
		dst = append(dst, columns.Raw(columns.Values[int64](a))...)
	}
	return dst
}

func appendTexts(dst []byte, offsets []int32, data []byte) []byte {
	// A copy of fixed length is faster than an exact one. The next value overwrites what is too much.
	const step = 32
	at, from := len(dst), int(offsets[0])
	dst = slices.Grow(dst, 4*len(offsets)+int(offsets[len(offsets)-1])-from+step)
	dst = dst[:cap(dst)]
	for _, end := range offsets[1:] {
		size, out := int(end)-from, (*[4 + step]byte)(dst[at:at+4+step])
		binary.LittleEndian.PutUint32(out[:], uint32(size))
		if size <= step && from+step <= len(data) {
			in := (*[step]byte)(data[from : from+step])
			*(*[16]byte)(out[4:]) = [16]byte(in[:])
			*(*[16]byte)(out[20:]) = [16]byte(in[16:])
		} else {
			copy(dst[at+4:], data[from:end])
		}
		at, from = at+4+size, int(end)
	}
	return dst[:at]
}

func appendDecimal(dst []byte, v [2]uint64, element format.SchemaElement) []byte {
	switch element.Type.V {
	case format.Int32:
		return binary.LittleEndian.AppendUint32(dst, uint32(v[0]))
	case format.Int64:
		return binary.LittleEndian.AppendUint64(dst, v[0])
	}
	var wide [16]byte
	binary.BigEndian.PutUint64(wide[:], v[1])
	binary.BigEndian.PutUint64(wide[8:], v[0])
	return append(dst, wide[16-element.TypeLength.V:]...)
}

package parquetread

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// page is one of a chunk, still compressed.
type page struct {
	stored       []byte
	size, values int
	encoding     format.Encoding
	// raw says that stored is not compressed. levels is nil where they lie inside it, as in version 1.
	raw    bool
	levels []byte
}

// pages walks the usual chunk of a flat column, which lies in memory: pages of plain values, or of indexes into
// a dictionary. arrow-go reads all others. It sets up some 50 KiB for each chunk, and goes through a slice for each text.
type pages struct {
	codec      compress.Codec
	optional   bool
	dictionary *page
	rest       []page

	// left counts the rows of the present page. Its values are in plain, or else in indexes, as booleans themselves may be.
	left    int
	levels  hybrid
	indexed bool
	plain   []byte
	indexes hybrid
	buffer  *[]byte
}

var pageBuffers = sync.Pool{New: func() any { return new([]byte) }}

// usualPages returns nil for a chunk that is unusual, or damaged.
func (f *File) usualPages(chunk []byte, group, leaf int) *pages {
	column, meta := f.footer.Schema.Column(leaf), f.footer.RowGroups[group].Columns[leaf].MetaData
	codec, err := compress.GetCodec(compress.Compression(meta.Codec))
	if err != nil || column.MaxRepetitionLevel() > 0 || column.MaxDefinitionLevel() > 1 || int(meta.Type) != int(column.PhysicalType()) {
		return nil
	}
	p := &pages{codec: codec, optional: column.MaxDefinitionLevel() == 1}
	var rows int64
	isBoolean := column.PhysicalType() == parquet.Types.Boolean
	for rows < meta.NumValues {
		header, stored, rest, ok := cutPage(chunk)
		if !ok || int64(header.UncompressedPageSize) > f.pageLimit() || !matchesSum(header, stored) {
			return nil
		}
		next, ok := p.describe(header, stored, int(meta.Codec) == int(format.Uncompressed))
		switch chunk = rest; {
		case !ok || next.values < 0 || next.size < 0 || next.raw && next.size != len(next.stored):
			return nil
		case header.Type == format.DictionaryPage && rows == 0 && p.dictionary == nil && !isBoolean:
			p.dictionary = &next
		case header.Type == format.DictionaryPage || next.values == 0:
			return nil
		case next.encoding == format.Plain, next.encoding == format.RLEDictionary && p.dictionary != nil, next.encoding == format.RLE && isBoolean:
			p.rest, rows = append(p.rest, next), rows+int64(next.values)
		default:
			return nil
		}
	}
	if rows != f.GroupRows(group) {
		return nil
	}
	return p
}

func cutPage(chunk []byte) (header format.PageHeader, stored, rest []byte, ok bool) {
	reader := new(thrift.CompactProtocol).NewReaderFromBytes(chunk)
	if thrift.NewDecoder(reader).Decode(&header) != nil {
		return header, nil, nil, false
	}
	chunk, size := chunk[reader.BytesRead():], int(header.CompressedPageSize)
	if size < 0 || size > len(chunk) {
		return header, nil, nil, false
	}
	return header, chunk[:size], chunk[size:], true
}

func matchesSum(header format.PageHeader, stored []byte) bool {
	return header.CRC == 0 || uint32(header.CRC) == crc32.ChecksumIEEE(stored)
}

// checkSums does what arrow-go does not, and leaves all other damage to it.
func checkSums(chunk []byte) error {
	for {
		header, stored, rest, ok := cutPage(chunk)
		if !ok {
			return nil
		}
		if chunk = rest; !matchesSum(header, stored) {
			return errors.New("a page does not match its checksum")
		}
	}
}

func (p *pages) describe(header format.PageHeader, stored []byte, raw bool) (next page, ok bool) {
	next = page{stored: stored, size: int(header.UncompressedPageSize), raw: raw}
	//nolint:staticcheck // The old name of the dictionary encoding is still what Spark and DuckDB write.
	const oldDictionary = format.PlainDictionary
	switch entries, v1, v2 := &header.DictionaryPageHeader, &header.DataPageHeader, &header.DataPageHeaderV2; {
	case header.Type == format.DictionaryPage && entries.Valid:
		next.values = int(entries.V.NumValues)
		return next, entries.V.Encoding == format.Plain || entries.V.Encoding == oldDictionary
	case header.Type == format.DataPage && v1.Valid && (!p.optional || v1.V.DefinitionLevelEncoding == format.RLE):
		next.values, next.encoding = int(v1.V.NumValues), v1.V.Encoding
	case header.Type == format.DataPageV2 && v2.Valid && v2.V.RepetitionLevelsByteLength == 0:
		levels := int(v2.V.DefinitionLevelsByteLength)
		if levels < 0 || levels > len(stored) {
			return next, false
		}
		next.values, next.encoding, next.raw = int(v2.V.NumValues), v2.V.Encoding, raw || v2.V.IsCompressed.Valid && !v2.V.IsCompressed.V
		next.levels, next.stored, next.size = stored[:levels], stored[levels:], next.size-levels
	default:
		return next, false
	}
	if next.encoding == oldDictionary {
		next.encoding = format.RLEDictionary
	}
	return next, true
}

func (p *pages) unpack(stored page, buffer []byte) ([]byte, error) {
	// Some writers store no compressed bytes at all for no values.
	if stored.raw || stored.size == 0 {
		return append(buffer[:0], stored.stored[:stored.size]...), nil
	}
	data, err := compress.Decode(p.codec, slices.Grow(buffer[:0], stored.size)[:stored.size], stored.stored)
	if err == nil && len(data) != stored.size {
		err = fmt.Errorf("a page of %d bytes says that it has %d", len(data), stored.size)
	}
	return data, err
}

// entries returns the plain values of the dictionary, and their number.
func (p *pages) entries(buffer []byte) ([]byte, int, error) {
	if p.dictionary == nil {
		return nil, 0, nil
	}
	data, err := p.unpack(*p.dictionary, buffer)
	return data, p.dictionary.values, err
}

func (p *pages) turn() error {
	if len(p.rest) == 0 {
		return errFewerRows
	}
	if p.buffer == nil {
		p.buffer = pageBuffers.Get().(*[]byte)
	}
	next := p.rest[0]
	data, err := p.unpack(next, *p.buffer)
	if err != nil {
		return err
	}
	*p.buffer, p.rest, p.left, p.indexed = data, p.rest[1:], next.values, next.encoding != format.Plain
	if p.optional && next.levels == nil {
		if next.levels, data, err = cutSized(data); err != nil {
			return err
		}
	}
	p.levels, p.plain, p.indexes = hybrid{rest: next.levels, width: 1}, data, hybrid{}
	switch {
	case !p.indexed || len(data) == 0:
	case next.encoding == format.RLE:
		p.indexes.rest, _, err = cutSized(data)
		p.indexes.width = 1
	case data[0] > 32:
		err = errors.New("a page has indexes of over 32 bits")
	default:
		p.indexes = hybrid{rest: data[1:], width: int(data[0])}
	}
	return err
}

// cutSized takes off a part that follows its length.
func cutSized(data []byte) (part, rest []byte, err error) {
	if len(data) < 4 || int64(binary.LittleEndian.Uint32(data)) > int64(len(data)-4) {
		return nil, nil, errShortPage
	}
	end := 4 + int(binary.LittleEndian.Uint32(data))
	return data[4:end], data[end:], nil
}

// read calls values for each page that the next rows lie in, with the number of those that are not null, which it must take from the page.
// valid is nil if no row is null.
func (p *pages) read(rows int, values func(count int) error) (valid []byte, nulls int, err error) {
	if p.optional {
		valid = make([]byte, (rows+7)/8)
	}
	for row := 0; row < rows; {
		if p.left == 0 {
			if err := p.turn(); err != nil {
				return nil, 0, err
			}
		}
		n := min(p.left, rows-row)
		present := n
		if p.optional {
			if err := p.levels.bits(valid, row, n); err != nil {
				return nil, 0, err
			}
			present = bitutil.CountSetBits(valid, row, n)
		}
		if err := values(present); err != nil {
			return nil, 0, err
		}
		p.left, row, nulls = p.left-n, row+n, nulls+n-present
	}
	if p.left == 0 && len(p.rest) == 0 && p.buffer != nil {
		pageBuffers.Put(p.buffer)
		p.buffer, p.plain, p.levels, p.indexes = nil, nil, hybrid{}, hybrid{}
	}
	if nulls == 0 {
		valid = nil
	}
	return valid, nulls, nil
}

var indexBuffers = sync.Pool{New: func() any { return new([1024]uint32) }}

// eachIndexes passes on the next indexes, a few at a time. They all lie below entries.
func (p *pages) eachIndexes(count, entries int, use func([]uint32) error) error {
	buffer := indexBuffers.Get().(*[1024]uint32)
	defer indexBuffers.Put(buffer)
	for ; count > 0; count -= len(buffer) {
		some := buffer[:min(count, len(buffer))]
		if err := p.indexes.numbers(some); err != nil {
			return err
		}
		if int64(slices.Max(some)) >= int64(entries) {
			return errors.New("a page names a value that its dictionary lacks")
		}
		if err := use(some); err != nil {
			return err
		}
	}
	return nil
}

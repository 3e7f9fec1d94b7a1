package parquetread

import (
	"math"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/silt/silt/internal/fault"
)

const (
	maxPageBytes = 1 << 30
	// rowsPerPage lets a page, which is unpacked whole, be larger than a row. DuckDB's reach 100 MB.
	rowsPerPage = 8
)

func (f *File) pageLimit() int64 {
	if f.rowLimit == 0 {
		return maxPageBytes
	}
	return min(rowsPerPage*f.rowLimit, maxPageBytes)
}

// isPageTooLarge goes by arrow-go's words, since its error has no type.
func isPageTooLarge(err error) bool {
	return strings.Contains(err.Error(), "uncompressed page size") && strings.Contains(err.Error(), "exceeds configured limit")
}

func (f *File) tooLarge(what string, limit int64) error {
	return fault.Dataf("%s: %s is larger than the limit of %d MiB once it is unpacked; raise memory_limit", f.name, what, limit>>20)
}

// meanRow is the least that a row of the group takes on average when it is decoded, going by the footer.
func (f *File) meanRow(group int, leaves []int) int64 {
	var total float64
	for _, leaf := range leaves {
		const leastPerValue = 4
		m := f.footer.RowGroups[group].Columns[leaf].MetaData
		size := max(float64(m.TotalUncompressedSize), float64(m.NumValues)*leastPerValue)
		if m.SizeStatistics != nil {
			size = max(size, float64(m.SizeStatistics.GetUnencodedByteArrayDataBytes()))
		}
		total += size
	}
	return int64(min(total/float64(f.GroupRows(group)), math.MaxInt32))
}

// dictionaryRow is the size of a row that has an average entry of each dictionary of text. A few stored bytes
// can repeat a long entry any number of times. Only chunks that p holds are looked at.
func (f *File) dictionaryRow(p prefetched, group int, leaves []int) int64 {
	var total float64
	for _, leaf := range leaves {
		if f.footer.Schema.Column(leaf).PhysicalType() != parquet.Types.ByteArray {
			continue
		}
		var header format.PageHeader
		pages := new(thrift.CompactProtocol).NewReaderFromBytes(p.held(f.chunkSpan(group, leaf)))
		if thrift.NewDecoder(pages).Decode(&header) == nil && header.DictionaryPageHeader.Valid {
			entry := float64(header.UncompressedPageSize) / float64(max(header.DictionaryPageHeader.V.NumValues, 1))
			total += entry * float64(f.footer.RowGroups[group].Columns[leaf].MetaData.NumValues)
		}
	}
	return int64(min(total/float64(f.GroupRows(group)), math.MaxInt32))
}

// hasLargeRow looks at single rows only in a batch that is past the limit as a whole.
func (f *File) hasLargeRow(batch arrow.RecordBatch, size int64) bool {
	if f.rowLimit == 0 || size <= f.rowLimit {
		return false
	}
	for row := range int(batch.NumRows()) {
		var total int64
		for _, a := range batch.Columns() {
			total += valueBytes(a, row, row+1)
		}
		if total > f.rowLimit {
			return true
		}
	}
	return false
}

// valueBytes is the size of a's values from one index up to another.
func valueBytes(a arrow.Array, from, to int) (size int64) {
	if from == to {
		return 0
	}
	switch a := a.(type) {
	case array.BinaryLike:
		return a.ValueOffset64(to-1) - a.ValueOffset64(from) + int64(a.ValueLen(to-1))
	case array.ListLike:
		start, _ := a.ValueOffsets(from)
		_, end := a.ValueOffsets(to - 1)
		return valueBytes(a.ListValues(), int(start), int(end))
	case *array.Struct:
		for i := range a.NumField() {
			size += valueBytes(a.Field(i), from, to)
		}
		return size
	}
	if t, ok := a.DataType().(arrow.FixedWidthDataType); ok {
		return int64(to-from) * int64(t.Bytes())
	}
	return 0
}

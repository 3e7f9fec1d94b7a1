package parquetwrite

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/silt/silt/internal/batch/columns"
)

// encodeNested has pqarrow write a file of this one column, and lifts the chunks out of it.
func encodeNested(field arrow.Field, parts []arrow.Array, codec Codec) (column, error) {
	var variants []bool
	field.Nullable, field.Type = true, storedType(field.Type, &variants)
	schema := arrow.NewSchema([]arrow.Field{field}, nil)
	var file bytes.Buffer
	w, err := pqarrow.NewFileWriter(schema, &file,
		parquet.NewWriterProperties(parquet.WithCompression(codec.arrow())),
		pqarrow.DefaultWriterProps())
	if err != nil {
		return column{}, err
	}
	var out column
	for _, part := range parts {
		part = compact(part)
		stored := array.MakeFromData(storedData(part.Data(), field.Type))
		if err := w.WriteBuffered(array.NewRecordBatch(schema, []arrow.Array{stored}, int64(part.Len()))); err != nil {
			return column{}, err
		}
		for i, s := range structStats([]string{field.Name}, part) {
			if i == len(out.stats) {
				out.stats = append(out.stats, s)
			} else {
				out.stats[i].add(s)
			}
		}
	}
	if err := w.Close(); err != nil {
		return column{}, err
	}

	data := file.Bytes()
	end := len(data) - 8
	var footer format.FileMetaData
	if err := thrift.Unmarshal(new(thrift.CompactProtocol), bytes.Clone(data[end-int(binary.LittleEndian.Uint32(data[end:])):end]), &footer); err != nil {
		return column{}, err
	}
	out.schema = footer.Schema[1:]
	annotateVariants(out.schema, variants)
	for _, leaf := range footer.RowGroups[0].Columns {
		c := chunk{meta: leaf.MetaData, hasDictionary: leaf.MetaData.DictionaryPageOffset > 0}
		start := c.meta.DataPageOffset
		if c.hasDictionary {
			start = c.meta.DictionaryPageOffset
		}
		c.data = data[start:][:c.meta.TotalCompressedSize]
		c.meta.DataPageOffset -= start
		// The footer always states a null count, so it keeps pqarrow's. Bounds are in the log.
		c.meta.Statistics = format.Statistics{NullCount: c.meta.Statistics.NullCount}
		out.chunks = append(out.chunks, c)
	}
	return out, nil
}

// compact copies a without offsets, and with nulls in all fields of a null struct.
func compact(a arrow.Array) arrow.Array {
	rows := make([]int32, a.Len())
	for i := range rows {
		rows[i] = int32(i)
		if a.IsNull(i) {
			rows[i] = -1
		}
	}
	return columns.Take(a, rows)
}

// structStats follows Delta, for which a list, a map or a variant is a leaf without bounds.
func structStats(path []string, a arrow.Array) []leafStats {
	s, isStruct := a.(*array.Struct)
	if !isStruct || columns.IsVariant(a.DataType()) {
		leaf := leafStats{path: path, typ: a.DataType()}
		leaf.observe(a)
		return []leafStats{leaf}
	}
	var leaves []leafStats
	for i, f := range s.DataType().(*arrow.StructType).Fields() {
		leaves = append(leaves, structStats(append(slices.Clip(path), f.Name), s.Field(i))...)
	}
	return leaves
}

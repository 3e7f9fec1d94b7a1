// Package parquetwrite encodes Arrow batches as Parquet with Delta statistics.
//
// Column chunks are encoded on their own, on any core, and spliced into a file afterwards.
// Flat columns go from Arrow's buffers straight to pages; nested ones go through pqarrow.
package parquetwrite

import (
	"encoding/binary"
	"io"
	"slices"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

const magic = "PAR1"

// File splices row groups of one schema into a Parquet file.
type File struct {
	// PlainVariants leaves out the annotation of variants.
	PlainVariants bool

	w      io.Writer
	size   int64
	footer footer
	stats  []leafStats
}

// NewFile starts a file on w.
func NewFile(w io.Writer) *File {
	return &File{w: w, footer: footer{FileMetaData: format.FileMetaData{
		// Some readers distrust statistics unless they can parse this.
		Version: 1, CreatedBy: "silt version 1.0.0 (build 0)",
		// Spark refuses dates before 1582 and times before 1900 unless this says that they are Gregorian, as its own are from 3.0.
		KeyValueMetadata: []format.KeyValue{{Key: "org.apache.spark.version", Value: "3.0.0"}},
	}}}
}

// Size is the number of bytes written so far.
func (f *File) Size() int64 { return f.size }

// Rows is the number of rows written so far.
func (f *File) Rows() int64 { return f.footer.NumRows }

// Append writes g.
func (f *File) Append(g *RowGroup) error {
	if f.size == 0 {
		if err := f.start(g); err != nil {
			return err
		}
	}
	meta := format.RowGroup{NumRows: g.rows, FileOffset: f.size, Columns: make([]format.ColumnChunk, 0, len(f.footer.ColumnOrders))}
	leaf := 0
	for _, col := range g.columns {
		for _, chunk := range col.chunks {
			chunk.meta.DataPageOffset += f.size
			if chunk.hasDictionary {
				chunk.meta.DictionaryPageOffset = f.size
			}
			meta.Columns = append(meta.Columns, format.ColumnChunk{MetaData: chunk.meta})
			meta.TotalByteSize += chunk.meta.TotalUncompressedSize
			meta.TotalCompressedSize += chunk.meta.TotalCompressedSize
			if err := f.write(chunk.data); err != nil {
				return err
			}
		}
		for _, s := range col.stats {
			if leaf == len(f.stats) {
				f.stats = append(f.stats, s)
			} else {
				f.stats[leaf].add(s)
			}
			leaf++
		}
	}
	return f.footer.add(meta)
}

func (f *File) start(g *RowGroup) error {
	f.footer.Schema = []format.SchemaElement{{Name: "schema", NumChildren: thrift.New(int32(len(g.columns)))}}
	for _, col := range g.columns {
		f.footer.Schema = append(f.footer.Schema, col.schema...)
		order := []format.ColumnOrder{{Value: &format.TypeDefinedOrder{}}}
		f.footer.ColumnOrders = append(f.footer.ColumnOrders, slices.Repeat(order, len(col.chunks))...)
	}
	for i, e := range f.footer.Schema {
		if _, isVariant := e.LogicalType.Value.(*format.VariantType); isVariant && f.PlainVariants {
			f.footer.Schema[i].LogicalType.Value = nil
		}
	}
	return f.write([]byte(magic))
}

// Finish writes the footer. At least one row group must have been appended.
func (f *File) Finish() error {
	pieces, err := f.footer.pieces()
	if err != nil {
		return err
	}
	start := f.size
	for _, piece := range pieces {
		if err := f.write(piece); err != nil {
			return err
		}
	}
	return f.write(append(binary.LittleEndian.AppendUint32(nil, uint32(f.size-start)), magic...))
}

func (f *File) write(p []byte) error {
	n, err := f.w.Write(p)
	f.size += int64(n)
	return err
}

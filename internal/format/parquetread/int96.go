package parquetread

import (
	"encoding/binary"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
)

const (
	int96Width     = 12
	julianUnixDay  = 2_440_588
	microsInOneDay = 86_400_000_000
)

// leaves lists the Parquet columns that make up a field.
func leaves(field *pqarrow.SchemaField) []int {
	if len(field.Children) == 0 {
		if !field.IsLeaf() {
			return nil
		}
		return []int{field.ColIndex}
	}
	var all []int
	for i := range field.Children {
		all = append(all, leaves(&field.Children[i])...)
	}
	return all
}

// presentField is the field as callers see it, with timestamps in place of INT96 bytes, text in place of intervals, and its durations.
func (f *File) presentField(field *pqarrow.SchemaField) arrow.Field {
	out := *field.Field
	if !slices.ContainsFunc(leaves(field), func(leaf int) bool {
		_, isDuration := f.durations[leaf]
		return isDuration || f.int96[leaf] || f.intervals[leaf]
	}) {
		return out
	}
	children := make([]arrow.Field, len(field.Children))
	for i := range children {
		children[i] = f.presentField(&field.Children[i])
	}
	switch out.Type.ID() {
	case arrow.STRUCT:
		out.Type = arrow.StructOf(children...)
	case arrow.LIST:
		out.Type = arrow.ListOfField(children[0])
	case arrow.MAP:
		entry := children[0].Type.(*arrow.StructType)
		out.Type = arrow.MapOfFields(entry.Field(0), entry.Field(1))
	default:
		out.Type = arrow.FixedWidthTypes.Timestamp_us
		if f.intervals[field.ColIndex] {
			out.Type = arrow.BinaryTypes.String
		} else if unit, ok := f.durations[field.ColIndex]; ok {
			out.Type = &arrow.DurationType{Unit: unit}
		}
	}
	return out
}

// present gives decoded data the type that presentField promised.
func present(d arrow.ArrayData, t arrow.DataType) arrow.ArrayData {
	if nested, ok := t.(arrow.NestedType); ok {
		children := make([]arrow.ArrayData, nested.NumFields())
		for i, field := range nested.Fields() {
			children[i] = present(d.Children()[i], field.Type)
		}
		return array.NewData(t, d.Len(), d.Buffers(), children, d.NullN(), d.Offset())
	}
	if t.ID() == arrow.STRING && d.DataType().ID() == arrow.FIXED_SIZE_BINARY {
		return intervalsAsText(array.NewFixedSizeBinaryData(d))
	}
	if t.ID() == arrow.DURATION {
		return array.NewData(t, d.Len(), d.Buffers(), nil, d.NullN(), d.Offset())
	}
	if t.ID() != arrow.TIMESTAMP || d.DataType().ID() == arrow.TIMESTAMP {
		return d
	}
	micros := make([]int64, d.Offset()+d.Len())
	for i := d.Offset(); i < len(micros); i++ {
		raw := d.Buffers()[1].Bytes()[i*int96Width:]
		day := int64(int32(binary.LittleEndian.Uint32(raw[8:])))
		micros[i] = (day-julianUnixDay)*microsInOneDay + int64(binary.LittleEndian.Uint64(raw))/1000
	}
	values := memory.NewBufferBytes(arrow.Int64Traits.CastToBytes(micros))
	return array.NewData(t, d.Len(), []*memory.Buffer{d.Buffers()[0], values}, nil, d.NullN(), d.Offset())
}

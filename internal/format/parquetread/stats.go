package parquetread

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/silt/silt/internal/batch/columns"
)

// Stats is what the footer says about one column of a row group.
type Stats struct {
	// Min and Max have one row each, of the column's type, or are nil.
	// A float has no Max, since footers leave out NaN, which sorts above all numbers.
	Min, Max arrow.Array
	// Nulls is negative if unknown.
	Nulls int64
}

// Stats describes a top-level column that is not nested.
func (f *File) Stats(group, column int) Stats {
	out := Stats{Nulls: -1}
	field := &f.fields[column]
	if len(field.Children) > 0 || !field.IsLeaf() || f.int96[field.ColIndex] {
		return out
	}
	// Damaged statistics only mean that nothing is skipped.
	_ = f.guard(func() error {
		chunk, err := f.footer.RowGroup(group).ColumnChunk(field.ColIndex)
		if err != nil {
			return err
		}
		if trusted, err := chunk.StatsSet(); err != nil || !trusted {
			return err
		}
		stats, err := chunk.Statistics()
		if err != nil {
			return err
		}
		if stats.HasNullCount() {
			out.Nulls = stats.NullCount()
		}
		if stats.HasMinMax() {
			out.Min, out.Max = bounds(stats, field.Field.Type)
		}
		if f.hasLegacy(field) {
			out.Min, out.Max = rebaseBounds(out.Min, out.Max)
		}
		return nil
	})
	return out
}

func bounds(stats metadata.TypedStatistics, t arrow.DataType) (lo, hi arrow.Array) {
	switch s := stats.(type) {
	case *metadata.Int32Statistics:
		return integerBound(int64(s.Min()), t), integerBound(int64(s.Max()), t)
	case *metadata.Int64Statistics:
		return integerBound(s.Min(), t), integerBound(s.Max(), t)
	case *metadata.Float32Statistics:
		if v := s.Min(); v <= s.Max() {
			return columns.Of(t, []float32{v}), nil
		}
	case *metadata.Float64Statistics:
		if v := s.Min(); v <= s.Max() {
			return columns.Of(t, []float64{v}), nil
		}
	case *metadata.ByteArrayStatistics:
		if t.ID() == arrow.STRING {
			return columns.Text(string(s.Min()), 1), columns.Text(string(s.Max()), 1)
		}
	}
	return nil, nil
}

func integerBound(v int64, t arrow.DataType) arrow.Array {
	switch t.ID() {
	case arrow.INT8:
		return columns.Of(t, []int8{int8(v)})
	case arrow.INT16:
		return columns.Of(t, []int16{int16(v)})
	case arrow.INT32, arrow.DATE32:
		return columns.Of(t, []int32{int32(v)})
	case arrow.INT64, arrow.TIMESTAMP:
		return columns.Of(t, []int64{v})
	case arrow.DECIMAL128:
		b := array.NewDecimal128Builder(memory.DefaultAllocator, t.(*arrow.Decimal128Type))
		b.Append(decimal128.FromI64(v))
		return b.NewArray()
	}
	return nil
}

// Blank reports whether the footer proves that no leaf of a column has a value in a row group.
func (f *File) Blank(group, column int) bool { return f.present(group, &f.fields[column]) == 0 }

// Present counts the values that are not null in each field of a struct, in a row group. A count is negative if the footer does not tell.
func (f *File) Present(group, column int) map[string]int64 {
	counts := map[string]int64{}
	for i, child := range f.fields[column].Children {
		counts[child.Field.Name] = f.present(group, &f.fields[column].Children[i])
	}
	return counts
}

func (f *File) present(group int, field *pqarrow.SchemaField) (count int64) {
	for _, leaf := range leaves(field) {
		m := f.footer.RowGroups[group].Columns[leaf].MetaData
		if m == nil || m.Statistics == nil || m.Statistics.NullCount == nil || *m.Statistics.NullCount > m.NumValues {
			return -1
		}
		count += m.NumValues - *m.Statistics.NullCount
	}
	return count
}

package tablewrite

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/duration"
)

// Fit gives the columns of b the names, types and units that schema has for them. Rows are normalised for
// the table as it was when their load began, so this has work only if later rows or another writer changed it since.
// With variants, a value that does not fit moves to a variant column.
func Fit(b arrow.RecordBatch, schema *arrow.Schema, variants bool) (arrow.RecordBatch, error) {
	for i := 0; i < int(b.NumCols()); i++ {
		have := b.Schema().Field(i)
		at := columns.Index(schema, have.Name)
		if at < 0 {
			continue
		}
		want := schema.Field(at)
		if from, to := duration.Recorded(have), duration.Recorded(want); !duration.Agree(from, to) {
			counted, err := duration.Convert(b.Column(i), from, to, nil)
			if err != nil {
				return nil, fmt.Errorf("column %q: %w", want.Name, err)
			}
			b = columns.With(b, to.Record(have), counted)
		}
		if want.Name == have.Name && arrow.TypeEqual(want.Type, have.Type) {
			continue
		}
		fitted, err := cast.Array(b.Column(i), want.Type)
		if suffix := variantSuffix(have.Type); err != nil && variants && suffix != "" && columns.Named(b, have.Name+suffix) == nil {
			fits, rest := splitByFit(b.Column(i), want.Type)
			b = columns.With(b, arrow.Field{Name: have.Name + suffix, Nullable: true}, rest)
			fitted, err = cast.Array(fits, want.Type)
		}
		if err != nil {
			return nil, fmt.Errorf("column %q: %w", want.Name, err)
		}
		b = columns.With(b, want, fitted)
	}
	return b, nil
}

func variantSuffix(t arrow.DataType) string {
	return map[arrow.Type]string{
		arrow.STRING: "__v_text", arrow.INT64: "__v_bigint", arrow.FLOAT64: "__v_double",
		arrow.BOOL: "__v_bool", arrow.TIMESTAMP: "__v_timestamp",
	}[t.ID()]
}

func splitByFit(a arrow.Array, t arrow.DataType) (fits, rest arrow.Array) {
	fitting, others := make([]int32, a.Len()), make([]int32, a.Len())
	for i := range fitting {
		fitting[i], others[i] = int32(i), -1
		if _, err := cast.Array(array.NewSlice(a, int64(i), int64(i+1)), t); err != nil {
			fitting[i], others[i] = -1, int32(i)
		}
	}
	return columns.Take(a, fitting), columns.Take(a, others)
}

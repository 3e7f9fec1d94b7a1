// Package rejects describes the table that bad rows go to, and says how many of them a load may have.
package rejects

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/dlt/normalize"
)

// Suffix follows the root's name in that of its rejects, unless rejects_table is set.
const Suffix = "_rejects"

// The columns that identify a reject.
const (
	SourceColumn   = "source"
	RawColumn      = "raw"
	RawBytesColumn = "raw_bytes"
	errorColumn    = "error"
)

var schema = arrow.NewSchema([]arrow.Field{
	{Name: SourceColumn, Type: arrow.BinaryTypes.String, Nullable: true},
	{Name: "position", Type: arrow.PrimitiveTypes.Int64, Nullable: true},
	{Name: RawColumn, Type: arrow.BinaryTypes.String, Nullable: true},
	{Name: RawBytesColumn, Type: arrow.BinaryTypes.Binary, Nullable: true},
	{Name: errorColumn, Type: arrow.BinaryTypes.String, Nullable: true},
	{Name: "rejected_at", Type: cast.TimestampType, Nullable: true},
}, nil)

// IsTable reports that a table has the columns of rejects.
func IsTable(table *arrow.Schema) bool {
	return !slices.ContainsFunc(schema.Fields(), func(f arrow.Field) bool {
		i := columns.Index(table, f.Name)
		return i < 0 || table.Field(i).Type.ID() != f.Type.ID()
	})
}

// Rows returns the table's rows for some rejects.
func Rows(list []normalize.Reject, at time.Time) arrow.RecordBatch {
	b := array.NewRecordBuilder(memory.DefaultAllocator, schema)
	source, position, raw := b.Field(0).(*array.StringBuilder), b.Field(1).(*array.Int64Builder), b.Field(2).(*array.StringBuilder)
	rawBytes, problem, rejectedAt := b.Field(3).(*array.BinaryBuilder), b.Field(4).(*array.StringBuilder), b.Field(5).(*array.TimestampBuilder)
	for _, r := range list {
		source.Append(asText(r.Source))
		position.AppendValues([]int64{r.Position}, []bool{!r.IsFile()})
		switch {
		case r.Raw == nil:
			raw.AppendNull()
			rawBytes.AppendNull()
		case utf8.Valid(r.Raw):
			raw.BinaryBuilder.Append(r.Raw)
			rawBytes.AppendNull()
		default:
			raw.AppendNull()
			rawBytes.Append(r.Raw)
		}
		problem.Append(asText(r.Problem.Error()))
		rejectedAt.Append(arrow.Timestamp(at.UnixMicro()))
	}
	return b.NewRecordBatch()
}

func asText(s string) string { return strings.ToValidUTF8(s, string(utf8.RuneError)) }

// Describe says where a reject is and what is wrong with it.
func Describe(r normalize.Reject) string {
	switch problem := r.Problem.Error(); {
	case r.Position > 0 && !r.Record:
		return fmt.Sprintf("%s, position %d: %s", r.Source, r.Position, problem)
	case strings.Contains(problem, r.Source):
		return problem
	default:
		return r.Source + ": " + problem
	}
}

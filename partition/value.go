// Package partition splits batches by the values of their partition columns, derives columns
// such as day(created_at), and formats those values for folder names and for the Delta log.
package partition

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/deltaschema"
)

// Format formats value i of a as the log's partitionValues does. Null and the empty string give nil.
func Format(a arrow.Array, i int) (*string, error) {
	if a.IsNull(i) {
		return nil, nil
	}
	var text string
	var err error
	switch a := a.(type) {
	case *array.String:
		text = strings.Clone(a.Value(i))
	case *array.Binary:
		if text = string(a.Value(i)); !utf8.ValidString(text) {
			err = fault.Schemaf("the bytes %x are not UTF-8, which the Delta log needs of a partition value", text)
		}
	case *array.Boolean, *array.Int8, *array.Int16, *array.Int32, *array.Int64:
		text = a.ValueStr(i)
	case *array.Float32:
		text = formatFloat(float64(a.Value(i)), 32)
	case *array.Float64:
		text = formatFloat(a.Value(i), 64)
	case *array.Decimal128:
		text = columns.DecimalText(a.Value(i), a.DataType().(*arrow.Decimal128Type).Scale)
	case *array.Date32:
		text, err = formatTime(a.Value(i).ToTime(), time.DateOnly)
	case *array.Timestamp:
		layout := "2006-01-02T15:04:05.000000Z"
		if a.DataType().(*arrow.TimestampType).TimeZone == "" {
			layout = "2006-01-02 15:04:05.000000"
		}
		text, err = formatTime(time.UnixMicro(int64(a.Value(i))).UTC(), layout)
	default:
		err = fault.Schemaf("a column of type %s cannot be a partition column", deltaschema.TypeName(a.DataType()))
	}
	if text == "" || err != nil {
		return nil, err
	}
	return &text, nil
}

func formatTime(t time.Time, layout string) (string, error) {
	if t.Year() < 0 || t.Year() > 9999 {
		return "", fault.Schemaf("the year %d does not fit a partition value", t.Year())
	}
	return t.Format(layout), nil
}

func formatFloat(v float64, bits int) string {
	switch {
	case math.IsInf(v, 1):
		return "Infinity"
	case math.IsInf(v, -1):
		return "-Infinity"
	}
	return strconv.FormatFloat(v, 'f', -1, bits)
}

// Parse returns a column of the given length that holds one value from the log's partitionValues.
func Parse(value *string, t arrow.DataType, rows int) (arrow.Array, error) {
	if value == nil || *value == "" {
		return columns.Nulls(t, rows), nil
	}
	b := array.NewBuilder(memory.DefaultAllocator, t)
	if err := appendParsed(b, *value); err != nil {
		return nil, fault.Dataf("the partition value %q is not of type %s: %w", *value, t, err)
	}
	return columns.Repeat(b.NewArray(), rows), nil
}

func appendParsed(b array.Builder, text string) error {
	switch b := b.(type) {
	case *array.StringBuilder:
		b.Append(text)
	case *array.BinaryBuilder:
		b.AppendString(text)
	case *array.Decimal128Builder:
		v, err := parseDecimal(text, b.Type().(*arrow.Decimal128Type))
		b.Append(v)
		return err
	case *array.Date32Builder:
		t, err := parseDate(text)
		b.Append(arrow.Date32FromTime(t))
		return err
	case *array.TimestampBuilder:
		t, err := parseTimestamp(text)
		b.Append(arrow.Timestamp(t.UnixMicro()))
		return err
	case *array.BooleanBuilder, *array.Int8Builder, *array.Int16Builder, *array.Int32Builder, *array.Int64Builder,
		*array.Float32Builder, *array.Float64Builder:
		return b.AppendValueFromString(text)
	default:
		return fmt.Errorf("no partition column has that type")
	}
	return nil
}

func parseDecimal(text string, t *arrow.Decimal128Type) (decimal128.Num, error) {
	v, ok := columns.ParseDecimal(text, t)
	if !ok {
		return v, fmt.Errorf("it is no such number")
	}
	return v, nil
}

// parseTimestamp reads ISO 8601, or what Spark does, which casts a partition value from its text.
func parseTimestamp(text string) (time.Time, error) {
	for _, forms := range []cast.TimeForms{cast.DateAlone, cast.Spark} {
		if t, ok := cast.ParseTime([]byte(text), forms); ok {
			return time.UnixMicro(t.Micros).UTC(), nil
		}
	}
	return time.Time{}, errors.New("it is no such time")
}

func parseDate(text string) (time.Time, error) {
	t, err := parseTimestamp(text)
	if err != nil || t.Format(time.DateOnly) != text {
		return t, errors.New("it is no such date")
	}
	return t, nil
}

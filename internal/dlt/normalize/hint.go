package normalize

import (
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/deltaschema"
)

var (
	textType   arrow.DataType = arrow.BinaryTypes.String
	bigintType arrow.DataType = arrow.PrimitiveTypes.Int64
	doubleType arrow.DataType = arrow.PrimitiveTypes.Float64
	boolType   arrow.DataType = arrow.FixedWidthTypes.Boolean
	binaryType arrow.DataType = arrow.BinaryTypes.Binary
)

// ParseType reads the name of a type, in dlt's, Delta's or SQL's spelling.
func ParseType(name string) (Hint, error) {
	var t arrow.DataType
	switch plain := strings.ToLower(strings.Join(strings.Fields(name), "")); plain {
	case "json", "complex":
		return Hint{Type: textType, JSON: true}, nil
	case "variant":
		return Hint{Type: deltaschema.Variant, JSON: true}, nil
	case "time":
		return Hint{Type: textType, Time: true}, nil
	case "text", "string", "varchar":
		t = textType
	case "bigint", "long", "int64":
		t = bigintType
	case "int", "integer", "int32":
		t = arrow.PrimitiveTypes.Int32
	case "short", "smallint", "int16":
		t = arrow.PrimitiveTypes.Int16
	case "byte", "tinyint", "int8":
		t = arrow.PrimitiveTypes.Int8
	case "double", "doubleprecision", "float64":
		t = doubleType
	case "float", "real", "float32":
		t = arrow.PrimitiveTypes.Float32
	case "bool", "boolean":
		t = boolType
	case "timestamp", "timestamptz", "datetime":
		t = cast.TimestampType
	case "timestamp_ntz", "timestampntz":
		t = cast.TimestampNTZType
	case "date":
		t = arrow.FixedWidthTypes.Date32
	case "binary", "bytes":
		t = binaryType
	case "decimal", "numeric":
		t = &arrow.Decimal128Type{Precision: cast.MaxPrecision, Scale: 9}
	case "wei":
		t = &arrow.Decimal128Type{Precision: cast.MaxPrecision}
	default:
		return parseDecimalType(name, plain)
	}
	return Hint{Type: t}, nil
}

func parseDecimalType(name, plain string) (Hint, error) {
	base, args, _ := strings.Cut(plain, "(")
	args, closed := strings.CutSuffix(args, ")")
	if base != "decimal" && base != "numeric" || !closed {
		return Hint{}, fault.Configf("unknown type %q; use text, bigint, int, double, float, bool, timestamp, "+
			"timestamp_ntz, date, time, binary, decimal, decimal(p,s), json, variant or wei", name)
	}
	first, second, hasScale := strings.Cut(args, ",")
	if !hasScale {
		second = "0"
	}
	precision, badPrecision := strconv.Atoi(first)
	scale, badScale := strconv.Atoi(second)
	if badPrecision != nil || badScale != nil || precision < 1 || precision > cast.MaxPrecision || scale < 0 || scale > precision {
		return Hint{}, fault.Configf("type %q: a decimal has a precision from 1 to %d, and a scale from 0 to its precision", name, cast.MaxPrecision)
	}
	return Hint{Type: &arrow.Decimal128Type{Precision: int32(precision), Scale: int32(scale)}}, nil
}

// Package cast converts values and Arrow arrays to Delta's types, where nothing is lost.
package cast

import (
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/extensions"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/deltaschema"
)

// Delta's two timestamp types.
var (
	TimestampType    arrow.DataType = &arrow.TimestampType{Unit: arrow.Microsecond, TimeZone: "UTC"}
	TimestampNTZType arrow.DataType = &arrow.TimestampType{Unit: arrow.Microsecond}
)

// MaxPrecision is the most digits that a Delta decimal has.
const MaxPrecision = 38

// DeltaType returns the Delta type that holds t. Times of day, intervals and decimals of more than
// 38 digits become text, and a duration becomes a count of its own unit. Nested fields become nullable.
func DeltaType(t arrow.DataType) (arrow.DataType, error) {
	open, err := OpenType(t)
	if err != nil {
		return nil, err
	}
	return Closed(open), nil
}

// Closed makes text of the places in an open type that nothing has given a type. It returns t itself if there are none.
func Closed(t arrow.DataType) arrow.DataType {
	if t.ID() == arrow.NULL {
		return arrow.BinaryTypes.String
	}
	fields, changed := deltaschema.Children(t), false
	for i, f := range fields {
		fields[i].Type = Closed(f.Type)
		changed = changed || fields[i].Type != f.Type
	}
	if changed {
		return deltaschema.WithChildren(t, fields)
	}
	return t
}

// OpenType is DeltaType, except that Arrow's null type stays, at any depth, for later input to fill.
func OpenType(t arrow.DataType) (arrow.DataType, error) {
	switch t := t.(type) {
	case arrow.ExtensionType:
		switch t.ExtensionName() {
		case "arrow.uuid":
			return arrow.BinaryTypes.String, nil
		case extensions.VariantExtensionName, extensions.LegacyVariantExtensionName:
			return deltaschema.Variant, nil
		case "arrow.bool8":
			return arrow.FixedWidthTypes.Boolean, nil
		}
		return OpenType(t.StorageType())
	case *arrow.DictionaryType:
		return OpenType(t.ValueType)
	case *arrow.RunEndEncodedType:
		return OpenType(t.Encoded())
	case *arrow.TimestampType:
		if t.TimeZone == "" {
			return TimestampNTZType, nil
		}
		return TimestampType, nil
	case arrow.DecimalType:
		scale := max(t.GetScale(), 0)
		precision := max(t.GetPrecision()-min(t.GetScale(), 0), scale)
		if precision > MaxPrecision {
			return arrow.BinaryTypes.String, nil
		}
		return &arrow.Decimal128Type{Precision: precision, Scale: scale}, nil
	case *arrow.StructType:
		return deltaStruct(t)
	case *arrow.MapType:
		key, err := OpenType(t.KeyType())
		if err != nil {
			return nil, err
		}
		item, err := OpenType(t.ItemType())
		if err != nil {
			return nil, err
		}
		return arrow.MapOf(key, item), nil
	case arrow.ListLikeType:
		element, err := OpenType(t.Elem())
		if err != nil {
			return nil, err
		}
		return arrow.ListOfField(arrow.Field{Name: "element", Type: element, Nullable: true}), nil
	}
	return deltaScalar(t)
}

func deltaScalar(t arrow.DataType) (arrow.DataType, error) {
	switch t.ID() {
	case arrow.NULL, arrow.BOOL, arrow.INT8, arrow.INT16, arrow.INT32, arrow.INT64, arrow.FLOAT32, arrow.FLOAT64:
		return t, nil
	case arrow.UINT8:
		return arrow.PrimitiveTypes.Int16, nil
	case arrow.UINT16:
		return arrow.PrimitiveTypes.Int32, nil
	case arrow.UINT32, arrow.DURATION:
		return arrow.PrimitiveTypes.Int64, nil
	case arrow.UINT64:
		return &arrow.Decimal128Type{Precision: 20}, nil
	case arrow.FLOAT16:
		return arrow.PrimitiveTypes.Float32, nil
	case arrow.DATE32, arrow.DATE64:
		return arrow.FixedWidthTypes.Date32, nil
	case arrow.BINARY, arrow.LARGE_BINARY, arrow.BINARY_VIEW, arrow.FIXED_SIZE_BINARY:
		return arrow.BinaryTypes.Binary, nil
	case arrow.STRING, arrow.LARGE_STRING, arrow.STRING_VIEW, arrow.TIME32, arrow.TIME64,
		arrow.INTERVAL_MONTHS, arrow.INTERVAL_DAY_TIME, arrow.INTERVAL_MONTH_DAY_NANO:
		return arrow.BinaryTypes.String, nil
	}
	return nil, fault.Schemaf("Delta has no type that holds %s", t)
}

func deltaStruct(t *arrow.StructType) (arrow.DataType, error) {
	if deltaschema.IsVariant(t) {
		return deltaschema.Variant, nil
	}
	if t.NumFields() == 0 {
		// Parquet cannot store a struct without fields.
		return arrow.BinaryTypes.String, nil
	}
	fields := make([]arrow.Field, t.NumFields())
	seen := map[string]bool{}
	for i, f := range t.Fields() {
		if seen[strings.ToLower(f.Name)] {
			return nil, fault.Schemaf("a struct has two fields called %q, which Delta cannot tell apart; rename one", f.Name)
		}
		seen[strings.ToLower(f.Name)] = true
		inner, err := OpenType(f.Type)
		if err != nil {
			return nil, err
		}
		fields[i] = arrow.Field{Name: f.Name, Type: inner, Nullable: true}
	}
	return arrow.StructOf(fields...), nil
}

var deltaNames = map[arrow.Type]string{
	arrow.BOOL: "boolean", arrow.INT8: "byte", arrow.INT16: "short", arrow.INT32: "integer", arrow.INT64: "long",
	arrow.FLOAT32: "float", arrow.FLOAT64: "double", arrow.STRING: "string", arrow.BINARY: "binary", arrow.DATE32: "date",
}

// TypeName formats a Delta type for a message.
func TypeName(t arrow.DataType) string {
	switch t := t.(type) {
	case *arrow.TimestampType:
		if t.TimeZone == "" {
			return "timestamp_ntz"
		}
		return "timestamp"
	case *arrow.Decimal128Type:
		return fmt.Sprintf("decimal(%d,%d)", t.Precision, t.Scale)
	case *arrow.MapType:
		return "map<" + TypeName(t.KeyType()) + "," + TypeName(t.ItemType()) + ">"
	case *arrow.ListType:
		return "array<" + TypeName(t.Elem()) + ">"
	case *arrow.StructType:
		if deltaschema.IsVariant(t) {
			return "variant"
		}
		var fields []string
		for _, f := range t.Fields() {
			fields = append(fields, f.Name+":"+TypeName(f.Type))
		}
		return "struct<" + strings.Join(fields, ",") + ">"
	}
	if name, ok := deltaNames[t.ID()]; ok {
		return name
	}
	return t.String()
}

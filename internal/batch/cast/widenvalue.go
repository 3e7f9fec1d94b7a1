package cast

import (
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/batch/deltaschema"
)

// mostFields keeps keys that hold data from making a struct of their own.
const mostFields = 1000

// GrowFor is Grow for a value that has no declared type. t is what earlier values have made of stored.
// A number stays of its kind: no fraction widens an integer.
func GrowFor(t, stored arrow.DataType, v Value) arrow.DataType {
	fields := deltaschema.Children(t)
	switch {
	case v.Kind == Null:
		return t
	case t.ID() == arrow.NULL:
		return typeFor(v)
	case fields == nil:
		return growScalar(t, stored == nil, v)
	case v.Kind != JSON && (v.Kind != Text || !jsonscan.Valid(v.Bytes)):
		return t
	}
	raw := v.Bytes[jsonscan.Space(v.Bytes, 0):]
	if t.ID() == arrow.LIST && raw[0] != '[' || t.ID() != arrow.LIST && raw[0] != '{' {
		return t
	}
	old, changed := deltaschema.Children(stored), false
	for key, member := range jsonscan.Members(raw) {
		i, item := len(fields)-1, FromJSON(member)
		if t.ID() == arrow.STRUCT {
			i = fieldIndex(fields, view(key))
		}
		if i < 0 {
			if item.Kind != Null && len(fields) < mostFields && len(key) > 0 && !strings.ContainsAny(view(key), deltaschema.NeedsMapping) {
				fields, changed = append(fields, arrow.Field{Name: string(key), Type: typeFor(item), Nullable: true}), true
			}
			continue
		}
		var was arrow.DataType
		if i < len(old) {
			was = old[i].Type
		}
		inner := GrowFor(fields[i].Type, was, item)
		fields[i].Type, changed = inner, changed || inner != fields[i].Type
	}
	if changed {
		return deltaschema.WithChildren(t, fields)
	}
	return t
}

// typeFor is the open type of a new field.
func typeFor(v Value) arrow.DataType {
	switch {
	case v.Kind == Bool:
		return arrow.FixedWidthTypes.Boolean
	case v.Kind == Number:
		if _, ok := ParseInt(v.Bytes); ok {
			return arrow.PrimitiveTypes.Int64
		} else if _, ok := ParseFloat(v.Bytes); ok {
			return arrow.PrimitiveTypes.Float64
		}
	case v.Kind == JSON && v.Bytes[0] == '[':
		return GrowFor(arrow.ListOfField(arrow.Field{Name: "element", Type: arrow.Null, Nullable: true}), nil, v)
	case v.Kind == JSON:
		var fields []arrow.Field
		for key, member := range jsonscan.Members(v.Bytes) {
			if len(fields) == mostFields || len(key) == 0 || strings.ContainsAny(view(key), deltaschema.NeedsMapping) || fieldIndex(fields, view(key)) >= 0 {
				return arrow.BinaryTypes.String
			}
			if item := FromJSON(member); item.Kind != Null {
				fields = append(fields, arrow.Field{Name: string(key), Type: typeFor(item), Nullable: true})
			}
		}
		if fields != nil {
			return arrow.StructOf(fields...)
		}
	}
	return arrow.BinaryTypes.String
}

func growScalar(t arrow.DataType, isNew bool, v Value) arrow.DataType {
	switch t := t.(type) {
	case *arrow.Int8Type, *arrow.Int16Type, *arrow.Int32Type:
		if _, whole := v.integer(); whole && !NewBuilder(t, 1, 0).Append(v) {
			return arrow.PrimitiveTypes.Int64
		}
	case *arrow.Int64Type:
		_, whole := v.integer()
		if _, ok := v.float64(); isNew && ok && !whole {
			return arrow.PrimitiveTypes.Float64
		}
	case *arrow.Float32Type:
		_, fits := v.float32()
		if _, ok := v.float64(); ok && !fits {
			return arrow.PrimitiveTypes.Float64
		}
	case *arrow.Decimal128Type:
		if _, fits := v.decimal(t); fits {
			break
		}
		figures, exponent := significant(nil, v.AppendText(nil))
		whole, scale := max(len(figures)+exponent, int(t.Precision-t.Scale)), max(-exponent, int(t.Scale))
		if whole+scale > MaxPrecision {
			break
		}
		wider := &arrow.Decimal128Type{Precision: int32(whole + scale), Scale: int32(scale)}
		if _, fits := v.decimal(wider); fits {
			return wider
		}
	}
	return t
}

package parquetwrite

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/parquet-go/parquet-go/format"

	"github.com/silt/silt/internal/batch/deltaschema"
)

// storedVariant has the required parts that Parquet prescribes for a variant that is not shredded.
// Spark 4.0's reader of rows goes by their order.
var storedVariant = arrow.StructOf(
	arrow.Field{Name: "value", Type: arrow.BinaryTypes.Binary},
	arrow.Field{Name: "metadata", Type: arrow.BinaryTypes.Binary},
)

// storedType returns t with storedVariant for each variant, and appends for each leaf whether a variant starts with it.
func storedType(t arrow.DataType, starts *[]bool) arrow.DataType {
	if deltaschema.IsVariant(t) {
		*starts = append(*starts, true, false)
		return storedVariant
	}
	children, changed := deltaschema.Children(t), false
	if children == nil {
		*starts = append(*starts, false)
	}
	for i, f := range children {
		children[i].Type = storedType(f.Type, starts)
		changed = changed || children[i].Type != f.Type
	}
	if changed {
		return deltaschema.WithChildren(t, children)
	}
	return t
}

// storedData views d as the type t, which storedType returned.
func storedData(d arrow.ArrayData, t arrow.DataType) arrow.ArrayData {
	nested, ok := t.(arrow.NestedType)
	if !ok {
		return d
	}
	children := slices.Clone(d.Children())
	if t == arrow.DataType(storedVariant) {
		slices.Reverse(children)
	}
	for i, f := range nested.Fields() {
		children[i] = storedData(children[i], f.Type)
	}
	return array.NewData(t, d.Len(), d.Buffers(), children, d.NullN(), d.Offset())
}

// annotateVariants marks the group before each leaf that starts a variant.
func annotateVariants(schema []format.SchemaElement, starts []bool) {
	for i, e := range schema {
		if e.Type.Valid {
			if starts[0] {
				schema[i-1].LogicalType.Value = &format.VariantType{SpecificationVersion: 1}
			}
			starts = starts[1:]
		}
	}
}

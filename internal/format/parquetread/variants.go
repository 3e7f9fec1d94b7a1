package parquetread

import (
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/deltaschema"
)

// sparkSchemaKey is the only place in which Spark 4.0 says that a group is a variant.
const sparkSchemaKey = "org.apache.spark.sql.parquet.row.metadata"

// findVariants notes the metadata leaf of each group that is annotated as a variant.
func (f *File) findVariants() {
	type group struct {
		left    int32
		variant bool
	}
	f.variants = map[int]bool{}
	open, leaf := []group{{left: 1}}, 0
	for _, e := range f.footer.FileMetaData.Schema {
		for len(open) > 1 && open[len(open)-1].left <= 0 {
			open = open[:len(open)-1]
		}
		parent := &open[len(open)-1]
		if parent.left--; e.GetNumChildren() > 0 || e.Type == nil {
			open = append(open, group{e.GetNumChildren(), e.LogicalType != nil && e.LogicalType.IsSetVARIANT()})
			continue
		}
		if parent.variant && e.Name == "metadata" {
			f.variants[leaf] = true
		}
		leaf++
	}
}

// findSparkVariants does the same by Spark's own schema, which may be nil.
func (f *File) findSparkVariants(sparkSchema *string) {
	if sparkSchema == nil || !strings.Contains(*sparkSchema, `"variant"`) {
		return
	}
	if schema, err := deltaschema.Parse(*sparkSchema); err == nil {
		f.markVariants(f.fields, schema.Fields())
	}
}

func (f *File) markVariants(stored []pqarrow.SchemaField, declared []arrow.Field) {
	for i, field := range stored[:min(len(stored), len(declared))] {
		t := declared[i].Type
		if deltaschema.IsVariant(t) {
			for _, part := range field.Children {
				if part.IsLeaf() && part.Field.Name == "metadata" {
					f.variants[part.ColIndex] = true
				}
			}
		} else if nested, ok := t.(arrow.NestedType); ok {
			f.markVariants(field.Children, nested.Fields())
		}
	}
}

func (f *File) isVariant(field *pqarrow.SchemaField) bool {
	return field.Field.Type.ID() == arrow.STRUCT && slices.ContainsFunc(field.Children, func(part pqarrow.SchemaField) bool {
		return len(part.Children) == 0 && part.IsLeaf() && f.variants[part.ColIndex]
	})
}

// withVariants returns t, the type that presentField gives field, with Delta's type in the place of each stored variant.
func (f *File) withVariants(field *pqarrow.SchemaField, t arrow.DataType) arrow.DataType {
	if f.isVariant(field) {
		return deltaschema.Variant
	}
	if !slices.ContainsFunc(leaves(field), func(leaf int) bool { return f.variants[leaf] }) {
		return t
	}
	if t.ID() == arrow.MAP {
		field = &field.Children[0]
	}
	children := deltaschema.Children(t)
	for i, child := range children {
		children[i].Type = f.withVariants(&field.Children[i], child.Type)
	}
	return deltaschema.WithChildren(t, children)
}

// unshredding has a column's reader yield the type t, which withVariants returned.
func unshredding(reader columnReader, t arrow.DataType) columnReader {
	return func(rows int) (arrow.Array, error) {
		a, err := reader(rows)
		if err != nil {
			return nil, err
		}
		d, err := unshred(a.Data(), t)
		if err != nil {
			return nil, err
		}
		return array.MakeFromData(d), nil
	}
}

func unshred(d arrow.ArrayData, t arrow.DataType) (_ arrow.ArrayData, err error) {
	if deltaschema.IsVariant(t) {
		whole, err := cast.Unshred(array.NewStructData(d))
		if err != nil {
			return nil, err
		}
		return whole.Data(), nil
	}
	nested, ok := t.(arrow.NestedType)
	if !ok {
		return d, nil
	}
	children := make([]arrow.ArrayData, nested.NumFields())
	for i, field := range nested.Fields() {
		if children[i], err = unshred(d.Children()[i], field.Type); err != nil {
			return nil, err
		}
	}
	return array.NewData(t, d.Len(), d.Buffers(), children, d.NullN(), d.Offset()), nil
}

package columns

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/silt/silt/internal/batch/variant"
)

// VariantMark is a key in the metadata of the first field of a struct that stands for Delta's variant type.
const VariantMark = "silt.variant"

// IsVariant tells such a struct from others.
func IsVariant(t arrow.DataType) bool {
	s, ok := t.(*arrow.StructType)
	return ok && s.NumFields() == 2 && s.Field(0).Metadata.FindKey(VariantMark) >= 0
}

// VariantAt reads a variant that is not null.
func VariantAt(a *array.Struct, i int) (variant.Value, error) {
	return variant.Parse(a.Field(0).(*array.Binary).Value(i), a.Field(1).(*array.Binary).Value(i))
}

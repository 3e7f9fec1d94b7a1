package render

import (
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/columns"
)

// appendVariant formats a variant as its JSON value.
func appendVariant(dst []byte, a *array.Struct, i int) ([]byte, error) {
	v, err := columns.VariantAt(a, i)
	if err != nil {
		return dst, fault.Dataf("a variant is malformed: %w", err)
	}
	return cast.AppendVariant(dst, v, appendVariantScalar), nil
}

// appendVariantScalar spells text and times as they are spelt in columns of their own.
func appendVariantScalar(v cast.Value, dst []byte) []byte {
	switch {
	case v.Kind == cast.Text:
		return appendQuoted(dst, string(v.Bytes))
	case (v.Kind == cast.Float || v.Kind == cast.Float32) && !finite(v.Float):
		return append(appendFloat(append(dst, '"'), v.Float, 64), '"')
	case (v.Kind == cast.Timestamp || v.Kind == cast.LocalTimestamp) && v.Nanos == 0:
		return append(appendTimestamp(append(dst, '"'), time.UnixMicro(v.Int), v.Kind == cast.Timestamp), '"')
	}
	return v.AppendJSON(dst)
}

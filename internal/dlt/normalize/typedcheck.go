package normalize

import (
	"slices"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/silt/silt/internal/base/bytemask"
	"github.com/silt/silt/internal/batch/columns"
)

func nestsDeeper(t arrow.DataType, levels int) bool {
	nested, ok := t.(arrow.NestedType)
	return ok && (levels == 0 || slices.ContainsFunc(nested.Fields(), func(f arrow.Field) bool { return nestsDeeper(f.Type, levels-1) }))
}

// splitsCharacter reports a value that starts inside a character, which the values' joined bytes do not show.
func splitsCharacter(a *array.String) bool {
	offsets, data := columns.Bytes(a)
	end := offsets[a.Len()]
	return slices.ContainsFunc(offsets, func(at int32) bool { return at < end && !utf8.RuneStart(data[at]) })
}

// validText reports whether the text at every depth of an array of a Delta type is UTF-8.
func validText(a arrow.Array) bool {
	switch a := a.(type) {
	case *array.String:
		if a.Len() == 0 || bytemask.ASCII(a.ValueBytes()) || utf8.Valid(a.ValueBytes()) && !splitsCharacter(a) {
			return true
		}
		// The fault may lie under a null.
		for i := range a.Len() {
			if a.IsValid(i) && !utf8.ValidString(a.Value(i)) {
				return false
			}
		}
	case array.ListLike:
		return validText(a.ListValues())
	case *array.Struct:
		for i := range a.NumField() {
			if !validText(a.Field(i)) {
				return false
			}
		}
	}
	return true
}

package scan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/deltaschema"
)

// mapping is a table's column mapping mode: "name", "id" or "".
type mapping string

func (m mapping) name(f arrow.Field) string { return deltaschema.PhysicalName(f, m != "") }

// finder returns a function that gives the index of a table's field among the fields of a file, or -1.
func (m mapping) finder(stored []arrow.Field) func(arrow.Field) int {
	byID, byName, folded := map[string]int{}, make(map[string]int, len(stored)), make(map[string]int, len(stored))
	for i, s := range slices.Backward(stored) {
		byID[fieldID(s)], byName[s.Name], folded[strings.ToLower(s.Name)] = i+1, i+1, i+1
	}
	return func(f arrow.Field) int {
		if id, ok := deltaschema.Meta(f, deltaschema.MappingID); ok && m == "id" {
			return byID[id] - 1
		}
		name := m.name(f)
		return cmp.Or(byName[name], folded[strings.ToLower(name)]) - 1
	}
}

func fieldID(f arrow.Field) string {
	if id, _ := f.Metadata.GetValue(deltaschema.FieldID); id != "-1" {
		return id
	}
	return ""
}

// Conform gives a column that was just decoded the type to, matching the fields of structs by name.
func Conform(a arrow.Array, to arrow.DataType) (arrow.Array, error) {
	return mapping("").conform(a, to)
}

// conform gives a column that was just decoded, and so is no slice, the table's type.
func (m mapping) conform(a arrow.Array, to arrow.DataType) (arrow.Array, error) {
	if a.DataType().ID() == arrow.NULL || to.ID() == arrow.NULL || a.Len() == 0 {
		return columns.Nulls(to, a.Len()), nil
	}
	var children []arrow.ArrayData
	switch from := a.(type) {
	case *array.Struct:
		t, ok := to.(*arrow.StructType)
		if !ok {
			return nil, mismatch(a, to)
		}
		stored := from.DataType().(*arrow.StructType)
		if deltaschema.IsVariant(to) && !deltaschema.IsVariant(stored) {
			return cast.Unshred(from)
		} else if deltaschema.IsVariant(to) {
			return a, nil
		}
		find := m.finder(stored.Fields())
		for _, f := range t.Fields() {
			child, err := m.conformField(from, find(f), f)
			if err != nil {
				return nil, err
			}
			children = append(children, child.Data())
		}
	case *array.Map:
		t, ok := to.(*arrow.MapType)
		if !ok {
			return nil, mismatch(a, to)
		}
		entries := from.ListValues().(*array.Struct)
		for i, f := range deltaschema.Children(t) {
			child, err := m.conformField(entries, i, f)
			if err != nil {
				return nil, err
			}
			children = append(children, child.Data())
		}
		children = []arrow.ArrayData{array.NewData(t.Elem(), entries.Len(), []*memory.Buffer{nil}, children, 0, 0)}
	case *array.List:
		t, ok := to.(*arrow.ListType)
		if !ok {
			return nil, mismatch(a, to)
		}
		child, err := m.conform(from.ListValues(), t.Elem())
		if err != nil {
			return nil, err
		}
		children = append(children, child.Data())
	case *array.Binary:
		// Old writers do not mark their strings as text.
		if to.ID() != arrow.STRING {
			return cast.Array(a, to)
		}
		children = from.Data().Children() // The mark of package origin, if any.
	case *array.Float32:
		if to.ID() != arrow.FLOAT64 {
			return cast.Array(a, to)
		}
		return widen(from), nil
	default:
		return cast.Array(a, to)
	}
	return array.MakeFromData(array.NewData(to, a.Len(), a.Data().Buffers(), children, a.NullN(), a.Data().Offset())), nil
}

func (m mapping) conformField(s *array.Struct, i int, f arrow.Field) (arrow.Array, error) {
	if i < 0 {
		return columns.Nulls(f.Type, s.Len()), nil
	}
	child, err := m.conform(s.Field(i), f.Type)
	if err != nil {
		return nil, fmt.Errorf("field %q: %w", f.Name, err)
	}
	return child, nil
}

func mismatch(a arrow.Array, to arrow.DataType) error {
	return fmt.Errorf("it holds %s where the table has %s", deltaschema.TypeName(a.DataType()), deltaschema.TypeName(to))
}

func widen(a *array.Float32) arrow.Array {
	b := array.NewFloat64Builder(memory.DefaultAllocator)
	b.Reserve(a.Len())
	for i, v := range a.Float32Values() {
		if a.IsNull(i) {
			b.AppendNull()
		} else {
			b.UnsafeAppend(float64(v))
		}
	}
	return b.NewArray()
}

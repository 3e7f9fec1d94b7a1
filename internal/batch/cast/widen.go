package cast

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/deltaschema"
)

// Wider returns the least type that holds both of two open types, which is a itself if that does. A struct gets the fields
// of both. Where there is no such type, it keeps a's and ok is false. A long and a double make a double, which not every long fits.
func Wider(a, b arrow.DataType) (t arrow.DataType, ok bool) {
	switch {
	case a == b || b.ID() == arrow.NULL:
		return a, true
	case a.ID() == arrow.NULL:
		return b, true
	case deltaschema.IsVariant(a) || deltaschema.IsVariant(b):
		return a, deltaschema.IsVariant(a)
	case a.ID() != b.ID() || deltaschema.Children(a) == nil:
		return widerScalar(a, b)
	}
	fields, changed, ok := deltaschema.Children(a), false, true
	for i, f := range deltaschema.Children(b) {
		if i = placeOf(a, fields, i, f.Name); i < 0 {
			fields, changed = append(fields, arrow.Field{Name: f.Name, Type: f.Type, Nullable: true}), true
			continue
		}
		inner, holds := Wider(fields[i].Type, f.Type)
		fields[i].Type, changed, ok = inner, changed || inner != fields[i].Type, ok && holds
	}
	if changed {
		a = deltaschema.WithChildren(a, fields)
	}
	return a, ok
}

// placeOf finds, among the children of t, the one that matches another type's child i.
func placeOf(t arrow.DataType, children []arrow.Field, i int, name string) int {
	if t.ID() != arrow.STRUCT || i < len(children) && children[i].Name == name {
		return i
	}
	return fieldIndex(children, name)
}

func widerScalar(a, b arrow.DataType) (arrow.DataType, bool) {
	binary := func(t arrow.DataType) bool { return arrow.IsInteger(t.ID()) || arrow.IsFloating(t.ID()) }
	switch {
	case arrow.TypeEqual(a, b) || Widens(b, a):
		return a, true
	case Widens(a, b):
		return b, true
	case a.ID() == arrow.FLOAT64 && binary(b):
		return a, true
	case binary(a) && binary(b):
		return arrow.PrimitiveTypes.Float64, true
	}
	wholeA, scaleA, okA := digits(a)
	wholeB, scaleB, okB := digits(b)
	if whole, scale := max(wholeA, wholeB), max(scaleA, scaleB); okA && okB && whole+scale <= MaxPrecision {
		return &arrow.Decimal128Type{Precision: whole + scale, Scale: scale}, true
	}
	return a, false
}

// digits counts the places before and after the point. Those of integers are the Delta protocol's.
func digits(t arrow.DataType) (whole, scale int32, ok bool) {
	if d, ok := t.(*arrow.Decimal128Type); ok {
		return d.Precision - d.Scale, d.Scale, true
	}
	if t.ID() == arrow.INT64 {
		return 20, 0, true
	}
	return 10, 0, arrow.IsInteger(t.ID())
}

// Widens reports that to is another number type, which holds every value of from. Delta's type widening allows all of these.
func Widens(from, to arrow.DataType) bool {
	switch {
	case arrow.IsInteger(to.ID()):
		return arrow.IsInteger(from.ID()) && columns.Width(from) < columns.Width(to)
	case to.ID() == arrow.FLOAT64:
		return from.ID() == arrow.FLOAT32 || Widens(from, arrow.PrimitiveTypes.Int64)
	case to.ID() == arrow.DECIMAL128:
		whole, scale, ok := digits(from)
		wholeTo, scaleTo, _ := digits(to)
		return ok && wholeTo >= whole && scaleTo >= scale && !arrow.TypeEqual(from, to)
	}
	return false
}

// Grow returns the open type that a table's column needs for a, which is stored itself if that will do.
// Structs gain fields, and a number widens only if some value does not fit.
func Grow(stored arrow.DataType, a arrow.Array) arrow.DataType {
	own, err := OpenType(a.DataType())
	if err != nil {
		return stored
	}
	if wider, _ := Wider(stored, own); wider == stored {
		return stored
	}
	if a, err = Array(a, Closed(own)); err != nil {
		return stored
	}
	return grow(stored, own, a)
}

func grow(stored, own arrow.DataType, a arrow.Array) arrow.DataType {
	fields := deltaschema.Children(stored)
	if fields == nil || stored.ID() != own.ID() {
		if wider, _ := Wider(stored, own); Widens(stored, wider) {
			if _, err := Array(a, stored); err != nil {
				return wider
			}
		}
		return stored
	}
	changed := false
	for i, f := range deltaschema.Children(own) {
		if at := placeOf(stored, fields, i, f.Name); at >= 0 {
			inner := grow(fields[at].Type, f.Type, child(a, i))
			fields[at].Type, changed = inner, changed || inner != fields[at].Type
		} else if f.Type.ID() != arrow.NULL {
			fields, changed = append(fields, f), true
		}
	}
	if changed {
		return deltaschema.WithChildren(stored, fields)
	}
	return stored
}

func child(a arrow.Array, i int) arrow.Array {
	list, ok := a.(array.ListLike)
	if !ok {
		return a.(*array.Struct).Field(i)
	}
	var start, end int64
	if a.Len() > 0 {
		start, _ = list.ValueOffsets(0)
		_, end = list.ValueOffsets(a.Len() - 1)
	}
	items := array.NewSlice(list.ListValues(), start, end)
	if a.DataType().ID() == arrow.MAP {
		return items.(*array.Struct).Field(i)
	}
	return items
}

// GainsFields reports that a struct in t has a field that stored lacks.
func GainsFields(stored, t arrow.DataType) bool {
	changes := deltaschema.Changes([]arrow.Field{{Type: stored}}, []arrow.Field{{Type: t}})
	return slices.ContainsFunc(changes, func(c deltaschema.Change) bool { return c.From == nil })
}

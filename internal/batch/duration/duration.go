// Package duration keeps track of the units of durations, which Delta can only store as counts.
package duration

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/deltaschema"
)

// Units has the unit of each duration in a column, by a path in lower case such as "laps.element". The column's own is "".
// It is never changed once it is made.
type Units map[string]arrow.TimeUnit

func below(path, name string) string {
	if path == "" {
		return strings.ToLower(name)
	}
	return path + "." + strings.ToLower(name)
}

// Of returns the units of an Arrow type, or nil.
func Of(t arrow.DataType) Units {
	var units Units
	var visit func(path string, t arrow.DataType)
	visit = func(path string, t arrow.DataType) {
		switch t := t.(type) {
		case *arrow.DurationType:
			if units == nil {
				units = Units{}
			}
			units[path] = t.Unit
		case arrow.ExtensionType:
			visit(path, t.StorageType())
		case *arrow.DictionaryType:
			visit(path, t.ValueType)
		case *arrow.RunEndEncodedType:
			visit(path, t.Encoded())
		case *arrow.MapType:
			visit(below(path, "key"), t.KeyType())
			visit(below(path, "value"), t.ItemType())
		case arrow.ListLikeType:
			visit(below(path, "element"), t.Elem())
		case *arrow.StructType:
			for _, f := range t.Fields() {
				visit(below(path, f.Name), f.Type)
			}
		}
	}
	visit("", t)
	return units
}

// Within reports that a Delta type, which may be nil, has a place with that path.
func Within(t arrow.DataType, path string) bool {
	var visit func(at string, t arrow.DataType) bool
	visit = func(at string, t arrow.DataType) bool {
		return at == path || slices.ContainsFunc(deltaschema.Children(t), func(f arrow.Field) bool { return visit(below(at, f.Name), f.Type) })
	}
	return t != nil && visit("", t)
}

// Recorded returns the units in a column's metadata, or nil.
func Recorded(f arrow.Field) Units {
	text, ok := deltaschema.Meta(f, deltaschema.DurationUnit)
	if !ok {
		return nil
	}
	var names map[string]string
	if json.Unmarshal([]byte(text), &names) != nil {
		names = map[string]string{"": text}
	}
	units := Units{}
	for path, name := range names {
		for _, unit := range arrow.TimeUnitValues {
			if unit.String() == name {
				units[path] = unit
			}
		}
	}
	return units
}

// Record returns f with the units in its metadata: one name, or an object of them for a nested column.
func (u Units) Record(f arrow.Field) arrow.Field {
	if len(u) == 0 {
		return f
	}
	names := map[string]string{}
	for path, unit := range u {
		names[path] = unit.String()
	}
	text, _ := json.Marshal(names) // Strings always marshal.
	if name, plain := names[""]; plain && len(u) == 1 {
		text, _ = json.Marshal(name)
	}
	return deltaschema.WithMeta(f, deltaschema.DurationUnit, string(text))
}

// With returns u with a unit for one path.
func (u Units) With(path string, unit arrow.TimeUnit) Units {
	out := Units{}
	maps.Copy(out, u)
	out[path] = unit
	return out
}

// Finest has the paths of both, each with the finer unit.
func Finest(u, other Units) Units {
	for path, unit := range other {
		if have, ok := u[path]; !ok || unit > have {
			u = u.With(path, unit)
		}
	}
	return u
}

// Agree reports that no path has one unit in u and another in other.
func Agree(u, other Units) bool {
	for path, unit := range other {
		if have, ok := u[path]; ok && have != unit {
			return false
		}
	}
	return true
}

// Convert counts the durations of an array of a Delta type in other units. A row that would lose something
// is an error, unless there is a misfit to tell of it. It is then null.
func Convert(a arrow.Array, from, to Units, misfit func(row int, problem error)) (arrow.Array, error) {
	data, convert := converter(a.Data(), "", from, to)
	var kept []int32
	for row := range a.Len() {
		if err := convert(row); err != nil {
			if misfit == nil {
				return nil, err
			}
			if misfit(row, err); kept == nil {
				kept = columns.Sequence(a.Len())
			}
			kept[row] = -1
		}
	}
	if a = array.MakeFromData(data); kept != nil {
		a = columns.Take(a, kept)
	}
	return a, nil
}

// converter returns a copy of d, and the function that converts one of its values.
func converter(d arrow.ArrayData, path string, from, to Units) (arrow.ArrayData, func(i int) error) {
	a := array.MakeFromData(d)
	out, convert := d, func(int) error { return nil }
	if nested, ok := d.DataType().(arrow.NestedType); ok {
		children, inner := slices.Clone(d.Children()), make([]func(int) error, len(d.Children()))
		for i, f := range nested.Fields() {
			at := path
			if nested.ID() != arrow.MAP { // Its entries have no name.
				at = below(path, f.Name)
			}
			children[i], inner[i] = converter(children[i], at, from, to)
		}
		out = array.NewData(d.DataType(), d.Len(), d.Buffers(), children, d.NullN(), d.Offset())
		convert = func(i int) (err error) {
			start, end := int64(d.Offset()+i), int64(d.Offset()+i+1)
			if list, ok := a.(array.ListLike); ok {
				start, end = list.ValueOffsets(i)
			}
			for ; start < end && err == nil; start++ {
				for k := 0; k < len(inner) && err == nil; k++ {
					err = inner[k](int(start))
				}
			}
			return err
		}
	}
	have, counted := from[path]
	if want, ok := to[path]; ok && counted && want != have && d.Len() > 0 {
		counts, ok := a.(*array.Int64)
		if !ok {
			convert = func(int) error {
				return fault.Schemaf("durations in %s and in %s are mixed with values of another type; load those into a column of their own", have, want)
			}
		} else {
			values := make([]int64, d.Offset()+d.Len())
			out = array.NewData(d.DataType(), d.Len(), []*memory.Buffer{d.Buffers()[0], memory.NewBufferBytes(columns.Raw(values))}, nil, d.NullN(), d.Offset())
			convert = func(i int) (err error) {
				values[d.Offset()+i], err = recount(counts.Value(i), have, want)
				return err
			}
		}
	}
	return out, func(i int) error {
		if a.IsNull(i) {
			return nil
		}
		return convert(i)
	}
}

func recount(n int64, from, to arrow.TimeUnit) (int64, error) {
	if from > to {
		if factor := int64(to.Multiplier() / from.Multiplier()); n%factor == 0 {
			return n / factor, nil
		}
		return 0, fault.Schemaf("the duration %d%s is no whole number of %s, which the column counts; "+
			"load all files again with --refresh, which takes their finest unit", n, from, to)
	}
	if factor := int64(from.Multiplier() / to.Multiplier()); n*factor/factor == n {
		return n * factor, nil
	}
	return 0, fault.Schemaf("the duration %d%s is too long to be counted in %s, as the column does; load its file into a table of its own", n, from, to)
}

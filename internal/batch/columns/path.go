package columns

import (
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// Path names a column, or a field inside structs.
type Path []string

// FindPath looks name up as a column, and then as "column.field". The path is spelt as s spells it.
func FindPath(s *arrow.Schema, name string) (Path, arrow.DataType, bool) {
	if i := Index(s, name); i >= 0 {
		return Path{s.Field(i).Name}, s.Field(i).Type, true
	}
	outer, rest, _ := strings.Cut(name, ".")
	if i := Index(s, outer); i >= 0 {
		if inner, ok := s.Field(i).Type.(*arrow.StructType); ok && !IsVariant(inner) {
			path, t, found := FindPath(arrow.NewSchema(inner.Fields(), nil), rest)
			return append(Path{s.Field(i).Name}, path...), t, found
		}
	}
	return nil, nil, false
}

func (p Path) String() string { return strings.Join(p, ".") }

// In returns the values at p, which are null where a struct around them is, or nil if b has no such column.
func (p Path) In(b arrow.RecordBatch) arrow.Array {
	a := Named(b, p[0])
	for _, name := range p[1:] {
		outer, ok := a.(*array.Struct)
		if !ok {
			return nil
		}
		i, ok := outer.DataType().(*arrow.StructType).FieldIdx(name)
		if !ok {
			return nil
		}
		a = outer.Field(i)
		if outer.NullN() > 0 {
			rows := Sequence(outer.Len())
			for row := range rows {
				if outer.IsNull(row) {
					rows[row] = -1
				}
			}
			a = Take(a, rows)
		}
	}
	return a
}

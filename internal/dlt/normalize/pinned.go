package normalize

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/batch/deltaschema"
)

// Pins are the types of new columns, by table, for a load that is read in parts. The first rows of the whole
// load chose them, so any other column takes the type of its first value, as it would later in one long read.
type Pins map[string]*arrow.Schema

// declaredKey marks a pin that has the open type of typed input, which other such input may widen.
const declaredKey = "silt.declared"

// Declared marks a pin as one that typed input chose.
func Declared(pin arrow.Field) arrow.Field { return deltaschema.WithMeta(pin, declaredKey, "true") }

// IsDeclared reports that mark.
func IsDeclared(pin arrow.Field) bool { return deltaschema.Has(pin, declaredKey) }

// of returns a table's pins by their names in lower case.
func (p Pins) of(table string) map[string]arrow.Field {
	fields := map[string]arrow.Field{}
	if schema := p[table]; schema != nil {
		for _, f := range schema.Fields() {
			fields[strings.ToLower(f.Name)] = f
		}
	}
	return fields
}

// WindowRows is the number of rows whose values choose the types of new columns together.
const WindowRows = windowRows

// Chosen returns the types that values gave to new columns, other than pinned ones that cannot widen. Without pins, it has
// only those that the first rows chose. It follows Close or Abort.
func (n *Normalizer) Chosen() Pins {
	chosen := Pins{}
	for _, t := range n.schema.tables {
		var fields []arrow.Field
		for _, key := range slices.Sorted(maps.Keys(t.added)) {
			c := t.added[key]
			if c.late && n.opts.Pins == nil {
				continue
			}
			if c.typ == nil || c.system != "" || c.variant || c.hint.Type != nil || t.pinned[key].Type != nil && c.open == nil {
				continue
			}
			f := c.units.Record(arrow.Field{Name: c.name, Type: cmp.Or(c.widest, c.openType()), Nullable: true, Metadata: c.field().Metadata})
			if c.open != nil {
				f = Declared(f)
			}
			fields = append(fields, f)
		}
		if fields != nil {
			chosen[t.name] = arrow.NewSchema(fields, nil)
		}
	}
	return chosen
}

package tablewrite

import (
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/batch/duration"
	"github.com/silt/silt/internal/delta/property"
	"github.com/silt/silt/partition"
	"github.com/silt/silt/txlog"
)

// Follow returns the schema of a load's earlier rows with the types and units that its later rows have, or earlier itself if those are no different.
// A type that is not wider replaces one that stood in for nulls.
func Follow(earlier, later *arrow.Schema) (*arrow.Schema, error) {
	var changed []arrow.Field
	for i := range later.NumFields() {
		f := later.Field(i)
		at := earlier.FieldIndices(f.Name)
		if len(at) == 0 {
			continue
		}
		old := earlier.Field(at[0])
		typ, ok := cast.Wider(old.Type, f.Type)
		if !ok {
			typ = f.Type
		}
		had := duration.Recorded(old)
		if units := duration.Finest(had, duration.Recorded(f)); typ != old.Type || !maps.Equal(units, had) {
			old.Type = typ
			changed = append(changed, units.Record(old))
		}
	}
	return replaced(earlier, changed)
}

// replaced puts columns in the places of their names, and keeps the partition columns that derive from them in step.
func replaced(schema *arrow.Schema, changed []arrow.Field) (*arrow.Schema, error) {
	if changed == nil {
		return schema, nil
	}
	fields := schema.Fields()
	for _, f := range changed {
		fields[columns.Index(schema, f.Name)] = f
	}
	for i, f := range fields {
		if spec, at := derivedFrom(schema, f); at >= 0 {
			derived, err := TransformField(spec, fields[at].Type)
			if err != nil {
				return nil, err
			}
			fields[i].Type = derived.Type
		}
	}
	return arrow.NewSchema(fields, nil), nil
}

// derivedFrom returns the partition transform of f, and the index of its source or -1.
func derivedFrom(schema *arrow.Schema, f arrow.Field) (partition.Spec, int) {
	if text, ok := Transform(f); ok {
		if spec, err := partition.ParseSpec(text); err == nil {
			return spec, columns.Index(schema, spec.Source())
		}
	}
	return partition.Spec{}, -1
}

// Retype gives the columns the types of a schema that Follow has returned.
func (s *Shaper) Retype(schema *arrow.Schema) { s.meta.Schema = schema }

// Widen returns m with columns that cast.Grow has given other types, and with those changes recorded for type widening.
func Widen(m txlog.Metadata, grown []arrow.Field) (txlog.Metadata, error) {
	before := m.Schema
	after, err := replaced(before, grown)
	if err != nil {
		return m, err
	}
	for _, c := range deltaschema.Changes(before.Fields(), after.Fields()) {
		if c.From == nil && property.Mapping(m.Configuration) == "" && strings.ContainsAny(c.Path[len(c.Path)-1], deltaschema.NeedsMapping) {
			return m, needsMapping(c.Name())
		}
	}
	if err := checkNoFormerName(after); err != nil {
		return m, err
	}
	fields := after.Fields()
	for i, f := range fields {
		fields[i] = deltaschema.WithTypeChanges(f, before.Field(i).Type)
	}
	m.Schema = arrow.NewSchema(fields, nil)
	return txlog.PrepareMetadata(m)
}

// checkNoFormerName keeps the values of a renamed field from going on under its old name, beside it.
func checkNoFormerName(s *arrow.Schema) error {
	for path, f := range deltaschema.Walk(s) {
		fields := deltaschema.Children(f.Type)
		for _, renamed := range fields {
			for _, was := range deltaschema.Formers(renamed) {
				if slices.ContainsFunc(fields, func(f arrow.Field) bool { return strings.EqualFold(f.Name, was.Name) }) {
					return fault.Schemaf("the rows have the field %s.%s, which the table has renamed to %s; rename it in the source, or run %s",
						path, was.Name, renamed.Name, fault.Command("alter", "TABLE", "--rename-column", path+"."+renamed.Name+"="+was.Name))
				}
			}
		}
	}
	return nil
}

// Widened lists the numbers that have a wider type in after.
func Widened(before, after *arrow.Schema) []deltaschema.Change {
	return slices.DeleteFunc(deltaschema.Changes(before.Fields(), after.Fields()), func(c deltaschema.Change) bool {
		return c.From == nil || !cast.Widens(c.From, c.To)
	})
}

// NeedsRecheck reports that the rows which a table has must pass its rules again after the changes. It refuses a change
// of partitions: rows would move, and some readers parse even the values of removed files as the new type.
func NeedsRecheck(m txlog.Metadata, changes []deltaschema.Change) (needed bool, err error) {
	r, err := compile(m)
	if err != nil {
		return false, err
	}
	for _, c := range changes {
		if readsAlike(c.From, c.To) {
			continue
		}
		name := c.Path[0]
		derives := slices.ContainsFunc(m.Schema.Fields(), func(f arrow.Field) bool {
			_, at := derivedFrom(m.Schema, f)
			return at >= 0 && m.Schema.Field(at).Name == name
		})
		if derives || slices.Contains(m.PartitionColumns, name) {
			return false, fault.Schemaf("the column %q is %s, and a value needs %s, which would change the table's partitions; run %s, or load everything into a new table",
				name, cast.TypeName(c.From), cast.TypeName(c.To), fault.Command("alter", "TABLE", "--change-type", name+"="+cast.TypeName(c.To)))
		}
		needed = needed || slices.ContainsFunc(r.read, func(column string) bool { return strings.EqualFold(column, name) })
	}
	return needed, nil
}

// readsAlike reports that a value is spelled, hashed and divided the same in both types.
func readsAlike(from, to arrow.DataType) bool {
	if a, ok := from.(*arrow.Decimal128Type); ok {
		return a.Scale == to.(*arrow.Decimal128Type).Scale
	}
	return arrow.IsInteger(to.ID())
}

// Verifier returns a function that checks a table's own rows against its constraints and generated columns.
func Verifier(m txlog.Metadata) (func(arrow.RecordBatch) error, error) {
	r, err := compile(m)
	return func(b arrow.RecordBatch) error {
		b, err := r.complete(b)
		if err != nil {
			return err
		}
		return r.verify(b, func(_ int, problem error) error { return problem })
	}, err
}

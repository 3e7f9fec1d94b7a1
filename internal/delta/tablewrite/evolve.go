// Package tablewrite stores rows in a table's files as its metadata demands: in its types, under its
// constraints, with its computed columns filled and with its physical names. It commits nothing.
package tablewrite

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/delta/property"
	"github.com/silt/silt/txlog"
)

// Evolve returns m with those of fields that it lacks. They are nullable unless the schema is fresh,
// since the table's older rows have no value for them.
func Evolve(m txlog.Metadata, fields []arrow.Field, fresh bool) (txlog.Metadata, error) {
	var added []arrow.Field
	// Index would go through all the table's columns for each new one.
	folded := sync.OnceValue(func() map[string]bool {
		names := make(map[string]bool, m.Schema.NumFields())
		for _, f := range m.Schema.Fields() {
			names[strings.ToLower(f.Name)] = true
		}
		return names
	})
	for _, f := range fields {
		if !m.Schema.HasField(f.Name) && !folded()[strings.ToLower(f.Name)] {
			if property.Mapping(m.Configuration) == "" && strings.ContainsAny(f.Name, deltaschema.NeedsMapping) {
				return m, needsMapping(f.Name)
			}
			f.Nullable = f.Nullable || !fresh
			added = append(added, f)
		}
	}
	if len(added) == 0 {
		return m, nil
	}
	// Sparse rows add columns with every batch, so the old ones are not checked again. Only column mapping needs them.
	var old []arrow.Field
	if property.Mapping(m.Configuration) == "" {
		old = m.Schema.Fields()
	} else {
		added = append(m.Schema.Fields(), added...)
	}
	// Until its partition columns have arrived, a new table's metadata is not whole.
	partitions := m.PartitionColumns
	m.Schema, m.PartitionColumns, m.Configuration = arrow.NewSchema(added, nil), nil, maps.Clone(m.Configuration)
	m, err := txlog.PrepareMetadata(m)
	m.PartitionColumns = partitions
	if len(old) > 0 {
		m.Schema = arrow.NewSchema(append(old, m.Schema.Fields()...), nil)
	}
	return m, err
}

func needsMapping(name string) error {
	return fault.Schemaf("Delta cannot hold the column name %q without column mapping; rename it, "+
		"or use silt alter --set-property %s=name", name, property.ColumnMapping)
}

// SameMetadata reports that a commit need not repeat b when the table has a.
func SameMetadata(a, b txlog.Metadata) bool {
	return a.Schema.Equal(b.Schema) && slices.Equal(a.PartitionColumns, b.PartitionColumns) &&
		maps.Equal(a.Configuration, b.Configuration) && a.Description == b.Description
}

// WritesLate reports that a table's files depend on the very version that they are committed to,
// because physical names or identity values are handed out by its metadata.
func WritesLate(m txlog.Metadata) bool {
	return property.Mapping(m.Configuration) != "" || slices.ContainsFunc(m.Schema.Fields(), isIdentity)
}

// Accepts reports that files written for staged can be committed as they are to a table with current.
func Accepts(current, staged txlog.Metadata) bool {
	if WritesLate(current) || !slices.Equal(current.PartitionColumns, staged.PartitionColumns) {
		return false
	}
	for key, value := range current.Configuration {
		if strings.HasPrefix(key, property.ConstraintPrefix) && staged.Configuration[key] != value {
			return false
		}
	}
	current.Schema, staged.Schema = deltaschema.WithoutTypeChanges(current.Schema), deltaschema.WithoutTypeChanges(staged.Schema)
	for _, want := range current.Schema.Fields() {
		i := columns.Index(staged.Schema, want.Name)
		if i < 0 {
			if !want.Nullable || want.HasMetadata() {
				return false
			}
			continue
		}
		have := staged.Schema.Field(i)
		if have.Name != want.Name || have.Nullable && !want.Nullable || !have.Metadata.Equal(want.Metadata) ||
			!arrow.TypeEqual(have.Type, want.Type, arrow.CheckMetadata()) {
			return false
		}
	}
	return true
}

// Restored returns the metadata for a table that goes back to old. What has been handed out
// since, column ids and identity values, is not handed out again.
func Restored(old, current txlog.Metadata) (txlog.Metadata, error) {
	if property.Mapping(old.Configuration) != property.Mapping(current.Configuration) {
		return old, fault.Unsupportedf("the table's column mapping has changed since that version")
	}
	old.Configuration = maps.Clone(old.Configuration)
	for key, value := range current.Configuration {
		if key == property.MaxColumnID || strings.HasPrefix(key, "silt.") || strings.Contains(key, "InCommitTimestamp") ||
			strings.HasPrefix(key, "delta.inCommitTimestamp") {
			if old.Configuration == nil {
				old.Configuration = map[string]string{}
			}
			old.Configuration[key] = value
		}
	}
	fields := old.Schema.Fields()
	for i, f := range fields {
		if at := columns.Index(current.Schema, f.Name); at >= 0 && isIdentity(f) && isIdentity(current.Schema.Field(at)) {
			fields[i].Metadata = current.Schema.Field(at).Metadata
		}
	}
	old.Schema = arrow.NewSchema(fields, nil)
	return old, nil
}

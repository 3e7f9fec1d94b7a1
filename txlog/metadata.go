package txlog

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/google/uuid"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/delta/property"
)

// Metadata is a table's identity, schema and properties.
type Metadata struct {
	ID, Name, Description string
	// Schema holds Delta's field metadata at every depth, each value as JSON text.
	// A variant is a struct of its binary metadata and value, and void is Arrow's null type.
	Schema *arrow.Schema
	// PartitionColumns are logical names.
	PartitionColumns []string
	// Configuration holds the table properties.
	Configuration map[string]string
	// CreatedTime is in Unix milliseconds.
	CreatedTime int64
}

func (a *metadataAction) parse() (Metadata, error) {
	if p := a.Format.Provider; p != "" && !strings.EqualFold(p, "parquet") {
		return Metadata{}, fault.Unsupportedf("its files are %q, and silt supports only Parquet", p)
	}
	schema, err := deltaschema.Parse(a.SchemaString)
	if err != nil {
		return Metadata{}, err
	}
	m := Metadata{ID: a.ID, Name: a.Name, Description: a.Description, Schema: schema,
		Configuration: orEmpty(maps.Clone(a.Configuration)), CreatedTime: a.CreatedTime}
	for _, name := range a.PartitionColumns {
		i := columns.Index(schema, name)
		if i < 0 || !partitionable(schema.Field(i).Type) {
			return Metadata{}, fault.Dataf("its partition column %q is not a plain column of its schema", name)
		}
		m.PartitionColumns = append(m.PartitionColumns, schema.Field(i).Name)
	}
	return m, nil
}

func partitionable(t arrow.DataType) bool {
	_, nested := t.(arrow.NestedType)
	return !nested
}

func (m Metadata) isPartition(name string) bool { return slices.Contains(m.PartitionColumns, name) }

// PrepareMetadata checks that a table with this metadata can be written, and completes it: under column
// mapping, fields without an id and a physical name get them, and row tracking gets its column names.
// Call it before writing data files. Preparing the result again changes nothing.
func PrepareMetadata(m Metadata) (Metadata, error) {
	if m.Schema == nil || m.Schema.NumFields() == 0 {
		return m, fault.Schemaf("a table needs at least one column")
	}
	var err error
	if m.Configuration, err = property.Normalize(m.Configuration); err != nil {
		return m, err
	}
	if _, err := deltaschema.Format(m.Schema); err != nil {
		return m, err
	}
	if err := checkWritableTypes(m.Schema); err != nil {
		return m, err
	}
	if err := checkFeatures(neededFeatures(m)); err != nil {
		return m, err
	}
	if err := checkNames(m); err != nil {
		return m, err
	}
	if m.PartitionColumns, err = checkPartitioning(m); err != nil {
		return m, err
	}
	if property.Mapping(m.Configuration) != "" {
		m.Schema = assignMapping(m.Schema, m.Configuration)
	}
	if property.Bool(m.Configuration, property.RowTracking) {
		if property.Bool(m.Configuration, property.RowTrackingSuspended) {
			return m, fault.Configf("the table properties %s and %s exclude each other", property.RowTracking, property.RowTrackingSuspended)
		}
		for key, prefix := range map[string]string{property.RowIDColumn: "_row-id-col-", property.RowVersionColumn: "_row-commit-version-col-"} {
			if m.Configuration[key] == "" {
				m.Configuration[key] = prefix + uuid.NewString()
			}
		}
	}
	return m, nil
}

func checkWritableTypes(s *arrow.Schema) error {
	for path, f := range deltaschema.Walk(s) {
		if f.Type.ID() == arrow.NULL {
			return fault.Unsupportedf("column %q has the type void, which silt only reads; give the column a type", path)
		}
	}
	return nil
}

func checkNames(m Metadata) error {
	mapped := property.Mapping(m.Configuration) != ""
	check := func(prefix string, fields []arrow.Field) error {
		seen := make(map[string]string, len(fields))
		for _, f := range fields {
			if other, ok := seen[strings.ToLower(f.Name)]; ok {
				return fault.Schemaf("Delta cannot tell the columns %q and %q apart; rename one", prefix+other, prefix+f.Name)
			}
			seen[strings.ToLower(f.Name)] = f.Name
			if f.Name == "" {
				return fault.Schemaf("a column has no name")
			}
			// A table that another engine made with such a name stays writable.
			if m.ID == "" && !mapped && strings.ContainsAny(f.Name, deltaschema.NeedsMapping) {
				return fault.Schemaf("Spark refuses the column name %q; rename it, or set the table property %s to name",
					prefix+f.Name, property.ColumnMapping)
			}
		}
		return nil
	}
	if err := check("", m.Schema.Fields()); err != nil {
		return err
	}
	for path, f := range deltaschema.Walk(m.Schema) {
		if err := check(path+".", deltaschema.Children(f.Type)); err != nil {
			return err
		}
	}
	if property.Bool(m.Configuration, property.ChangeDataFeed) {
		for _, name := range []string{"_change_type", "_commit_version", "_commit_timestamp"} {
			if columns.Index(m.Schema, name) >= 0 {
				return fault.Schemaf("the column name %q is reserved in a table with %s; rename it", name, property.ChangeDataFeed)
			}
		}
	}
	return nil
}

// checkPartitioning returns the partition columns as the schema spells them.
func checkPartitioning(m Metadata) ([]string, error) {
	var names []string
	for _, name := range m.PartitionColumns {
		i := columns.Index(m.Schema, name)
		if i < 0 {
			return nil, fault.Schemaf("the partition column %q is not in the schema", name)
		}
		f := m.Schema.Field(i)
		if !partitionable(f.Type) {
			return nil, fault.Schemaf("column %q is of type %s, which cannot be a partition column", name, deltaschema.TypeName(f.Type))
		}
		if slices.Contains(names, f.Name) {
			return nil, fault.Configf("the partition column %q is named twice", name)
		}
		names = append(names, f.Name)
	}
	if len(names) == m.Schema.NumFields() {
		return nil, fault.Configf("every column is a partition column, which leaves nothing for the data files; partition by fewer")
	}
	return names, nil
}

// assignMapping also raises maxColumnId in config.
func assignMapping(s *arrow.Schema, config map[string]string) *arrow.Schema {
	last := property.Int(config, property.MaxColumnID, 0)
	for _, f := range deltaschema.Walk(s) {
		text, _ := deltaschema.Meta(f, deltaschema.MappingID)
		if id, err := strconv.ParseInt(text, 10, 32); err == nil {
			last = max(last, id)
		}
	}
	s = deltaschema.Rewrite(s, func(f arrow.Field) arrow.Field {
		if !deltaschema.Has(f, deltaschema.MappingID) {
			last++
			f = deltaschema.WithMeta(f, deltaschema.MappingID, strconv.FormatInt(last, 10))
		}
		if !deltaschema.Has(f, deltaschema.MappingName) {
			f = deltaschema.WithMeta(f, deltaschema.MappingName, `"col-`+uuid.NewString()+`"`)
		}
		return f
	})
	config[property.MaxColumnID] = strconv.FormatInt(last, 10)
	return s
}

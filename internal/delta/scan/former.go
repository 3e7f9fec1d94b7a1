package scan

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/delta/property"
)

// AsOf returns t for the files of a version, in which columns that were renamed since have their old names.
func (t Table) AsOf(version int64) Table {
	moved := false
	schema := deltaschema.Rewrite(t.Metadata.Schema, func(f arrow.Field) arrow.Field {
		for _, was := range deltaschema.Formers(f) {
			if was.Until > version && was.Stored != "" {
				moved = true
				return deltaschema.WithText(f, deltaschema.MappingName, was.Stored)
			}
		}
		return deltaschema.WithText(f, deltaschema.MappingName, t.mapping().name(f))
	})
	if moved {
		t.Metadata.Schema, t.Metadata.Configuration = schema, map[string]string{property.ColumnMapping: "name"}
	}
	return t
}

package scan

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/delta/property"
	"github.com/silt/silt/txlog"
)

// HasStrayColumns reports that a file holds a column or a field that the table no longer has.
func (t Table) HasStrayColumns(ctx context.Context, f txlog.File) (bool, error) {
	r, err := t.open(ctx, f)
	if err != nil {
		return false, err
	}
	config := t.Metadata.Configuration
	stored := slices.DeleteFunc(r.parquet.Schema().Fields(), func(f arrow.Field) bool {
		return f.Name == config[property.RowIDColumn] || f.Name == config[property.RowVersionColumn]
	})
	return t.mapping().hasStray(stored, t.Metadata.Schema.Fields()), nil
}

func (m mapping) hasStray(stored, fields []arrow.Field) bool {
	find, known := m.finder(stored), 0
	for _, f := range fields {
		if i := find(f); i >= 0 {
			if known++; m.hasStrayWithin(stored[i].Type, f.Type) {
				return true
			}
		}
	}
	return known < len(stored)
}

func (m mapping) hasStrayWithin(stored, t arrow.DataType) bool {
	inner, own := deltaschema.Children(stored), deltaschema.Children(t)
	if own == nil || stored.ID() != t.ID() {
		return false
	}
	if t.ID() == arrow.STRUCT {
		return m.hasStray(inner, own)
	}
	for i := range own {
		if m.hasStrayWithin(inner[i].Type, own[i].Type) {
			return true
		}
	}
	return false
}

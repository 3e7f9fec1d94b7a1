package unity

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/catalog"
	"github.com/silt/silt/catalog/internal/entry"
	"github.com/silt/silt/internal/batch/deltaschema"
)

type column struct {
	Name           string `json:"name"`
	TypeText       string `json:"type_text"`
	TypeJSON       string `json:"type_json"`
	TypeName       string `json:"type_name"`
	Precision      int32  `json:"type_precision"`
	Scale          int32  `json:"type_scale"`
	Position       int    `json:"position"`
	Nullable       bool   `json:"nullable"`
	PartitionIndex *int   `json:"partition_index,omitempty"`
	Comment        string `json:"comment,omitempty"`
	// Mask is only read.
	Mask *struct{} `json:"mask,omitempty"`
}

func (c column) equal(other column) bool {
	samePartition := c.PartitionIndex == other.PartitionIndex || c.PartitionIndex != nil && other.PartitionIndex != nil && *c.PartitionIndex == *other.PartitionIndex
	return c.Name == other.Name && strings.EqualFold(c.TypeText, other.TypeText) && c.Nullable == other.Nullable && samePartition
}

func columnsOf(t catalog.Table) ([]column, error) {
	// What a table notes about its fields stays in its log.
	text, err := deltaschema.Format(deltaschema.Rewrite(t.Schema, func(f arrow.Field) arrow.Field {
		f.Metadata = arrow.Metadata{}
		return f
	}))
	if err != nil {
		return nil, err
	}
	var spelt struct{ Fields []json.RawMessage }
	if err := json.Unmarshal([]byte(text), &spelt); err != nil {
		return nil, err
	}
	var columns []column
	for i, f := range t.Schema.Fields() {
		c := column{Name: f.Name, TypeText: entry.SparkType(f.Type), TypeJSON: string(spelt.Fields[i]), TypeName: typeName(f.Type), Position: i, Nullable: f.Nullable}
		if decimal, ok := f.Type.(*arrow.Decimal128Type); ok {
			c.Precision, c.Scale = decimal.Precision, decimal.Scale
		}
		if index := slices.Index(t.PartitionColumns, f.Name); index >= 0 {
			c.PartitionIndex = &index
		}
		columns = append(columns, c)
	}
	return columns, nil
}

// typeName returns a value of Unity's ColumnTypeName.
func typeName(t arrow.DataType) string {
	name := deltaschema.TypeName(t)
	switch name = name[:strings.IndexAny(name+"<", "<(")]; name {
	case "integer":
		return "INT"
	case "void":
		return "NULL"
	}
	return strings.ToUpper(name)
}

func withComments(columns, before []column) []column {
	comments := map[string]string{}
	for _, c := range before {
		comments[c.Name] = c.Comment
	}
	columns = slices.Clone(columns)
	for i := range columns {
		columns[i].Comment = comments[columns[i].Name]
	}
	return columns
}

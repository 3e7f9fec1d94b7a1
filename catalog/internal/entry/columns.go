package entry

import (
	"regexp"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/batch/deltaschema"
)

// Column is a column as Hive and Glue list it.
type Column struct{ Name, Type string }

// Is reports whether an entry's column is c.
func (c Column) Is(name, typ string) bool {
	return strings.EqualFold(c.Name, name) && strings.EqualFold(c.Type, typ)
}

// HiveColumns lists all columns, partition columns too: an entry with partition keys and no partitions would read as empty.
func HiveColumns(schema *arrow.Schema) (columns []Column) {
	for _, f := range schema.Fields() {
		columns = append(columns, Column{strings.ToLower(f.Name), hive.spell(f.Type)})
	}
	return columns
}

// SparkType spells a type as Spark's catalogString does.
func SparkType(t arrow.DataType) string { return spark.spell(t) }

type dialect struct {
	// types has those that Delta names otherwise.
	types map[string]string
	field func(name string) string
}

var (
	spark = dialect{
		map[string]string{"byte": "tinyint", "short": "smallint", "integer": "int", "long": "bigint"},
		func(name string) string { return name },
	}
	// Engines take the true schema from the log, but refuse an entry with a type that Hive's grammar lacks.
	hive = dialect{
		map[string]string{
			"byte": "tinyint", "short": "smallint", "integer": "int", "long": "bigint",
			"timestamp_ntz": "timestamp", "variant": "struct<metadata:binary,value:binary>", "void": "string",
		},
		hiveField,
	}
	notInHiveNames = regexp.MustCompile(`[^a-z0-9_]`)
)

func hiveField(name string) string {
	name = notInHiveNames.ReplaceAllString(strings.ToLower(name), "_")
	// Spark would read a name such as 1 or 2d as a number.
	if name == "" || '0' <= name[0] && name[0] <= '9' {
		return "_" + name
	}
	return name
}

func (d dialect) spell(t arrow.DataType) string {
	switch t := t.(type) {
	case *arrow.ListType:
		return "array<" + d.spell(t.Elem()) + ">"
	case *arrow.MapType:
		return "map<" + d.spell(t.KeyType()) + "," + d.spell(t.ItemType()) + ">"
	case *arrow.StructType:
		if !deltaschema.IsVariant(t) {
			var fields []string
			for _, f := range t.Fields() {
				fields = append(fields, d.field(f.Name)+":"+d.spell(f.Type))
			}
			return "struct<" + strings.Join(fields, ",") + ">"
		}
	}
	name := deltaschema.TypeName(t)
	if other, differs := d.types[name]; differs {
		return other
	}
	return name
}

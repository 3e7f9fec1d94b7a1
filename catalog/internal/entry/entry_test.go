package entry

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/silt/silt/catalog"
	"github.com/silt/silt/internal/batch/deltaschema"
)

func TestWhoseEntryItIs(t *testing.T) {
	for _, c := range []struct {
		theirs, ours string
		same         bool
	}{
		{"s3a://b/d/t/", "s3://b/d/t", true},
		{"file:/a%20b/t", "file:///a b/t", true},
		{"/a/100%/t", "file:///a/100%/t", true},
		{"s3://b/d/t2", "s3://b/d/t", false},
		{"s3://b/d/T", "s3://b/d/t", false},
		{"gs://b/d/t", "s3://b/d/t", false},
		{"", "s3://b/d/t", false},
		{"s3a://id:hun/ter2@b/t?sig=hunter2", "s3://b/d/t", false},
	} {
		err := Check(catalog.Table{Location: c.ours}, true, c.theirs)
		if errors.Is(err, catalog.ErrTaken) == c.same || strings.Contains(fmt.Sprint(err), "ter2") {
			t.Errorf("%s against %s: %v", c.theirs, c.ours, err)
		}
	}
	table := catalog.Table{Location: "s3://b/t"}
	if err := CheckHive(table, map[string]string{"classification": "parquet"}, "", table.Location); !errors.Is(err, catalog.ErrTaken) {
		t.Error("an entry for Parquet was taken for silt's own")
	}
	if err := CheckHive(table, map[string]string{provider: "DELTA"}, table.Location, "s3://w/t-__PLACEHOLDER__"); err != nil {
		t.Error(err)
	}
}

func TestTypes(t *testing.T) {
	schema, err := deltaschema.Parse(`{"type": "struct", "fields": [{"name": "S", "type": {"type": "struct", "fields": [
		{"name": "A b", "type": "timestamp_ntz"}, {"name": "2d", "type": {"type": "array", "elementType": "byte"}}, {"name": "v", "type": "variant"}]}}]}`)
	if err != nil {
		t.Fatal(err)
	}
	if got := HiveColumns(schema)[0]; got != (Column{"s", "struct<a_b:timestamp,_2d:array<tinyint>,v:struct<metadata:binary,value:binary>>"}) {
		t.Error(got)
	}
	if got := SparkType(schema.Field(0).Type); got != "struct<A b:timestamp_ntz,2d:array<tinyint>,v:variant>" {
		t.Error(got)
	}
}

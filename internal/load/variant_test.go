package load_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/silt/silt/destination"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/testing/laketest"
	"github.com/silt/silt/pipeline"
	"github.com/silt/silt/source/files"
	"github.com/silt/silt/storage"
)

var asVariant = pipeline.TypeHint("v", "variant")

// wantVariants compares the column v, as JSON.
func wantVariants(l laketest.Lake, table *destination.Table, want string) {
	l.Helper()
	rows, err := table.Scan(l.Context(), destination.Columns("v"))
	var got []string
	for _, row := range l.Decode(rows, err) {
		text, _ := json.Marshal(row["v"])
		got = append(got, string(text))
	}
	if l.Same(table.Name(), got, strings.Fields(want)); !deltaschema.IsVariant(rows.Schema.Field(0).Type) {
		l.Fatalf("v is %s", rows.Schema.Field(0).Type)
	}
}

func TestEveryMergeTakesVariants(t *testing.T) {
	const first = `{"id":1,"v":{"a":1,"b":[{"c":2}]}} {"id":2,"v":"2"} {"id":3,"v":[]} {"id":4}`
	const second = `{"id":1,"v":{"b":[{"c":2}],"a":1}} {"id":2,"v":2} {"id":5,"v":{}}`
	const same = `{"a":1,"b":[{"c":2}]} `
	for strategy, want := range map[pipeline.Strategy]string{
		pipeline.Upsert: `2 [] null {}`, pipeline.DeleteInsert: `2 [] null {}`, pipeline.InsertOnly: `"2" [] null {}`,
		pipeline.Mirror: `2 {}`, pipeline.SCD2: `"2" 2 [] null {}`,
	} {
		for _, properties := range []string{
			`{"delta.enableChangeDataFeed": true, "delta.checkpointInterval": 1, "delta.checkpoint.writeStatsAsStruct": true}`,
			`{"delta.enableDeletionVectors": true, "delta.columnMapping.mode": "id"}`,
		} {
			l := laketest.New(t, laketest.Properties(properties))
			l.Load(first, pipeline.Merge(strategy), byID, asVariant)
			// The table's type stands in for the hint.
			got := l.Load(second, pipeline.Merge(strategy), byID).Tables
			if len(got) != 1 || strategy == pipeline.Mirror && got[0].Updated != 1 {
				t.Errorf("%v: got %+v", strategy, got)
			}
			wantVariants(l, l.Table("t"), same+want)
			l.Must(laketest.ErrorOf(l.Table("t").ZOrder(t.Context(), []string{"id"})))
			wantVariants(l, l.Table("t"), same+want)
			l.WantSound("t")
			if !l.Snapshot("t").Protocol().Supports("variantType") {
				t.Error("the protocol lacks variantType")
			}
		}
	}
}

func TestVariantsSurviveTheDisk(t *testing.T) {
	type row struct {
		ID int64
		V  map[string]int64
	}
	rows := make([]row, 20_000)
	for i := range rows {
		rows[i] = row{int64(i), map[string]int64{strings.Repeat("k", 50+i%50): int64(i)}}
	}
	l := laketest.New(t, pipeline.MemoryLimit(1<<20))
	for _, wantsWork := range []bool{true, false} {
		info, err := l.Run(t.Context(), pipeline.FromSlice("t", rows), mirror, byID, asVariant, pipeline.ClusterBy("id"))
		if err != nil || info.Loads[0].Tables[0].Committed != wantsWork {
			t.Fatalf("got %+v, %v", info, err)
		}
	}
	for _, r := range l.Rows("t") {
		id, _ := r["id"].(json.Number).Int64()
		if r["v"].(map[string]any)[strings.Repeat("k", 50+int(id%50))] != r["id"] {
			t.Fatalf("got %v", r)
		}
	}
}

func TestVariantsFromEachKindOfInput(t *testing.T) {
	l, folder := laketest.New(t), t.TempDir()
	load := func(table, name string, content []byte, hints ...pipeline.Hint) error {
		l.Must(os.WriteFile(filepath.Join(folder, name), content, 0o600))
		return laketest.ErrorOf(l.Run(t.Context(), files.Resource(table, filepath.Join(folder, name)), hints...))
	}
	l.Must(load("csv", "a.csv", []byte("id;v\n1;\"{\"\"a\"\":[1.50]}\"\n2;007\n3;\n4;\"\"\n5;1,5\n6;true\n"), asVariant))
	const fromCSV = `{"a":[1.50]} "007" null null "1,5" true`
	wantVariants(l, l.Table("csv"), fromCSV)
	if err := load("csv", "b.csv", []byte("id,v\n1,[1\n")); err == nil || !strings.Contains(err.Error(), "valid JSON") {
		t.Errorf("broken JSON gave %v", err)
	}

	stored, err := storage.ReadAll(t.Context(), l.Bucket, "d/csv/"+l.LiveFiles("csv")[0].Name())
	l.Must(err)
	l.Must(load("parquet", "c.parquet", stored))
	wantVariants(l, l.Table("parquet"), fromCSV)
	if err := load("parquet", "d.parquet", stored, pipeline.ExcludeColumns("v.a")); !errors.Is(err, pipeline.ErrConfig) {
		t.Errorf("excluding a part of a variant gave %v", err)
	}

	type point struct {
		X uint64 `json:"x"`
	}
	var rows []map[string]any
	for _, v := range []any{[]point{{1 << 63}}, "{}", json.RawMessage(`{"a":{}}`), 1.5, []byte{0}, time.Unix(0, 0), nil} {
		rows = append(rows, map[string]any{"id": 1, "v": v})
	}
	l.Must(laketest.ErrorOf(l.Run(t.Context(), pipeline.FromSlice("go", rows), asVariant)))
	wantVariants(l, l.Table("go"), `[{"x":9223372036854775808}] "{}" {"a":{}} 1.5 "AA==" "1970-01-01T00:00:00.000000Z" null`)
}

func TestWhatAVariantCannotBeOrHold(t *testing.T) {
	l := laketest.New(t)
	l.Refuse(pipeline.ErrSchema, "key twice", `{"id":1,"v":{"a":1,"a":2}}`, asVariant)
	l.Refuse(pipeline.ErrSchema, "variant", `{"id":1,"v":1}`, asVariant, pipeline.PartitionBy("v"))
	l.Refuse(pipeline.ErrConfig, "variant", `{"id":1,"v":1}`, asVariant, pipeline.ClusterBy("v"))
	l.Load(`{"id":1,"v":[1e999]} {"id":2,"v":[2]}`, asVariant, pipeline.RejectBadRows())
	wantVariants(l, l.Table("t"), "[2]")
	l.Want("t_rejects", "position", "1")
	for _, column := range []string{"v", "v.value"} {
		if _, err := l.Table("t").ZOrder(t.Context(), []string{column}); err == nil {
			t.Errorf("a z-order by %s was accepted", column)
		}
	}
}

func TestAnExportOfVariants(t *testing.T) {
	l := laketest.New(t)
	l.Load(`{"id":1,"v":{"a":1,"b":2}} {"id":2,"v":"x"} {"id":3,"v":3}`, export(asVariant)...)
	l.Load(`{"id":1,"v":{"b":2,"a":1}} {"id":2,"v":["x"]}`, export(asVariant)...)
	wantExported(l, "id,change_type", "1,read 2,update 3,delete")
	wantVariants(l, exportTable(l), `{"a":1,"b":2} ["x"] 3`)
	if text := schemaFile(l); !strings.Contains(text, `"variant"`) {
		t.Errorf("the schema file is %s", text)
	}
}

func TestVariantsAreChangedInPlace(t *testing.T) {
	for _, properties := range []string{`{"delta.enableChangeDataFeed": true}`, `{"delta.enableDeletionVectors": true}`} {
		l := laketest.New(t, laketest.Properties(properties))
		l.Load(`{"id":1,"v":{"a":[1]}} {"id":2,"v":"x"} {"id":3,"v":"3"} {"id":4,"v":4}`, asVariant)
		table := l.Table("t")
		l.Must(laketest.ErrorOf(table.Delete(t.Context(), destination.Where("CAST(v AS STRING) = 'x'"))))
		l.Must(laketest.ErrorOf(table.Update(t.Context(), map[string]string{"v": `'{"b":null}'`}, destination.Where("id = 4"))))
		wantVariants(l, table, `{"a":[1]} "3" {"b":null}`)
		l.Must(laketest.ErrorOf(table.Alter(t.Context(), destination.ChangeType("v", "string"))))
		l.Want("t", "v", `{"a":[1]} "3" {"b":null}`)
		l.Must(laketest.ErrorOf(table.Alter(t.Context(), destination.ChangeType("v", "variant"), destination.RenameColumn("id", "key"))))
		wantVariants(l, table, `{"a":[1]} "3" {"b":null}`)
		l.WantSound("t")
	}
}

func TestTheAnnotationOfVariantsCanBeLeftOut(t *testing.T) {
	for _, annotated := range []bool{true, false} {
		l := laketest.New(t, laketest.Properties(fmt.Sprintf(`{"silt.annotateVariants": %t}`, annotated)))
		l.Load(`{"v":[1]}`, asVariant)
		wantVariants(l, l.Table("t"), "[1]")
		stored, err := storage.ReadAll(t.Context(), l.Bucket, "d/t/"+l.LiveFiles("t")[0].Name())
		l.Must(err)
		f, err := file.NewParquetReader(bytes.NewReader(stored))
		l.Must(err)
		if _, got := f.MetaData().Schema.Root().Field(0).LogicalType().(schema.VariantLogicalType); got != annotated {
			t.Errorf("the schema is %s", f.MetaData().Schema)
		}
	}
}

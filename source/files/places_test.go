package files_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/silt/silt/pipeline"
)

// parquetOf returns a Parquet file with some JSON rows, whose columns are given as Arrow fields or else are n, a number.
func parquetOf(t *testing.T, rows string, fields ...arrow.Field) string {
	if fields == nil {
		fields = []arrow.Field{{Name: "n", Type: arrow.PrimitiveTypes.Int64}}
	}
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, arrow.NewSchema(fields, nil), strings.NewReader(rows), array.WithMultipleDocs())
	var content bytes.Buffer
	if err == nil {
		table := array.NewTableFromRecords(batch.Schema(), []arrow.RecordBatch{batch})
		err = pqarrow.WriteTable(table, &content, 1000, nil, pqarrow.NewArrowWriterProperties(pqarrow.WithStoreSchema()))
	}
	if err != nil {
		t.Fatal(err)
	}
	return content.String()
}

func TestHiveFoldersBecomeColumnsInEveryFormat(t *testing.T) {
	for format, content := range map[string][2]string{
		"jsonl": {`{"n":1}`, `{"n":2,"Region":"own"}`},
		"csv":   {"n\n1\n", "n,Region\n2,own\n"},
		"parquet": {parquetOf(t, `{"n":1}`), parquetOf(t, `{"n":2,"Region":"own"}`,
			arrow.Field{Name: "n", Type: arrow.PrimitiveTypes.Int64}, arrow.Field{Name: "Region", Type: arrow.BinaryTypes.String})},
	} {
		for name, load := range map[string]func(drop, ...pipeline.Hint) pipeline.Load{"run": drop.run, "tasks": drop.inTasks} {
			t.Run(format+"/"+name, func(t *testing.T) {
				d := newDrop(t, map[string]string{
					"region=a%2Fb%3D/month=12/zip=10115/a." + format:                   content[0],
					"region=50%/month=11/zip=01067/a." + format:                        content[0],
					"region=__HIVE_DEFAULT_PARTITION__/month=10/zip=1/x/a=b." + format: content[0],
					"region=eu/month=10/zip=2/a." + format:                             content[1],
				})
				load(d, pipeline.PartitionBy("region"))
				d.put("region=eu/month=01/zip=3/a."+format, content[0])
				load(d)
				d.Want("t", "n,region,month,zip,a", "1,a/b=,12,10115,- 1,50%,11,01067,- 1,-,10,1,- 2,own,10,2,- 1,eu,1,3,-")
				if month, _ := d.Snapshot("t").Metadata().Schema.FieldsByName("month"); month[0].Type.Name() != "int64" {
					t.Errorf("got %v", month)
				}
			})
		}
	}
}

func TestATableWithoutTheColumnsGetsAWarning(t *testing.T) {
	d := newDrop(t, map[string]string{"k=a/1.csv": "n\n1\n"})
	d.run(pipeline.Setting("hive_partitioning", "false"))
	d.put("k=b/2.csv", "n\n2\n")
	if got := d.run(); !strings.Contains(fmt.Sprint(got.Warnings), "hive_partitioning") || d.Snapshot("t").Metadata().Schema.HasField("k") {
		t.Errorf("got %+v", got)
	}
	d.put("k=c/3.csv", "n\n3\n")
	d.run(pipeline.Setting("hive_partitioning", "true"))
	d.Want("t", "n,k", "1,- 2,- 3,c")
}

func TestFileMetadata(t *testing.T) {
	d := newDrop(t, map[string]string{"a.csv": "n\n1\n\n2\n", "b.json": `[{"n":3},{"n":4}]`, "c.parquet": parquetOf(t, `{"n":5} {"n":6}`)})
	at := time.Date(2026, 1, 2, 3, 4, 5, 6007, time.UTC)
	var want []string
	for i, name := range []string{"a.csv", "b.json", "c.parquet"} {
		d.Must(os.Chtimes(filepath.Join(d.dir, name), at, at))
		for row := 1; row <= 2; row++ {
			want = append(want, fmt.Sprintf("%d,%d,file://%s/%s,2026-01-02T03:04:05.000006Z", 2*i+row, row, d.dir, name))
		}
	}
	if got := d.run(pipeline.Setting("file_metadata", "true")); len(got.Warnings) > 0 {
		t.Errorf("got %+v", got)
	}
	d.Want("t", "n,_file_row,_file_url,_file_modified_at", strings.Join(want, " "))
}

func TestScd2TellsRowsApartByFolderAndNotByFile(t *testing.T) {
	for format, content := range map[string]string{"jsonl": `{"n":1}`, "csv": "n\n1\n", "parquet": parquetOf(t, `{"n":1}`)} {
		d := newDrop(t, nil)
		for _, day := range []string{"monday", "tuesday"} {
			d.put("k=a/"+day+"."+format, content)
			d.put("k=b/"+day+"."+format, content)
			d.run(pipeline.Merge(pipeline.SCD2), pipeline.Setting("file_metadata", "true"))
			d.Want("t", "k,_dlt_valid_to", "a,- b,-")
		}
	}
}

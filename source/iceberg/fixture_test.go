package iceberg_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	ice "github.com/apache/iceberg-go"

	"github.com/silt/silt/pipeline"
	"github.com/silt/silt/source/iceberg"
)

const ordersFields = `{"id": 1, "name": "id", "type": "long", "required": false}, {"id": 2, "name": "note", "type": "string", "required": false}`

var (
	idField   = field(1, "id", arrow.PrimitiveTypes.Int64)
	noteField = field(2, "note", arrow.BinaryTypes.String)
)

func field(id int, name string, t arrow.DataType) arrow.Field {
	return arrow.Field{Name: name, Type: t, Nullable: true, Metadata: arrow.NewMetadata([]string{"PARQUET:field_id"}, []string{strconv.Itoa(id)})}
}

// warehouse holds the Iceberg table shop.orders, whose snapshots have the ids 1, 2 and so on, and a lake to copy it to.
type warehouse struct {
	testing.TB
	*pipeline.Pipeline
	root, fields string
	spec         ice.PartitionSpec
	manifests    []ice.ManifestFile
	snapshots    []string
	files        int
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newWarehouse(t testing.TB) *warehouse {
	p := must(pipeline.New("test", pipeline.BucketURL(t.TempDir()), pipeline.DatasetName("lake")))
	return &warehouse{TB: t, Pipeline: p, root: t.TempDir(), fields: ordersFields, spec: ice.NewPartitionSpec()}
}

func (w *warehouse) path(name string) string { return filepath.Join(w.root, "shop", "orders", name) }

func (w *warehouse) put(name string, data []byte) string {
	if err := os.MkdirAll(filepath.Dir(w.path(name)), 0o755); err != nil {
		w.Fatal(err)
	}
	if err := os.WriteFile(w.path(name), data, 0o644); err != nil {
		w.Fatal(err)
	}
	return "file:" + w.path(name)
}

// file writes rows, given as JSON objects, in row groups of 100.
func (w *warehouse) file(content ice.ManifestEntryContent, partition map[int]any, rows string, fields ...arrow.Field) *ice.DataFileBuilder {
	table := must(array.TableFromJSON(memory.DefaultAllocator, arrow.NewSchema(fields, nil), []string{"[" + rows + "]"}))
	var data bytes.Buffer
	if err := pqarrow.WriteTable(table, &data, 100, nil, pqarrow.DefaultWriterProps()); err != nil {
		w.Fatal(err)
	}
	w.files++
	location := w.put(fmt.Sprintf("data/%d.parquet", w.files), data.Bytes())
	return must(ice.NewDataFileBuilder(w.spec, content, location, ice.ParquetFile, partition, nil, nil, table.NumRows(), int64(data.Len())))
}

func (w *warehouse) orders(note string, ids ...int) ice.DataFile {
	return w.file(ice.EntryContentData, nil, rowsOf(note, ids), idField, noteField).Build()
}

func (w *warehouse) deleteOrders(ids ...int) ice.DataFile {
	return w.file(ice.EntryContentEqDeletes, nil, rowsOf("", ids), idField, noteField).EqualityFieldIDs([]int{1}).Build()
}

func rowsOf(note string, ids []int) string {
	var rows []string
	for _, id := range ids {
		rows = append(rows, fmt.Sprintf(`{"id": %d, "note": %q}`, id, note))
	}
	return strings.Join(rows, ",")
}

func (w *warehouse) commit(operation string, files ...ice.DataFile) {
	id := int64(len(w.snapshots) + 1)
	schemaText := `{"type": "struct", "schema-id": 0, "fields": [` + w.fields + `]}`
	schema := new(ice.Schema)
	if err := json.Unmarshal([]byte(schemaText), schema); err != nil {
		w.Fatal(err)
	}
	for i, f := range files {
		var data bytes.Buffer
		content := ice.ManifestContent(min(f.ContentType(), 1))
		writer := must(ice.NewManifestWriter(2, &data, w.spec, ice.NewSchema(0, schema.Field(0), schema.Field(1)), id, ice.WithManifestWriterContent(content)))
		if err := writer.Add(ice.NewManifestEntry(ice.EntryStatusADDED, &id, nil, nil, f)); err != nil {
			w.Fatal(err)
		}
		must(0, writer.Close())
		location := w.put(fmt.Sprintf("metadata/m%d-%d.avro", id, i), data.Bytes())
		w.manifests = slices.Insert(w.manifests, 0, must(writer.ToManifestFile(location, int64(data.Len()), ice.WithManifestFileContent(content))))
	}
	var list bytes.Buffer
	must(0, ice.WriteManifestList(2, &list, id, nil, &id, 0, w.manifests))
	w.manifests = must(ice.ReadManifestList(bytes.NewReader(list.Bytes())))
	parent := "null"
	if id > 1 {
		parent = fmt.Sprint(id - 1)
	}
	w.snapshots = append(w.snapshots, fmt.Sprintf(`{"snapshot-id": %d, "parent-snapshot-id": %s, "timestamp-ms": %d, "manifest-list": %q,
		"summary": {"operation": %q, "total-data-files": "1"}}`, id, parent, id*1000, w.put(fmt.Sprintf("metadata/list%d.avro", id), list.Bytes()), operation))
	w.put(fmt.Sprintf("metadata/v%d.metadata.json", id), fmt.Appendf(nil, `{"format-version": 3, "table-uuid": "u", "location": %q,
		"schemas": [%s], "partition-specs": [%s], "current-snapshot-id": %d, "snapshots": [%s]}`,
		"file://"+w.path(""), schemaText, must(json.Marshal(w.spec)), id, strings.Join(w.snapshots, ",")))
}

// resource takes its settings as words of the form key=value.
func (w *warehouse) resource(name, table, settings string) *pipeline.Resource {
	var hints []pipeline.Hint
	for pair := range strings.FieldsSeq(settings) {
		key, value, _ := strings.Cut(pair, "=")
		hints = append(hints, pipeline.Setting(key, value))
	}
	return iceberg.Resource(name, w.root, table, hints...)
}

func (w *warehouse) run(r *pipeline.Resource) *pipeline.LoadInfo {
	w.Helper()
	info, err := w.Run(w.Context(), r)
	if err != nil {
		w.Fatal(err)
	}
	return info
}

// values spells the result of a query, row by row.
func (w *warehouse) values(sql string) string {
	var got []string
	for b, err := range must(w.Query(w.Context(), sql)).Batches {
		must(0, err)
		for row := range int(b.NumRows()) {
			for _, column := range b.Columns() {
				got = append(got, column.ValueStr(row))
			}
		}
	}
	return strings.Join(got, " ")
}

func (w *warehouse) expect(sql, want string) {
	w.Helper()
	if got := w.values(sql); got != want {
		w.Fatalf("%s gives %q, want %q", sql, got, want)
	}
}

package iceberg_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	ice "github.com/apache/iceberg-go"

	"github.com/silt/silt/pipeline"
	_ "github.com/silt/silt/source/delta" // A key of a source that is linked gets a better message.
)

const copied = "SELECT id || note FROM lake.copy ORDER BY 1"

func TestAStreamMergesEachSnapshotOnce(t *testing.T) {
	w := newWarehouse(t)
	stream := w.resource("copy", "shop.orders", "read_mode=streaming write_disposition=merge primary_key=id")
	w.commit("append", w.orders("a", 1, 2))
	w.commit("append", w.orders("b", 2))
	w.run(stream)
	w.expect(copied, "1a 2b")
	w.commit("overwrite", w.orders("c", 3))
	w.commit("replace", w.orders("compacted", 1))
	w.run(stream)
	w.expect(copied, "1a 2b 3c")
	// Its summary does not say that it deletes.
	w.commit("overwrite", w.orders("d", 4), w.deleteOrders(3))
	if _, err := w.Run(t.Context(), stream); err == nil || !strings.Contains(err.Error(), "skip_overwrite_snapshots") {
		t.Fatalf("got %v", err)
	}
}

func TestACompactionAloneMovesTheStream(t *testing.T) {
	for _, settings := range []string{"", "write_disposition=merge primary_key=id"} {
		w := newWarehouse(t)
		stream := w.resource("copy", "shop.orders", "read_mode=streaming "+settings)
		w.commit("append", w.orders("a", 1))
		w.run(stream)
		w.commit("replace")
		w.run(stream)
		w.snapshots[0], w.snapshots[1] = `{"snapshot-id": 98}`, `{"snapshot-id": 99}`
		w.commit("append", w.orders("b", 2))
		w.run(stream)
		w.expect(copied, "1a 2b")
	}
}

func TestTypesOfTheThirdFormat(t *testing.T) {
	w := newWarehouse(t)
	w.fields += `, {"id": 3, "name": "at", "required": false, "type": "timestamp"}, {"id": 4, "name": "v", "required": false, "type": "variant"}`
	parts := arrow.StructOf(arrow.Field{Name: "metadata", Type: arrow.BinaryTypes.Binary}, arrow.Field{Name: "value", Type: arrow.BinaryTypes.Binary})
	const rows = `{"id": 1, "at": "2024-05-17", "v": {"metadata": "AQAA", "value": "DAc="}}`
	days := map[int][]byte{3: {0x94, 0x4d, 0, 0}}
	w.commit("append", w.file(ice.EntryContentData, nil, rows, idField, field(3, "at", arrow.FixedWidthTypes.Date32), field(4, "v", parts)).
		LowerBoundValues(days).UpperBoundValues(days).Build())
	w.run(w.resource("copy", "query:SELECT * FROM shop.orders WHERE at > '2024-05-16 23:00:00'", ""))
	w.expect("SELECT CAST(at AS STRING), CAST(v AS STRING) FROM lake.copy", "2024-05-17 00:00:00 7")
}

func TestAFileLacksColumns(t *testing.T) {
	w := newWarehouse(t)
	w.spec = ice.NewPartitionSpec(ice.PartitionField{SourceIDs: []int{2}, FieldID: 1000, Name: "note", Transform: ice.IdentityTransform{}})
	var want []string
	for i, c := range [][3]string{
		{"int", "7", "7"}, {"boolean", "true", "true"}, {"double", "0.5", "0.5"}, {"decimal(9, 2)", `"-14.20"`, "-14.20"},
		{"date", `"2017-11-16"`, "2017-11-16"}, {"time", `"22:31:08.123456"`, "22:31:08.123456"}, {"string", `"x"`, "x"},
		{"timestamptz", `"2017-11-16T22:31:08.123456+00:00"`, "2017-11-16 22:31:08.123456"}, {"binary", `"6869"`, "hi"},
		{"uuid", `"f79c3e09-677c-4bbd-a479-3f349cb785e7"`, "f79c3e09-677c-4bbd-a479-3f349cb785e7"}, {"unknown", "null", "(null)"},
	} {
		w.fields += fmt.Sprintf(`, {"id": %d, "name": "c%d", "required": false, "type": %q, "initial-default": %s}`, i+3, i, c[0], c[1])
		want = append(want, c[2])
	}
	w.commit("append", w.file(ice.EntryContentData, map[int]any{1000: "p"}, `{"id": 1}`, idField).Build())
	w.run(w.resource("copy", "query:SELECT * FROM shop.orders WHERE c0 = 7 AND note = 'p'", ""))
	w.expect(copied, "1p")
	for i, value := range want {
		w.expect(fmt.Sprintf("SELECT CAST(c%d AS STRING) FROM lake.copy", i), value)
	}
	w.fields += `, {"id": 99, "name": "big", "required": false, "type": "long", "initial-default": 9007199254740993}`
	w.commit("append")
	if _, err := w.Run(t.Context(), w.resource("copy", "shop.orders", "")); err == nil || !strings.Contains(err.Error(), "initial default") {
		t.Fatalf("a default that a float cannot hold gave %v", err)
	}
}

func TestNanosecondsAreCutOnlyAfterDeletesHaveMatched(t *testing.T) {
	w := newWarehouse(t)
	w.fields += `, {"id": 3, "name": "at", "required": false, "type": "timestamptz_ns"}`
	at := field(3, "at", arrow.FixedWidthTypes.Timestamp_ns)
	w.commit("append", w.file(ice.EntryContentData, nil, `{"id": 1, "at": 1001}, {"id": 2, "at": 1002}, {"id": 3, "at": -1}`, idField, at).Build())
	w.commit("delete", w.file(ice.EntryContentEqDeletes, nil, `{"at": 1001}`, at).EqualityFieldIDs([]int{3}).Build())
	info := w.run(w.resource("copy", "shop.orders", ""))
	w.expect("SELECT id, CAST(at AS STRING) FROM lake.copy", "2 1970-01-01 00:00:00.000001 3 1969-12-31 23:59:59.999999")
	if text := strings.Join(info.Loads[0].Warnings, "\n"); !strings.Contains(text, "cut to the microsecond") {
		t.Fatalf("the warnings are %q", text)
	}
}

func TestTasksGiveTheTableOfOneRun(t *testing.T) {
	for _, settings := range []string{"", "read_mode=streaming", "incremental_key=id", "write_disposition=merge primary_key=id", "write_disposition=replace"} {
		w := newWarehouse(t)
		const table = "query:SELECT id, upper(note) AS note FROM shop.orders WHERE id <> 5"
		whole, cut := w.resource("whole", table, settings), w.resource("cut", table, settings)
		w.commit("append", w.orders("a", 1, 2, 3), w.orders("b", 3, 4), w.orders("c", 5, 6))
		for round := range 3 {
			w.run(whole)
			tasks := must(w.Plan(t.Context(), cut, 3))
			if round == 0 && len(tasks) != 3 {
				t.Fatalf("%s: %d tasks", settings, len(tasks))
			}
			if round == 0 && settings != "read_mode=streaming" {
				w.commit("delete", w.deleteOrders(2))
			}
			if round == 0 {
				// What comes after the plan belongs to the next one.
				w.commit("append", w.orders("d", 7, 1), w.orders("e", 8))
			}
			var results []pipeline.Result
			for _, task := range tasks {
				results = append(results, must(w.Stage(t.Context(), cut, task)))
			}
			must(w.Commit(t.Context(), slices.Values(results)))
			w.expect("SELECT * FROM lake.cut ORDER BY 1, 2", w.values("SELECT * FROM lake.whole ORDER BY 1, 2"))
		}
	}
}

func TestWhatCannotBeCutIsRefused(t *testing.T) {
	w := newWarehouse(t)
	w.commit("append", w.orders("a", 1), w.orders("a", 2))
	for clause, r := range map[string]*pipeline.Resource{
		"GROUP BY":  w.resource("copy", "query:SELECT note FROM shop.orders GROUP BY note", ""),
		"LIMIT":     w.resource("copy", "query:SELECT * FROM shop.orders LIMIT 1", ""),
		"sql_limit": w.resource("copy", "shop.orders", "sql_limit=1"),
	} {
		if _, err := w.Plan(t.Context(), r, 2); !errors.Is(err, pipeline.ErrConfig) || !strings.Contains(err.Error(), clause) {
			t.Errorf("%s gave %v", clause, err)
		}
		result := must(w.Stage(t.Context(), r, must(w.Plan(t.Context(), r, 1, pipeline.Refresh()))[0]))
		must(w.Commit(t.Context(), slices.Values([]pipeline.Result{result})))
		w.expect("SELECT count(*) FROM lake.copy", "1")
	}
}

func TestEachMistakeSaysWhatToSet(t *testing.T) {
	s3 := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
	defer s3.Close()
	none := filepath.Join(t.TempDir(), "none")
	for key, value := range map[string]string{
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_PROFILE": "",
		"AWS_REGION": "", "AWS_DEFAULT_REGION": "", "AWS_CONFIG_FILE": none, "AWS_SHARED_CREDENTIALS_FILE": none,
	} {
		t.Setenv(key, value)
	}
	w := newWarehouse(t)
	w.commit("append", w.orders("a", 1))
	const name, stream = "shop.orders", "read_mode=streaming "
	for _, c := range [][3]string{
		{"", "", "source_table is not set"},
		{"a.b.c", "", "exactly two parts"},
		{"shop.other", "", "there is no Iceberg table at " + filepath.Join(w.root, "shop/other")},
		{name, "url=s3://lake aws_endpoint=" + s3.URL, "aws_region"},
		{name, "url=s3://lake aws_region=x aws_endpoint=" + s3.URL, "no permission"},
		{name, "url=az:///lake", "names no Azure container"},
		{name, "catalog_type=hive", "filesystem, jdbc, rest"},
		{name, "catalog_type=jdbc", "catalog_uri is not set"},
		{name, "catalog_type=rest catalog_uri=sqlite:///c.db", "starts with https://"},
		{name, "catalog_uri=jdbc:sqlite:" + none, "no such file"},
		{name, "catalog_schema=x", "only a JDBC catalog"},
		{name, "pre_actions=x", "JDBC"},
		{name, "version=1", "a setting of delta"},
		{name, "branch=a tag=b", "tag: it does not go with branch"},
		{name, "branch=a snapshot_id=1", "branch: it does not go with snapshot_id"},
		{name, "snapshot_id=1 timestamp=2024-01-01", "only one of"},
		{name, "start_snapshot_id=1 timestamp=2024-01-01", "does not go with timestamp"},
		{name, "end_snapshot_id=1", "needs start_snapshot_id"},
		{name, "stream_from=earliest", "needs read_mode"},
		{name, "skip_delete_snapshots=true", "needs start_snapshot_id or read_mode"},
		{name, stream + "stream_from=soon", "is not a time"},
		{name, stream + "incremental_key=id", "does not go with read_mode"},
		{name, stream + "table_format=native", "native files"},
		{"query:SELECT count(*) FROM shop.orders", stream, "an aggregate does not go with"},
		{"query:SELECT * FROM shop.orders VERSION AS OF 1", stream, "AS OF does not go with"},
		{"query:SELECT * FROM shop.orders VERSION AS OF 1", "tag=a", "does not go with a query's AS OF"},
		{"query:SELECT * FROM shop.orders JOIN a.b", "", "JOIN"},
		{name, "sql_exclude_columns=nite", "did you mean note"},
	} {
		if _, err := w.Run(t.Context(), w.resource("copy", c[0], c[1])); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%s with %s gave %v, want %q", c[0], c[1], err, c[2])
		}
	}
}

func TestARESTCatalogIsAskedAgainAndKeepsSecrets(t *testing.T) {
	w := newWarehouse(t)
	w.commit("append", w.orders("a", 1))
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		switch login := r.Header.Get("Authorization"); {
		case requests.Add(1) == 1:
			reply.WriteHeader(http.StatusServiceUnavailable)
		case login != "Bearer right":
			reply.WriteHeader(http.StatusForbidden)
			_, _ = fmt.Fprintf(reply, `{"error": {"message": "%s is unknown"}}`, login)
		case r.URL.Path == "/v1/namespaces/shop/tables/orders":
			_, _ = fmt.Fprintf(reply, `{"metadata": %s}`, must(os.ReadFile(w.path("metadata/v1.metadata.json"))))
		default:
			_, _ = fmt.Fprint(reply, "{}")
		}
	}))
	defer server.Close()
	w.run(w.resource("copy", "shop.orders", `properties={"token":"right"} catalog_uri=`+server.URL))
	w.expect(copied, "1a")
	_, err := w.Run(t.Context(), w.resource("copy", "shop.orders", `properties={"token":"s3cret"} catalog_uri=`+server.URL))
	if !errors.Is(err, pipeline.ErrConfig) || strings.Contains(err.Error(), "s3cret") {
		t.Fatalf("got %v", err)
	}
}

func TestAFileThatIsCutIsAnError(t *testing.T) {
	w := newWarehouse(t)
	w.commit("append", w.orders("a", 1, 2))
	w.commit("delete", w.deleteOrders(2))
	for _, name := range []string{"metadata/v2.metadata.json", "metadata/list2.avro", "metadata/m1-0.avro", "metadata/m2-0.avro", "data/1.parquet", "data/2.parquet"} {
		data := must(os.ReadFile(w.path(name)))
		// An Avro file ends its header, and each block, with one marker.
		header := strings.Index(string(data), string(data[len(data)-16:])) + 16
		for _, length := range []int{0, len(data) / 2, len(data) - 1, min(header, len(data)-2)} {
			w.put(name, data[:length])
			if _, err := w.Run(t.Context(), w.resource("copy", "shop.orders", "")); err == nil || !strings.Contains(err.Error(), filepath.Base(name)) {
				t.Errorf("%s cut to %d of %d bytes gave %v", name, length, len(data), err)
			}
		}
		w.put(name, data)
	}
}

func TestOnlyThisPackageLinksIcebergGo(t *testing.T) {
	deps := func(packages ...string) string {
		return string(must(exec.Command("go", append([]string{"list", "-deps"}, packages...)...).Output()))
	}
	if strings.Contains(deps("../../pipeline", "../../destination", "../../storage/...", "../delta", "../files", "../sqldb"), "iceberg") {
		t.Error("a program without source/iceberg links it")
	}
	own := deps(".")
	// Substrait alone would add a few hundred milliseconds to the start of every command.
	for name, wanted := range map[string]bool{"apache/iceberg-go\n": true, "substrait": false, "gocloud": false} {
		if strings.Contains(own, name) != wanted {
			t.Errorf("linking %s: want %v", name, wanted)
		}
	}
}

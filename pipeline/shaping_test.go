package pipeline_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/klauspost/compress/zstd"
	"github.com/ncruces/go-sqlite3"

	"github.com/silt/silt/internal/testing/laketest"
	"github.com/silt/silt/pipeline"
	"github.com/silt/silt/source"
	"github.com/silt/silt/source/delta"
	"github.com/silt/silt/source/files"
	"github.com/silt/silt/source/sqldb"
	"github.com/silt/silt/storage"
)

func adding(pairs string) pipeline.Hint   { return pipeline.Setting("add_columns", pairs) }
func renaming(pairs string) pipeline.Hint { return pipeline.Setting("rename_columns", pairs) }

func loadFile(l laketest.Lake, path, text string, hints ...pipeline.Hint) (pipeline.Load, error) {
	l.Must(os.WriteFile(path, []byte(text), 0o600))
	info, err := l.Run(l.Context(), files.Load("t", []string{path}), hints...)
	return info.Loads[0], err
}

func ownColumns(l laketest.Lake, table string) string {
	var names []string
	for _, f := range l.Snapshot(table).Metadata().Schema.Fields() {
		if !strings.HasPrefix(f.Name, "_dlt") {
			names = append(names, f.Name+":"+f.Type.Name())
		}
	}
	return strings.Join(names, " ")
}

// wantNowhere searches every object of the bucket, both as it is and decoded.
func wantNowhere(l laketest.Lake, secret string) {
	l.Helper()
	for _, name := range l.Objects("") {
		data, err := storage.ReadAll(l.Context(), l.Bucket, name)
		l.Must(err)
		text := name + string(data)
		switch filepath.Ext(name) {
		case ".parquet":
			table, err := pqarrow.ReadTable(l.Context(), bytes.NewReader(data), nil, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator)
			l.Must(err)
			for i := range int(table.NumCols()) {
				for _, a := range table.Column(i).Data().Chunks() {
					text += a.String()
				}
			}
		case ".zst":
			plain, err := zstd.DecodeTo(nil, data)
			l.Must(err)
			text += string(plain)
		}
		if strings.Contains(text, secret) {
			l.Errorf("%s holds the secret", name)
		}
	}
}

func TestShapingFiles(t *testing.T) {
	const md5Of123 = "202cb962ac59075b964b07152d234b70"
	type hints = []pipeline.Hint
	for name, c := range map[string]struct {
		file, text           string
		hints                hints
		types, columns, want string
	}{
		"in order": {"a.jsonl", `{"id":1,"Amt":2.5,"tmp":"x"} {"id":2,"Amt":0,"only":1} {"id":3,"Amt":4,"tmp":"y"}`,
			hints{renaming("Amt=amount"), pipeline.RowFilter("amount > 1"), adding("twice=amount*2,tag=concat(tmp, ',')"), pipeline.ExcludeColumns("tmp")},
			"id:int64 amount:float64 tag:utf8 twice:float64", "id,tag,twice", "1,x,,5.0 3,y,,8.0"},
		"rename by case":   {"a.jsonl", `{"e":"trade","E":16}`, hints{renaming("E=at")}, "e:utf8 at:int64", "e,at", "trade,16"},
		"rename the lower": {"a.jsonl", `{"ev":"trade","EV":16}`, hints{renaming("ev=kind")}, "kind:utf8 ev:int64", "kind,ev", "trade,16"},
		"exclude by case":  {"a.jsonl", `{"e":"trade","E":16}`, hints{pipeline.ExcludeColumns("e")}, "e:int64", "e", "16"},
		"headers by case":  {"a.csv", "E,e\n16,trade\n", hints{renaming("E=at")}, "at:int64 e:utf8", "e,at", "trade,16"},
		"lists by case":    {"a.jsonl", `{"e":"x","E":[1],"f":[1],"F":[2]}`, hints{pipeline.ExcludeColumns("E", "f", "F")}, "e:utf8", "e", "x"},
		"codes":            {"a.csv", "id,zip\n1,01234\n2,1234\n", hints{pipeline.RowFilter("zip = '01234'")}, "id:int64 zip:utf8", "id", "1"},
		"every spelling":   {"a.jsonl", `{"id":1,"e_mail":"x"} {"id":2,"eMail":"y"}`, hints{pipeline.ExcludeColumns("e_mail")}, "id:int64", "id", "1 2"},
		"header twice":     {"a.csv", "id,pw,pw\n1,x,y\n", hints{pipeline.ExcludeColumns("pw")}, "id:int64", "id", "1"},
		"as written": {"a.csv", "id,ssn,v\n1,123,1.10\n2,n/a,2\n", hints{adding("ssn=md5(ssn),v=concat(v,'!')"), pipeline.RowFilter("ssn <> 'n/a'")},
			"id:int64 ssn:utf8 v:utf8", "ssn,v", md5Of123 + ",1.10!"},
		"nested": {"a.jsonl", `{"id":1,"u":{"ssn":123,"pw":"x","n":2},"o":{"a":1,"l":[1]}}`, hints{adding("u.ssn=md5(u.ssn),a=o__a"), pipeline.ExcludeColumns("u__pw", "o")},
			"id:int64 u__ssn:utf8 u__n:int64 a:int64", "u__ssn,a", md5Of123 + ",1"},
		"kept whole": {"a.jsonl", `{"u":{"pw":"x","n":2,"l":[{"pw":1,"k":2}]}}`, hints{pipeline.MaxTableNesting(0), adding("n=u.n"), pipeline.ExcludeColumns("u.pw", "u.l.pw")},
			"u:utf8 n:int64", "u,n", `{"n":2,"l":[{"k":2}]},2`},
		"types": {"a.jsonl", `{"at":"2026-01-31T10:00:00Z","p":1.5}`, hints{adding("d=to_date(at),p=cast(p as decimal(5,2)),s=cast(at as string)"), pipeline.ExcludeColumns("at")},
			"p:decimal d:date32 s:utf8", "d,s", "2026-01-31,2026-01-31T10:00:00Z"},
	} {
		t.Run(name, func(t *testing.T) {
			l := laketest.New(t)
			path := filepath.Join(t.TempDir(), c.file)
			for range 2 {
				load, err := loadFile(l, path, c.text, append(c.hints, pipeline.Replace())...)
				l.Must(err)
				if got := ownColumns(l, "t"); got != c.types || len(load.Warnings) > 0 {
					t.Errorf("got the columns %s and the warnings %q, want %s", got, load.Warnings, c.types)
				}
				l.Want("t", c.columns, c.want)
				c.hints = append(c.hints, pipeline.SchemaContract("freeze"))
			}
			if children := l.Objects("d/t__"); len(children) > 0 {
				t.Errorf("there are child tables: %v", children)
			}
		})
	}
}

func TestShapingChildren(t *testing.T) {
	l := laketest.New(t)
	const rows = `{"id":1,"L":[{"a":1,"pw":"x"}]} {"L":[{"a":2,"b":3}]}`
	l.Load(rows, append(laketest.Upsert("id"), renaming("L=items"), pipeline.RowFilter("id = 1"), pipeline.ExcludeColumns("items.pw"))...)
	if got := ownColumns(l, "t__items"); got != "a:int64" {
		t.Errorf("the child has %s", got)
	}
	l.Want("t__items", "a", "1")
	l.Refuse(pipeline.ErrConfig, "lies in a list", rows, adding("L.pw=md5(L.pw)"))
}

func TestShapingRefusals(t *testing.T) {
	l := laketest.New(t)
	const row = `{"id":1,"at":5,"e":"x","E":2}`
	l.Refuse(pipeline.ErrData, "rename_columns or exclude_columns", row)
	l.Refuse(pipeline.ErrConfig, "masked or excluded", row, pipeline.Incremental("at"), pipeline.ExcludeColumns("at"))
	l.Refuse(pipeline.ErrConfig, "masked or excluded", row, pipeline.Incremental("at"), adding("at=id"))
	l.Refuse(pipeline.ErrConfig, "comes first", row, renaming("at=on"), pipeline.ExcludeColumns("at"))
	l.Refuse(pipeline.ErrConfig, "row_filter", row, pipeline.RowFilter("id >"))
	l.Refuse(pipeline.ErrData, "add_columns.x", `{"id":9223372036854775807}`, adding("x=id+1"))
	if _, err := loadFile(l, filepath.Join(t.TempDir(), "a.csv"), "id,email\n1,x\n", pipeline.ExcludeColumns("emial")); !errors.Is(err, pipeline.ErrConfig) {
		t.Errorf("a misspelt header gave %v", err)
	}
	for _, typo := range []pipeline.Hint{pipeline.ExcludeColumns("emial"), adding("emial=md5(emial)"), adding("emial=md5(email)")} {
		if load := l.Load(`{"email":"x"}`, typo); !strings.Contains(strings.Join(load.Warnings, " "), "emial") {
			t.Errorf("got the warnings %q", load.Warnings)
		}
	}
}

func TestSecretsReachNoObject(t *testing.T) {
	const secret = "hunter2"
	texts := map[string]string{
		"a.jsonl": `{"id":1,"n":1,"email":"hunter2","pw":{"a":"hunter2","l":["hunter2"]}}
{"id":2,"n":1,"email":5,"pw":"hunter2"}
{"id":3,"n":"bad","Email":"hunter2"}
{"id":4,"n":9223372036854775807,"email":"hunter2"}
`,
		"a.csv":        "id,n,email,pw\n1,1,hunter2,hunter2\n2,1,5,hunter2\n3,bad,hunter2,\n4,9223372036854775807,hunter2,\n",
		"broken.jsonl": "{\"id\":1,\"n\":1,\"pw\":1,\"email\":\"hunter2\"}\n{\"id\":2,\"n\":1}\n{\"id\":3,\"email\":hunter2}\n\"hunter2\xff\n",
	}
	for file, text := range texts {
		for _, how := range []pipeline.Hint{pipeline.Incremental("id"), pipeline.Merge(pipeline.Mirror), pipeline.Merge(pipeline.SCD2)} {
			l, path := laketest.New(t), filepath.Join(t.TempDir(), file)
			for range 2 {
				load, err := loadFile(l, path, text, how, pipeline.PrimaryKey("id"), pipeline.RejectBadRows(), pipeline.TypeHint("n", "bigint"),
					pipeline.PartitionBy("email"), adding("email=sha2(email, 256),m=n+1"), pipeline.ExcludeColumns("pw"))
				if strings.Contains(fmt.Sprint(load, err), secret) || err != nil && !strings.Contains(err.Error(), "its key cannot be read") {
					t.Fatalf("%s: %v, %v", file, load, err)
				}
				if wantNowhere(l, secret); err != nil {
					continue
				}
				l.Want("t", "id", "1 2")
				bad := l.Rows("t_rejects")
				if slices.ContainsFunc(bad, func(r laketest.Row) bool { return r["raw"] != nil || r["raw_bytes"] != nil }) || len(bad) < 2 ||
					len(bad) > 2 && !strings.Contains(ownColumns(l, "t")+fmt.Sprint(l.Rows("t")), "_dlt_valid_from") {
					t.Errorf("%s: the rejects are %v", file, bad)
				}
			}
		}
	}
}

func TestHiddenValuesMakeNoVersionAndNoID(t *testing.T) {
	l := laketest.New(t)
	for _, row := range []string{`{"id":1,"pw":"a","l":[1]}`, `{"id":1,"pw":"b","l":[1,2]}`, `{"id":1,"n":2}`} {
		l.Load(row, pipeline.Merge(pipeline.SCD2), pipeline.ExcludeColumns("pw", "l"))
	}
	l.Want("t", "id", "1 1")
	masked, plain := laketest.New(t), laketest.New(t)
	masked.Load(`{"id":"ab"}`, append(laketest.Upsert("id"), adding("id=upper(id)"))...)
	plain.Load(`{"id":"AB"}`, laketest.Upsert("id")...)
	masked.Want("t", "_dlt_id", plain.Rows("t")[0]["_dlt_id"].(string))
}

func TestDeletesNeedOnlyTheirKey(t *testing.T) {
	l := laketest.New(t, pipeline.MemoryLimit(16<<20))
	hints := append(laketest.Upsert("id"), pipeline.HardDelete("deleted"), pipeline.Setting("columns", `{"name":{"nullable":false}}`))
	l.Load(`{"id":9,"deleted":true}`, append(hints, pipeline.TableName("late"))...)
	l.Load(`{"id":1,"name":"a"}`, append(hints, pipeline.TableName("late"))...)
	l.Load(`{"id":1,"name":"a"} {"id":2,"name":"b"} {"id":3,"deleted":true}`, hints...)
	l.Load(`{"id":1,"deleted":true}`, hints...)
	l.Want("t", "id,name", "2,b")
	l.Refuse(pipeline.ErrSchema, "not nullable", `{"id":2,"deleted":false}`, hints...)
	// So many rows are staged in the bucket.
	var many strings.Builder
	for id := range 40_000 {
		fmt.Fprintf(&many, `{"id":%d,"name":"c"} {"id":%d,"deleted":true}`, id, id)
	}
	l.Load(many.String()+`{"id":7,"name":"d"}`, hints...)
	l.Want("t", "id,name", "7,d")
	if l.Snapshot("t").Metadata().Schema.Field(1).Nullable {
		t.Error("the column is nullable")
	}
}

// changeReader sends its rows, and then deletes its keys.
type changeReader struct{ rows, keys string }

func (changeReader) Describe(context.Context, source.Settings, string) (source.Description, error) {
	return source.Description{PrimaryKey: []string{"Key"}, Changes: true}, nil
}

func (r changeReader) Read(_ context.Context, _ source.Positions, out source.Sink) error {
	err := out.Table("").JSON([]byte(r.rows))
	for _, key := range laketest.JSONRows(r.keys) {
		err = errors.Join(err, out.Table("").Delete(key))
	}
	return err
}

func TestShapingChanges(t *testing.T) {
	l := laketest.New(t)
	for _, r := range []changeReader{{`{"Key":"a","n":1} {"Key":"b","n":1} {"Key":"c","n":1} {"n":0}`, ""}, {`{"Key":"b","n":0}`, `{"Key":"a"}`}} {
		_, err := l.Run(t.Context(), pipeline.FromReader("t", r), renaming("Key=id"), adding("id=upper(id)"), pipeline.RowFilter("n > 0"),
			pipeline.Setting("columns", `{"n":{"nullable":false}}`))
		l.Must(err)
	}
	l.Want("t", "id,n", "C,1")
}

func TestShapingADatabase(t *testing.T) {
	l, path := laketest.New(t), filepath.Join(t.TempDir(), "a.db")
	db, err := sqlite3.Open(path)
	l.Must(err)
	defer func() { l.Must(db.Close()) }()
	table := sqldb.Resource("t", "sqlite:///"+path, "people")
	hints := []pipeline.Hint{
		pipeline.Merge(pipeline.Mirror), pipeline.Incremental("version"), renaming("K=id,Rev=version"), pipeline.RejectBadRows(),
		adding("ssn=md5(cast(ssn as string)),m=n+1"), pipeline.TypeHint("ssn", "text"), pipeline.ExcludeColumns("pw"),
	}
	step := func(statements, want string, more ...pipeline.Hint) {
		t.Helper()
		l.Must(db.Exec(statements))
		l.Must(laketest.ErrorOf(l.Run(t.Context(), table, append(more, hints...)...)))
		l.Want("t", "id,m", want)
	}
	step(`CREATE TABLE people (K INTEGER PRIMARY KEY, Rev INTEGER, ssn INTEGER, pw TEXT, n INTEGER);
		INSERT INTO people VALUES (1, 1, 123, 'hunter2', 1), (2, 2, 123, 'hunter2', 2), (3, 3, 123, 'hunter2', 3)`, "1,2 2,3 3,4")
	step(`DELETE FROM people WHERE K = 1; UPDATE people SET Rev = 4, n = 5 WHERE K = 2`, "2,6 3,4")
	l.Want("t", "ssn", "202cb962ac59075b964b07152d234b70 202cb962ac59075b964b07152d234b70")
	small := pipeline.RowFilter("n < 9 OR n > 99")
	step(`UPDATE people SET Rev = 5, n = 10 WHERE K = 2; INSERT INTO people VALUES (4, 6, 1, 'hunter2', 9223372036854775807)`, "3,4", small)
	step(`SELECT 1`, "3,4", small)
	l.Want("t_rejects", "position", "3")
	step(`DELETE FROM people WHERE K = 4`, "", pipeline.RowFilter("n < 0"))
	step(`SELECT 1`, "2,11 3,4")
	wantNowhere(l, "hunter2")
	if _, err := l.Run(t.Context(), table, pipeline.ExcludeColumns("pww")); !errors.Is(err, pipeline.ErrConfig) {
		t.Errorf("a misspelt column gave %v", err)
	}
}

func TestShapingADeltaTable(t *testing.T) {
	dir := t.TempDir()
	from, err := pipeline.New("from", pipeline.BucketURL(dir), pipeline.DatasetName("d"), laketest.Properties(`{"delta.enableChangeDataFeed":"true"}`))
	if err != nil {
		t.Fatal(err)
	}
	l := laketest.New(t)
	shaping := []pipeline.Hint{renaming("k=id,at=version"), pipeline.RowFilter("n > 0"), adding("pw=md5(pw)"), pipeline.PrimaryKey("id")}
	feed := delta.Resource("feed", dir, "d.t", append(shaping, pipeline.Setting("change_feed", "true"))...)
	log := delta.Resource("log", dir, "d.t", append(shaping, pipeline.Incremental("version"))...)
	for _, rows := range []string{
		`{"k":1,"at":1,"n":1,"pw":"hunter2"} {"k":2,"at":1,"n":1} {"k":3,"at":1,"n":1}`,
		`{"k":1,"at":2,"gone":true} {"k":2,"at":2,"n":0,"pw":"hunter2"} {"k":4,"at":2,"n":1}`,
	} {
		l.Must(laketest.ErrorOf(from.Run(t.Context(), pipeline.FromSlice("t", laketest.JSONRows(rows)), append(laketest.Upsert("k"), pipeline.HardDelete("gone"))...)))
		l.Must(laketest.ErrorOf(l.Run(t.Context(), pipeline.All(feed, log))))
	}
	l.Want("feed", "id", "3 4")
	l.Want("log", "id", "1 2 3 4")
	wantNowhere(l, "hunter2")
}

func TestShapingTasksExportsAndDiffs(t *testing.T) {
	l, path := laketest.New(t), filepath.Join(t.TempDir(), "a.jsonl")
	l.Must(os.WriteFile(path, []byte(`{"id":1,"pw":"hunter2","n":1} {"id":2,"pw":"hunter2"}`), 0o600))
	file := files.Load("t", []string{path}, pipeline.PrimaryKey("id"), adding("pw=md5(pw)"), pipeline.RowFilter("id = 1"))
	tasks, err := l.Plan(t.Context(), file, 1)
	l.Must(err)
	if _, err := l.Stage(t.Context(), file, tasks[0], adding("pw=pw")); !errors.Is(err, pipeline.ErrConfig) {
		t.Errorf("other settings than the plan's gave %v", err)
	}
	result, err := l.Stage(t.Context(), file, tasks[0])
	l.Must(err)
	l.Must(laketest.ErrorOf(l.Commit(t.Context(), slices.Values([]pipeline.Result{result}))))
	l.Want("t", "id", "1")
	if diff, err := l.Diff(t.Context(), file); err != nil || !diff[0].Equal() || strings.Contains(fmt.Sprint(result), "hunter2") {
		t.Errorf("got %v, %v", diff, err)
	}
	l.Must(laketest.ErrorOf(l.Run(t.Context(), file, pipeline.TableName("plain"), pipeline.Setting("table_format", "native"), pipeline.Setting("loader_file_format", "parquet"))))
	for _, excluded := range [][]string{nil, {"n"}} {
		l.Must(laketest.ErrorOf(l.Run(t.Context(), file, pipeline.Export("x", 0), pipeline.ExcludeColumns(excluded...))))
		schema, err := storage.ReadAll(t.Context(), l.Bucket, "x/deltalake/schema/t.json")
		if l.Must(err); bytes.Contains(schema, []byte(`"n"`)) != (excluded == nil) {
			t.Errorf("without %v, the export has %s", excluded, schema)
		}
	}
	wantNowhere(l, "hunter2")
}

func TestExclusionsReachJSONTextAndListsInLists(t *testing.T) {
	for file, text := range map[string]string{
		"a.jsonl": `{"id":1,"items":[{"note":"x"}]} {"id":2,"items":[[{"note":"SECRET","k":1}],[[{"note":"SECRET"}]]]}`,
		"b.jsonl": `{"id":1,"items":"{\"note\":\"SECRET\"}"}`,
		"c.csv":   "id,items\n1,\"{\"\"note\"\": \"\"SECRET\"\"}\"\n",
	} {
		l := laketest.New(t)
		_, err := loadFile(l, filepath.Join(t.TempDir(), file), text, pipeline.ExcludeColumns("items.note"))
		l.Must(err)
		wantNowhere(l, "SECRET")
	}
}

func TestAFileWithoutTheHiddenColumnIsNamed(t *testing.T) {
	l, dir := laketest.New(t), t.TempDir()
	l.Must(errors.Join(os.WriteFile(dir+"/a.csv", []byte("id,ssn\n1,x\n"), 0o600), os.WriteFile(dir+"/b.csv", []byte("id,social\n2,y\n"), 0o600)))
	info, err := l.Run(t.Context(), files.Load("t", []string{dir}), pipeline.ExcludeColumns("ssn"))
	if l.Must(err); len(info.Loads[0].Warnings) != 1 || !strings.Contains(info.Loads[0].Warnings[0], `b.csv has no column "ssn"`) {
		t.Errorf("got %q", info.Loads[0].Warnings)
	}
}

func TestTextThatIsNoNumberDeletesNoRow(t *testing.T) {
	l, path, filter := laketest.New(t), filepath.Join(t.TempDir(), "a.csv"), pipeline.RowFilter("n > 0")
	mirror := []pipeline.Hint{filter, pipeline.Merge(pipeline.Mirror), pipeline.PrimaryKey("id"), pipeline.RejectBadRows()}
	_, err := loadFile(l, path, "id,n\n1,1.5\n2,2.5\n3,1\n", mirror...)
	l.Must(err)
	got, err := loadFile(l, path, "id,n\n1,$1.5\n2,3.5\n3,\n", mirror...)
	if l.Must(err); got.RejectedRows != 1 {
		t.Errorf("got %+v", got)
	}
	l.Want("t", "id,n", "1,1.5 2,3.5")
	got, err = loadFile(l, path, "id,n\n4,$1.5\n5,1\n", filter)
	if l.Must(err); !strings.Contains(fmt.Sprint(got.Warnings), "try_cast") {
		t.Errorf("got %+v", got)
	}
	l.Want("t", "id", "1 2 5")
}

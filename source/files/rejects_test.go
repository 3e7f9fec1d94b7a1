package files_test

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/silt/silt/internal/testing/laketest"
	"github.com/silt/silt/pipeline"
	"github.com/silt/silt/source/files"
)

// drop is a landing folder and the lake that it is loaded into.
type drop struct {
	laketest.Lake
	dir string
}

func newDrop(t *testing.T, content map[string]string) drop {
	d := drop{laketest.New(t), t.TempDir()}
	for name, text := range content {
		d.put(name, text)
	}
	return d
}

func (d drop) put(name, text string) {
	path := filepath.Join(d.dir, name)
	d.Must(errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(text), 0o666)))
}

func (d drop) run(hints ...pipeline.Hint) pipeline.Load {
	d.Helper()
	info, err := d.Run(d.Context(), files.Resource("t", d.dir), hints...)
	d.Must(err)
	return info.Loads[0]
}

func (d drop) inTasks(hints ...pipeline.Hint) pipeline.Load {
	d.Helper()
	resource := files.Resource("t", d.dir, hints...)
	tasks, err := d.Plan(d.Context(), resource, 3)
	d.Must(err)
	var results []pipeline.Result
	for _, task := range tasks {
		result, err := d.Stage(d.Context(), resource, task)
		d.Must(err)
		results = append(results, result)
	}
	info, err := d.Commit(d.Context(), slices.Values(results))
	d.Must(err)
	return info.Loads[0]
}

func (d drop) wantRejects(want ...string) {
	d.Helper()
	var got []string
	for _, r := range d.Rows("t_rejects") {
		got = append(got, fmt.Sprint(filepath.Base(r["source"].(string)), ":", r["position"], ":", cmp.Or(r["raw"], r["raw_bytes"], any("-"))))
	}
	d.Same("rejects", got, want)
}

func TestABadLineSpoilsOnlyItself(t *testing.T) {
	for _, bad := range []string{
		`{"n":2,"s":"cu`, `{"n":2,"l":[`, `{"n":2,"l":[{"a":1},`, `{"n":2,"o":`, `{`, `{"n":2,"l":[1]}}`, `{"n":2} x`, `{"n":tru}`, `[INFO] started`,
		`[1,2]`, `"text"`, `null`, `}`, `{"n":2,"s":"\q"}`, `{"n":2,"l":[1]{"n":4}`, `{"n":2},`, strings.Repeat(`{"a":`, 300) + "1" + strings.Repeat("}", 300),
	} {
		for _, end := range []string{"\n", "\r\n"} {
			d := newDrop(t, map[string]string{"a.jsonl": strings.Join([]string{bad, `{"n":1}`, bad, bad, `{"n":3}`, bad}, end)})
			d.run(pipeline.RejectBadRows(), pipeline.Setting("file_metadata", "true"), pipeline.Setting("file_format", "jsonl"))
			d.Want("t", "n,_file_row", "1,2 3,5")
			d.wantRejects("a.jsonl:1:"+bad, "a.jsonl:3:"+bad, "a.jsonl:4:"+bad, "a.jsonl:6:"+bad)
			if children := d.Objects("d/t__"); len(children) > 0 {
				t.Errorf("%s left %v", bad, children)
			}
		}
	}
}

func TestNoPartOfABadObjectIsTakenForARow(t *testing.T) {
	const bad = "{\n  \"n\": 2\n  \"l\": [\n    {\"n\": 9}\n  ]\n}"
	d := newDrop(t, map[string]string{
		"a.json": "{\n  \"n\": 1\n}\n" + bad + "\n{\n  \"n\": 3\n}\n",
		"b.json": "[{\"n\":4},\n 5, {\"n\":\"\xff\"},\n {\"n\":tru,\"l\":[{\"n\":9}]}, {\"n\":6}]",
	})
	d.run(pipeline.RejectBadRows())
	d.Want("t", "n", "1 3 4 6")
	d.wantRejects("a.json:4:"+bad, "b.json:2:5", "b.json:2:eyJuIjoi/yJ9", `b.json:3:{"n":tru,"l":[{"n":9}]}`)
}

func TestBadLinesOfALongFileKeepTheirNumbers(t *testing.T) {
	var text strings.Builder
	var want []string
	for line := 1; line <= 60_000; line++ {
		row := fmt.Sprintf(`{"n":%d,"pad":"%040d"}`, line, 0)
		if line%997 == 0 {
			row = row[:line%len(row)+1]
			if strings.HasSuffix(row, "}") {
				row = `{"n":"x"}`
			}
			want = append(want, fmt.Sprintf("a.jsonl:%d:%s", line, row))
		}
		text.WriteString(row + "\n")
	}
	d := newDrop(t, map[string]string{"a.jsonl": text.String()})
	d.run(pipeline.RejectBadRows(), pipeline.TypeHint("n", "bigint"), pipeline.Setting("file_metadata", "true"))
	d.wantRejects(want...)
	rows := d.Rows("t")
	d.Same("row numbers", laketest.Project(rows, "_file_row"), laketest.Project(rows, "n"))
	if len(rows) != 60_000-len(want) {
		t.Errorf("got %d rows", len(rows))
	}
}

func gzipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return packed.String()
}

func TestAnUnreadableFileLeavesNoRowsAndIsTriedAgainOnceItChanges(t *testing.T) {
	long := strings.Repeat(`{"n":9,"pad":"`+strings.Repeat("x", 100)+`"}`+"\n", 40_000)
	cut := gzipped(long)
	for name, load := range map[string]func(drop, ...pipeline.Hint) pipeline.Load{"run": drop.run, "tasks": drop.inTasks} {
		t.Run(name, func(t *testing.T) {
			d := newDrop(t, map[string]string{
				"a.jsonl": `{"n":1}`, "b.jsonl.gz": cut[:len(cut)-20], "c.parquet": "PAR1\x00", "d.json": `[{"n":9},{"n":`, "e.json": `{"n":`, "f.jsonl": `{"n":2}`,
				"g.jsonl": "\x01\x00\n\x02\n\x03",
			})
			if got := load(d, pipeline.RejectBadRows()); got.RejectedRows != 5 {
				t.Errorf("got %+v", got)
			}
			load(d, pipeline.RejectBadRows())
			d.Want("t", "n", "1 2")
			d.put("b.jsonl.gz", gzipped(`{"n":3}`))
			d.put("d.json", `[{"n":9},{"n":9`)
			d.put("e.json", `{"n":4}`)
			if got := load(d, pipeline.RejectBadRows()); strings.Contains(fmt.Sprint(got.Warnings), "skipped") {
				t.Errorf("got %+v", got)
			}
			load(d, pipeline.RejectBadRows())
			d.Want("t", "n", "1 2 3 4")
			d.wantRejects("b.jsonl.gz:<nil>:-", "c.parquet:<nil>:-", "d.json:<nil>:-", "d.json:<nil>:-", `e.json:1:{"n":`, "g.jsonl:<nil>:-")
		})
	}
}

func TestAnUnreadableFileFailsALoadThatWouldRemoveItsRows(t *testing.T) {
	for _, broken := range []string{"%PDF-", `[{"n":2},`, `{"n":`} {
		for _, how := range []pipeline.Hint{pipeline.Replace(), pipeline.Refresh(), pipeline.Merge(pipeline.SCD2)} {
			d := newDrop(t, map[string]string{"a.json": `{"n":1}`, "b.json": broken})
			_, err := d.Run(t.Context(), files.Resource("t", d.dir), pipeline.RejectBadRows(), pipeline.PrimaryKey("n"), how)
			if !errors.Is(err, pipeline.ErrData) || !strings.Contains(err.Error(), "b.json") || len(d.Objects("")) > 0 {
				t.Errorf("%s: got %v and %v", broken, err, d.Objects(""))
			}
		}
	}
}

func TestRejectsInTasksSpareTheirStoredVersions(t *testing.T) {
	d := newDrop(t, map[string]string{"a.jsonl": `{"id":1,"n":1} {"id":2,"n":2} {"id":3,"n":3} {"id":4,"n":4}`})
	hints := []pipeline.Hint{pipeline.RejectBadRows(), pipeline.Merge(pipeline.SCD2), pipeline.PrimaryKey("id"), pipeline.TypeHint("n", "bigint")}
	d.run(hints...)
	d.put("b.jsonl", `{"id":1,"n":1} {"id":2,"n":"x"}`)
	d.put("c.jsonl", `{"id":5,"n":5} {"id":3,"n":"x"}`)
	d.inTasks(hints...)
	var current []laketest.Row
	for _, row := range d.Rows("t") {
		if row["_dlt_valid_to"] == nil {
			current = append(current, row)
		}
	}
	d.Same("current", laketest.Project(current, "id"), []string{"1", "2", "3", "5"})
}

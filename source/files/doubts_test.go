package files_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/silt/silt/pipeline"
	"github.com/silt/silt/source/files"
)

func (d drop) wantWarning(got pipeline.Load, part string) {
	d.Helper()
	if text := fmt.Sprint(got.Warnings); part == "" && len(got.Warnings) > 0 || !strings.Contains(text, part) {
		d.Errorf("got the warnings %s, want %q", text, part)
	}
}

func (d drop) wantFailure(kind error, part string, hints ...pipeline.Hint) {
	d.Helper()
	if _, err := d.Run(d.Context(), files.Resource("t", d.dir), hints...); !errors.Is(err, kind) || !strings.Contains(err.Error(), part) {
		d.Errorf("got %v, want %q", err, part)
	}
}

func TestAFailedExportRemovesNothingInSilence(t *testing.T) {
	for _, how := range []pipeline.Hint{pipeline.Replace(), pipeline.Merge(pipeline.Mirror)} {
		d := newDrop(t, map[string]string{"a.csv": "id,v\n1,a\n", "b.csv": "id,v\n2,b\n"})
		d.run(how)
		d.put("b.csv", "Access denied\n")
		d.wantFailure(pipeline.ErrData, "b.csv has one line", how)
		d.Want("t", "id", "1 2")
		for _, text := range []string{"", "ID,other\n"} {
			d.put("b.csv", text)
			d.wantWarning(d.run(how), "b.csv has no rows")
		}
		d.Want("t", "id", "1")
	}
	d := newDrop(t, map[string]string{"a.csv": "id,v\n1,a\n"})
	d.run()
	d.put("b.csv", "id,v\n")
	d.wantWarning(d.run(), "")
	d.put("b.csv", "Access denied\n")
	d.wantWarning(d.run(), "b.csv has one line")
}

func TestAColumnOfDecimalCommasDoubtsALonePoint(t *testing.T) {
	for name, load := range map[string]func(drop, ...pipeline.Hint) pipeline.Load{"run": drop.run, "tasks": drop.inTasks} {
		t.Run(name, func(t *testing.T) {
			d := newDrop(t, map[string]string{"a.csv": "id,v\n1,\"1.234,50\"\n"})
			load(d)
			d.put("b.csv", "id,v\n2,2.500\n")
			d.wantFailure(pipeline.ErrData, "csv_decimal")
			d.run(pipeline.Setting("csv_decimal", ","))
			d.put("c.csv", "id,v\n3,2.5\n4,7\n")
			d.run()
			d.Want("t", "id,v", "1,1234.5 2,2500.0 3,2.5 4,7.0")
		})
	}
}

func TestDoubtfulLinesAreNamed(t *testing.T) {
	footer := pipeline.Setting("csv_skip_footer", "1")
	for _, c := range []struct {
		text, warning string
		hints         []pipeline.Hint
	}{
		{"id,v\n1,a\n2,b\n", "looks like a row", []pipeline.Hint{footer}},
		{"id,v\n1,a\n2,b\nEND,2\n", "", []pipeline.Hint{footer}},
		{"id,v\n1,a\n2,b\n2 rows\n", "", []pipeline.Hint{footer}},
		{"id,v\n,kg\n1,2\n2,3.5\n", "looks like units", nil},
		{"id,v\n,kg\n1,2\n2,3.5\n", "", []pipeline.Hint{pipeline.Setting("csv_comment", ",kg")}},
		{"id,v\n0,n/a\n1,2\n2,3.5\n", "", nil},
		{"id,v\r\n1,a\r\n\ufeffid,v\r\n2,b\r\n", "line 3", nil},
		{"id,v\n1,a\nid,v\n2,b\n", "", []pipeline.Hint{pipeline.Setting("csv_comment", "id,v"), pipeline.Setting("csv_header", "1")}},
	} {
		d := newDrop(t, map[string]string{"a.csv": c.text})
		d.wantWarning(d.run(c.hints...), c.warning)
	}
}

func TestAnUploadInProgressIsLoadedOnceItHasItsName(t *testing.T) {
	d := newDrop(t, map[string]string{"a.csv": "id\n1\n", "b.csv.part": "id\n2\n"})
	d.wantWarning(d.run(), "b.csv.part")
	d.put("b.csv", "id\n2\n3\n")
	d.run()
	d.Want("t", "id", "1 2 3")
	_, err := d.Run(t.Context(), files.Resource("u", d.dir+"/*.part"))
	d.Must(err)
	d.Want("u", "id", "2")
	d.wantWarning(d.run(pipeline.Replace()), "b.csv.part, and loaded all the same")
}

func TestSCD2TellsOfSeveralFiles(t *testing.T) {
	d := newDrop(t, map[string]string{"a.csv": "id,v\n1,a\n", "b.csv": "id,v\n1,b\n"})
	d.wantWarning(d.run(pipeline.Merge(pipeline.SCD2)), "parts of one snapshot")
}

func TestABadRowNamesTheWayPastIt(t *testing.T) {
	for name, text := range map[string]string{"a.csv": "id,v\n1,a\n2\n3,c\n", "a.jsonl": "{\"id\":1}\n{\"id\":\n"} {
		newDrop(t, map[string]string{name: text}).wantFailure(pipeline.ErrData, "on_bad_row")
	}
	newDrop(t, map[string]string{"a.jsonl": `{"id":"x"}`}).wantFailure(pipeline.ErrSchema, "on_bad_row", pipeline.TypeHint("id", "bigint"))
}

func TestAMisspeltFilterEmptiesNoTable(t *testing.T) {
	d := newDrop(t, map[string]string{"a.jsonl": `{"id":1,"ok":true} {"id":2,"ok":false}`})
	mirror := pipeline.Merge(pipeline.Mirror)
	d.run(mirror, pipeline.RowFilter("ok"))
	d.wantFailure(pipeline.ErrConfig, `no column "okay"`, mirror, pipeline.RowFilter("okay"))
	d.Want("t", "id", "1")
}

func TestFilteredRowsAreGoodOnesInTasks(t *testing.T) {
	d := newDrop(t, map[string]string{"a.jsonl": "{\"id\":1}\n{\"id\":2}\n{\"id\":3}\n{\"id\n"})
	d.inTasks(pipeline.RejectBadRows(), pipeline.MaxRejects("30%"), pipeline.RowFilter("id = 1"))
	d.Want("t", "id", "1")
}

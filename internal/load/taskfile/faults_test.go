package taskfile_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/base/clock"
	"github.com/silt/silt/internal/testing/laketest"
	"github.com/silt/silt/internal/testing/memstore"
	"github.com/silt/silt/pipeline"
)

// refuseCommit expects a commit to fail with the given words, and to leave the bucket as it was. kind may be nil.
func refuseCommit(l laketest.Lake, kind error, words string, results []pipeline.Result) {
	l.Helper()
	before := l.Objects("")
	if _, err := l.Commit(l.Context(), slices.Values(results)); err == nil || kind != nil && !errors.Is(err, kind) || !strings.Contains(err.Error(), words) {
		l.Fatalf("got the error %v, want %q with %q", err, kind, words)
	}
	if after := l.Objects(""); !slices.Equal(before, after) {
		l.Fatalf("a failed commit changed the bucket from %v to %v", before, after)
	}
}

func threeFiles(t *testing.T) landing {
	d := newLanding(t)
	for i := range 3 {
		d.put(fmt.Sprint(i, ".jsonl"), fmt.Sprintf(`{"id": %d, "l": [%[1]d]}`, i))
	}
	return d
}

func parquetFiles(l laketest.Lake) []string {
	return slices.DeleteFunc(l.Objects(""), func(name string) bool { return !strings.HasSuffix(name, ".parquet") })
}

func TestCommitRefusesBadResults(t *testing.T) {
	d, l := threeFiles(t), laketest.New(t)
	r := d.resource()
	tasks := plan(l, r, 3)
	good := stage(l, r, tasks...)
	with := func(last pipeline.Result) []pipeline.Result { return append(good[:2:2], last) }
	edited := func(pattern, to string) []pipeline.Result {
		return with(pipeline.Result(regexp.MustCompile(pattern).ReplaceAllString(string(good[2]), to)))
	}
	refuseCommit(l, pipeline.ErrData, "no results", nil)
	refuseCommit(l, pipeline.ErrData, "tasks 1, 3;", good[1:2])
	refuseCommit(l, pipeline.ErrData, "line 3: the result is cut short", with(good[2][:len(good[2])-1]))
	refuseCommit(l, pipeline.ErrData, "is a task", with(pipeline.Result(tasks[2])))
	refuseCommit(l, pipeline.ErrData, "is no result", with("{}"))
	refuseCommit(l, pipeline.ErrData, "another plan", with(stage(l, r, plan(l, r, 3)[2])[0]))
	refuseCommit(l, pipeline.ErrUnsupported, "format 2", edited(`^\{"format":1`, `{"format":2`))
	for _, folder := range []string{"../u/", "/tmp/", "s3://b/", "a=1/../../", "%2E%2E/", "_delta_log/", "_silt/staged/"} {
		refuseCommit(l, pipeline.ErrData, "not a staged file", edited(`"path":"`, `"path":"`+folder))
	}
	refuseCommit(l, pipeline.ErrData, "no child table", edited(`"name":"t__l"`, `"name":"other"`))
	refuseCommit(l, pipeline.ErrData, "not what silt stage printed", edited(`numRecords\\":1`, `numRecords\":9`))
	good[2] = edited(`,"digest":"\w+"\}$`, "}")[2]
	refuseCommit(l, pipeline.ErrData, "another has", edited(`"path":"[^"]*"`, regexp.MustCompile(`"path":"[^"]*"`).FindString(string(good[0]))))

	gone := regexp.MustCompile(`part-[^"]*`).FindString(string(good[1]))
	l.Must(l.Bucket.Delete(t.Context(), "d/t/"+gone))
	refuseCommit(l, nil, "stage task 2 again", good)
	commit(l, append(good, stage(l, r, tasks[1])...))
	l.Want("t", "id", "0 1 2")
}

func TestManyStagedFilesAreFoundByListing(t *testing.T) {
	d, l := newLanding(t), laketest.New(t)
	d.put("a.jsonl", lines(100, func(i int) string { return fmt.Sprintf(`{"id": %d, "p": "a b/%[1]d"}`, i) }))
	r := d.resource(pipeline.PartitionBy("p"))
	tasks := plan(l, r, 1)
	results := stage(l, r, tasks...)
	l.Must(l.Bucket.Delete(t.Context(), parquetFiles(l)[99]))
	refuseCommit(l, nil, "is needed", results)
	if got := commit(l, stage(l, r, tasks...)).Tables[0].Inserted; got != 100 {
		t.Fatalf("got %d rows", got)
	}
}

func TestStageRefusesWhatHasChanged(t *testing.T) {
	d, l := threeFiles(t), laketest.New(t)
	tasks := plan(l, d.resource(), 3)
	refused := func(kind error, words string, r *pipeline.Resource, task pipeline.Task) {
		t.Helper()
		if _, err := l.Stage(t.Context(), r, task); !errors.Is(err, kind) || !strings.Contains(err.Error(), words) {
			t.Fatalf("got the error %v, want %q with %q", err, kind, words)
		}
	}
	refused(pipeline.ErrConfig, "settings", d.resource(pipeline.Replace()), tasks[0])
	refused(pipeline.ErrData, "cut short", d.resource(), tasks[0][:50])
	refused(pipeline.ErrData, "damaged", d.resource(), pipeline.Task(strings.Replace(string(tasks[0]), `/0.jsonl`, `/../0.jsonl`, 1)))
	d.put("0.jsonl", `{"id": 1000}`)
	refused(pipeline.ErrData, "has changed", d.resource(), tasks[0])
	if _, err := l.Plan(t.Context(), pipeline.FromSlice("t", []laketest.Row{{"a": 1}}), 2); !errors.Is(err, pipeline.ErrConfig) {
		t.Fatalf("planning a slice gave %v", err)
	}
}

func TestCommitRefusesAMovedCursor(t *testing.T) {
	for _, hints := range [][]pipeline.Hint{nil, laketest.Upsert("id"), {pipeline.Incremental("id")}} {
		d, l := threeFiles(t), laketest.New(t)
		r := d.resource(hints...)
		results := stage(l, r, plan(l, r, 2)...)
		_, err := l.Run(t.Context(), r)
		l.Must(err)
		refuseCommit(l, pipeline.ErrConflict, "moved the cursor", results)
	}
}

func TestCommitHappensOnce(t *testing.T) {
	for _, hints := range [][]pipeline.Hint{nil, laketest.Upsert("id"), {pipeline.Replace()}, {pipeline.LoadKey("k")}} {
		d, l := threeFiles(t), laketest.New(t)
		r := d.resource(hints...)
		results := stage(l, r, plan(l, r, 3)...)
		var racing errgroup.Group
		for range 4 {
			racing.Go(func() error {
				_, err := l.Commit(t.Context(), slices.Values(results))
				return err
			})
		}
		l.Must(racing.Wait())
		if version := l.Snapshot("t").Version(); version != 0 {
			t.Fatalf("the table is at version %d", version)
		}
		l.Want("t__l", "value", "0 1 2")
		l.Load(`{"id": 9}`, pipeline.Refresh())
		if !commit(l, results).Repeated {
			t.Fatal("the repeat is not reported")
		}
		l.Want("t", "id", "9")
	}
}

func TestAnEmptyReplaceHappensOnce(t *testing.T) {
	d, l := newLanding(t), laketest.New(t)
	d.put("a.jsonl", "")
	r := d.resource(pipeline.Replace())
	for range 3 {
		results := stage(l, r, plan(l, r, 3)...)
		commit(l, results)
		l.Want("t", "id", "")
		l.Load(`{"id": 9}`)
		commit(l, results)
		l.Want("t", "id", "9")
		l.Load("", pipeline.Replace())
	}
}

func TestAnEmptyPlanCanBeRepeatedAfterTheCursorHasMoved(t *testing.T) {
	d, l := threeFiles(t), laketest.New(t)
	r := d.resource(pipeline.Incremental("id"))
	spread(l, r, 2)
	results := stage(l, r, plan(l, r, 2)...)
	commit(l, results)
	d.put("3.jsonl", `{"id": 3}`)
	spread(l, r, 2)
	commit(l, results)
	l.Want("t", "id", "0 1 2 3")
}

func TestCommitSurvivesACrashAtEveryStep(t *testing.T) {
	for _, hints := range [][]pipeline.Hint{nil, laketest.Upsert("id")} {
		r := threeFiles(t).resource(hints...)
		for step, crashed := 0, true; crashed; step++ {
			l := laketest.New(t)
			results := stage(l, r, plan(l, r, 2)...)
			var fired atomic.Bool
			dying := memstore.Intercept(l.Bucket, laketest.Crash.At(int64(step), &fired))
			_, _ = laketest.On(t, dying).Commit(t.Context(), slices.Values(results))
			crashed = fired.Load()
			commit(l, results)
			l.Want("t", "id", "0 1 2")
			l.Want("t__l", "value", "0 1 2")
		}
	}
}

func TestCommitFitsATableThatCameMeanwhile(t *testing.T) {
	d, l := threeFiles(t), laketest.New(t)
	r := d.resource()
	tasks := plan(l, r, 3)
	early := stage(l, r, tasks[:2]...)
	l.Load(`{"id": "x"}`)
	results := append(early, stage(l, r, tasks[2])...)
	_, err := l.Commit(t.Context(), slices.Values(results))
	restage, ok := errors.AsType[*pipeline.RestageError](err)
	if !ok || len(restage.Tasks) != 2 {
		t.Fatalf("got %v, want two tasks back", err)
	}
	commit(l, append(results, stage(l, r, restage.Tasks...)...))
	l.Want("t", "id", "0 1 2 x")
}

func TestVacuumRemovesWhatNoCommitTook(t *testing.T) {
	for _, hints := range [][]pipeline.Hint{nil, laketest.Upsert("id")} {
		d, l := threeFiles(t), laketest.New(t)
		r := d.resource(hints...)
		vacuum := func(after time.Duration, tables ...string) {
			t.Helper()
			for _, table := range tables {
				_, err := l.Table(table).Vacuum(clock.With(t.Context(), func() time.Time { return time.Now().Add(after) }))
				l.Must(err)
			}
		}
		stage(l, r, plan(l, r, 3)...)
		if vacuum(time.Hour, "t"); len(parquetFiles(l)) != 6 {
			t.Fatalf("vacuum left %v of a running plan", parquetFiles(l))
		}
		if vacuum(200*time.Hour, "t"); len(l.Objects("")) > 0 {
			t.Fatalf("vacuum left %v", l.Objects(""))
		}
		spread(l, r, 3)
		vacuum(200*time.Hour, "t", "t__l")
		live := 0
		for _, table := range []string{"t", "t__l"} {
			for _, err := range l.Snapshot(table).Files(t.Context()) {
				l.Must(err)
				live++
			}
		}
		if l.Want("t__l", "value", "0 1 2"); len(parquetFiles(l)) != live {
			t.Fatalf("vacuum left %v, of which %d are live", parquetFiles(l), live)
		}
	}
}

func TestAResultMayBeDecodedAndEncodedOnItsWay(t *testing.T) {
	d, l := newLanding(t), laketest.New(t)
	d.put("a.jsonl", `{"id": 1, "é<&>": "\u2028 \ufffd \ud83d\ude00"}`)
	r := d.resource()
	var fields map[string]any
	decoder := json.NewDecoder(strings.NewReader(string(stage(l, r, plan(l, r, 1)...)[0])))
	decoder.UseNumber()
	l.Must(decoder.Decode(&fields))
	text, err := json.MarshalIndent(fields, "", " ")
	l.Must(err)
	commit(l, []pipeline.Result{pipeline.Result(text)})
	l.Want("t", "id", "1")
}

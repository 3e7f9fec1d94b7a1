package taskfile_test

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/silt/silt/destination"
	"github.com/silt/silt/internal/base/clock"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/testing/laketest"
	"github.com/silt/silt/internal/testing/memstore"
	"github.com/silt/silt/pipeline"
	"github.com/silt/silt/storage"
	"github.com/silt/silt/txlog"
)

const shares = 4

// watched is a bucket that notes which Parquet files are read.
type watched struct {
	storage.Store
	read *sync.Map
}

func watch(bucket storage.Store) watched {
	read := new(sync.Map)
	return watched{memstore.Intercept(bucket, func(operation, name string, do func() error) error {
		if operation == "get" && strings.HasSuffix(name, ".parquet") && !strings.Contains(name, "_delta_log") {
			read.Store(name, true)
		}
		return do()
	}), read}
}

// take returns the files that have been read since the last call.
func (w watched) take() (names []string) {
	for name := range w.read.Range {
		names = append(names, name.(string))
	}
	w.read.Clear()
	return names
}

// allRounds stages the rounds of a merge, and stops short of its commit.
func allRounds(l laketest.Lake, results []pipeline.Result) []pipeline.Result {
	l.Helper()
	unrecorded := laketest.On(l.TB, memstore.Intercept(l.Bucket, func(operation, _ string, do func() error) error {
		if operation == "create" {
			return fs.ErrPermission
		}
		return do()
	}))
	for {
		_, err := unrecorded.CommitInRounds(l.Context(), slices.Values(results), shares)
		next, ok := errors.AsType[*pipeline.RestageError](err)
		if !ok && !errors.Is(err, fs.ErrPermission) {
			l.Fatalf("got %v, want a round or a record", err)
		} else if !ok {
			return results
		}
		results = append(results, l.StageAll(nil, next.Tasks...)...)
	}
}

func finish(l laketest.Lake, results []pipeline.Result) (info pipeline.Load, rounds int) {
	l.Helper()
	for ; ; rounds++ {
		info, next := l.NextRound(results, shares)
		if info != nil {
			return info.Loads[0], rounds
		}
		results = append(results, l.StageAll(nil, next...)...)
	}
}

// upsertInto loads four files of ten rows, and stages an upsert of every fifth row and of two new ones.
func upsertInto(t *testing.T, l laketest.Lake, more string) []pipeline.Result {
	for file := range shares {
		l.Load(lines(10, func(i int) string { return fmt.Sprintf(`{"id":%d,"v":"old"%s}`, file*10+i, more) }))
	}
	d := newLanding(t)
	d.put("1.jsonl", lines(10, func(i int) string { return fmt.Sprintf(`{"id":%d,"v":"new"%s}`, i*5, more) }))
	r := d.resource(laketest.Upsert("id")...)
	return stage(l, r, plan(l, r, 2)...)
}

func wantUpserted(l laketest.Lake, stays func(id int) bool, more ...string) {
	l.Helper()
	for id := range 50 {
		if id%5 == 0 {
			more = append(more, fmt.Sprint(id, ",new"))
		} else if id < 40 && stays(id) {
			more = append(more, fmt.Sprint(id, ",old"))
		}
	}
	l.Same("the table", laketest.Project(l.Rows("t"), "id,v"), more)
	l.WantSound("t")
}

func all(int) bool { return true }

func TestCommitReadsNoRowsAndLeavesNothingStaged(t *testing.T) {
	bucket := watch(memstore.New())
	l := laketest.On(t, bucket)
	results, rounds := upsertInto(t, l, `,"l":[1,2]`), 0
	for ; ; rounds++ {
		bucket.take()
		info, next := l.NextRound(results, shares)
		if read := bucket.take(); read != nil {
			t.Fatalf("commit read %v", read)
		}
		if info != nil {
			break
		}
		results = append(results, l.StageAll(nil, next...)...)
	}
	if wantUpserted(l, all); rounds != 5 || len(l.Rows("t__l")) != 84 {
		t.Errorf("%d rounds left %d children", rounds, len(l.Rows("t__l")))
	}
	if left := slices.DeleteFunc(l.Objects(""), func(name string) bool { return !strings.Contains(name, "/staged/") }); len(left) > 0 {
		t.Errorf("the commit left %v", left)
	}
	if info, _ := l.NextRound(results, shares); !info.Loads[0].Repeated {
		t.Error("a second commit was no repeat")
	}
}

func TestAnotherWriterCostsOnlyWhatItChanged(t *testing.T) {
	for name, c := range map[string]struct {
		change func(laketest.Lake)
		// reads is the number of the table's files that are read again.
		reads int
		stays func(int) bool
		more  []string
	}{
		"an append of other keys":   {func(l laketest.Lake) { l.Load(`{"id":77,"v":"late"}`) }, 0, all, []string{"77,late"}},
		"an append of a merged key": {func(l laketest.Lake) { l.Load(`{"id":45,"v":"late"} {"id":44,"v":"late"}`) }, 1, all, []string{"44,late"}},
		"a new column":              {func(l laketest.Lake) { l.Load(`{"id":77,"v":"late","w":1}`) }, 0, all, []string{"77,late"}},
		"a delete": {func(l laketest.Lake) {
			l.Must(laketest.ErrorOf(l.Table("t").Delete(l.Context(), destination.Where("id in (15, 16)"))))
		}, 1, func(id int) bool { return id != 16 }, nil},
		"a compaction": {func(l laketest.Lake) { l.Must(laketest.ErrorOf(l.Table("t").Compact(l.Context()))) }, 1, all, nil},
		"a constraint": {func(l laketest.Lake) {
			l.Must(laketest.ErrorOf(l.Table("t").Alter(l.Context(), destination.AddConstraint("sign", "id >= 0"))))
		}, 4, all, nil},
	} {
		t.Run(name, func(t *testing.T) {
			bucket := watch(memstore.New())
			l := laketest.On(t, bucket)
			results := allRounds(l, upsertInto(t, l, ""))
			c.change(l)
			bucket.take()
			finish(l, results)
			read := slices.DeleteFunc(bucket.take(), func(name string) bool { return strings.Contains(name, "/staged/") })
			if len(read) != c.reads {
				t.Errorf("%v were read, want %d files", read, c.reads)
			}
			wantUpserted(l, c.stays, c.more...)
		})
	}
}

func TestTheKeyIsRenamedBetweenRounds(t *testing.T) {
	l := laketest.New(t)
	results := upsertInto(t, l, `,"l":[1]`)
	_, next := l.NextRound(results, shares)
	l.Must(laketest.ErrorOf(l.Table("t").Alter(t.Context(), destination.RenameColumn("id", "key"))))
	done, _ := finish(l, append(results, l.StageAll(nil, next...)...))
	if root := done.Tables[0]; root.Updated != 8 || root.Inserted != 2 || l.Snapshot("t").Metadata().Schema.HasField("id") || len(l.Rows("t__l")) != 42 {
		t.Errorf("got %+v", done)
	}
}

func TestWhoeverFinishesTheRecordDoesNotMatchAgain(t *testing.T) {
	for _, dying := range []string{"d/t/_delta_log/", "d/t__l/_delta_log/"} {
		for _, appends := range []bool{false, true} {
			bucket := watch(laketest.Stale(memstore.New()))
			l := laketest.On(t, bucket)
			results := allRounds(l, upsertInto(t, l, `,"l":[1]`))
			_, err := laketest.On(t, memstore.Intercept(bucket, func(operation, name string, do func() error) error {
				if operation == "create" && strings.HasPrefix(name, dying) {
					return fs.ErrPermission
				}
				return do()
			})).CommitInRounds(t.Context(), slices.Values(results), shares)
			if !errors.Is(err, pipeline.ErrCommitUnknown) {
				t.Fatal(err)
			}
			want := []string{}
			if appends {
				// Another engine adds a file again, under another name.
				f := l.LiveFiles("t")[0]
				data, err := storage.ReadAll(t.Context(), bucket, "d/t/"+f.Path)
				l.Must(errors.Join(err, storage.Put(t.Context(), bucket, "d/t/copy.parquet", data)))
				old := f
				f.Path, want = "copy.parquet", []string{"d/t/copy.parquet"}
				l.Must(laketest.ErrorOf(txlog.Open(storage.Sub(bucket, "d/t")).Commit(t.Context(), l.Snapshot("t"), txlog.Transaction{Adds: []txlog.File{f}, Removes: []txlog.File{old}})))
			}
			bucket.take()
			l.Load("")
			l.Same("the files that were read", bucket.take(), want)
			if wantUpserted(l, all); len(l.Rows("t__l")) != 42 {
				t.Errorf("there are %d children", len(l.Rows("t__l")))
			}
		}
	}
}

func TestACommitOfRoundsMayDieAnywhere(t *testing.T) {
	start := memstore.New()
	l := laketest.On(t, start, laketest.Properties(`{"delta.enableDeletionVectors": true, "delta.enableChangeDataFeed": true}`))
	results := allRounds(l, upsertInto(t, l, `,"l":[1]`))
	for n, fired := int64(0), new(atomic.Bool); n == 0 || fired.Swap(false); n += 3 {
		bucket := laketest.Stale(start.Clone(0))
		_, _ = laketest.On(t, memstore.Intercept(bucket, laketest.Crash.At(n, fired))).CommitInRounds(t.Context(), slices.Values(results), shares)
		l := laketest.On(t, bucket)
		if _, rounds := finish(l, results); rounds > 0 || len(l.Rows("t__l")) != 42 {
			t.Fatalf("after request %d, %d more rounds left %d children", n, rounds, len(l.Rows("t__l")))
		}
		wantUpserted(l, all)
	}
}

func TestLostFilesGiveTheirTasksBack(t *testing.T) {
	l := laketest.New(t)
	staged := upsertInto(t, l, "")
	before := l.Objects("")
	results := allRounds(l, staged)
	for _, name := range l.Objects("") {
		if !slices.Contains(before, name) && name[len(name)/2]%2 == 0 {
			l.Must(l.Bucket.Delete(t.Context(), name))
		}
	}
	finish(l, results)
	wantUpserted(l, all)
}

func TestCommitWithoutTasksDoesWhatIsLeft(t *testing.T) {
	l := laketest.New(t)
	results := upsertInto(t, l, "")
	_, next := l.NextRound(results, shares)
	commit(l, append(results, l.StageAll(nil, next[1:]...)...))
	wantUpserted(l, all)
}

func TestVacuumRemovesAbandonedRounds(t *testing.T) {
	l := laketest.New(t, laketest.Properties(`{"delta.enableDeletionVectors": true, "delta.enableChangeDataFeed": true}`))
	allRounds(l, upsertInto(t, l, `,"l":[1]`))
	later := clock.With(t.Context(), func() time.Time { return time.Now().Add(200 * time.Hour) })
	for _, table := range []string{"t", "t__l"} {
		l.Must(laketest.ErrorOf(l.Table(table).Vacuum(later)))
		bookkeeping := regexp.MustCompile(`_delta_log/|_silt/\d`)
		if left := slices.DeleteFunc(l.Objects("d/"+table+"/"), bookkeeping.MatchString); len(left) != shares {
			t.Errorf("vacuum left %v", left)
		}
	}
}

func TestDamagedRoundsAreRefused(t *testing.T) {
	l := laketest.New(t)
	staged := upsertInto(t, l, "")
	_, next := l.NextRound(staged, shares)
	for pattern, to := range map[string]string{`"sum":"\d`: `"sum":"`, `"at":\d+`: `"at":3`, `_silt/staged/`: `../`, `"size":\d+`: `"size":99999999`} {
		task := pipeline.Task(regexp.MustCompile(pattern).ReplaceAllString(string(next[0]), to))
		if _, err := l.Stage(t.Context(), nil, task); !errors.Is(err, pipeline.ErrData) {
			t.Errorf("a task with %s gave %v", to, err)
		}
	}
	results := allRounds(l, staged)
	last := len(results) - 1
	refuseCommit(l, pipeline.ErrData, "is a task", append(staged, pipeline.Result(next[0])))
	refuseCommit(l, pipeline.ErrData, "there is no result for task 1", results[1:])
	refuseCommit(l, pipeline.ErrData, "not a file that it can have written",
		append(results[:last:last], pipeline.Result(strings.ReplaceAll(string(results[last]), `"path":"`, `"path":"../`))))
}

func TestRoundsGiveTheTablesOfOneMachine(t *testing.T) {
	row := func(id int, v string) string {
		return fmt.Sprintf(`{"id":%d,"g":%d,"v":%q,"l":[{"m":[%[1]d]}]}`, id, id/3, v)
	}
	old := lines(12, func(i int) string { return row(i, "old") })
	changed := lines(12, func(i int) string { return row(i+4, []string{"old", "new"}[i%2]) })
	spoilt := strings.Replace(changed, `"g":2`, `"g":"x"`, 1)
	mapped := laketest.Properties(`{"delta.columnMapping.mode": "name", "delta.enableRowTracking": true}`)
	rejecting := []pipeline.Hint{pipeline.Setting("on_bad_row", "reject"), pipeline.Setting("type_hints", `{"g":"bigint"}`), pipeline.PrimaryKey("id")}
	for name, c := range map[string]struct {
		first, next string
		hints       []pipeline.Hint
	}{
		"a new table":            {"", changed + changed, laketest.Upsert("id")},
		"new columns and tables": {`{"id":4}`, changed, laketest.Upsert("id")},
		"the same rows":          {old, old, laketest.Upsert("id")},
		"all but one the same":   {old, strings.Replace(old, "[7]", "[8]", 1), laketest.Upsert("id")},
		"a wider type":           {old, changed, append(laketest.Upsert("id"), pipeline.Setting("type_hints", `{"g":"double"}`))},
		"a mirror with rejects":  {old, spoilt, append(rejecting, pipeline.Merge(pipeline.Mirror))},
		"scd2 with rejects":      {old, spoilt, append(rejecting, pipeline.Merge(pipeline.SCD2))},
		"a refresh":              {old, changed, append(laketest.Upsert("id"), pipeline.Refresh())},
		"clustering":             {old, changed, append(laketest.Upsert("id"), pipeline.ClusterBy("g"))},
	} {
		t.Run(name, func(t *testing.T) {
			one, many := laketest.New(t, mapped), laketest.New(t, mapped)
			var got, want pipeline.Load
			for i, text := range []string{c.first, c.next} {
				d := newLanding(t)
				d.put("rows.jsonl", text)
				r := d.resource(c.hints...)
				if i == 0 && name == "a wider type" {
					r = d.resource(laketest.Upsert("id")...)
				}
				info, err := one.Run(t.Context(), r)
				one.Must(err)
				want = info.Loads[0]
				got, _ = finish(many, stage(many, r, plan(many, r, 3)...))
			}
			for i, w := range want.Tables {
				if g := got.Tables[i]; g.Name != w.Name || g.Inserted != w.Inserted || g.Updated != w.Updated || g.Deleted != w.Deleted {
					t.Errorf("got %+v, want %+v", g, w)
				}
				if strings.HasSuffix(w.Name, "rejects") {
					continue
				}
				many.Same(w.Name, laketest.Project(many.Rows(w.Name), "id,g,v,value"), laketest.Project(one.Rows(w.Name), "id,g,v,value"))
				many.WantSound(w.Name)
			}
		})
	}
}

func TestUpdatedRowsKeepTheirIdentity(t *testing.T) {
	l := laketest.New(t)
	schema, err := deltaschema.Parse(`{"type":"struct","fields":[{"name":"id","type":"long","nullable":true,"metadata":{}},{"name":"n","type":"long","nullable":true,` +
		`"metadata":{"delta.identity.start":10,"delta.identity.step":5,"delta.identity.allowExplicitInsert":false}}]}`)
	l.Must(err)
	l.Must(laketest.ErrorOf(txlog.Open(storage.Sub(l.Bucket, "d/t")).Commit(t.Context(), nil, txlog.Transaction{Metadata: &txlog.Metadata{Schema: schema}})))
	l.Load(`{"id":1} {"id":2} {"id":3}`)
	d := newLanding(t)
	d.put("rows.jsonl", lines(7, func(i int) string { return fmt.Sprintf(`{"id":%d,"v":1}`, []int{7, 2, 8, 8, 3, 9, 6}[i]) }))
	r := d.resource(laketest.Upsert("id")...)
	finish(l, stage(l, r, plan(l, r, 2)...))
	l.Load(`{"id":4}`)
	l.Want("t", "id,n", "1,10 2,15 3,20 7,25 8,30 9,35 6,40 4,45")
}

func TestACutFileGivesItsTaskBack(t *testing.T) {
	l := laketest.New(t, laketest.Properties(`{"delta.enableDeletionVectors": true, "delta.targetFileSize": "1024"}`))
	results := allRounds(l, upsertInto(t, l, ""))
	vectors := slices.DeleteFunc(l.Objects(""), func(name string) bool { return !strings.HasSuffix(name, ".bin") })
	l.Must(storage.Put(t.Context(), l.Bucket, vectors[0], []byte{1}))
	if _, rounds := finish(l, results); rounds != 1 {
		t.Errorf("it took %d more rounds", rounds)
	}
	wantUpserted(l, all)
}

func TestReplaceWhereGoesInRounds(t *testing.T) {
	l, d := laketest.New(t), newLanding(t)
	l.Load(lines(6, func(i int) string { return fmt.Sprintf(`{"id":%d,"l":[%[1]d]}`, i) }))
	d.put("a.jsonl", `{"id":4,"l":[40]}`)
	d.put("b.jsonl", `{"id":7,"l":[70,71]}`)
	r := d.resource(pipeline.Replace(), pipeline.Setting("replace_where", "id >= 3"))
	if _, rounds := finish(l, stage(l, r, plan(l, r, 2)...)); rounds == 0 {
		t.Error("commit did the work itself")
	}
	l.Want("t", "id", "0 1 2 4 7")
	l.Want("t__l", "value", "0 1 2 40 70 71")
}

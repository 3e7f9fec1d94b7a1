package compat

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/silt/silt/destination"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/testing/memstore"
	"github.com/silt/silt/pipeline"
	"github.com/silt/silt/source/delta"
	"github.com/silt/silt/source/files"
	"github.com/silt/silt/storage"
)

// A story has two halves. The first was run by a released version, whose bucket lies in testdata.
// The second is what every later version must make of that bucket. Never edit either; add a story.
type story struct {
	name        string
	first, next func(bucket)
}

// laterStories are in the buckets from format 2 on.
var laterStories = []story{
	{"runs of files, and folded records", func(b bucket) {
		b.landMany(130)
		b.run(files.Resource("many", "stored://landing/many/*.csv", pipeline.LoadKey("first")))
		for range 2 * journal.FoldEvery {
			b.run(ticks())
		}
	}, func(b bucket) {
		b.landMany(131)
		_, err := b.table("many").Restore(b.ctx, destination.AtVersion(3))
		b.must(err)
		source := files.Resource("many", "stored://landing/many/*.csv")
		if !b.run(source.With(pipeline.LoadKey("first"))).Repeated || b.run(source).Tables[0].Inserted != 1 {
			b.Error("the key or the files were forgotten")
		}
		if d, err := b.table("many").Describe(b.ctx); err != nil || len(d.Cursors) != 1 || d.Cursors[0].Value != "3" {
			b.Errorf("the restore left the cursors %v: %v", d.Cursors, err)
		}
	}},
}

// recordStories are the bucket of format 3, which only some records have.
var recordStories = []story{
	{"a delete that died between its tables", func(b bucket) {
		b.run(rows("edited", `{"id":1,"tags":["a"]} {"id":2,"tags":["b"]}`))
		table, err := b.dying("edited").Table(b.ctx, "edited")
		b.must(err)
		if _, err := table.Delete(b.ctx, destination.Where("id = 1")); !errors.Is(err, pipeline.ErrCommitUnknown) {
			b.Fatal(err)
		}
	}, func(b bucket) {
		b.want("edited", "id", "1 2")
		b.run(rows("edited", `{"id":3}`))
		b.want("edited", "id", "2 3")
		b.want("edited__tags", "value", "b")
	}},
	{"a merge in rounds that died between its tables", func(b bucket) {
		if _, err := b.rounds(b.dying("merged"), b.stageUpsert("merged"), -1); !errors.Is(err, pipeline.ErrCommitUnknown) {
			b.Fatal(err)
		}
	}, func(b bucket) {
		b.want("merged", "v", "old old old")
		unread := memstore.Intercept(storage.Local(filepath.Join(b.folder, "bucket")), func(operation, name string, do func() error) error {
			if operation == "get" && strings.Contains(name, "/part-") {
				b.Errorf("%s was matched again", name)
			}
			return do()
		})
		_, err := b.pipeline(pipeline.Store(unread)).Run(b.ctx, rows("merged", ""))
		b.must(err)
		b.wantUpserted("merged")
	}},
	{"a merge between two rounds", func(b bucket) {
		results, _ := b.rounds(b.pipeline(), b.stageUpsert("halfway"), 3)
		text, err := json.Marshal(results)
		b.must(errors.Join(err, os.WriteFile(filepath.Join(b.folder, "results.json"), text, 0o644)))
	}, func(b bucket) {
		var results []pipeline.Result
		text, err := os.ReadFile(filepath.Join(b.folder, "results.json"))
		b.must(errors.Join(err, json.Unmarshal(text, &results)))
		_, err = b.rounds(b.pipeline(), results, -1)
		b.must(err)
		b.wantUpserted("halfway")
	}},
}

// dying cannot commit to the table itself.
func (b bucket) dying(table string) *pipeline.Pipeline {
	return b.pipeline(pipeline.Store(memstore.Intercept(storage.Local(filepath.Join(b.folder, "bucket")), func(operation, name string, do func() error) error {
		if operation == "create" && strings.HasPrefix(name, "d/"+table+"/_delta_log/") {
			return fs.ErrPermission
		}
		return do()
	})))
}

func (b bucket) stageUpsert(table string) []pipeline.Result {
	b.run(rows(table, `{"id":1,"v":"old","tags":["a"]} {"id":2,"v":"old","tags":["b"]} {"id":3,"v":"old","tags":["c"]}`))
	b.land("upsert/1.jsonl", `{"id":2,"v":"new","tags":["d"]}`+"\n"+`{"id":4,"v":"new","tags":["e"]}`)
	source := files.Resource(table, "stored://landing/upsert/*.jsonl", upsert...)
	tasks, err := b.pipeline().Plan(b.ctx, source, 1)
	b.must(err)
	result, err := b.pipeline().Stage(b.ctx, source, tasks[0])
	b.must(err)
	return []pipeline.Result{result}
}

// rounds stages at most that many, or all if that is negative.
func (b bucket) rounds(p *pipeline.Pipeline, results []pipeline.Result, most int) ([]pipeline.Result, error) {
	for ; most != 0; most-- {
		_, err := p.CommitInRounds(b.ctx, slices.Values(results), 2)
		next, ok := errors.AsType[*pipeline.RestageError](err)
		if !ok {
			return results, err
		}
		for _, task := range next.Tasks {
			result, err := p.Stage(b.ctx, nil, task)
			b.must(err)
			results = append(results, result)
		}
	}
	return results, nil
}

func (b bucket) wantUpserted(table string) {
	b.want(table, "v", "new new old old")
	b.want(table+"__tags", "value", "a c d e")
}

var stories = []story{
	{"a cursor with ties, children, deletion vectors and a checkpoint", func(b bucket) {
		b.run(orders(`{"id":1,"at":"2024-05-01T00:00:00Z","items":[{"sku":"a"}]} {"id":2,"at":"2024-05-01T00:00:00Z","items":[{"sku":"b"}]}`))
		b.run(orders(`{"id":2,"at":"2024-05-02T00:00:00Z","items":[{"sku":"c"}]}`))
		b.run(orders(`{"id":3,"at":"2024-06-01T00:00:00Z","items":[{"sku":"d"}]}`))
	}, func(b bucket) {
		b.want("orders", "id", "1 2 3")
		b.run(orders(`{"id":9,"at":"2024-05-03T00:00:00Z"} {"id":3,"at":"2024-06-01T00:00:00Z","items":[{"sku":"d"}]}
			{"id":4,"at":"2024-06-01T00:00:00Z"} {"id":1,"at":"2024-07-01T00:00:00Z","items":[{"sku":"e"}]}`))
		b.want("orders", "at_month", "2024-05 2024-06 2024-06 2024-07")
		b.want("orders__items", "sku", "c d e")
		_, err := b.table("orders").Restore(b.ctx, destination.AtVersion(0))
		b.must(err)
		b.want("orders__items", "sku", "a b")
	}},
	{"files that were loaded", func(b bucket) {
		b.land("1.csv", "n\n1\n")
		b.run(files.Resource("landed", "stored://landing/*.csv"))
	}, func(b bucket) {
		b.land("1.csv", "n\n1\n")
		b.land("2.csv", "n\n2\n")
		b.run(files.Resource("landed", "stored://landing/*.csv"))
		b.want("landed", "n", "1 2")
	}},
	{"a load key", func(b bucket) {
		b.run(rows("keyed", `{"n":1}`, pipeline.LoadKey("monday")))
	}, func(b bucket) {
		b.run(rows("keyed", `{"n":1}`, pipeline.LoadKey("monday")))
		b.run(rows("keyed", `{"n":2}`, pipeline.LoadKey("tuesday")))
		b.want("keyed", "n", "1 2")
	}},
	{"a resource's own state", func(b bucket) { b.run(pages()) }, func(b bucket) {
		b.run(pages())
		b.want("pages", "page", "1 2")
	}},
	{"a merge that died between its tables", func(b bucket) {
		b.run(rows("died", `{"id":1,"v":"old","tags":["a"]}`, upsert...))
		dying := memstore.Intercept(storage.Local(filepath.Join(b.folder, "bucket")), func(operation, name string, do func() error) error {
			if operation == "create" && strings.HasPrefix(name, "d/died/_delta_log/") {
				return errors.New("the machine is gone")
			}
			return do()
		})
		// The deadline cuts the retries short.
		ctx, cancel := context.WithTimeout(b.ctx, 3*time.Second)
		defer cancel()
		_, err := b.pipeline(pipeline.Store(dying)).Run(ctx, rows("died", `{"id":1,"v":"new","tags":["b"]}`, upsert...))
		if !errors.Is(err, pipeline.ErrCommitUnknown) {
			b.Fatal(err)
		}
	}, func(b bucket) {
		b.want("died", "v", "old")
		b.run(rows("died", `{"id":2,"v":"other"}`, upsert...))
		b.want("died", "v", "new other")
		b.want("died__tags", "value", "b")
	}},
	{"a change feed", func(b bucket) {
		b.run(rows("leader", `{"id":1,"v":"old"} {"id":2,"v":"old"}`, upsert...))
		b.run(follower())
	}, func(b bucket) {
		b.run(rows("leader", `{"id":2,"v":"new"}`, upsert...))
		if table := b.run(follower()).Tables[0]; table.Updated != 1 || table.Inserted+table.Deleted != 0 {
			b.Errorf("the replica got %+v", table)
		}
		b.want("follower", "v", "new old")
	}},
	{"an export", func(b bucket) {
		b.run(rows("users", `{"id":1} {"id":2}`, pipeline.PrimaryKey("id"), pipeline.Export("acme", 0)))
	}, func(b bucket) {
		b.run(rows("users", `{"id":2} {"id":3}`, pipeline.PrimaryKey("id"), pipeline.Export("acme", 0)))
		b.want("stored://bucket/acme/deltalake/data/users", "change_type", "create delete read")
	}},
	{"native files", func(b bucket) { b.run(plain()) }, func(b bucket) {
		if !b.run(plain()).Repeated {
			b.Error("the load key was forgotten")
		}
	}},
	{"tasks that were staged, and not committed", func(b bucket) {
		b.land("1.jsonl", `{"n":1,"tags":["a"]}`)
		b.land("2.jsonl", `{"n":2,"tags":["b"]}`)
		source := files.Resource("spread", "stored://landing/*.jsonl")
		tasks, err := b.pipeline().Plan(b.ctx, source, 2)
		b.must(err)
		result, err := b.pipeline().Stage(b.ctx, source, tasks[0])
		b.must(errors.Join(err, os.WriteFile(filepath.Join(b.folder, "result.json"), []byte(result), 0o644),
			os.WriteFile(filepath.Join(b.folder, "task.json"), []byte(tasks[1]), 0o644)))
	}, func(b bucket) {
		b.land("1.jsonl", `{"n":1,"tags":["a"]}`)
		b.land("2.jsonl", `{"n":2,"tags":["b"]}`)
		early, err := os.ReadFile(filepath.Join(b.folder, "result.json"))
		b.must(err)
		task, err := os.ReadFile(filepath.Join(b.folder, "task.json"))
		b.must(err)
		late, err := b.pipeline().Stage(b.ctx, files.Resource("spread", "stored://landing/*.jsonl"), pipeline.Task(task))
		b.must(err)
		_, err = b.pipeline().Commit(b.ctx, slices.Values([]pipeline.Result{pipeline.Result(early), late}))
		b.must(err)
		b.want("spread__tags", "value", "a b")
	}},
}

var upsert = []pipeline.Hint{pipeline.Merge(pipeline.Upsert), pipeline.PrimaryKey("id")}

func rows(name, text string, hints ...pipeline.Hint) *pipeline.Resource {
	var objects []json.RawMessage
	for object := range strings.FieldsSeq(text) {
		objects = append(objects, json.RawMessage(object))
	}
	return pipeline.FromSlice(name, objects, hints...)
}

func orders(text string) *pipeline.Resource {
	return rows("orders", text, upsert...).With(pipeline.Incremental("at"), pipeline.PartitionBy("month(at)"))
}

func follower() *pipeline.Resource {
	return delta.Resource("follower", "stored://bucket", "d.leader", upsert...).With(pipeline.Setting("change_feed", "true"))
}

func plain() *pipeline.Resource {
	return rows("plain", `{"n":1}`, pipeline.Setting("table_format", "native"), pipeline.LoadKey("once"))
}

func pages() *pipeline.Resource {
	return pipeline.NewResource("pages", func(_ context.Context, state *pipeline.State) iter.Seq2[map[string]int, error] {
		return func(yield func(map[string]int, error) bool) {
			var page int
			_, err := state.Get("page", &page)
			yield(map[string]int{"page": page + 1}, errors.Join(err, state.Set("page", page+1)))
		}
	})
}

// ticks moves a value of the table "many", and has no rows.
func ticks() *pipeline.Resource {
	return pipeline.NewResource("ticks", func(_ context.Context, state *pipeline.State) iter.Seq2[map[string]int, error] {
		return func(yield func(map[string]int, error) bool) {
			var tick int
			_, err := state.Get("tick", &tick)
			if err = errors.Join(err, state.Set("tick", tick+1)); err != nil {
				yield(nil, err)
			}
		}
	}, pipeline.TableName("many"))
}

func storiesOf(folder string) []story {
	switch filepath.Base(folder) {
	case "format-1":
		return stories
	case "format-2":
		return slices.Concat(stories, laterStories)
	case "format-3":
		return recordStories
	}
	return slices.Concat(stories, laterStories, recordStories)
}

func TestWhatWasStoredOpensAndGoesOn(t *testing.T) {
	own := filepath.Join("testdata", fmt.Sprintf("format-%d", max(journal.Format, journal.RecordFormat)))
	if _, err := os.Stat(own); err != nil {
		if os.Getenv("SILT_RECORD_API") == "" {
			t.Fatalf("%v; write it by running this test with SILT_RECORD_API=1", err)
		}
		for _, s := range storiesOf(own) {
			s.first(openBucket(t, own, 0))
		}
		// A story lands its files again, so they need not be kept.
		if err := os.RemoveAll(filepath.Join(own, "landing")); err != nil {
			t.Fatal(err)
		}
	}
	versions, err := filepath.Glob("testdata/format-*")
	if err != nil {
		t.Fatal(err)
	}
	for _, stored := range versions {
		for _, s := range storiesOf(stored) {
			t.Run(filepath.Base(stored)+"/"+s.name, func(t *testing.T) {
				b := openBucket(t, t.TempDir(), time.Hour)
				b.must(os.CopyFS(b.folder, os.DirFS(stored)))
				s.next(b)
				tables, err := b.pipeline().Tables(b.ctx)
				b.must(err)
				for name, table := range tables {
					if result, err := table.Verify(b.ctx); err != nil || len(result.Problems) > 0 {
						t.Errorf("%s: %v %v", name, result.Problems, err)
					}
				}
			})
		}
	}
}

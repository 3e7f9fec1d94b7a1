package stream_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/internal/load/stream"
	"github.com/silt/silt/internal/testing/laketest"
	"github.com/silt/silt/pipeline"
	"github.com/silt/silt/source"
)

// replicator sends one transaction, with changes as JSON for each of its tables. Only "keyed" has a key.
type replicator struct {
	changes  map[string][]string
	durable  *int64
	failures *[]string
}

func (replicator) Tables(context.Context, *extract.Env) ([]string, error) {
	return nil, errors.ErrUnsupported
}

func (replicator) ReadTable(context.Context, string, *extract.Request, *normalize.Normalizer) error {
	return errors.ErrUnsupported
}

func (replicator) Describe(_ context.Context, _ source.Settings, table string) (source.Description, error) {
	if table == "keyed" {
		return source.Description{PrimaryKey: []string{"id"}, Changes: true}, nil
	}
	return source.Description{Changes: true}, nil
}

var changeSchema = arrow.NewSchema([]arrow.Field{
	{Name: "id", Type: arrow.PrimitiveTypes.Int64, Nullable: true}, {Name: "A", Type: arrow.BinaryTypes.String, Nullable: true},
	{Name: "b", Type: arrow.PrimitiveTypes.Int64, Nullable: true}, {Name: "_silt_deleted", Type: arrow.FixedWidthTypes.Boolean, Nullable: true},
	{Name: normalize.ColumnUnchanged, Type: arrow.BinaryTypes.String, Nullable: true},
}, nil)

func (r replicator) Read(ctx context.Context, _ source.Positions, out source.Sink) error {
	replica, names, standings := stream.ReplicaOf(out), []string{"bare", "keyed"}, map[string]stream.Standing{}
	for name, opened := range replica.Open(ctx, names) {
		standings[name] = opened.Standing
	}
	if err := replica.Join(ctx, replica.Head(), standings, names); err != nil {
		return err
	}
	for name, changes := range r.changes {
		schema := changeSchema
		if name == "bare" {
			schema = arrow.NewSchema(schema.Fields()[:4], nil)
		}
		for piece := range slices.Chunk(changes, 7) {
			rows, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader("["+strings.Join(piece, ",")+"]"))
			if err := errors.Join(err, replica.Send(name, name, rows, nil)); err != nil {
				return err
			}
		}
	}
	err := errors.Join(out.Checkpoint(source.Position{Offset: replica.Head().Offset + 10}), replica.Sync(ctx))
	*r.durable, *r.failures = replica.Durable(), slices.Sorted(maps.Keys(replica.Failures()))
	return err
}

func replicate(l laketest.Lake, changes map[string][]string) (durable int64, failures []string) {
	l.Helper()
	_, err := l.Run(l.Context(), pipeline.FromReader("r", replicator{changes, &durable, &failures}))
	l.Must(err)
	return durable, failures
}

func leaving(moved bool, names ...string) string {
	mark, _ := (*normalize.Shaping)(nil).Unchanged(names, nil, moved)
	return fmt.Sprintf(`"_silt_unchanged":"%s"`, strings.NewReplacer("\x1e", `\u001e`, "\x1f", `\u001f`).Replace(mark))
}

func TestPartialUpdatesAndRetractionsFollowAModel(t *testing.T) {
	type row struct{ a, b int }
	rng, l := rand.New(rand.NewPCG(1, 2)), laketest.New(t)
	keyed, bare := map[int]row{}, []int{}
	for range 12 {
		changes := map[string][]string{}
		add := func(table, format string, args ...any) {
			changes[table] = append(changes[table], fmt.Sprintf("{"+format+"}", args...))
		}
		for range 30 {
			id, to, n := rng.IntN(8), rng.IntN(8), rng.IntN(1000)
			old, exists := keyed[id]
			_, taken := keyed[to]
			switch kind := rng.IntN(5); {
			case !exists || kind == 0:
				keyed[id] = row{n, n + 1}
				add("keyed", `"id":%d,"A":"%d","b":%d`, id, n, n+1)
			case kind == 1:
				keyed[id] = row{old.a, n}
				add("keyed", `"id":%d,"b":%d,%s`, id, n, leaving(false, "A"))
			case kind == 2:
				keyed[id] = row{n, old.b}
				add("keyed", `"id":%d,"A":"%d",%s`, id, n, leaving(false, "b"))
			default:
				delete(keyed, id)
				if add("keyed", `"id":%d,"_silt_deleted":true`, id); kind == 3 && !taken {
					keyed[to] = old
					add("keyed", `"id":%d,%s`, to, leaving(true, "A", "b"))
				}
			}
			if at := slices.Index(bare, id); at >= 0 && n%2 == 0 {
				bare = slices.Delete(bare, at, at+1)
				add("bare", `"id":%d,"_silt_deleted":true`, id)
			} else {
				bare = append(bare, id)
				add("bare", `"id":%d`, id)
			}
		}
		if _, failures := replicate(l, changes); failures != nil {
			t.Fatal(failures)
		}
		var want []string
		for id, r := range keyed {
			want = append(want, fmt.Sprintf("%d,%d,%d", id, r.a, r.b))
		}
		slices.Sort(want)
		l.Want("keyed", "id,a,b", strings.Join(want, " "))
		l.Want("bare", "id", strings.Trim(fmt.Sprint(slices.Sorted(slices.Values(bare))), "[]"))
	}
}

func TestAFailedTableHoldsTheSourceAndNotTheOthers(t *testing.T) {
	for bad, change := range map[string]string{"keyed": `{"id":9,` + leaving(false, "A") + "}", "bare": `{"id":9,"_silt_deleted":true}`} {
		l := laketest.New(t)
		replicate(l, map[string][]string{"keyed": {`{"id":1}`}, "bare": {`{"id":1}`}})
		for attempt := 1; attempt <= stream.MostFailures; attempt++ {
			changes := map[string][]string{"keyed": {`{"id":2}`}, "bare": {`{"id":2}`}}
			changes[bad] = append(changes[bad], change)
			durable, failures := replicate(l, changes)
			if held := durable == 10; held == (attempt == stream.MostFailures) || !slices.Equal(failures, []string{bad}) {
				t.Errorf("%s, attempt %d: durable up to %d, with the failures %q", bad, attempt, durable, failures)
			}
		}
		if l.Want(bad, "id", "1"); len(l.Rows("keyed"))+len(l.Rows("bare")) < 3 {
			t.Errorf("%s has held the other table up", bad)
		}
	}
}

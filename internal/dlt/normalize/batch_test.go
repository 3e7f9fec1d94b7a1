package normalize

import (
	"context"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/columns"
)

func batchOf(columns, rows string) arrow.RecordBatch {
	schema, _ := having(strings.Fields(columns)...).Existing("", "")
	b, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(rows))
	if err != nil {
		panic(err)
	}
	return b
}

func typed(withIDs bool, columns, rows string) Input {
	return func(ctx context.Context, n *Normalizer) error {
		b := batchOf(columns, rows)
		defer b.Release()
		return n.AddBatch(ctx, "source", b, withIDs)
	}
}

func TestTypedBatches(t *testing.T) {
	input := typed(false, "userId:long b:text", `[{"userId":1,"b":"x"},{"userId":300}]`)
	check(t, []example{
		{name: "new table", input: input, want: `t(user_id:long b:string) 1,"x" | 300,`},
		{name: "existing table", opts: having("USERID:int"), input: input, want: `t(USERID:integer b:string) 1,"x" | 300,`},
		{name: "widened", opts: having("user_id:byte"), input: input, want: `t(user_id:long b:string) 1,"x" | 300,`},
		{name: "misfit", opts: under(having("user_id:byte"), Contract{DataType: Freeze}), input: input, fails: fault.ErrSchema, want: `source: column "user_id": the value 300`},
		{name: "misfit discarded", opts: under(having("user_id:byte"), Contract{DataType: DiscardRow}), input: input, want: `t(user_id:byte b:string) 1,"x"`},
		{name: "frozen", opts: under(having("user_id:long"), Contract{Columns: Freeze}), input: input, fails: fault.ErrSchema, want: `"b"`},
		{name: "new column discarded", opts: under(having("user_id:long"), Contract{Columns: DiscardRow}), input: input, want: `t(user_id:long) 300`},
		{name: "null key", opts: Options{Keys: []string{"b"}}, input: input, fails: fault.ErrData, want: `"b"`},
		{name: "collision", input: typed(false, "aB:long a_b:long", `[{"aB":1,"a_b":2}]`), fails: fault.ErrData, want: `"aB" and "a_b"`},
	})
	for want, o := range map[int]Options{2: {}, 3: having("_dlt_id:text")} {
		if got := mustLoad(t, o, input).rows["t"][0]; len(got) != want {
			t.Errorf("%v, want %d columns", got, want)
		}
	}
}

func TestUnchangedColumnsAreNotCopied(t *testing.T) {
	b, same := batchOf("a:long", `[{"a":1}]`), false
	n := New(t.Context(), Options{Table: "t"}, func(c Chunk) error {
		same = c.Root.Column(0) == b.Column(0) && c.Root.NumCols() == 3
		return nil
	})
	if err := n.AddBatch(t.Context(), "source", b, true); err != nil {
		t.Fatal(err)
	}
	if _, err := n.Close(); err != nil || !same {
		t.Error(same, err)
	}
}

func TestTypedInputThatNoEngineCouldRead(t *testing.T) {
	wrapped := func(a arrow.Array, levels int) Input {
		for range levels {
			a, _ = array.NewStructArray([]arrow.Array{a}, []string{"a"})
		}
		schema := arrow.NewSchema([]arrow.Field{{Name: "a", Type: a.DataType(), Nullable: true}}, nil)
		return func(ctx context.Context, n *Normalizer) error {
			return n.AddBatch(ctx, "source", array.NewRecordBatch(schema, []arrow.Array{a}, 1), false)
		}
	}
	broken := columns.Text("\xff", 1)
	check(t, []example{
		{name: "not UTF-8", input: wrapped(broken, 0), fails: fault.ErrData, want: "not valid UTF-8"},
		{name: "not UTF-8 inside", input: wrapped(broken, 2), fails: fault.ErrData, want: "not valid UTF-8"},
		{name: "hinted", opts: hinted("a", "binary"), input: wrapped(broken, 0), want: `t(a:binary) "/w=="`},
		{name: "only nulls", input: wrapped(array.NewNull(1), 0), fails: fault.ErrData, want: "type_hints"},
		{name: "only nulls, later", opts: having("a:long"), input: wrapped(array.NewNull(1), 0), want: `t(a:long) `},
		{name: "only discarded", opts: under(having("b:long"), Contract{Columns: DiscardValue}), input: wrapped(columns.Text("x", 1), 0), fails: fault.ErrData, want: "no column is left"},
		{name: "too deep", input: wrapped(columns.Text("x", 1), 201), fails: fault.ErrData, want: "limit of 200 levels"},
	})
}

package normalize

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/internal/base/fault"
)

func TestDeparturesFromDlt(t *testing.T) {
	check(t, []example{
		{name: "integers and fractions", input: jsonText(`{"a":1}{"a":1.5}`), want: `t(a:double) 1.0 | 1.5`},
		{name: "every script", input: jsonText(`{"Größe":1,"名前":2,"住所":3}`), want: `t(größe:long 名前:long 住所:long) 1,2,3`},
		{name: "dlt's spelling", opts: having("gr_e:long"), input: jsonText(`{"Größe":1}`), want: `t(gr_e:long) 1`},
		{name: "dlt's spelling of two keys", opts: having("x:long"), input: jsonText(`{"名前":2}{"住所":3}`), want: `t(名前:long 住所:long) 2, | ,3`},
		{name: "dlt's spelling is taken", opts: having("x:long"), input: jsonText(`{"名前":2,"x":3}`), want: `t(名前:long x:long) 2,3`},
		{name: "collision", input: jsonText(`{"userId":1,"user_id":2}`), fails: fault.ErrData, want: `"userId" and "user_id"`},
		{name: "harmless collision", input: jsonText(`{"userId":1,"user_id":1}{"user_id":2,"userId":null}{"userId":3}`), want: `t(user_id:long) 1 | 2 | 3`},
		{name: "collision of lists", input: jsonText(`{"aB":[1],"a_b":[2]}`), fails: fault.ErrData, want: `"aB" and "a_b"`},
		{name: "text that is no plain number", input: jsonText(`{"a":1}{"a":"007"}{"a":"0x1f"}{"a":"1_0"}`), want: `t(a:long a__v_text:string) 1, | ,"007" | ,"0x1f" | ,"1_0"`},
		{name: "a number is no bool or time", opts: having("b:bool", "at:timestamp"), input: jsonText(`{"b":5,"at":5}`), want: `t(b__v_bigint:long at__v_bigint:long) 5,5`},
		{name: "past 2^53", input: jsonText(`{"a":0.5}{"a":9007199254740993}`), want: `t(a:double a__v_bigint:long) 0.5, | ,9007199254740993`},
		{name: "true as text", input: jsonText(`{"a":"x"}{"a":true}`), want: `t(a:string) "x" | "true"`},
		{name: "past 64 bits", input: jsonText(`{"a":18446744073709551616,"b":1}{"b":-9223372036854775809}`), want: `t(a:string b:long b__v_text:string) "18446744073709551616",1, | ,,"-9223372036854775809"`},
		{name: "too many digits", input: jsonText(`{"a":0.12345678901234567890123,"b":1e999}`), want: `t(a:string b:string) "0.12345678901234567890123","1e999"`},
	})
}

func TestReport(t *testing.T) {
	l := mustLoad(t, Options{}, jsonText(`{"at":"2026-01-01T00:00:00.1234567Z","n":1}{"at":"2026-01-01T00:00:00.123456000Z","n":"x"}`))
	if l.report.CutTimestamps != 1 || l.report.Variants["t"]["n__v_text"] != 1 {
		t.Errorf("%+v", l.report)
	}
}

func TestOnlyTheFirstRowsWidenAColumn(t *testing.T) {
	for _, memory := range []int64{4 << 20, 256 << 20} {
		for before, want := range map[int]string{windowRows - 1: "t(a:double)", windowRows: "t(a:long a__v_double:double)"} {
			l := mustLoad(t, Options{Memory: budget.Fixed(memory)}, jsonText(strings.Repeat("{\"a\":1}\n", before)+`{"a":1.5}`))
			if !strings.HasPrefix(l.String(), want) {
				t.Errorf("after %d rows: %.50s", before, l)
			}
		}
	}
}

func TestExistingTablesAndHints(t *testing.T) {
	field := func(name string, t arrow.DataType) arrow.Field {
		return arrow.Field{Name: name, Type: t, Nullable: true}
	}
	nested := havingFields(field("s", arrow.StructOf(field("A", bigintType), field("l", arrow.ListOf(textType)))), field("m", arrow.MapOf(textType, doubleType)))
	check(t, []example{
		{name: "narrow types", opts: having("i:int", "f:float", "d:decimal(5,2)", "day:date", "at:timestamp_ntz", "b:binary"),
			input: jsonText(`{"i":"7","f":0.1,"d":1.5,"day":"2026-02-28","at":"2026-01-01 10:00","b":"aGk="}`),
			want:  `t(i:integer f:float d:decimal(5,2) day:date at:timestamp_ntz b:binary) 7,0.1,1.50,"2026-02-28","2026-01-01T10:00:00","aGk="`},
		{name: "too narrow", opts: having("i:int", "d:decimal(5,2)", "day:date"), input: jsonText(`{"i":2147483648,"d":1.555,"day":"2026-02-30"}`),
			want: `t(i:long d:decimal(6,3) day__v_text:string) 2147483648,1.555,"2026-02-30"`},
		{name: "spelling", opts: having("UserID:long", "ORDERNO:long", "First Name:text"), input: jsonText(`{"user_id":1,"orderNo":2,"firstName":"a"}`),
			want: `t(UserID:long ORDERNO:long First Name:string) 1,2,"a"`},
		{name: "nested", opts: nested, input: jsonText(`{"s":{"a":1,"l":["x",null]},"m":{"k":1}}{"s":{"l":["y"],"z":2}}{"s":{"A":3}}`),
			want: `t(s:struct<A:long,l:array<string>,z:long> m:map<string,double>) {"A":1,"l":["x",null],"z":null},{"k":1.0} | {"A":null,"l":["y"],"z":2}, | {"A":3,"l":null,"z":null},`},
		{name: "a variant column as input", input: jsonText(`{"a__v_text":1}{"a":2}{"a":"x"}`), want: `t(a__v_text:string a:long) "1", | ,2 | "x",`},
		{name: "json hint", opts: hinted("a", "json"), input: jsonText(`{"a":{"k": [1, "\u00e9"]}}{"a":"x"}{"a":1}`), want: `t(a:string) "{\"k\":[1,\"é\"]}" | "\"x\"" | "1"`},
		{name: "always null", opts: hinted("a", "date"), input: jsonText(`{"b":1}`), want: `t(b:long a:date) 1,`},
		{name: "misfit", opts: hinted("a", "bigint"), input: jsonText("{\"a\":1}\n{\"a\":\"x\"}"), fails: fault.ErrSchema, want: `f.json: line 2, column 6: the value "x" does not fit the column "a"`},
		{name: "time", opts: hinted("a", "time"), input: jsonText(`{"a":"10:00:00"}{"a":"25:00"}`), fails: fault.ErrSchema, want: `"25:00"`},
		{name: "null key", opts: Options{PrimaryKey: []string{"id"}}, input: jsonText("{\"id\":1}\n{\"id\":null}"), fails: fault.ErrData, want: `line 2, column 1: the key column "id"`},
		{name: "missing key", opts: Options{Keys: []string{"id"}, IDs: KeyIDs}, input: jsonText(`{"a":1}`), fails: fault.ErrData, want: `"id"`},
		{name: "key of another type", opts: Options{Keys: []string{"id"}}, input: jsonText(`{"id":1}{"id":"x"}`), fails: fault.ErrSchema, want: `"x"`},
		{name: "not null", opts: Options{Columns: map[string]Hint{"a": {NotNull: true}}}, input: jsonText(`{"a":1}{}`), fails: fault.ErrSchema, want: "not nullable"},
	})
}

func TestContracts(t *testing.T) {
	old := having("a:long")
	old.RootIDs = true
	newColumn, newType, newTable := jsonText(`{"a":1,"b":2,"l":[1]}{"a":2,"b":null,"l":[2]}`), jsonText(`{"a":"x"}{"a":2}`), jsonText(`{"a":1,"l":[1,2]}`)
	check(t, []example{
		{name: "columns frozen", opts: under(old, Contract{Columns: Freeze}), input: newColumn, fails: fault.ErrSchema, want: `no column "b"`},
		{name: "columns discard rows", opts: under(old, Contract{Columns: DiscardRow}), input: newColumn, want: `t(a:long) 2; t__l(value:long) 2`},
		{name: "columns discard values", opts: under(old, Contract{Columns: DiscardValue}), input: newColumn, want: `t(a:long) 1 | 2; t__l(value:long) 1 | 2`},
		{name: "a new table gets columns", opts: under(Options{}, Contract{Columns: Freeze}), input: jsonText(`{"a":1}{"b":2}`), want: `t(a:long b:long) 1, | ,2`},
		{name: "types frozen", opts: under(old, Contract{DataType: Freeze}), input: newType, fails: fault.ErrSchema, want: `"x"`},
		{name: "types discard rows", opts: under(old, Contract{DataType: DiscardRow}), input: newType, want: `t(a:long) 2`},
		{name: "types discard values", opts: under(old, Contract{DataType: DiscardValue}), input: newType, want: `t(a:long)  | 2`},
		{name: "tables frozen", opts: under(old, Contract{Tables: Freeze}), input: newTable, fails: fault.ErrSchema, want: "t__l"},
		{name: "root frozen", opts: under(Options{}, Contract{Tables: Freeze}), input: newTable, fails: fault.ErrSchema, want: "table t does not"},
		{name: "tables discarded", opts: under(old, Contract{Tables: DiscardRow}), input: newTable, want: `t(a:long) 1`},
	})
	r := mustLoad(t, under(old, Contract{Columns: DiscardValue, DataType: DiscardRow}), jsonText(`{"a":"x","b":1}{"a":1,"b":1,"c":1}`)).report
	if r.DiscardedRows != 1 || r.DiscardedValues != 2 {
		t.Errorf("%+v", r)
	}
}

func TestIDs(t *testing.T) {
	first := func(o Options, input Input) string { return mustLoad(t, o, input).rows["t"][0][ColumnID] }
	byKey := Options{IDs: KeyIDs, PrimaryKey: []string{"id"}}
	for _, input := range []Input{jsonText(`{"ID":1}`), csvText("id,a\n1,x", CSVOptions{}), goRows(struct{ ID int }{1}), typed(true, "id:long", `[{"id":1}]`)} {
		if got := first(byKey, input); got != `"z5jIxXIbUnmbKw"` {
			t.Errorf("key id %s", got)
		}
	}
	byRow := Options{IDs: RowIDs}
	id := first(byRow, jsonText(`{"b":[1.50],"a":"\u00e9","_dlt_load_id":"x"}`))
	if id != first(byRow, goRows(map[string]any{"a": "é", "b": []float64{1.5}})) || id == first(byRow, jsonText(`{"b":[2],"a":"é"}`)) {
		t.Error("a row's hash must follow its content, and only that")
	}
	if got := first(byRow, csvText("id\n1", CSVOptions{})); got != `"z5jIxXIbUnmbKw"` {
		t.Errorf("row id %s", got)
	}
	rows := mustLoad(t, Options{}, jsonText(`{"_dlt_id":"own","l":[1]}{}{}`)).rows
	if rows["t__l"][0][ColumnParentID] != `"own"` || len(rows["t"][1][ColumnID]) != idChars+2 || rows["t"][1][ColumnID] == rows["t"][2][ColumnID] {
		t.Errorf("%v", rows)
	}
}

func TestLimits(t *testing.T) {
	keys := func(n int, value string) Input {
		var b strings.Builder
		for i := range n {
			fmt.Fprintf(&b, "{\"k%d\":%s}\n", i, value)
		}
		return jsonText(b.String())
	}
	long, small := strings.Repeat("x", minRowLimit+100), Options{Memory: budget.Fixed(1 << 20)}
	check(t, []example{
		{name: "depth", input: jsonText(strings.Repeat(`{"a":`, 5000)), fails: fault.ErrData, want: "nest deeper"},
		{name: "depth of lists", input: jsonText(`{"a":` + strings.Repeat(`[`, 5000)), fails: fault.ErrData, want: "nest deeper"},
		{name: "columns", input: keys(maxColumns+1, "1"), fails: fault.ErrData, want: "10000 columns"},
		{name: "tables", input: keys(maxChildTables+1, "[1]"), fails: fault.ErrData, want: "1000 child tables"},
		{name: "key", input: jsonText(`{"` + long[:5000] + `":1}`), fails: fault.ErrData, want: "4096 bytes"},
		{name: "JSON row", opts: small, input: jsonText("{}\n{\"a\":\"" + long + `"}`), fails: fault.ErrData, want: "line 2, column 1: a row is longer"},
		{name: "CSV row", opts: small, input: csvText("a,b\nx,\""+long, CSVOptions{}), fails: fault.ErrData, want: "line 2, column 1: a row is longer"},
		{name: "Go row", opts: small, input: goRows(struct{ A string }{long}), fails: fault.ErrData, want: "row 1"},
		{name: "items", opts: small, input: jsonText(`{"a":[` + strings.Repeat("0,", 1<<20) + `0]}`), fails: fault.ErrData, want: "list items"},
	})
	for table := range mustLoad(t, Options{}, jsonText(`{"../../x":[1],"`+strings.Repeat("é", 300)+`":[[1]]}`)).rows {
		if len(table) > 255 || strings.ContainsAny(table, `./\`) {
			t.Errorf("%q is no safe folder name", table)
		}
	}
}

func TestParseTypeRefuses(t *testing.T) {
	for _, name := range []string{"", "txt", "decimal(39,0)", "decimal(2,3)", "decimal(5", "text(5)"} {
		if _, err := ParseType(name); !errors.Is(err, fault.ErrConfig) {
			t.Errorf("%q: %v", name, err)
		}
	}
}

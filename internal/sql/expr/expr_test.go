package expr

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/deltaschema"
)

// sample has one row of values and one of nulls.
var sample = func() arrow.RecordBatch {
	var fields []arrow.Field
	for name, t := range map[string]arrow.DataType{
		"i": intType, "big": longType, "x": doubleType, "d": decimalType(10, 2), "s": textType, "day": dateType, "ts": timestampType,
		"a b": boolType, "st": arrow.StructOf(arrow.Field{Name: "In", Type: intType, Nullable: true}),
		"list": arrow.ListOf(intType), "m": arrow.MapOf(textType, intType),
	} {
		fields = append(fields, arrow.Field{Name: name, Type: t, Nullable: true})
	}
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, arrow.NewSchema(fields, nil), strings.NewReader(`[
		{"i":7,"big":"9007199254740993","x":1.5,"d":"12.35","s":"héllo wörld","day":"2024-01-31","ts":"1969-12-31T23:58:59.5Z",
		 "a b":true,"st":{"In":4},"list":[1,null,3],"m":[{"key":"k","value":9}]}, {}]`))
	if err != nil {
		panic(err)
	}
	return batch
}()

func evaluate(text string) (arrow.Array, error) {
	e, err := Parse(text)
	if err != nil {
		return nil, err
	}
	b, err := e.Bind(sample.Schema())
	if err != nil {
		return nil, err
	}
	b.MayMatch(func([]string) Span { return Span{} })
	b.MayMatch(func([]string) Span { return Span{AllNull: true} })
	return b.Eval(sample)
}

// Each case is an expression, its type, and its results for the two rows.
var evaluations = [][2]string{
	{"i + 1 * 2", "integer 9 null"}, {"i / 2", "double 3.5 null"}, {"i / 0", "double null null"}, {"-i % 4", "integer -3 null"},
	{"i div 2", "long 3 null"}, {"pmod(-i, 4)", "integer 1 null"}, {"~i & 12 | 1", "integer 9 null"}, {"i + 1L", "long 8 null"},
	{"big = 9007199254740992", "boolean false null"}, {"big > 9007199254740992.5", "boolean true null"}, {"big = '9007199254740993'", "boolean true null"},
	{"0.1 + 0.2 = 0.3", "boolean true true"}, {"d * 2", "decimal(12,2) 24.70 null"}, {"d / 3", "decimal(14,6) 4.116667 null"},
	{"d + i", "decimal(13,2) 19.35 null"}, {"d + x", "double 13.85 null"}, {"round(d, 1)", "decimal(10,1) 12.4 null"},
	{"round(-x)", "double -2.0 null"}, {"round(1250, -2)", "integer 1300 1300"}, {"floor(-d)", "decimal(9,0) -13 null"}, {"ceil(x)", "long 2 null"},
	{"abs(-d)", "decimal(10,2) 12.35 null"}, {"ln(0)", "double null null"}, {"1e7", "double 1.0E7 1.0E7"},
	{"double('nan') > double('inf')", "boolean true true"}, {"double('nan') = double('nan')", "boolean true true"},
	{"i > 1 AND false", "boolean false false"}, {"i < 1 OR true", "boolean true true"}, {"NOT i = 7 OR i > 9", "boolean false null"},
	{"i IN (1, 7)", "boolean true null"}, {"i NOT IN (1, NULL)", "boolean null null"}, {"7 IN (1, i)", "boolean true null"},
	{"i NOT BETWEEN 1 AND 7", "boolean false null"}, {"i <=> NULL", "boolean false true"}, {"i IS DISTINCT FROM 7", "boolean false true"},
	{"`a b` IS NOT TRUE", "boolean false true"}, {"I is not null -- note", "boolean true false"},
	{"CASE i WHEN 7 THEN 1.5 ELSE 2 END", "decimal(11,1) 1.5 2.0"}, {"CASE WHEN i < 5 THEN i * 2147483647 END", "integer null null"},
	{"coalesce(NULL, i, 3L)", "long 7 3"}, {"nullif(i, 7)", "integer null null"}, {"greatest(i, 2)", "integer 7 2"},
	{"s LIKE 'h_llo%'", "boolean true null"}, {`'a%' LIKE 'a\%'`, "boolean true true"}, {"'ab' LIKE 'a!%' ESCAPE '!'", "boolean false false"},
	{"s ILIKE 'HÉ%'", "boolean true null"}, {`s RLIKE '\\s'`, "boolean true null"}, {"regexp_replace(s, '(l+)', '$1x')", "string héllxo wörlxd null"},
	{"substring(s, 2, 3)", "string éll null"}, {"substring(s FROM -3)", "string rld null"}, {"substr('abc', -5, 3)", "string a a"}, {"right(s, 0)", "string  null"},
	{"length(s)", "integer 11 null"}, {"upper('ß')", "string SS SS"}, {"s || i", "string héllo wörld7 null"}, {"concat_ws('-', i, 'x')", "string 7-x x"},
	{"trim(LEADING 'x' FROM 'xax')", "string ax ax"}, {"lpad(i, 4, 'ab')", "string aba7 null"}, {"position('w' IN s)", "integer 7 null"},
	{"split_part(s, ' ', -1)", "string wörld null"}, {`'it''s' "\n" = 'it\'s\u000a'`, "boolean true true"}, {"crc32('a')", "long 3904355907 3904355907"},
	{"CAST(d AS INT)", "integer 12 null"}, {"CAST(s AS INT)", "integer null null"}, {"try_cast(big AS INT)", "integer null null"},
	{"x::decimal(2,0)", "decimal(2,0) 2 null"}, {"CAST(ts AS DATE)", "date 1969-12-31 null"}, {"CAST(ts AS BIGINT)", "long -61 null"},
	{"year(day) * 100 + month(day)", "integer 202401 null"}, {"hour(ts)", "integer 23 null"}, {"extract(second FROM ts)", "decimal(8,6) 59.500000 null"},
	{"dayofweek(day)", "integer 4 null"}, {"date_format(ts, \"yyyy-MM-dd'T'HH.SS\")", "string 1969-12-31T23.50 null"},
	{"date_trunc('HOUR', ts)", "timestamp 1969-12-31 23:00:00 null"}, {"trunc(day, 'week')", "date 2024-01-29 null"},
	{"day + INTERVAL 1 MONTH", "date 2024-02-29 null"}, {"day - INTERVAL '1 hour'", "timestamp 2024-01-30 23:00:00 null"}, {"day + 1", "date 2024-02-01 null"},
	{"datediff(day, '2024-1-1')", "integer 30 null"}, {"day >= '2024-01-31' AND ts < DATE '1970-01-01'", "boolean true null"},
	{"TIMESTAMP '2020-01-01T00:00:00-01:30'", "timestamp 2020-01-01 01:30:00 2020-01-01 01:30:00"}, {"make_date(2023, 2, 29)", "date null null"},
	{"current_date > day", "boolean true null"}, {"st.`in`", "integer 4 null"}, {"coalesce(NULL, st).`In`", "integer 4 null"}, {"list[2] + element_at(list, 1)", "integer 4 null"},
	{"m['k']", "integer 9 null"}, {"size(list)", "integer 3 -1"}, {"array_contains(list, 5L)", "boolean null null"}, {"NULL", "void null null"},
}

func TestEval(t *testing.T) {
	for _, c := range evaluations {
		a, err := evaluate(c[0])
		if err != nil {
			t.Errorf("%s: %v", c[0], err)
			continue
		}
		got := deltaschema.TypeName(a.DataType())
		for row := range a.Len() {
			if v := valueAt(a, row); v.null {
				got += " null"
			} else {
				got += " " + formatValue(v, a.DataType())
			}
		}
		if got != c[1] {
			t.Errorf("%s: got %s, want %s", c[0], got, c[1])
		}
	}
}

func TestNestedResult(t *testing.T) {
	got, err := evaluate("if(i > 0, list, NULL)")
	if err != nil || !array.Equal(got, columns.Named(sample, "list")) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	for kind, mentions := range map[error]map[string]string{
		fault.ErrUnsupported: {"soundex(s)": "soundex", "i IN (SELECT 1)": "subquery", "sum(i) OVER ()": "window", "date_format(ts, 'ww')": "ww",
			"CAST(i AS ARRAY)": "array", "list = list": "array<integer>", strings.Repeat("(", 999): "nested", "to_date(s, 'y')": "to_date",
			strings.Repeat("(", 40) + "`a b`" + strings.Repeat(" BETWEEN false AND true)", 40): "too large"},
		fault.ErrConfig: {"": "the end", "i i": "character 3", "'a": "not closed", "nope": "nope", "st.out": "out", "day = 'soon'": "soon", "i AND true": "integer", "day = 1": "date"},
		fault.ErrData:   {"i * 2147483647": "integer", "big * big": "long", "CAST(d AS DECIMAL(2,1))": "decimal(2,1)", "repeat(s, 2147483647)": "longer"},
	} {
		for text, mention := range mentions {
			if _, err := evaluate(text); !errors.Is(err, kind) || !strings.Contains(err.Error(), mention) {
				t.Errorf("%s: got %v, want %v that mentions %s", text, err, kind, mention)
			}
		}
	}
}

func TestColumns(t *testing.T) {
	e, _ := Parse("a + year(`b c`) > A.x")
	if got := e.Columns(); !slices.Equal(got, []string{"a", "b c"}) {
		t.Error(got)
	}
}

func randomCondition(r *rand.Rand, depth int) string {
	if depth > 0 && r.IntN(3) > 0 {
		a, b := randomCondition(r, depth-1), randomCondition(r, depth-1)
		return fmt.Sprintf([]string{"(%s AND %s)", "(%s OR %s)", "NOT (%s AND %s)", "((%s) IS NULL OR %s)", "((%s) = (%s))"}[r.IntN(5)], a, b)
	}
	forms := []string{"n = %d", "n <> %d", "n < %d.5", "%d <= n", "n IN (%d, 4, NULL)", "n NOT IN (%d)", "n <=> %d", "n + 1 > %d",
		"n BETWEEN 2 AND %d", "coalesce(n, %d) = 3", "CAST(n AS DOUBLE) > %d", "s LIKE '%d%%'", "s NOT LIKE '%d_'", "s > '%d'"}
	return fmt.Sprintf(forms[r.IntN(len(forms))], r.IntN(8))
}

func TestSkippingNeverLosesARow(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	schema := arrow.NewSchema([]arrow.Field{{Name: "n", Type: longType}, {Name: "s", Type: textType}}, nil)
	skipped, proven := 0, 0
	for range 4000 {
		lo, nulls := r.Int64N(8), r.IntN(3)
		hi := lo + r.Int64N(2)
		picks := [][]int32{{0, 1}, {0, 1, -1}, {-1}}[nulls]
		texts, _ := build(textType, 2, func(row int) value { return value{s: fmt.Sprint([]int64{lo, hi}[row], "x")} })
		both := array.NewRecordBatch(schema, []arrow.Array{columns.Of(longType, []int64{lo, hi}), texts}, 2)
		text := randomCondition(r, 2)
		e, _ := Parse(text)
		b, err := e.BindCondition(schema)
		if err != nil {
			t.Fatal(err)
		}
		spans := func(path []string) Span {
			a := columns.Named(both, path[0])
			return Span{array.NewSlice(a, 0, 1), array.NewSlice(a, 1, 2), nulls == 0, nulls == 2, nulls == 0 && lo == hi}
		}
		rows, err := b.Matches(columns.TakeBatch(both, picks))
		if b.MustMatch(spans) {
			if proven++; len(rows) != len(picks) {
				t.Fatalf("%s takes all of %d to %d with rows %v, and matches %v", text, lo, hi, picks, rows)
			}
		}
		if b.MayMatch(spans) {
			continue
		}
		if skipped++; len(rows) > 0 || err != nil {
			t.Fatalf("%s skips %d to %d with rows %v: %v", text, lo, hi, picks, err)
		}
	}
	if skipped < 1000 || proven < 500 {
		t.Errorf("only %d were skipped, and %d taken whole", skipped, proven)
	}
}

func FuzzExpression(f *testing.F) {
	for _, c := range evaluations {
		f.Add(c[0])
	}
	f.Fuzz(func(t *testing.T, text string) {
		if a, err := evaluate(text); err == nil && a.Len() != 2 {
			t.Fatalf("%d rows", a.Len())
		}
	})
}

// Every function meets every pair of types, which random text would seldom reach.
func TestNoCallPanics(t *testing.T) {
	var operands []*syntax
	for _, text := range []string{"i", "big", "x", "d", "s", "day", "ts", "`a b`", "st", "list", "m", "NULL", "-1", "'year'", "X'00'"} {
		e, _ := Parse(text)
		operands = append(operands, e.root)
	}
	for name, fn := range functions {
		for i, x := range operands {
			for j, y := range operands {
				args := []*syntax{x, y, operands[(i+j)%len(operands)]}
				for n := fn.least; n <= min(fn.most, 3); n++ {
					if b, err := (&Expr{name, call(name, args[:n]...)}).Bind(sample.Schema()); err == nil {
						if a, err := b.Eval(sample); err == nil && !arrow.TypeEqual(a.DataType(), b.Type()) {
							t.Fatalf("%s gave %s for %s", name, a.DataType(), b.Type())
						}
					}
				}
			}
		}
	}
}

package normalize

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/silt/silt/internal/base/budget"
)

func TestCSVBadRowsSpoilOnlyThemselves(t *testing.T) {
	good := func(n int) string { return strings.Repeat("1;\"é\";1.234,5\n", n) }
	for _, bad := range []string{
		"2;x\n", "this;is;a;bad;row\n", "2;\"a\"b;1.5\n", "2;\"open;1.5\n", "2;\"12\" nail\";1\n", "2;\xff;1\n", "2;\"cut\n",
		"2;\"one\n3;like a row;4\nsaid \"hi\" there\";5\n", "2;\"one\ntwo\"x;5\n", "\x00\x00\n",
	} {
		for _, n := range []int{1, 9_000} {
			t.Run(fmt.Sprintf("%q/%d", bad, n), func(t *testing.T) {
				text := "Title\nid;s;n\n" + good(n) + bad + good(n) + bad + good(n) + "4;\"cu"
				rows := mustLoad(t, Options{Reject: true, Memory: budget.Fixed(1)}, plainCSV(text)).rows["t"]
				if len(rows) != 3*n || slices.ContainsFunc(rows, func(row map[string]string) bool { return row["n"] != "1234.5" }) {
					t.Errorf("%d rows, the first %v", len(rows), rows[:min(3, len(rows))])
				}
			})
		}
	}
	wantLoad(t, Options{Reject: true}, `t(a:long b:string) 2,"y"`, "leaves a quote open", plainCSV("a,b\n1,\"x\n2,y\n"))
}

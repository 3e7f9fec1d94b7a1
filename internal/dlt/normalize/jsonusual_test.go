package normalize

import (
	"fmt"
	"strings"
	"testing"

	"github.com/silt/silt/internal/base/jsonscan"
)

// describeParse parses each line of text on one tape, and lists all that came of it.
func describeParse(t *testing.T, text string, marked bool) string {
	s := &schema{opts: &Options{MaxNesting: -1}, tables: map[string]*table{}}
	root, err := s.table("t", "")
	if err != nil {
		t.Fatal(err)
	}
	tp := newTape(s, root, minRowLimit)
	tp.buf, tp.keepsNulls = []byte(text), len(text)%3 == 0
	if marked {
		tp.markJSON(&segment{to: len(text)})
		defer tp.unmark()
	}
	var out strings.Builder
	at := 0
	for line := range strings.Lines(text) {
		if line[0] == '{' {
			end, err := tp.jsonObject(tp.buf, at, tp.root, int32(len(tp.spans)), 1)
			tp.spans = append(tp.spans, span{})
			if syntax, ok := err.(*jsonscan.Error); ok { //nolint:errorlint // The scanner's errors are not wrapped.
				end = syntax.Offset
			}
			fmt.Fprintln(&out, end, err, tp.repeated)
		}
		at += len(line)
	}
	for _, n := range tp.used {
		fmt.Fprintln(&out, n, n.cells)
	}
	for _, null := range tp.nulls {
		fmt.Fprintln(&out, null.node, null.row)
	}
	return out.String()
}

func FuzzMarksChangeNoCell(f *testing.F) {
	const first = `{"a":1,"a_key_of_14_ch":2,"a_key_longer_than_the_head":"x","b":{"c":true},"l":[{"d":1.5}]}`
	for value := range strings.SplitSeq(`0 -0 01 - -x 1. 1.5 -12.25 1e5 1.5E-3 .5 +1 12345678 1234567890123456 12345678901234567 `+
		`0.1234567890123456 0.12345678901234567 -Infinity NaN true false truee fals falsx trux tru null nul nullx "" "é" "\n" "\x" "\ud800" `+
		"\"\t\" \"\xff\" \"open {} [] [1] 1,\"a\":2", " ") {
		for _, space := range []string{"", " ", "  "} {
			f.Add(first, strings.NewReplacer(":1,", ":"+space+value+","+space, "true", value+space, `"x"`, value).Replace(first))
		}
	}
	f.Add(first, `{"a":1,"a_key_of_14_ch" :2,"a_key_longer_than_the_heat":"x",}`)
	f.Fuzz(func(t *testing.T, first, second string) {
		text := strings.Repeat(first+"\n", 3) + strings.Repeat(second+"\n", 3) + strings.Repeat(" ", usualReach)
		if got, want := describeParse(t, text, true), describeParse(t, text, false); got != want {
			t.Fatalf("with marks:\n%s\nwithout:\n%s", got, want)
		}
	})
}

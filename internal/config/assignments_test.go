package config

import (
	"maps"
	"strings"
	"testing"
)

func TestAssignments(t *testing.T) {
	t.Setenv("R__SET", `{"Old": "env"}`)
	t.Setenv("R__SET__E", "upper")
	s := Section{[]layer{{fromEnv: true, path: []string{"r"}}, {origin: "config.toml", tree: Tree{"set": Tree{"e": "lower", "Old": "file"}}}}, new(error)}
	got := s.Over(Tree{"set": `a:b=concat(x, ')'),c='1,2' = y`}).Assignments("set")
	if want := map[string]string{"E": "upper", "e": "lower", "Old": "env", "a:b": "concat(x, ')')", "c": "'1,2' = y"}; !maps.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func FuzzSplitOutsideQuotes(f *testing.F) {
	f.Add(`a=f(1,'\''),b=2`)
	f.Fuzz(func(t *testing.T, text string) {
		bare := func(s string) string { return strings.Join(strings.Fields(strings.ReplaceAll(s, ",", " ")), " ") }
		if items := splitOutsideQuotes(text); bare(strings.Join(items, ",")) != bare(text) {
			t.Errorf("%q became %q", text, items)
		}
	})
}

package restapi

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/silt/silt/internal/base/jsonscan"
)

const sample = `{"a": {"b-c": [{"d": 1}, {"d": 2}]}, "@odata.nextLink": "x"}`

func TestPaths(t *testing.T) {
	for text, want := range map[string]string{
		"a.b-c[*].d": "[1 2]", "$.a.'b-c'[-1].d": "[2]", "['@odata.nextLink']": `["x"]`, "a.*.[0].d": "[1]",
		"$..d": "[1 2]", "a['b-c'][?@.d > 1].d": "[2]", "a.e": "[]",
	} {
		p, err := parsePath(text)
		if err != nil {
			t.Fatal(text, err)
		}
		if found, _ := p.find(value(sample)); fmt.Sprintf("%s", found) != want {
			t.Errorf("%s: %s, want %s", text, found, want)
		}
	}
}

func TestLinks(t *testing.T) {
	header := http.Header{"Link": {`</a?x=1,2>; title="<b>"; rel="prev"`, `</b;c>; REL="last next", </d>; rel=first`}}
	for relation, want := range map[string]string{"prev": "/a?x=1,2", "next": "/b;c", "first": "/d", "up": ""} {
		if got := linkOf(header, relation); got != want {
			t.Errorf("%s: %q, want %q", relation, got, want)
		}
	}
}

func FuzzPath(f *testing.F) {
	f.Add("a.b-c[*].d", sample)
	f.Add("$..d[-1]", "[[]]")
	f.Fuzz(func(t *testing.T, text, document string) {
		p, err := parsePath(text)
		document = strings.TrimSpace(document)
		o, problem := outlineOf([]byte(document))
		if (problem == nil) != jsonscan.Valid([]byte(document)) {
			t.Fatalf("the outline's verdict is %v", problem)
		}
		if err != nil || problem != nil {
			return
		}
		found, _ := o.find(p)
		rows, _ := detectRows(value(document)).find(value(document))
		for _, v := range append(found, rows...) {
			if !jsonscan.Valid(v) {
				t.Errorf("found %q", v)
			}
		}
		detectPaginator(http.Header{"Link": {text}}, value(document))
	})
}

func FuzzTemplate(f *testing.F) {
	f.Add(`a{b}}{{"`)
	f.Fuzz(func(t *testing.T, text string) {
		if !json.Valid(quote(text)) || !jsonscan.Valid(quote(text)) {
			return
		}
		get := lookup(func(string) (value, error) { return quote(text), nil })
		_, _ = get.fill(text) // It must not panic.
		doubled := strings.NewReplacer("{", "{{", "}", "}}").Replace(text)
		if got, err := get.fill(doubled + "{x}"); err != nil || got != text+text {
			t.Errorf("got %q, %v", got, err)
		}
	})
}

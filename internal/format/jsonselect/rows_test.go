package jsonselect

import (
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/jsonscan"
)

func selected(selector string, r io.Reader) (string, error) {
	p, err := Parse(selector)
	if err != nil {
		return "", err
	}
	rows := p.Rows(r)
	defer func() { _ = rows.Close() }()
	text, err := io.ReadAll(rows)
	return string(text), err
}

func TestSelectors(t *testing.T) {
	const doc = `{"meta":{"data":[0],"s":"]\"}"},"d\u0061ta":[{"a":"]"},{"a":2}],"a b":{"x":1},"none":[],
		"pages":[{"items":[{"n":1}]},{"other":null},{"items":[{"n":2}]}]}`
	const data = `[{"a":"]"},{"a":2}]`
	for selector, want := range map[string]string{
		"data": data, "$.data": data, "$.data[*]": data, "$['a b']": `{"x":1}`, "data[1]": `{"a":2}`, "data[:1]": `{"a":"]"}`,
		"$.pages[*].items[*]": `[{"n":1}] [{"n":2}]`, "pages[2].items": `[{"n":2}]`, "none": "[]", "none[*].items": "",
	} {
		got, err := selected(selector, iotest.OneByteReader(strings.NewReader(doc+"\n"+doc)))
		if err != nil || strings.Join(strings.Fields(got), " ") != strings.TrimSpace(want+" "+want) || len(got) != 2*len(doc)+1 {
			t.Errorf("%s: got %q, %v", selector, got, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		selector, text, want string
		kind                 error
	}{
		{"data", `{"data":[]}` + "\n" + `{"error":1,"meta":{}}`, `line 2: $ has the keys "error", "meta"`, fault.ErrData},
		{"a.b", `{"a":{"c":1},"z":2}`, `$["a"] has the keys "c"`, fault.ErrData},
		{"data", `[{"data":[]}]`, "[*]", fault.ErrData},
		{"data", `{"data":null}`, "an object or a list", fault.ErrData},
		{"data", `{"data":[{"a":1}`, "cut short", fault.ErrData},
		{"data", `{"data":[{"a":1}],"next":"x`, "cut short", fault.ErrData},
		{"data", "{\"data\":[],\n\"n\":tru}", "line 2, column 5", fault.ErrData},
		{"data", `{"data":[],}`, "a key", fault.ErrData},
		{"data", `{"m":` + strings.Repeat("[", 300), "nest deeper", fault.ErrData},
		{"data", `{"` + strings.Repeat("k", 1<<20), "limit", fault.ErrData},
		{"$..data", "", "cannot be followed", fault.ErrConfig},
		{"data[?@.a]", "", "cannot be followed", fault.ErrConfig},
		{"data[-1]", "", "cannot be followed", fault.ErrConfig},
		{"a b", "", "$['a key']", fault.ErrConfig},
	} {
		if _, err := selected(c.selector, strings.NewReader(c.text)); !errors.Is(err, c.kind) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s in %.40s: %v", c.selector, c.text, err)
		}
	}
}

func TestLargeEnvelopesKeepLinesAndLoseTheirBulk(t *testing.T) {
	long := `"` + strings.Repeat(`é\ud83d\ude00\\x`, 300_000) + `"`
	rows := "[" + strings.Repeat(`{"a":"é\"]"},`, 100_000) + `{"a":` + long + "}]"
	got, err := selected("data", strings.NewReader(`{"blob":`+long+",\n\n\"data\":"+rows+"}"))
	before, _, found := strings.Cut(got, rows)
	if err != nil || !found || strings.Count(before, "\n") != 2 || len(before) > 2*mostPadding {
		t.Errorf("found %t after %d bytes, %v", found, len(before), err)
	}
}

func FuzzRows(f *testing.F) {
	f.Add(`{"m":[1,{"x":"\""}],"data":[{"a":1}]}`, "$.*[0]")
	f.Fuzz(func(t *testing.T, text, selector string) {
		_, _ = selected(selector, strings.NewReader(text))
		doc := `{"m":` + text + `,"data":[{}]}`
		_, err := selected("data", strings.NewReader(doc))
		if valid := jsonscan.Valid([]byte(doc)); valid && json.Valid([]byte(text)) && err != nil && len(text) < longestToken ||
			!valid && err == nil && !strings.ContainsAny(text, `}`) && !strings.Contains(text, "data") {
			t.Errorf("valid: %t, error: %v", valid, err)
		}
	})
}

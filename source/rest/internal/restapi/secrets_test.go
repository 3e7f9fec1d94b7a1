package restapi

import (
	"encoding/json"
	"html"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestASecretIsHiddenAsItWasTypedInAURL(t *testing.T) {
	for _, typed := range []string{"SEKRET/ab+cd==", "SEKRET%2fab", "SEKRET%2Bab%20c"} {
		query, err := url.ParseQuery("api_key=" + typed)
		var known secrets
		if known.addQuery(query); err != nil || known.scrub("/x?k="+typed+"&p=1") != "/x?k=***&p=1" {
			t.Errorf("%s gave %s, %v", typed, known.scrub(typed), err)
		}
	}
}

func FuzzASecretIsHiddenInEachSpelling(f *testing.F) {
	for _, seed := range []string{"abc/d+e==", `é"<&>\😀`, "a b%20c", "\xff\x00abc", "start" + strings.Repeat("long/", 2000)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var known secrets
		if known.add(text); len(text) < 4 {
			return
		}
		spellings := []string{text, url.QueryEscape(text), url.PathEscape(text)}
		if utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl) {
			quoted, _ := json.Marshal(text)
			spellings = append(spellings, html.EscapeString(text), string(quoted[1:len(quoted)-1]), strings.ReplaceAll(text, "/", `\/`))
		}
		for _, spelling := range spellings {
			if !known.within(spelling) {
				t.Errorf("%s is not hidden as %s", strconv.Quote(text), spelling)
			}
		}
	})
}

package restapi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/theory/jsonpath"

	"github.com/silt/silt/internal/base/jsonscan"
)

// value is checked JSON. It is nil where there is none.
type value = json.RawMessage

func isNull(v value) bool   { return len(v) == 0 || v[0] == 'n' }
func isText(v value) bool   { return jsonscan.At(v, 0) == '"' }
func isObject(v value) bool { return jsonscan.At(v, 0) == '{' }
func isList(v value) bool   { return jsonscan.At(v, 0) == '[' }
func quote(s string) value  { return jsonscan.Quote(nil, s) }

// isBlank reports null, false, and a text, list or object with nothing in it.
func isBlank(v value) bool {
	return isNull(v) || v[0] == 'f' || string(v) == `""` || (isList(v) || isObject(v)) && jsonscan.Space(v, 1) == len(v)-1
}

func textOf(v value) string {
	if isText(v) {
		return string(jsonscan.Unquote(v))
	}
	return string(v)
}

func member(object value, name string) value {
	if isObject(object) {
		for key, v := range jsonscan.Members(object) {
			if string(key) == name {
				return v
			}
		}
	}
	return nil
}

func encode(v any) value {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	if encoder.Encode(v) != nil {
		return nil
	}
	return bytes.TrimSpace(b.Bytes())
}

func decode(v value) (decoded any) {
	decoder := json.NewDecoder(bytes.NewReader(v))
	decoder.UseNumber()
	if decoder.Decode(&decoded) != nil {
		return nil
	}
	return decoded
}

// path is a JSONPath. Keys, indexes and * are followed in the bytes, and anything else by the library.
type path struct {
	text    string
	steps   []step
	general *jsonpath.Path
}

type step struct {
	key          string
	index        int
	isIndex, all bool
}

var stepPattern = regexp.MustCompile(`^(?:\.(\*)|\.?\[(\*)\]|\.?\[(-?\d{1,9})\]|\.'([^'\\]*)'|\."([^"\\]*)"|\.?\['([^'\\]*)'\]|\.?\["([^"\\]*)"\]|\.([^.\[\]'"*()?,|\s]+))`)

func parsePath(text string) (*path, error) {
	p, query := &path{text: text}, strings.TrimPrefix(strings.TrimSpace(text), "$")
	if query != "" && query[0] != '.' && query[0] != '[' {
		query = "." + strings.TrimSpace(text)
	}
	for rest := query; rest != ""; {
		m := stepPattern.FindStringSubmatch(rest)
		if m == nil {
			var err error
			if p.general, err = jsonpath.Parse("$" + query); err != nil {
				return nil, errors.New("it is not a JSONPath; write one such as data.items, or ['a.b'] for a key with punctuation")
			}
			p.steps = nil
			break
		}
		index, _ := strconv.Atoi(m[3]) // The pattern has checked it.
		p.steps = append(p.steps, step{key: strings.Join(m[4:], ""), index: index, isIndex: m[3] != "", all: m[1]+m[2] != ""})
		rest = rest[len(m[0]):]
	}
	return p, nil
}

func pathOf(keys ...string) *path {
	p := &path{}
	for _, key := range keys {
		if p.steps = append(p.steps, step{key: key}); key == "" || strings.ContainsAny(key, `$.[]'"*()?,| `) {
			p.text += "[" + string(quote(key)) + "]"
		} else {
			p.text += "." + key
		}
	}
	p.text = cmp.Or(strings.TrimPrefix(p.text, "."), "$")
	return p
}

// top returns the key with which a path starts, or "".
func (p *path) top() string {
	if len(p.steps) == 0 {
		return ""
	}
	return p.steps[0].key
}

// keys returns the steps of a path that has nothing but keys, or else nil.
func (p *path) keys() (keys []string) {
	for _, s := range p.steps {
		if s.all || s.isIndex {
			return nil
		}
		keys = append(keys, s.key)
	}
	return keys
}

// find returns the matches. lacks says that a key on the way is not there, as against a list that is empty.
func (p *path) find(document value) (found []value, lacks bool) {
	if p.general != nil {
		for _, v := range p.general.Select(decode(document)) {
			found = append(found, encode(v))
		}
		return found, false
	}
	found = []value{document}
	for _, s := range p.steps {
		var next []value
		for _, v := range found {
			next = s.follow(next, v)
		}
		if found = next; len(found) == 0 {
			return nil, !s.all && !s.isIndex
		}
	}
	return found, false
}

func (s step) follow(found []value, v value) []value {
	if !s.all && !s.isIndex {
		if inner := member(v, s.key); inner != nil {
			return append(found, inner)
		}
		return found
	}
	var items []value
	if isList(v) || s.all && isObject(v) {
		for _, item := range jsonscan.Members(v) {
			items = append(items, item)
		}
	}
	switch {
	case s.all:
		return append(found, items...)
	case s.index >= 0 && s.index < len(items):
		return append(found, items[s.index])
	case s.index < 0 && -s.index <= len(items):
		return append(found, items[len(items)+s.index])
	}
	return found
}

func (p *path) first(document value) value {
	if len(p.steps) == 1 && p.steps[0].key != "" {
		return member(document, p.steps[0].key)
	}
	if found, _ := p.find(document); len(found) > 0 {
		return found[0]
	}
	return nil
}

// outline has the members of a document that is an object, so that no look-up has to pass over its rows again.
type outline struct {
	document value
	members  map[string]value
}

// outlineOf also checks the document.
func outlineOf(document []byte) (outline, error) {
	o := outline{document: document}
	if isObject(document) {
		o.members = map[string]value{}
		for i := 0; jsonscan.At(document, i) == ',' || i == 0; {
			i = jsonscan.Space(document, i+1)
			colon, problem := jsonscan.Skip(document, i, 1)
			if problem != nil || !isText(document[i:]) {
				break
			}
			key := textOf(document[i:colon])
			if colon = jsonscan.Space(document, colon); jsonscan.At(document, colon) != ':' {
				break
			}
			start := jsonscan.Space(document, colon+1)
			end, problem := jsonscan.Skip(document, start, 1)
			if problem != nil {
				break
			}
			o.members[key] = document[start:end]
			if i = jsonscan.Space(document, end); i == len(document)-1 && document[i] == '}' {
				return o, nil
			}
		}
	}
	// Anything else is left to the scanner, which has the words for a fault.
	if end, problem := jsonscan.Skip(document, 0, 0); problem != nil {
		return o, fmt.Errorf("at byte %d: %w", problem.Offset, problem)
	} else if end < len(document) {
		return o, fmt.Errorf("more follows at byte %d", end)
	}
	return o, nil
}

func (o outline) find(p *path) (found []value, lacks bool) {
	if o.members == nil || len(p.steps) == 0 || p.steps[0].all || p.steps[0].isIndex {
		return p.find(o.document)
	}
	inner, has := o.members[p.steps[0].key]
	if !has {
		return nil, true
	}
	return (&path{steps: p.steps[1:]}).find(inner)
}

func (o outline) first(p *path) value {
	if found, _ := o.find(p); len(found) > 0 {
		return found[0]
	}
	return nil
}

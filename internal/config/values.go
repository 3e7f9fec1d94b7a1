package config

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/silt/silt/internal/base/units"
)

func (s Section) get(key string) (any, bool) {
	for _, l := range s.layers {
		if value, ok := l.get(key); ok {
			return value, true
		}
	}
	return nil, false
}

// Has reports that a key is set.
func (s Section) Has(key string) bool {
	_, ok := s.get(key)
	return ok
}

func asText(value any) (string, bool) {
	switch value := value.(type) {
	case string:
		return value, true
	case json.Number:
		return value.String(), true
	case bool:
		return strconv.FormatBool(value), true
	case int64:
		return strconv.FormatInt(value, 10), true
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64), true
	case time.Time:
		// The TOML parser marks a date, and a time without a zone, by the name of their location.
		switch value.Location().String() {
		case "date-local":
			return value.Format(time.DateOnly), true
		case "datetime-local":
			return value.Format("2006-01-02T15:04:05.999999999"), true
		}
		return value.Format(time.RFC3339Nano), true
	}
	return "", false
}

// String returns a single value as text, or "".
func (s Section) String(key string) string {
	value, found := s.get(key)
	text, ok := asText(value)
	if found && !ok {
		s.Fail(key, "it must be a single value, not a list or a table")
	}
	return text
}

// Location returns a path or a URL.
func (s Section) Location(key string) string {
	text := s.String(key)
	s.checkLocation(key, text)
	return text
}

func (s Section) checkLocation(key, text string) {
	if strings.ContainsFunc(text, unicode.IsControl) {
		s.Fail(key, `it holds a control character; put a Windows path in single quotes: 'C:\temp'`)
	}
}

// Locations returns one path or URL, or a list of them.
func (s Section) Locations(key string) []string {
	locations := s.Texts(key)
	for _, text := range locations {
		s.checkLocation(key, text)
	}
	return locations
}

// Texts returns a list, for which a single value may stand.
func (s Section) Texts(key string) []string {
	value, found := s.get(key)
	if !found {
		return nil
	}
	if text, isText := value.(string); isText && strings.HasPrefix(text, "[") {
		if parsed := parseInline(text); parsed != nil {
			value = parsed
		}
	}
	if texts, ok := value.([]string); ok {
		return texts
	}
	items, isList := value.([]any)
	if !isList {
		items = []any{value}
	}
	texts := make([]string, len(items))
	for i, item := range items {
		var ok bool
		if texts[i], ok = asText(item); !ok {
			s.Fail(key, "it must be a text or a list of texts")
		}
	}
	return texts
}

// Names is Texts, with a single text split at the commas that lie outside parentheses.
func (s Section) Names(key string) []string {
	value, _ := s.get(key)
	if text, isText := value.(string); isText && !strings.HasPrefix(text, "[") {
		return SplitList(text)
	}
	return s.Texts(key)
}

// SplitList splits text at the commas that lie outside parentheses.
func SplitList(text string) []string {
	var items []string
	depth, start := 0, 0
	for i, c := range text {
		switch {
		case c == '(':
			depth++
		case c == ')':
			depth--
		case c == ',' && depth <= 0:
			items, start = append(items, strings.TrimSpace(text[start:i])), i+1
		}
	}
	items = append(items, strings.TrimSpace(text[start:]))
	return slices.DeleteFunc(items, func(item string) bool { return item == "" })
}

func parsed[T any](s Section, key string, fallback T, kind string, parse func(string) (T, error)) T {
	text := s.String(key)
	if text == "" {
		return fallback
	}
	value, err := parse(text)
	if err != nil {
		s.Fail(key, "%q is not %s", text, kind)
		return fallback
	}
	return value
}

// Bool returns true or false.
func (s Section) Bool(key string, fallback bool) bool {
	return parsed(s, key, fallback, "true or false", strconv.ParseBool)
}

// Count returns a whole number that is not negative.
func (s Section) Count(key string, fallback int64) int64 {
	return parsed(s, key, fallback, "a whole number from 0 up", func(text string) (int64, error) {
		n, err := strconv.ParseUint(text, 10, 63)
		return int64(n), err
	})
}

// Bytes returns a size.
func (s Section) Bytes(key string, fallback int64) int64 {
	return parsed(s, key, fallback, "a size such as 512MiB or 2GiB", units.ParseBytes)
}

// Duration returns a span of time.
func (s Section) Duration(key string, fallback time.Duration) time.Duration {
	return parsed(s, key, fallback, "a span of time such as 5m, 72h or 7d", units.ParseDuration)
}

// Interval is a Duration that is above 0 if it is set.
func (s Section) Interval(key string) (time.Duration, error) {
	d := s.Duration(key, 0)
	if d == 0 && s.Has(key) {
		s.Fail(key, "it must be a span of time such as 30s or 5m")
	}
	return d, s.Err()
}

// Choice returns one of choices, or "" if the key is not set.
func (s Section) Choice(key string, choices ...string) string {
	text := s.String(key)
	if text != "" && !slices.Contains(choices, strings.ToLower(text)) {
		s.Fail(key, "%q is not one of %s", text, strings.Join(choices, ", "))
		return ""
	}
	return strings.ToLower(text)
}

// Map returns a table of single values. Inner tables give dotted keys, as TOML makes of delta.appendOnly = true.
func (s Section) Map(key string) map[string]string {
	entries := map[string]string{}
	table := s.Sub(key)
	for _, name := range table.Keys() {
		if value, _ := table.get(name); value != nil {
			if _, inner := value.(Tree); !inner {
				entries[name] = table.String(name)
				continue
			}
		}
		for rest, text := range table.Map(name) {
			entries[name+"."+rest] = text
		}
	}
	return entries
}

// Pairs is Map, for which "a=x,b=y" may stand, as a flag has it.
func (s Section) Pairs(key string) map[string]string {
	var layers []layer
	for _, l := range s.layers {
		if value, found := l.get(key); found && !looksLikeTable(value) {
			pairs := Tree{}
			for _, item := range (Section{[]layer{l}, s.failed}).Names(key) {
				at := strings.IndexAny(item, "=:")
				if at < 0 {
					s.Fail(key, "write it as name=value, or as a table")
					continue
				}
				pairs[strings.TrimSpace(item[:at])] = strings.TrimSpace(item[at+1:])
			}
			l = layer{origin: l.origin, path: l.path, tree: Tree{key: pairs}}
		}
		layers = append(layers, l)
	}
	return Section{layers, s.failed}.Map(key)
}

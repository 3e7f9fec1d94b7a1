package config

import (
	"maps"
	"os"
	"slices"
	"strings"
)

// Assignments is Pairs for names whose case counts, and values that may be SQL: a comma inside quotes or brackets parts nothing.
func (s Section) Assignments(key string) map[string]string {
	entries := map[string]string{}
	for _, l := range slices.Backward(s.layers) {
		value, found := l.get(key)
		one := Section{[]layer{{origin: l.origin, path: l.path, tree: Tree{key: value}}}, s.failed}
		var items []string
		if text, isText := value.(string); looksLikeTable(value) {
			maps.Copy(entries, one.Map(key))
		} else if isText && !strings.HasPrefix(text, "[") {
			items = splitOutsideQuotes(text)
		} else if found {
			items = one.Texts(key)
		}
		for _, item := range items {
			name, text, ok := strings.Cut(item, "=")
			if !ok {
				s.Fail(key, "write it as name=value, or as a table")
			}
			entries[strings.TrimSpace(name)] = strings.TrimSpace(text)
		}
		if !l.fromEnv {
			continue
		}
		for _, variable := range os.Environ() {
			full, text, _ := strings.Cut(variable, "=")
			if name, inside := strings.CutPrefix(full, l.variable(key)+"__"); inside && text != "" {
				entries[spelledAs(entries, name)] = text
			}
		}
	}
	return entries
}

// spelledAs lets a variable, which is mostly in capitals, override the entry of a file.
func spelledAs(entries map[string]string, name string) string {
	for _, known := range slices.Sorted(maps.Keys(entries)) {
		if len(name) > 1 && strings.ToUpper(known) == name {
			return known
		}
	}
	return name
}

func splitOutsideQuotes(text string) (items []string) {
	var quote byte
	depth, start := 0, 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case quote != 0 && c == '\\':
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '\'' || c == '"' || c == '`':
			quote = c
		case c == '(' || c == '[':
			depth++
		case c == ')' || c == ']':
			depth--
		case c == ',' && depth <= 0:
			items, start = append(items, text[start:i]), i+1
		}
	}
	return slices.DeleteFunc(append(items, text[start:]), func(item string) bool { return strings.TrimSpace(item) == "" })
}

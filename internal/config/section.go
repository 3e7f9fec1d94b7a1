package config

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/silt/silt/internal/base/fault"
)

// Tree is a TOML table, as its parser gives it.
type Tree = map[string]any

// Section is one table of settings, looked up through every place that can hold it.
// A getter that meets a value of the wrong kind returns the zero value, and Err reports it.
type Section struct {
	layers []layer
	failed *error
}

type layer struct {
	// origin is the file, or empty for code and flags.
	origin  string
	fromEnv bool
	path    []string
	tree    Tree
}

func (l layer) variable(key string) string {
	return strings.ToUpper(strings.Join(append(slices.Clone(l.path), key), "__"))
}

func (l layer) get(key string) (any, bool) {
	if l.fromEnv {
		value := os.Getenv(l.variable(key))
		return value, value != ""
	}
	value, ok := l.tree[key]
	return value, ok && value != nil
}

func (l layer) place(key string) string {
	name := strings.Join(append(slices.Clone(l.path), key), ".")
	switch {
	case l.fromEnv:
		return "the environment variable " + l.variable(key)
	case l.origin == "":
		return name
	}
	return name + " in " + l.origin
}

// Name is the last part of the section's path.
func (s Section) Name() string {
	for _, l := range s.layers {
		if len(l.path) > 0 {
			return l.path[len(l.path)-1]
		}
	}
	return ""
}

// Err returns the first wrong value that this section, or one derived from it, has met.
func (s Section) Err() error { return *s.failed }

// Fail notes that a key has a wrong value. The message must not hold a secret.
func (s Section) Fail(key, format string, args ...any) {
	if *s.failed == nil {
		*s.failed = fault.Configf("%s: %s", s.Place(key), fmt.Sprintf(format, args...))
	}
}

// Place says where a key is set.
func (s Section) Place(key string) string {
	for _, l := range s.layers {
		if _, ok := l.get(key); ok {
			return l.place(key)
		}
	}
	return key
}

// Missing is the error for a key that must be set. It lists every place that was searched.
func (s Section) Missing(key, advice string) error {
	var places []string
	for _, l := range s.layers {
		if l.fromEnv || l.origin != "" {
			places = append(places, l.place(key))
		}
	}
	return fault.Configf("%s is not set; %s. Looked for:\n  %s", key, advice, strings.Join(places, "\n  "))
}

// NewSection returns a section that has only the given settings.
func NewSection(tree Tree) Section { return Section{}.Over(tree) }

// Over returns s with trees of settings from code or flags on top, the first one highest. It has errors of its own.
func (s Section) Over(trees ...Tree) Section {
	var layers []layer
	for _, tree := range trees {
		layers = append(layers, layer{tree: tree})
	}
	return Section{append(layers, s.layers...), new(error)}
}

// Under returns s with defaults below everything else.
func (s Section) Under(defaults Tree) Section {
	return Section{append(slices.Clone(s.layers), layer{tree: defaults}), s.failed}
}

// Sub returns the table at a path. A table may also be given as text, in JSON or in TOML's inline form.
func (s Section) Sub(path ...string) Section {
	for _, key := range path {
		var layers []layer
		for _, l := range s.layers {
			value, found := l.get(key)
			inner := layer{origin: l.origin, fromEnv: l.fromEnv, path: append(slices.Clone(l.path), key)}
			if l.fromEnv {
				layers = append(layers, inner)
				if inner = (layer{origin: "the environment", path: inner.path}); !found || !looksLikeTable(value) {
					continue
				}
			}
			var ok bool
			if inner.tree, ok = asTable(value); found && !ok {
				s.Fail(key, `it must be a table, such as {"name": "value"}`)
			}
			layers = append(layers, inner)
		}
		s.layers = layers
	}
	return s
}

// FirstOf returns a section in which each place is searched at every one of the paths before the next place is.
func (s Section) FirstOf(paths ...[]string) Section {
	var layers []layer
	for _, l := range s.layers {
		for _, path := range paths {
			layers = append(layers, Section{[]layer{l}, s.failed}.Sub(path...).layers...)
		}
	}
	return Section{layers, s.failed}
}

// Expand is Sub for a key such as write_disposition, which is either a table or a single word.
// The word stands for the entry short of that table.
func (s Section) Expand(key, short string) Section {
	var layers []layer
	for _, l := range s.layers {
		if value, found := l.get(key); found && !looksLikeTable(value) {
			layers = append(layers, layer{origin: l.origin, path: append(slices.Clone(l.path), key), tree: Tree{short: value}})
			if !l.fromEnv {
				continue
			}
		}
		layers = append(layers, Section{[]layer{l}, s.failed}.Sub(key).layers...)
	}
	return Section{layers, s.failed}
}

func looksLikeTable(value any) bool {
	text, isText := value.(string)
	_, isTable := value.(Tree)
	return isTable || isText && strings.HasPrefix(strings.TrimSpace(text), "{")
}

func asTable(value any) (Tree, bool) {
	switch value := value.(type) {
	case Tree:
		return value, true
	case string:
		tree, ok := parseInline(value).(Tree)
		return tree, ok
	}
	return nil, false
}

func parseInline(text string) any {
	var value any
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if json.Valid([]byte(text)) && decoder.Decode(&value) == nil {
		return value
	}
	var document Tree
	if _, err := toml.Decode("value = "+text, &document); err != nil || len(document) != 1 {
		return nil
	}
	return document["value"]
}

// Keys lists the keys that are set anywhere. Those from the environment are in lower case.
func (s Section) Keys() []string {
	keys := map[string]bool{}
	for _, l := range s.layers {
		for key := range l.tree {
			keys[key] = true
		}
	}
	for _, l := range s.layers {
		if !l.fromEnv || len(l.path) == 0 {
			continue
		}
		prefix := l.variable("")
		for _, variable := range os.Environ() {
			name, value, _ := strings.Cut(variable, "=")
			rest, inside := strings.CutPrefix(name, prefix)
			if !inside || value == "" {
				continue
			}
			key, _, _ := strings.Cut(rest, "__")
			known := slices.ContainsFunc(slices.Collect(maps.Keys(keys)), func(k string) bool { return strings.EqualFold(k, key) })
			if !known {
				keys[strings.ToLower(key)] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(keys))
}

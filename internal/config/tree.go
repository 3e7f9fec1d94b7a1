package config

import (
	"strings"
	"time"
)

// Tree returns all that a section holds, from every place, as values that JSON has too.
func (s Section) Tree() Tree {
	tree := Tree{}
	for _, key := range s.Keys() {
		tree[key] = s.Value(key)
	}
	return tree
}

// Value returns one entry of Tree, or nil.
func (s Section) Value(key string) any {
	for _, l := range s.layers {
		value, found := l.get(key)
		if _, isTable := value.(Tree); isTable {
			return s.Sub(key).Tree()
		} else if _, inline := asTable(value); inline && l.fromEnv {
			return s.Sub(key).Tree()
		} else if found {
			return plain(value)
		}
	}
	if inner := s.Sub(key); len(inner.Keys()) > 0 {
		return inner.Tree()
	}
	return nil
}

func plain(value any) any {
	switch value := value.(type) {
	case time.Time:
		text, _ := asText(value)
		return text
	case Tree:
		return NewSection(value).Tree()
	case []Tree:
		return plainList(value)
	case []any:
		return plainList(value)
	}
	return value
}

func plainList[T any](items []T) []any {
	list := make([]any, len(items))
	for i, item := range items {
		list[i] = plain(item)
	}
	return list
}

// IsSecret reports a key that is set where secrets are kept: in secrets.toml, or in the environment.
func (s Section) IsSecret(key string) bool {
	for _, l := range s.layers {
		if _, ok := l.get(key); ok {
			return l.fromEnv || l.origin == "the environment" || strings.HasSuffix(l.origin, "secrets.toml")
		}
	}
	return false
}

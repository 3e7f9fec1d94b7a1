package restapi

import (
	"errors"
	"fmt"
	"strings"

	"github.com/silt/silt/internal/config"
)

var errBrace = errors.New("a brace is no part of a placeholder; double the braces that are meant as text, as in {{ and }}")

// lookup returns the value of a placeholder.
type lookup func(name string) (value, error)

// substitute replaces each {name} in text. before is the result up to there.
func substitute(text string, replace func(before, name string) (string, error)) (string, error) {
	var out strings.Builder
	for {
		i := strings.IndexAny(text, "{}")
		if i < 0 {
			return out.String() + text, nil
		}
		out.WriteString(text[:i])
		if i+1 < len(text) && text[i+1] == text[i] {
			out.WriteByte(text[i])
			text = text[i+2:]
			continue
		}
		name, rest, closed := strings.Cut(text[i+1:], "}")
		if text[i] == '}' || !closed || !isName(name) {
			return "", errBrace
		}
		replacement, err := replace(out.String(), name)
		if err != nil {
			return "", err
		}
		out.WriteString(replacement)
		text = rest
	}
}

func isName(text string) bool { return text != "" && !strings.ContainsAny(text, "{}:! \t\n") }

// sole returns the name in a text that is one placeholder and nothing else.
func sole(text string) (string, bool) {
	name := strings.TrimSuffix(strings.TrimPrefix(text, "{"), "}")
	return name, len(name) == len(text)-2 && isName(name)
}

// text is for a placeholder that stands among other text, and so cannot be left out.
func (get lookup) text(name string) (string, error) {
	v, err := get(name)
	switch {
	case err != nil || !isNull(v):
		return textOf(v), err
	case strings.HasPrefix(name, "incremental."):
		return "", fmt.Errorf("{%s} has no value; set initial_value, or end_value for the end", name)
	}
	return "", fmt.Errorf("{%s} is null in a row; leave such rows out with the parent's row_filter", name)
}

func (get lookup) fill(text string) (string, error) {
	return substitute(text, func(_, name string) (string, error) { return get.text(name) })
}

// expand returns a copy of a setting with its placeholders filled. One that stands alone keeps its type.
func (get lookup) expand(setting any) (_ any, err error) {
	switch setting := setting.(type) {
	case string:
		if name, ok := sole(setting); ok {
			v, err := get(name)
			if isNull(v) {
				return nil, err
			}
			return v, err
		}
		return get.fill(setting)
	case []any:
		list := make([]any, len(setting))
		for i, item := range setting {
			if list[i], err = get.expand(item); err != nil {
				return nil, err
			}
		}
		return list, nil
	case config.Tree:
		tree := make(config.Tree, len(setting))
		for key, item := range setting {
			if key, err = get.fill(key); err != nil {
				return nil, err
			}
			if tree[key], err = get.expand(item); err != nil {
				return nil, err
			}
		}
		return tree, nil
	}
	return setting, nil
}

// texts spells an expanded setting for a query, a form or a header: none for null, and one for each item of a list.
func texts(setting any) (all []string) {
	switch setting := setting.(type) {
	case nil:
		return nil
	case string:
		return []string{setting}
	case []any:
		for _, item := range setting {
			all = append(all, texts(item)...)
		}
		return all
	}
	return []string{textOf(encode(setting))}
}

// Package jsonselect streams the rows that a JSONPath selects out of the documents around them.
package jsonselect

import (
	"slices"
	"strings"

	"github.com/theory/jsonpath"
	"github.com/theory/jsonpath/spec"

	"github.com/silt/silt/internal/base/fault"
)

// Path is a JSONPath that can be followed in one pass.
type Path struct {
	text  string
	steps []step
}

// step has the selectors of one segment.
type step []spec.Selector

// Parse reads a data_selector, whose leading $. may be left out.
func Parse(text string) (*Path, error) {
	query := strings.TrimSpace(text)
	switch {
	case strings.HasPrefix(query, "$"):
	case strings.HasPrefix(query, "."), strings.HasPrefix(query, "["):
		query = "$" + query
	default:
		query = "$." + query
	}
	parsed, err := jsonpath.Parse(query)
	if err != nil {
		return nil, fault.Configf("data_selector: %q is not a JSONPath (%v); write one such as $.data, or $['a key'] for a key with punctuation", text, err)
	}
	p := &Path{text: text}
	for _, segment := range parsed.Query().Segments() {
		if segment.IsDescendant() || slices.ContainsFunc(segment.Selectors(), needsWhole) {
			return nil, fault.Configf("data_selector: %s in %q cannot be followed as the file is read; "+
				"use keys, * and indexes from the start, as in $.pages[*].items", segment, text)
		}
		p.steps = append(p.steps, segment.Selectors())
	}
	return p, nil
}

func needsWhole(selector spec.Selector) bool {
	switch s := selector.(type) {
	case spec.Name, spec.WildcardSelector:
		return false
	case spec.Index:
		return s < 0
	case spec.SliceSelector:
		return s.Start() < 0 || s.End() < 0 || s.Step() <= 0
	}
	return true
}

func (s step) takesAll() bool { return slices.Contains(s, spec.Selector(spec.Wildcard())) }

func (s step) takesKey(key string) bool {
	return s.takesAll() || slices.Contains(s, spec.Selector(spec.Name(key)))
}

func (s step) takesItem(i int) bool {
	return slices.ContainsFunc(s, func(selector spec.Selector) bool {
		slice, isSlice := selector.(spec.SliceSelector)
		return isSlice && i >= slice.Start() && i < slice.End() && (i-slice.Start())%slice.Step() == 0 || selector == spec.Index(i)
	}) || s.takesAll()
}

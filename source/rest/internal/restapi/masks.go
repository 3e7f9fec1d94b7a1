package restapi

import (
	"bytes"
	"net/url"
	"slices"
	"strings"

	"github.com/silt/silt/internal/dlt/naming"
	"github.com/silt/silt/internal/dlt/normalize"
)

// hiddenIn returns the parts of a field of the API that n masks or excludes, each as what follows the field's name. "" is all of it.
func (n *node) hiddenIn(field string) (parts []string) {
	s := n.hints.Shaping
	if s == nil {
		return nil
	}
	top, inner, _ := strings.Cut(field, ".")
	column := strings.TrimSuffix(s.Renamed(top, nil)+"."+inner, ".")
	if renamed := s.Renamed(field, nil); renamed != field {
		column = renamed
	}
	names := slices.Clone(s.Excluded)
	for _, f := range s.Added {
		names = append(names, f.Name)
	}
	flat := func(text string) string { return naming.Normalize(strings.ReplaceAll(text, ".", naming.Separator)) }
	for _, name := range names {
		if name.Covers(column) {
			return []string{""}
		}
		for _, text := range []string{name.Text, s.Original(name.Text)} {
			if rest, within := strings.CutPrefix(flat(text), flat(column)+naming.Separator); within {
				parts = append(parts, "."+rest)
			}
		}
	}
	return parts
}

// keepHidden sees to it that what n and its parents mask or exclude reaches neither n's table nor its messages.
func (n *node) keepHidden() error {
	for _, above := range n.line() {
		if s := above.hints.Shaping; s != nil {
			n.client.shapings = append(n.client.shapings, s)
		}
	}
	if n.parent == nil {
		return nil
	}
	for _, field := range n.endpoint.fields {
		if n.parent.hiddenIn(field.text) != nil {
			n.client.address = n.endpoint.path
		}
	}
	for _, field := range n.included {
		column := "_" + n.parent.name + "_" + field
		for _, part := range n.parent.hiddenIn(field) {
			if !slices.Contains(n.hiddenIn(column+part), "") {
				n.settings.Fail("include_from_parent", "%s masks or excludes %s, and this would copy it as it came; mask or exclude %s here too",
					n.parent.name, field+part, column+part)
			}
		}
	}
	return n.settings.Err()
}

// show spells a URL for a message.
func (c *client) show(u *url.URL) string {
	if c.address != "" {
		return c.known.scrub(c.address)
	}
	return c.known.show(u)
}

// excerpt returns the start of a body, unless that may hold a masked or excluded value.
func (c *client) excerpt(body []byte) string {
	text := c.known.excerpt(body)
	plain := strings.NewReplacer("_", "", "-", "", " ", "")
	for _, s := range c.shapings {
		// A formula that does not read its column is a mask only if the source has that column.
		masks := func(f *normalize.Formula) bool {
			name := strings.ReplaceAll(s.Original(f.Name.Text), naming.Separator, ".")
			return f.ReadsItself() || strings.Contains(plain.Replace(strings.ToLower(text)), plain.Replace(strings.ToLower(name[strings.LastIndexByte(name, '.')+1:]))+`"`)
		}
		if len(bytes.TrimSpace(body)) > 0 && (len(s.Excluded) > 0 || slices.ContainsFunc(s.Added, masks)) {
			return "(the body is not shown, since columns are masked or excluded)"
		}
	}
	return text
}

package normalize

import (
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/deltaschema"
)

// IsOwn reports a column that silt adds to the source's.
func IsOwn(name string) bool {
	return strings.HasPrefix(name, systemPrefix) || strings.HasPrefix(name, markPrefix) || IsFileMetadata(name) || variantType(name) != nil
}

// Drift is how the columns of a typed source differ from its table's. Fields of structs have dotted names.
type Drift struct {
	// Source has all of the source's, with their types. It is nil if the rows had no types, since such rows may simply lack a column.
	Source []string
	// Added and Missing are nil if there was no table.
	Added, Missing []string
}

// note keeps all that typed input has declared for a column.
func (c *column) note(declared arrow.DataType) {
	own, err := cast.OpenType(declared)
	switch {
	case err != nil:
	case c.source == nil:
		c.source = own
	default:
		c.source, _ = cast.Wider(c.source, own)
	}
}

func (n *Normalizer) drift() (d Drift) {
	root := n.schema.tables[n.opts.Table]
	if root == nil || n.inferred {
		return d
	}
	var source, stored []arrow.Field
	for _, c := range slices.Concat(slices.Collect(maps.Values(root.exact)), slices.Collect(maps.Values(root.added))) {
		if c.source != nil && !IsOwn(c.name) {
			source = append(source, arrow.Field{Name: c.name, Type: c.source})
		}
		if c.exists && !IsOwn(c.name) && (!c.computed || c.source != nil) {
			stored = append(stored, arrow.Field{Name: c.name, Type: c.stored})
		}
	}
	for _, f := range source {
		d.Source = append(d.Source, f.Name+" "+f.Type.String())
	}
	if slices.Sort(d.Source); root.exists && source != nil {
		d.Added, d.Missing = namesBeyond(stored, source), namesBeyond(source, stored)
	}
	return d
}

func namesBeyond(some, more []arrow.Field) (names []string) {
	for _, c := range deltaschema.Changes(some, more) {
		if c.From == nil {
			names = append(names, c.Name())
		}
	}
	slices.Sort(names)
	return names
}

// warnOfHints tells of each hint whose type the table's column neither has nor has taken.
func (n *Normalizer) warnOfHints() {
	root := n.schema.tables[n.opts.Table]
	if root == nil {
		return
	}
	for _, c := range root.declared {
		if !c.exists || c.hint.Type == nil || arrow.TypeEqual(c.hint.Type, c.stored) || c.widest != nil {
			continue
		}
		remedy := "to change it, run " + fault.Command("alter", root.name, "--change-type", c.name+"="+cast.TypeName(c.hint.Type)) + ", or load everything again with --refresh"
		if n.opts.mayWiden(c) {
			remedy = "it widens once a value needs that"
		}
		n.warn("type_hints: the column %q is %s in the table, and did not become %s; %s", c.name, cast.TypeName(c.stored), cast.TypeName(c.hint.Type), remedy)
	}
}

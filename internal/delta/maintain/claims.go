package maintain

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/delta/logvalue"
	"github.com/silt/silt/internal/delta/property"
	"github.com/silt/silt/internal/delta/scan"
	"github.com/silt/silt/txlog"
)

// claim is what a file's statistics say of one column, and how its live rows bear that out.
type claim struct {
	path columns.Path
	// lo and hi are keys, or nil. They allow for the ways in which writers shorten a bound.
	lo, hi []byte
	// loggedNulls is -1 if there is no count to hold the rows to.
	loggedNulls, nulls int64
	below, above       bool
}

func claimsOf(reader scan.Table, f txlog.File) (claims []*claim) {
	bounds, stats := reader.Bounds(f), logvalue.ParseStats(f.Stats)
	mapped := property.Mapping(reader.Metadata.Configuration) != ""
	keyOf := func(bound arrow.Array) []byte {
		if bound == nil {
			return nil
		}
		return columns.AppendKey(nil, bound, 0)
	}
	var walk func(fields []arrow.Field, outer, outerPhysical []string)
	walk = func(fields []arrow.Field, outer, outerPhysical []string) {
		for _, field := range fields {
			path := append(slices.Clip(outer), field.Name)
			physical := append(slices.Clip(outerPhysical), deltaschema.PhysicalName(field, mapped))
			if inner, ok := field.Type.(*arrow.StructType); ok && !deltaschema.IsVariant(inner) {
				walk(inner.Fields(), path, physical)
				continue
			}
			span := bounds.Span(path)
			if _, nested := field.Type.(arrow.NestedType); nested || field.Type.ID() == arrow.NULL || span.Constant {
				continue
			}
			if arrow.IsFloating(field.Type.ID()) && !deltaschema.Has(field, deltaschema.TypeChanges) {
				// A scan distrusts this bound only because of NaN, which check passes over.
				span.Max = stats.Value(field.Type, append([]string{"maxValues"}, physical...)...)
			}
			c := &claim{path: path, lo: keyOf(span.Min), hi: keyOf(span.Max), loggedNulls: -1}
			// Writers differ on the nulls of a field in a struct, and on those of deleted rows.
			if nulls, ok := stats.Count("nullCount", physical[0]); ok && len(path) == 1 && !hasVector(f) {
				c.loggedNulls = nulls
			}
			claims = append(claims, c)
		}
	}
	walk(reader.Metadata.Schema.Fields(), nil, nil)
	return claims
}

func (c *claim) check(b arrow.RecordBatch) {
	values := c.path.In(b)
	c.nulls += int64(values.NullN())
	if c.lo == nil && c.hi == nil {
		return
	}
	var key []byte
	for row := range values.Len() {
		if values.IsNull(row) || columns.IsNaN(values, row) {
			continue
		}
		key = columns.AppendKey(key[:0], values, row)
		c.below = c.below || bytes.Compare(key, c.lo) < 0
		c.above = c.above || c.hi != nil && bytes.Compare(key, c.hi) > 0
	}
}

func (c *claim) problems() (texts []string) {
	if c.below {
		texts = append(texts, fmt.Sprintf("column %s has a value below the minimum in its statistics", c.path))
	}
	if c.above {
		texts = append(texts, fmt.Sprintf("column %s has a value above the maximum in its statistics", c.path))
	}
	if c.loggedNulls >= 0 && c.nulls != c.loggedNulls {
		texts = append(texts, fmt.Sprintf("column %s has %d nulls, and its statistics say %d", c.path, c.nulls, c.loggedNulls))
	}
	return texts
}

package cursor

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/zeebo/xxh3"

	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/delta/scan"
	"github.com/silt/silt/internal/dlt/normalize"
)

// Ties says how a row at or below the stored cursor is known to be in the table already.
type Ties int

// The ways to know a row.
const (
	// ByKey compares the primary key and the cursor value, or the whole row if there is no key.
	ByKey Ties = iota
	// ByContent compares the whole row, so that a merge sees a change that kept its cursor value.
	ByContent
	// Never loads them all again, for a merge that replaces whole groups.
	Never
)

// knownRows counts the table's rows in the part of the window that was loaded before.
type knownRows struct {
	read    bool
	rows    int64
	columns []string
	counts  map[xxh3.Uint128]int32
	removed []*removed
}

func (t *Tracker) readKnown(ctx context.Context) error {
	k, snap := &t.known, t.opts.Snapshot
	if k.read || snap == nil {
		return nil
	}
	k.read, k.counts = true, map[xxh3.Uint128]int32{}
	schema := t.opts.Reader.Metadata.Schema
	at := columns.Index(schema, t.opts.Column)
	if at < 0 {
		return nil
	}
	window, err := t.Window(schema.Field(at).Type)
	if err != nil || window.last == nil {
		return err
	}
	from, last := keyOf(window.From), keyOf(window.last)
	inWindow := func(b scan.Bounds) bool {
		lo, hi := b.Range(t.opts.Column)
		return (hi == nil || bytes.Compare(keyOf(hi), from) >= 0) && bytes.Compare(keyOf(lo), last) <= 0
	}
	if err := t.readRemovedFrom(ctx, schema.Field(at).Name, from); err != nil {
		return err
	}
	k.columns = t.comparedColumns(schema)
	options := scan.FileOptions{Columns: k.columns, RowGroup: func(_, _ int64, b scan.Bounds) bool { return inWindow(b) }}
	var key []byte
	for f, err := range snap.Files(ctx) {
		if err != nil {
			return err
		}
		if !inWindow(t.opts.Reader.Bounds(f)) {
			continue
		}
		for b, err := range t.opts.Reader.ReadFile(ctx, f, options) {
			if err != nil {
				return err
			}
			values, digests := columns.Named(b, t.opts.Column), columns.NewDigester(b, k.columns)
			for row := range values.Len() {
				key = columns.AppendKey(key[:0], values, row)
				if bytes.Compare(key, from) >= 0 && bytes.Compare(key, last) <= 0 {
					k.counts[digests.Row(row)]++
					k.rows++
				}
			}
		}
	}
	return nil
}

func (t *Tracker) comparedColumns(schema *arrow.Schema) []string {
	var names []string
	for _, f := range schema.Fields() {
		named := func(name string) bool { return strings.EqualFold(name, f.Name) }
		compared := !strings.HasPrefix(f.Name, "_dlt_") && !deltaschema.IsComputed(f) && !deltaschema.Has(f, deltaschema.Default)
		if t.byKey() {
			compared = slices.ContainsFunc(t.opts.Key, named)
		}
		if compared || named(t.opts.Column) {
			names = append(names, f.Name)
		}
	}
	return names
}

func (t *Tracker) byKey() bool { return t.opts.Ties == ByKey && len(t.opts.Key) > 0 }

// tieCheck looks up the rows of one chunk.
type tieCheck struct {
	*Tracker
	digests        *columns.Digester
	removedDigests []*columns.Digester
	// parents marks the rows that have children, where those might be all that changed.
	parents map[int32]bool
	// wider marks the rows with a value that the table's types cannot hold.
	wider map[int]bool
}

func (t *Tracker) newTieCheck(chunk normalize.Chunk) *tieCheck {
	b := chunk.Root
	for _, name := range t.opts.Reader.Metadata.PartitionColumns {
		if col := columns.Named(b, name); col != nil {
			stored, _ := columns.EmptyToNull(col)
			b = columns.With(b, arrow.Field{Name: name}, stored)
		}
	}
	c := &tieCheck{Tracker: t, parents: map[int32]bool{}, wider: map[int]bool{}}
	b = c.inTableTypes(b)
	c.digests = columns.NewDigester(b, t.known.columns)
	for _, r := range t.known.removed {
		c.removedDigests = append(c.removedDigests, r.digester(b, t.opts.Reader.Metadata.Schema))
	}
	if t.opts.Ties == ByContent && t.opts.Lag != "" {
		for _, child := range chunk.Children {
			for _, root := range child.RootRow {
				c.parents[root] = true
			}
		}
	}
	return c
}

// inTableTypes undoes what the load has widened, since the table's rows were hashed in its own types.
func (c *tieCheck) inTableTypes(b arrow.RecordBatch) arrow.RecordBatch {
	schema := c.opts.Reader.Metadata.Schema
	converter := cast.Converter{DropFields: true}
	for _, name := range c.known.columns {
		f, values := schema.Field(columns.Index(schema, name)), columns.Named(b, name)
		if values == nil || arrow.TypeEqual(values.DataType(), f.Type) {
			continue
		}
		narrow, err := converter.Array(values, f.Type)
		if err != nil {
			rows := columns.Sequence(values.Len())
			for row := range rows {
				if _, err := converter.Array(columns.Take(values, rows[row:row+1]), f.Type); err != nil {
					rows[row], c.wider[row] = -1, true
				}
			}
			narrow, err = converter.Array(columns.Take(values, rows), f.Type)
		}
		if err == nil {
			b = columns.With(b, f, narrow)
		}
	}
	return b
}

func (c *tieCheck) loadedBefore(row int) bool {
	digest := c.digests.Row(row)
	if c.wider[row] {
		return false
	}
	if c.known.counts[digest] == 0 {
		return c.wasRemoved(row)
	}
	// Without a key, two equal rows in the source are two rows.
	if c.opts.Ties == ByKey && !c.byKey() {
		if c.tally != nil {
			return c.excused(digest)
		}
		c.known.counts[digest]--
	}
	if c.opts.Ties == Never || c.parents[int32(row)] {
		c.passed-- // It goes through, but is not new.
		return false
	}
	return true
}

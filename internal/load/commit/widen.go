package commit

import (
	"context"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/batch/duration"
	"github.com/silt/silt/internal/delta/property"
	"github.com/silt/silt/internal/delta/tablewrite"
	"github.com/silt/silt/internal/load/plan"
	"github.com/silt/silt/internal/load/staging"
)

// widen gives t.Meta the types that the staged rows need. It goes by the rows and the table as they are now,
// so any machine comes to the same end, whatever others have committed since the rows were staged.
func widen(ctx context.Context, t *plan.Table) error {
	if t.Snap == nil || t.Fresh || t.Staged.Rejects {
		return nil
	}
	fields := t.Meta.Schema.Fields()
	for _, rows := range []*staging.Reader{t.Staged, t.Staged.Present} {
		if err := growFor(ctx, t.Meta.Schema, fields, rows); err != nil {
			return err
		}
	}
	var grown []arrow.Field
	for i, f := range fields {
		if f.Type != t.Meta.Schema.Field(i).Type {
			grown = append(grown, f)
		}
	}
	if grown == nil {
		return nil
	}
	meta, err := tablewrite.Widen(t.Meta, grown)
	if err != nil {
		return err
	}
	changes := tablewrite.Widened(t.Meta.Schema, meta.Schema)
	if t.Meta = meta; len(changes) == 0 {
		return nil
	}
	if t.Rechecks, err = tablewrite.NeedsRecheck(meta, changes); err != nil {
		return err
	}
	byMetadata := t.Snap.Protocol().Supports("typeWidening") && property.Bool(meta.Configuration, property.TypeWidening)
	t.Rewrites = t.Clear || t.Rechecks || !byMetadata
	return nil
}

// growFor changes fields, which are those of table. It reads only the columns that were staged wider, until one of their values needs that.
func growFor(ctx context.Context, table *arrow.Schema, fields []arrow.Field, rows *staging.Reader) error {
	if rows == nil || rows.Columns == nil {
		return nil
	}
	open := map[string]*arrow.Field{}
	grow := func(name string, values arrow.Array) {
		f := open[name]
		f.Type = cast.Grow(f.Type, values)
		if wider, _ := cast.Wider(f.Type, values.DataType()); wider == f.Type {
			delete(open, name)
		}
	}
	for _, staged := range rows.Columns.Fields() {
		at := table.FieldIndices(staged.Name)
		if len(at) == 0 || deltaschema.IsComputed(fields[at[0]]) {
			continue
		}
		f := &fields[at[0]]
		if wider, _ := cast.Wider(f.Type, staged.Type); wider == f.Type {
			continue
		}
		for path, unit := range duration.Recorded(staged) {
			if !duration.Within(f.Type, path) {
				*f = duration.Recorded(*f).With(path, unit).Record(*f)
			}
		}
		open[staged.Name] = f
		grow(staged.Name, columns.Nulls(staged.Type, 0))
	}
	if len(open) == 0 {
		return nil
	}
	for b, err := range rows.Read(ctx, slices.Sorted(maps.Keys(open))) {
		if err != nil {
			return err
		}
		for name := range open {
			grow(name, columns.Named(b, name))
		}
		if len(open) == 0 {
			break
		}
	}
	return nil
}

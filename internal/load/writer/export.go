package writer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/clock"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/delta/property"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load"
	"github.com/silt/silt/internal/load/cursor"
	"github.com/silt/silt/storage"
)

// shapeProperty holds a digest of the settings that the table's rows were exported with.
const shapeProperty = "silt.export.settings"

var exportColumns = []string{load.ChangeType, load.ExtractedAt, load.ExportedAt}

// export is what one load of an export has seen of its source.
type export struct {
	readAt time.Time
	types  map[string]arrow.DataType
}

// startExport starts afresh if the settings have changed, and returns the properties that the table must have.
func (l *Load) startExport(ctx context.Context) map[string]string {
	l.export = &export{clock.Now(ctx), map[string]arrow.DataType{}}
	shape := l.Export.Shape(l.Hints)
	if snap := l.tables.Snapshot(); snap == nil || snap.Metadata().Configuration[shapeProperty] != shape {
		l.Hints.Refresh, l.Hints.Cursor.Whole = true, true
	}
	// The merge itself finds out which rows are unchanged.
	l.Hints.Cursor.Ties = cursor.Never
	interval := fmt.Sprintf("interval %d hours", l.Export.Retention/time.Hour)
	return map[string]string{shapeProperty: shape, property.LogRetention: interval, property.DeletedFileRetention: interval}
}

// exportRows drops dlt's columns, adds the time of extraction, and notes the types of the source's columns.
func (l *Load) exportRows(b arrow.RecordBatch) (arrow.RecordBatch, error) {
	b = columns.Without(b, normalize.ColumnID, normalize.ColumnLoadID)
	for _, name := range exportColumns {
		if columns.Named(b, name) != nil {
			return nil, fault.Schemaf("the source has a column %q, which an export adds itself; rename it, or leave it out", name)
		}
	}
	for _, f := range b.Schema().Fields() {
		if f.Name != load.DeletedColumn {
			l.export.types[f.Name] = f.Type
		}
	}
	extracted := columns.Repeat(columns.Of(cast.TimestampType, []int64{l.export.readAt.UnixMicro()}), int(b.NumRows()))
	if key := columns.Named(b, l.Hints.Cursor.Column); key != nil && (key.DataType().ID() == arrow.TIMESTAMP || key.DataType().ID() == arrow.DATE32) {
		times, err := cast.Array(key, cast.TimestampType)
		if err != nil {
			return nil, err
		}
		micros := columns.Values[int64](extracted)
		for row, value := range columns.Values[int64](times) {
			if times.IsValid(row) {
				micros[row] = value
			}
		}
	}
	return columns.With(b, arrow.Field{Name: load.ExtractedAt, Nullable: true}, extracted), nil
}

// finishExport tells the merge whether it has all of the source, and whether the schema has changed.
func (l *Load) finishExport() error {
	if l.export == nil {
		return nil
	}
	values, _ := l.Values.All()
	whole := l.Cursor == nil && len(values) == 0
	changed := !l.Hints.Refresh && l.schemaChanged(l.tables.Snapshot().Metadata().Schema, whole)
	if changed && !whole {
		return &NeedsAllRows{Reason: "the source's schema has changed", Refresh: true}
	}
	l.tables.Export(changed, whole)
	return nil
}

// schemaChanged compares the source's columns with the table's. Where types come from the values,
// a few rows may well lack a column, or show only whole numbers in one of doubles.
func (l *Load) schemaChanged(table *arrow.Schema, whole bool) bool {
	seen, inferred := l.export.types, l.inferred()
	for name, have := range seen {
		if !table.HasField(name) {
			return true
		}
		want := table.Field(columns.Index(table, name)).Type
		widens := have.ID() == arrow.INT64 && want.ID() == arrow.FLOAT64 || !whole && want.ID() == arrow.STRING && have.ID() != arrow.TIMESTAMP
		if cast.TypeName(have) != cast.TypeName(want) && (!inferred || !widens) {
			return true
		}
	}
	return len(seen) > 0 && (whole || !inferred) && slices.ContainsFunc(table.Fields(), func(f arrow.Field) bool {
		return seen[f.Name] == nil && !deltaschema.IsComputed(f) && !slices.Contains(exportColumns, f.Name)
	})
}

// publishSchema makes an export's schema file equal to its table's schema, whether or not this load changed it.
func (l *Load) publishSchema(ctx context.Context) error {
	if l.export == nil || l.tables.Snapshot() == nil {
		return nil
	}
	if err := l.writeSchema(ctx); err != nil {
		return fmt.Errorf("the rows of %s are exported, but its schema file is not, which the next run mends: %w", l.target.Table, err)
	}
	return nil
}

func (l *Load) writeSchema(ctx context.Context) error {
	text, err := deltaschema.Format(l.tables.Snapshot().Metadata().Schema)
	if err != nil {
		return err
	}
	name, want := l.target.Table+".json", []byte(text+"\n")
	have, err := storage.ReadAll(ctx, l.Export.Schemas, name)
	if bytes.Equal(have, want) || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return storage.Put(ctx, l.Export.Schemas, name, want)
}

package destination

import (
	"context"
	"iter"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/delta/scan"
	"github.com/silt/silt/internal/sql/expr"
	"github.com/silt/silt/txlog"
)

func (t *Table) snapshotAt(ctx context.Context, at settings) (*txlog.Snapshot, error) {
	switch {
	case at.version != nil:
		return t.log.AtVersion(ctx, *at.version)
	case at.time != nil:
		return t.log.AtTime(ctx, *at.time)
	}
	return t.log.Latest(ctx)
}

// Rows is the result of a scan.
type Rows struct {
	Schema *arrow.Schema
	// Batches reads the rows as it is ranged over. The batches need no Release.
	Batches iter.Seq2[arrow.RecordBatch, error]
}

// Scan reads the table. It takes AtVersion or AtTime, Columns, and Where, which spares
// the files and row groups that cannot meet its condition.
func (t *Table) Scan(ctx context.Context, opts ...Option) (Rows, error) {
	set, err := t.settings("Scan", opts, "AtVersion", "AtTime", "Columns", "Where")
	if err != nil {
		return Rows{}, err
	}
	s, err := t.snapshotAt(ctx, set)
	if err != nil {
		return Rows{}, err
	}
	options := scan.Options{Columns: set.columns}
	if set.where != "" {
		if options.Filter, err = expr.Parse(set.where); err != nil {
			return Rows{}, err
		}
	}
	reader := t.reader(s, set.target)
	schema, err := reader.Schema(set.columns)
	return Rows{schema, reader.Scan(ctx, s, options)}, err
}

// Changes reads the change data feed from a version up to the newest. Each row has the
// further columns _change_type, _commit_version and _commit_timestamp. It takes Columns, which keeps those three in any case.
func (t *Table) Changes(ctx context.Context, from int64, opts ...Option) (Rows, error) {
	set, err := t.settings("Changes", opts, "Columns")
	if err != nil {
		return Rows{}, err
	}
	s, err := t.log.Latest(ctx)
	if err != nil {
		return Rows{}, err
	}
	reader := t.reader(s, set.target)
	all := Rows{reader.ChangeSchema(), reader.Changes(ctx, t.log, from, s.Version())}
	if set.columns == nil {
		return all, nil
	}
	own := arrow.NewSchema(all.Schema.Fields()[s.Metadata().Schema.NumFields():], nil)
	chosen, err := reader.Schema(slices.DeleteFunc(slices.Clone(set.columns), own.HasField))
	if err != nil {
		return Rows{}, err
	}
	return all.project(arrow.NewSchema(append(chosen.Fields(), own.Fields()...), nil)), nil
}

func (r Rows) project(schema *arrow.Schema) Rows {
	return Rows{schema, func(yield func(arrow.RecordBatch, error) bool) {
		for b, err := range r.Batches {
			if err == nil {
				b = columns.Align(b, schema)
			}
			if !yield(b, err) {
				return
			}
		}
	}}
}

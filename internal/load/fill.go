package load

import (
	"context"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/load/merging"
	"github.com/silt/silt/internal/load/staging"
)

// fillUnchanged stages the root's rows a second time if some leave columns as they are, now with all their values.
func (l *Load) fillUnchanged(ctx context.Context) error {
	// The commit of tasks has staged nothing itself.
	if len(l.stagers) == 0 || !l.stagers[0].schema.HasField(normalize.ColumnUnchanged) {
		return nil
	}
	partial := l.stagers[0]
	part, err := partial.finish(ctx)
	if err != nil {
		return err
	}
	fill := merging.Fill{Key: l.opts.Merge.PrimaryKey, Memory: l.Memory.For(budget.MergeKeys).Bytes()}
	if fill.Staged, err = staging.NewReader(l.Family, l.Root, part, staging.Held{Rows: partial.held}); err != nil {
		return err
	}
	if l.Root.Snap != nil && !l.opts.Truncate && !l.opts.Refresh {
		fill.Snapshot, fill.Table = l.Root.Snap, l.Reader()
	}
	whole, err := newStager(l, l.Root, journal.Table{Name: l.Table})
	if err != nil {
		return err
	}
	defer partial.abort(ctx)
	l.stagers[0], l.byName[l.Table] = whole, whole
	if err := fill.Run(ctx, func(b arrow.RecordBatch) error { return whole.write(ctx, b) }); err != nil {
		return fmt.Errorf("table %s: %w", l.Table, err)
	}
	return nil
}

package merging

import (
	"context"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/delta/property"
	"github.com/silt/silt/internal/delta/tablewrite"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/plan"
	"github.com/silt/silt/internal/load/staging"
	"github.com/silt/silt/merge"
	"github.com/silt/silt/txlog"
)

// writer writes what a merge decided for one table.
type writer struct {
	*Merge
	t *Table
	// meta does not change while the table's own files are read.
	meta txlog.Metadata
	// placing is nil unless updated rows keep their places.
	placing *placement

	// lock guards all below, and the table's transaction.
	lock  sync.Mutex
	files *staging.FileWriter
	// changes is nil unless the commit needs change files.
	changes *tablewrite.Files
	vectors []pendingVector
}

// KeyParameter has the primary key among the parameters of a commit.
const KeyParameter = "primaryKey"

// Write writes the files that carry out t's Decision, and fills in its commit.
func (m *Merge) Write(ctx context.Context, t *Table) error {
	m.describe(t)
	if t.Staged.Rows == 0 && !t.losesRows() && t.Snap != nil && !t.Fresh && m.declaredColumns(t) == nil {
		return nil
	}
	w, err := m.newWriter(ctx, t, t.losesRows())
	if err != nil {
		return err
	}
	defer w.abort()
	if t.losesRows() && property.Bool(w.meta.Configuration, property.AppendOnly) {
		return family.ErrAppendOnly
	}
	kept, err := w.readKept(ctx)
	if err != nil {
		return err
	}
	// Only a primary key ties an updated row to the one that it replaces.
	t.Tx.RowIDsPreserved = kept != nil || m.scd2() || !t.losesRows()
	w.placing = w.newPlacement(kept)
	return w.run(ctx, kept)
}

// describe starts t's commit.
func (m *Merge) describe(t *Table) {
	spec := m.Record.Merge
	t.Tx.Operation = "MERGE"
	t.Tx.Parameters = map[string]string{"strategy": string(spec.Strategy), "keys": plan.JSONList(spec.Keys()), KeyParameter: plan.JSONList(spec.PrimaryKey)}
	if where := m.Record.Rules.Where; where != "" {
		t.Tx.Operation, t.Tx.Parameters = "WRITE", map[string]string{"mode": "Overwrite", "predicate": plan.JSONList([]string{where})}
	}
	for _, name := range []string{plan.MetricInserted, plan.MetricUpdated, plan.MetricDeleted, plan.MetricCopied} {
		t.Tx.Metrics[name] = 0
	}
	t.Tx.Metrics[plan.MetricSourceRows] = t.Staged.Rows
}

// newWriter returns a writer that knows all columns of the table and the load. Its abort must follow.
func (m *Merge) newWriter(ctx context.Context, t *Table, losesRows bool) (*writer, error) {
	files, err := m.NewFileWriter(t.Table)
	if err != nil {
		return nil, err
	}
	declared := m.declaredColumns(t)
	if t.Declared = declared != nil; t.Declared {
		if err := files.Shaper.Learn(declared); err != nil {
			return nil, err
		}
	}
	if t.Marks != nil && t.Staged.Columns != nil {
		if err := files.Shaper.Learn(t.Marks.Columns); err != nil {
			return nil, err
		}
	}
	w := &writer{Merge: m, t: t, files: files, meta: files.Shaper.Layout()}
	// Without change files, readers of the feed take every added row for an insert.
	if losesRows && property.Bool(w.meta.Configuration, property.ChangeDataFeed) {
		w.changes = tablewrite.NewChangeFiles(ctx, t.Store, w.meta, m.Buffers)
	}
	return w, nil
}

func (w *writer) abort() {
	if w.files.Abort(); w.changes != nil {
		w.changes.Abort()
	}
}

// declaredColumns returns those that a table is to get although no row may bring them, or nil.
func (m *Merge) declaredColumns(t *Table) *arrow.Schema {
	if t.Snap == nil || t.Fresh || t.Staged.Columns == nil || !m.Record.Rules.Declares && m.Record.Merge.Strategy != merge.Mirror {
		return nil
	}
	added := slices.DeleteFunc(t.Staged.TableSchema().Fields(), func(f arrow.Field) bool {
		return columns.Index(t.Meta.Schema, f.Name) >= 0 || normalize.IsOwn(f.Name)
	})
	if len(added) == 0 {
		return nil
	}
	return arrow.NewSchema(added, nil)
}

func (w *writer) run(ctx context.Context, kept *keptValues) (err error) {
	t := w.t
	insertAll := func(ctx context.Context) error {
		return t.Decision.Arrivals(ctx, func(a Arrival) error { return w.insert(ctx, a, kept) })
	}
	steps := []func(context.Context) error{w.removeRows, insertAll}
	if w.placing != nil {
		steps = []func(context.Context) error{insertAll, w.removeAndPlace}
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	if err := t.CloseFiles(ctx, w.files); err != nil {
		return err
	}
	if w.changes != nil {
		if t.Tx.Changes, err = w.changes.Close(); err != nil {
			return err
		}
		t.Written = append(t.Written, t.Tx.Changes...)
	}
	m := t.Tx.Metrics
	m[plan.MetricOutputRows] = m[plan.MetricInserted] + m[plan.MetricUpdated] + m[plan.MetricCopied]
	m[plan.MetricBytes] += plan.TotalSize(t.Written)
	m["numTargetFilesAdded"], m["numTargetFilesRemoved"] = int64(len(t.Tx.Adds)), int64(len(t.Tx.Removes)-len(w.vectors))
	m["numTargetChangeFilesAdded"], m[plan.MetricVectors] = int64(len(t.Tx.Changes)), int64(len(w.vectors))
	// A file that gets a deletion vector is removed and added again, and counts as neither.
	m[plan.MetricFiles], m[plan.MetricRemovedFiles] = -int64(len(w.vectors)), -int64(len(w.vectors))
	return w.writeVectors(ctx)
}

func (w *writer) insert(ctx context.Context, a Arrival, kept *keptValues) error {
	b := a.RecordBatch
	if w.t.Marks != nil {
		b = w.t.Marks.Arriving(b, w.meta.Schema)
	}
	identities, rowIDs, err := kept.lookUp(b)
	if err != nil {
		return err
	}
	if b, err = w.files.Shaper.Shape(b, identities); err != nil {
		return err
	}
	if w.where != nil && w.t.Member == w.Root {
		if err := w.checkInside(b); err != nil {
			return err
		}
	}
	w.t.Tx.Metrics[plan.MetricUpdated] += int64(len(a.Updates)) - a.Deletes
	w.t.Tx.Metrics[plan.MetricDeleted] += a.Deletes
	w.t.Tx.Metrics[plan.MetricInserted] += b.NumRows() - int64(len(a.Updates))
	if w.changes != nil {
		w.changes.Grow(w.files.Shaper.Layout())
		if err := w.change(b, a.Updates, "update_postimage"); err != nil {
			return err
		}
		if err := w.change(b, complement(a.Updates, int(b.NumRows())), "insert"); err != nil {
			return err
		}
	}
	return w.files.WriteShaped(ctx, w.placing.hold(b, a.Updates), rowIDs...)
}

func (w *writer) change(b arrow.RecordBatch, rows []int32, kind string) error {
	if w.changes == nil || len(rows) == 0 {
		return nil
	}
	return w.changes.Write(columns.Select(b, rows), columns.Text(kind, len(rows)))
}

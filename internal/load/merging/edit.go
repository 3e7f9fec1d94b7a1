package merging

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/silt/silt/internal/base/ahead"
	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/units"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/delta/scan"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/plan"
	"github.com/silt/silt/internal/load/staging"
	"github.com/silt/silt/internal/sql/expr"
	"github.com/silt/silt/merge"
	"github.com/silt/silt/txlog"
)

// MatchEdit finds the rows of a delete or an update, and the children that a delete takes along.
func (m *Merge) MatchEdit(ctx context.Context) error {
	for _, t := range m.Tables {
		var err error
		if t.Name == m.Record.Edit.Table {
			err = m.matchEdited(ctx, t)
		} else if err = m.matchChild(ctx, t); err == nil {
			err = m.spareShared(ctx, t)
		}
		if err != nil {
			return fmt.Errorf("table %s: %w", t.Name, err)
		}
	}
	return nil
}

func (m *Merge) matchEdited(ctx context.Context, t *Table) error {
	e := m.Record.Edit
	where, err := expr.Parse(e.Where)
	if err != nil {
		return family.Impossible(fmt.Errorf("--where: %w", err))
	}
	// Whoever finishes the record must pick the same rows, so the time stands still.
	test, err := where.BindAt(t.Meta.Schema, m.Record.Started, true)
	if err != nil {
		return family.Impossible(fmt.Errorf("--where: %w", err))
	}
	if len(e.Set) > 0 {
		if t.update, err = m.bindUpdate(t.Meta.Schema); err != nil {
			return family.Impossible(err)
		}
	}
	live, err := family.FilesOf(ctx, t.Snap)
	if err != nil {
		return err
	}
	if err := m.matchRange(ctx, t, rowRange{m.ReaderOf(t.Member, t.Meta), append([]string{}, where.Columns()...), test}, live); err != nil {
		return err
	}
	return m.checkNewKeys(ctx, t)
}

// checkNewKeys refuses an update after which two rows would have one primary key.
func (m *Merge) checkNewKeys(ctx context.Context, t *Table) error {
	key := m.Record.Edit.Key
	if len(key) == 0 || !t.losesRows() || slices.ContainsFunc(key, func(name string) bool { return columns.Index(t.Meta.Schema, name) < 0 }) {
		return nil
	}
	updated := func([]string) staging.Batches { return MapBatches(m.leaving(ctx, t, t.Meta, nil), t.update) }
	match, err := merge.Match(ctx, merge.Spec{Strategy: merge.Upsert, PrimaryKey: key}, updated, func(search merge.Search) error {
		var first int64
		for b, err := range m.staying(ctx, t, search.Columns) {
			if err == nil {
				err = search.Visit(0, first, b, columns.Sequence(int(b.NumRows())))
			}
			if err != nil {
				return err
			}
			first += b.NumRows()
		}
		return nil
	}, m.Memory.For(budget.MergeKeys).Bytes())
	if err != nil {
		return err
	}
	t.Tx.Reads = func(txlog.File) bool { return true }
	if _, taken := match.Counts(); taken+match.Repeats() > 0 {
		return family.Impossible(fault.Dataf("--set: the table is merged by (%s), and %s would get a key that another has too; delete one of each pair first",
			strings.Join(key, ", "), units.Count(taken+match.Repeats(), "row")))
	}
	return nil
}

// bindUpdate returns what gives rows their new values. Each is computed from the old row.
func (m *Merge) bindUpdate(schema *arrow.Schema) (func(arrow.RecordBatch) (arrow.RecordBatch, error), error) {
	values := make([]*expr.Bound, schema.NumFields())
	for _, name := range slices.Sorted(maps.Keys(m.Record.Edit.Set)) {
		at := columns.Index(schema, name)
		if _, _, isField := columns.FindPath(schema, name); at < 0 && isField {
			return nil, fault.Configf("--set: %s is a field of a struct; set the whole column, for instance to JSON text", name)
		}
		switch {
		case at < 0:
			return nil, fault.Configf("--set: there is no column %q; add it with silt alter --add-column", name)
		case deltaschema.IsComputed(schema.Field(at)):
			return nil, fault.Configf("--set: the table computes the column %q itself; leave it out", name)
		case values[at] != nil:
			return nil, fault.Configf("--set: the column %q is named twice", name)
		}
		parsed, err := expr.Parse(m.Record.Edit.Set[name])
		if err == nil {
			values[at], err = parsed.BindStrictly(schema, m.Record.Started)
		}
		if err != nil {
			return nil, fmt.Errorf("--set %s: %w", name, err)
		}
	}
	return func(old arrow.RecordBatch) (arrow.RecordBatch, error) {
		cols := slices.Clone(old.Columns())
		for i, value := range values {
			if value == nil {
				continue
			}
			computed, err := value.Eval(old)
			if err == nil {
				cols[i], err = cast.Exactly(computed, schema.Field(i).Type)
			}
			if err != nil {
				return nil, family.Impossible(fmt.Errorf("--set %s: %w", schema.Field(i).Name, err))
			}
		}
		// An id is made from its key, and the old key may come again.
		if at := columns.Index(schema, normalize.ColumnID); len(m.Record.Edit.Key) > 0 && at >= 0 && values[at] == nil && cols[at].DataType().ID() == arrow.STRING {
			cols[at] = normalize.NewIDs(int(old.NumRows()))
		}
		return array.NewRecordBatch(schema, cols, old.NumRows()), nil
	}, nil
}

// spareShared keeps the children whose parent's id a row that stays has too, as does a version of scd2 that has come back.
func (m *Merge) spareShared(ctx context.Context, t *Table) error {
	if !t.losesRows() || !KeepsVersions(t.parent.Meta.Schema) {
		return nil
	}
	byParent := merge.Spec{Strategy: merge.Upsert, MergeKey: []string{normalize.ColumnParentID}}
	shared, err := m.MatchKeys(ctx, t, t.Meta, byParent, func([]string) staging.Batches {
		return MapBatches(m.staying(ctx, t.parent, []string{normalize.ColumnID}), asParentIDs)
	}, RowFilter{})
	if err != nil {
		return err
	}
	d := withHits{t.Decision, map[int]merge.Hits{}}
	for file := range t.Live {
		if h, ok := t.Decision.Hits(file); ok {
			d.set(file, merge.Hits{Updated: roaring64.New(), Deleted: roaring64.AndNot(roaring64.Or(h.Updated, h.Deleted), allHits(shared, file))})
		}
	}
	t.Decision = d
	return nil
}

// KeepsVersions reports a table that is merged with scd2.
func KeepsVersions(table *arrow.Schema) bool {
	return slices.ContainsFunc(table.Fields(), func(f arrow.Field) bool { return f.Name == ValidTo || deltaschema.Has(f, ValidToKey) })
}

// staying yields the rows of t that do not leave it.
func (m *Merge) staying(ctx context.Context, t *Table, names []string) staging.Batches {
	return ahead.Try(func(yield func(arrow.RecordBatch) bool) error {
		hits := map[string]merge.Hits{}
		for i, f := range t.Live {
			if h, ok := t.Decision.Hits(i); ok {
				hits[f.Path] = h
			}
		}
		reader := m.ReaderOf(t.Member, t.Meta)
		for f, err := range t.Snap.Files(ctx) {
			if err != nil {
				return err
			}
			gone, err := family.DeadRows(ctx, reader, f)
			if err != nil {
				return err
			}
			if h, ok := hits[f.Path]; ok {
				gone.Or(roaring64.Or(h.Updated, h.Deleted))
			}
			for b, err := range reader.ReadFile(ctx, f, scan.FileOptions{Columns: names, KeepDeleted: true}) {
				if err != nil || !yield(scan.Without(b.RecordBatch, b.First, gone)) {
					return err
				}
			}
		}
		return nil
	})
}

// Leaving yields those of the rows that leave t whose files and row groups pick accepts.
func (m *Merge) Leaving(ctx context.Context, t *Table, names []string, pick func(scan.Bounds) bool) staging.Batches {
	return m.leavingWith(ctx, t, t.Meta, scan.FileOptions{Columns: names}, pick)
}

// WriteEdit is Write for a delete or an update, with the names that Spark gives those in a table's history.
func (m *Merge) WriteEdit(ctx context.Context, t *Table) error {
	e := m.Record.Edit
	if err := m.Write(ctx, t); err != nil {
		return err
	}
	t.Tx.Operation, t.Tx.Parameters, t.Tx.RowIDsPreserved = "DELETE", map[string]string{}, true
	if t.Name == e.Table {
		t.Tx.Parameters["predicate"] = plan.JSONList([]string{e.Where})
	} else if t.Member == m.Root {
		t.Tx.Parameters["childTable"] = e.Table
	}
	was := t.Tx.Metrics
	t.Tx.Metrics = map[string]int64{
		plan.MetricFiles: was[plan.MetricFiles], plan.MetricRemovedFiles: was[plan.MetricRemovedFiles], plan.MetricBytes: was[plan.MetricBytes],
		"numCopiedRows": was[plan.MetricCopied], "numAddedChangeFiles": int64(len(t.Tx.Changes)), "numDeletionVectorsAdded": was[plan.MetricVectors],
	}
	if e.Deletes() {
		t.Tx.Metrics[plan.MetricDeletedRows] = t.leavingCount()
	} else {
		t.Tx.Operation, t.Tx.Metrics[plan.MetricUpdatedRows] = "UPDATE", t.leavingCount()
	}
	return nil
}

package merging

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/delta/scan"
	"github.com/silt/silt/internal/delta/tablewrite"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/staging"
	"github.com/silt/silt/merge"
	"github.com/silt/silt/txlog"
)

// Match decides, from the root down, which rows come and go.
func (m *Merge) Match(ctx context.Context) error {
	if m.idle() {
		return nil
	}
	for _, t := range m.Tables {
		var err error
		if t.Member == m.Root {
			err = m.matchRoot(ctx, t)
		} else {
			err = m.matchChild(ctx, t)
		}
		if err != nil {
			return fmt.Errorf("table %s: %w", t.Name, err)
		}
	}
	same, err := m.sameRows(ctx)
	if same {
		for _, t := range m.Tables {
			t.Decision, t.Staged.Rows = keyDecision{merge: m, table: t}, 0
		}
	}
	return err
}

// idle reports a load without rows, which takes none away.
func (m *Merge) idle() bool {
	return m.Record.Tables[0].Rows == 0 && (m.Record.Merge.Strategy != merge.Mirror || m.Record.Rules.Retracts) && m.Record.Rules.Where == ""
}

func (m *Merge) scd2() bool { return m.Record.Merge.Strategy == merge.SCD2 }

// MatchMetadata has the load's new columns too, which are null in the table.
func (t *Table) MatchMetadata() (txlog.Metadata, error) {
	if t.Staged.Columns == nil {
		return t.Meta, nil
	}
	return tablewrite.Evolve(t.Meta, t.Staged.TableSchema().Fields(), t.Fresh)
}

func (m *Merge) matchRoot(ctx context.Context, t *Table) error {
	spec := *m.Record.Merge
	meta, err := t.MatchMetadata()
	if err != nil {
		return err
	}
	switch {
	case m.Record.Rules.Where != "":
		return m.matchWhere(ctx, t, meta)
	case m.Record.Rules.Retracts:
		return m.matchRetractions(ctx, t, meta)
	case m.Record.Rules.FromCursor:
		return m.mirrorFromCursor(ctx, t, meta)
	case m.Record.Rules.Sieved:
		return m.mirrorFromSieve(ctx, t, meta)
	case m.compares():
		m.rootMatch, err = m.Compare(ctx, t, meta, Comparison{Spec: spec})
		if t.Decision = (keyDecision{m, t, m.rootMatch}); err != nil {
			return err
		}
		return m.SparePresent(ctx, t, meta, RowFilter{})
	}
	if m.scd2() {
		spec.Version = m.versionColumns(t, meta)
	}
	m.rootMatch, err = m.MatchKeys(ctx, t, meta, spec, Fitted(ctx, t.Staged, meta, spec.Keys()), m.currentRows(meta))
	if t.Decision = (keyDecision{m, t, m.rootMatch}); err != nil {
		return err
	}
	return m.SparePresent(ctx, t, meta, m.currentRows(meta))
}

// versionColumns names those that tell the versions of scd2 apart.
func (m *Merge) versionColumns(t *Table, meta txlog.Metadata) []string {
	switch {
	case len(m.Record.Merge.Version) > 0:
		return m.Record.Merge.Version
	case columns.Index(t.Staged.Columns, normalize.ColumnID) >= 0:
		return []string{normalize.ColumnID}
	}
	return slices.DeleteFunc(m.contentColumns(meta.Schema, t.Staged.Columns), func(name string) bool {
		return name == normalize.ColumnID || normalize.IsFileMetadata(name)
	})
}

// contentColumns names the columns that make two rows the same or different.
func (m *Merge) contentColumns(table, staged *arrow.Schema) []string {
	from, to := m.validityColumns()
	var names []string
	for _, f := range table.Fields() {
		computed := deltaschema.IsComputed(f) && columns.Index(staged, f.Name) < 0
		if !computed && !slices.Contains([]string{normalize.ColumnLoadID, from, to}, f.Name) {
			names = append(names, f.Name)
		}
	}
	return names
}

// Fitted reads staged rows through FitKeys.
func Fitted(ctx context.Context, rows *staging.Reader, meta txlog.Metadata, keys []string) func(names []string) staging.Batches {
	return func(names []string) staging.Batches {
		return MapBatches(rows.Read(ctx, names), func(b arrow.RecordBatch) (arrow.RecordBatch, error) { return FitKeys(b, meta, keys) })
	}
}

// FitKeys gives the columns of b the table's types, and the partition values that they will read back with.
func FitKeys(b arrow.RecordBatch, meta txlog.Metadata, keys []string) (arrow.RecordBatch, error) {
	b, err := tablewrite.Fit(b, meta.Schema, false)
	if err != nil {
		return nil, err
	}
	for _, name := range meta.PartitionColumns {
		col := columns.Named(b, name)
		if col == nil {
			continue
		}
		nulled, empty := columns.EmptyToNull(col)
		if empty > 0 && slices.ContainsFunc(keys, func(key string) bool { return columns.Named(b, key) == col }) {
			return nil, fault.Dataf("the key column %q is empty in a row, and an empty partition value reads back as null; "+
				"give the row a key, or partition by another column", name)
		}
		if empty > 0 {
			b = columns.With(b, arrow.Field{Name: name, Nullable: true}, nulled)
		}
	}
	return b, nil
}

// The ways in which a child table is matched.
var (
	byParent = merge.Spec{Strategy: merge.Upsert, MergeKey: []string{normalize.ColumnParentID}}
	// Under scd2, a version that comes back has its old id, and its children are still there.
	byOwnID = merge.Spec{Strategy: merge.InsertOnly, PrimaryKey: []string{normalize.ColumnID}}
)

func (m *Merge) matchChild(ctx context.Context, t *Table) error {
	if t.Snap == nil || t.Clear {
		return nil
	}
	spec := byParent
	var source merge.Source
	switch {
	case m.scd2() && t.Staged.Rows > 0:
		spec = byOwnID
		source = func(names []string) staging.Batches { return m.withInsertedRoots(ctx, t, names) }
	case !m.scd2() && t.parent != nil && t.parent.losesRows() && columns.Index(t.parent.Meta.Schema, normalize.ColumnID) >= 0:
		source = func([]string) staging.Batches {
			return MapBatches(m.leaving(ctx, t.parent, t.parent.Meta, []string{normalize.ColumnID}), asParentIDs)
		}
	default:
		return nil
	}
	match, err := m.MatchKeys(ctx, t, t.Meta, spec, source, RowFilter{})
	t.Decision = keyDecision{m, t, match}
	return err
}

func asParentIDs(b arrow.RecordBatch) (arrow.RecordBatch, error) {
	ids := b.Column(0)
	ids = columns.Take(ids, slices.DeleteFunc(columns.Sequence(ids.Len()), func(row int32) bool { return ids.IsNull(int(row)) }))
	schema := arrow.NewSchema([]arrow.Field{{Name: normalize.ColumnParentID, Type: ids.DataType()}}, nil)
	return array.NewRecordBatch(schema, []arrow.Array{ids}, int64(ids.Len())), nil
}

// RowFilter picks the table's rows that take part in a match, by one column. The zero value picks all.
type RowFilter struct {
	Column string
	Picks  func(values arrow.Array, row int) bool
}

func (f RowFilter) among(b arrow.RecordBatch, rows []int32) []int32 {
	if f.Picks == nil {
		return rows
	}
	values := columns.Named(b, f.Column)
	return slices.DeleteFunc(rows, func(row int32) bool { return !f.Picks(values, int(row)) })
}

// MatchKeys matches source against those rows of t that filter picks.
func (m *Merge) MatchKeys(
	ctx context.Context, t *Table, meta txlog.Metadata, spec merge.Spec, source merge.Source, filter RowFilter,
) (*merge.Decision, error) {
	return merge.Match(ctx, spec, source, m.target(ctx, t, meta, filter, nil), m.Memory.For(budget.MergeKeys).Bytes())
}

// target shows a merge the key columns of the files that its keys do not rule out. children may be nil.
func (m *Merge) target(ctx context.Context, t *Table, meta txlog.Metadata, filter RowFilter, children *childSums) merge.Target {
	return func(search merge.Search) error {
		if t.Snap == nil || t.Clear {
			return nil
		}
		reader := m.ReaderOf(t.Member, meta)
		mayMatch := func(f txlog.File) bool { return search.MayMatch(reader.Bounds(f).Range) }
		// A table may be matched several times. Its first search is the widest, and numbers the files for all.
		if t.Tx.Reads == nil {
			t.Tx.Reads = mayMatch
			for f, err := range t.Snap.Files(ctx) {
				if err != nil {
					return err
				}
				if mayMatch(f) {
					t.Live = append(t.Live, f)
				}
			}
		}
		options := scan.FileOptions{
			KeepDeleted: true, Columns: storedColumns(meta.Schema, search.Columns, children != nil),
			RowGroup: func(_, _ int64, b scan.Bounds) bool { return search.MayMatch(b.Range) },
		}
		if filter.Picks != nil && !slices.Contains(options.Columns, filter.Column) {
			options.Columns = append(options.Columns, filter.Column)
		}
		const mostFiles = 8
		reader.Memory = m.Memory.For(budget.KeySearch).Bytes() / int64(min(max(len(t.Live), 1), mostFiles))
		files, ctx := errgroup.WithContext(ctx)
		files.SetLimit(mostFiles)
		for i, f := range t.Live {
			if !mayMatch(f) {
				continue
			}
			files.Go(func() error {
				dead, err := family.DeadRows(ctx, reader, f)
				if err != nil {
					return err
				}
				for b, err := range reader.ReadFile(ctx, f, options) {
					if err != nil {
						return err
					}
					rows := filter.among(b, rowsOutside(dead, b))
					if b.RecordBatch, err = children.attach(b.RecordBatch, -1); err != nil {
						return err
					}
					if err := search.Visit(i, b.First, b.RecordBatch, rows); err != nil {
						return err
					}
				}
				return nil
			})
		}
		return files.Wait()
	}
}

// keyDecision is the Decision of an ordinary merge.
type keyDecision struct {
	merge *Merge
	table *Table
	// match is nil if nothing was matched, so that no row leaves.
	match verdict
}

func (d keyDecision) Hits(file int) (merge.Hits, bool) {
	if d.match == nil {
		return merge.Hits{}, false
	}
	return d.match.Hits(file)
}

func (d keyDecision) Arrivals(ctx context.Context, visit func(Arrival) error) error {
	m, t := d.merge, d.table
	source, match := t.Staged.Read(ctx, nil), d.match
	if t.Member != m.Root {
		source = m.withInsertedRoots(ctx, t, nil)
		if !m.scd2() {
			match = nil // It is about the parent's rows.
		}
	}
	var first int64
	for b, err := range source {
		if err != nil {
			return err
		}
		a := Arrival{RecordBatch: columns.Without(b, staging.DeletedColumn)}
		if match != nil {
			a = arrivalOf(a.RecordBatch, first, match)
		}
		first += b.NumRows()
		if a.NumRows() == 0 {
			continue
		}
		if err := visit(a); err != nil {
			return err
		}
	}
	return nil
}

// arrivalOf drops the skipped rows of b, whose first row has the number first in the load.
func arrivalOf(b arrow.RecordBatch, first int64, match verdict) Arrival {
	var rows, updates []int32
	for row := range b.NumRows() {
		fate := match.Fate(first + row)
		if fate == merge.Update {
			updates = append(updates, int32(len(rows)))
		}
		if fate != merge.Skip {
			rows = append(rows, int32(row))
		}
	}
	return Arrival{RecordBatch: columns.Select(b, rows), Updates: updates}
}

package merging

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/ahead"
	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/delta/scan"
	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/staging"
	"github.com/silt/silt/internal/sql/expr"
	"github.com/silt/silt/merge"
	"github.com/silt/silt/txlog"
)

// matchWhere takes out the rows that match replace_where. It reads no file that is known to match whole, or not at all.
func (m *Merge) matchWhere(ctx context.Context, t *Table, meta txlog.Metadata) (err error) {
	if m.where, err = expr.Parse(m.Record.Rules.Where); err != nil || t.Snap == nil || t.Fresh || t.IsPlaceholder() {
		return err
	}
	r, err := m.newRange(t, meta)
	if err != nil {
		return err
	}
	live, err := family.FilesOf(ctx, t.Snap)
	if err != nil {
		return err
	}
	if err := r.checkUntouched(ctx, t, m.Record.Rules.Since, live); err != nil {
		return err
	}
	return m.matchRange(ctx, t, r, live)
}

// matchRange has the rows in r leave t.
func (m *Merge) matchRange(ctx context.Context, t *Table, r rowRange, live family.FileSet) error {
	t.Tx.Reads, t.Live = r.mayHold, slices.DeleteFunc(live.Without(nil), func(f txlog.File) bool { return !r.mayHold(f) })
	const mostFiles = 8
	r.Memory = m.Memory.For(budget.KeySearch).Bytes() / int64(min(max(len(t.Live), 1), mostFiles))
	d, file := withHits{t.Decision, map[int]merge.Hits{}}, 0
	for rows, err := range ahead.Map(ctx, slices.Values(t.Live), mostFiles, r.rowsIn) {
		if err != nil {
			return err
		}
		if t.update != nil {
			d.set(file, merge.Hits{Updated: rows, Deleted: roaring64.New()})
		} else {
			d.set(file, merge.Hits{Updated: roaring64.New(), Deleted: rows})
		}
		file++
	}
	t.Decision = d
	return nil
}

// rowRange is the rows of a table that match a condition.
type rowRange struct {
	scan.Table
	columns []string
	test    *expr.Bound
}

func (m *Merge) newRange(t *Table, meta txlog.Metadata) (rowRange, error) {
	test, err := m.where.BindCondition(meta.Schema)
	if err != nil {
		return rowRange{}, family.Impossible(fault.Configf("replace_where: %v", err))
	}
	return rowRange{m.ReaderOf(t.Member, meta), append([]string{}, m.where.Columns()...), test}, nil
}

func (r rowRange) mayHold(f txlog.File) bool { return r.test.MayMatch(r.Bounds(f).Span) }

func (r rowRange) rowsIn(ctx context.Context, f txlog.File) (*roaring64.Bitmap, error) {
	rows := roaring64.New()
	if count, counted := scan.Rows(f); counted && r.test.MustMatch(r.Bounds(f).Span) {
		rows.AddRange(0, uint64(count))
	} else {
		err := r.each(ctx, f, scan.FileOptions{Columns: r.columns, KeepDeleted: true}, func(b scan.Batch, matches []int32) {
			for _, row := range matches {
				rows.Add(uint64(b.First) + uint64(row))
			}
		})
		if err != nil {
			return nil, err
		}
	}
	dead, err := family.DeadRows(ctx, r.Table, f)
	if err != nil {
		return nil, err
	}
	rows.AndNot(dead)
	return rows, nil
}

func (r rowRange) each(ctx context.Context, f txlog.File, options scan.FileOptions, visit func(b scan.Batch, matches []int32)) error {
	options.RowGroup = func(_, _ int64, b scan.Bounds) bool { return r.test.MayMatch(b.Span) }
	for b, err := range r.ReadFile(ctx, f, options) {
		if err != nil {
			return err
		}
		matches, err := r.test.Matches(b.RecordBatch)
		if err != nil {
			return family.Impossible(err)
		}
		visit(b, matches)
	}
	return nil
}

// checkUntouched fails if the rows in the range have changed since a version. Files that were only rewritten do not count.
func (r rowRange) checkUntouched(ctx context.Context, t *Table, since int64, live family.FileSet) error {
	if t.Version() == since {
		return nil
	}
	before := family.FileSet{}
	if since >= 0 {
		snap, err := family.AtRetainedVersion(ctx, t.Member, since)
		if err != nil {
			return err
		}
		if before, err = family.FilesOf(ctx, snap); err != nil {
			return err
		}
	}
	changed := family.Impossible(fault.Conflictf("another writer has changed rows inside replace_where since this load began; nothing was changed, so run it again"))
	var sums [2]digestSum
	names := staging.FieldNames(r.Metadata.Schema)
	for i, files := range [][]txlog.File{before.Without(live), live.Without(before)} {
		r := r
		if i == 0 {
			r.Table = r.AsOf(since)
		}
		for _, f := range slices.DeleteFunc(files, func(f txlog.File) bool { return !r.mayHold(f) }) {
			err := r.each(ctx, f, scan.FileOptions{}, func(b scan.Batch, matches []int32) {
				digests := columns.NewDigester(b.RecordBatch, names)
				for _, row := range matches {
					sums[i].add(digests.Row(int(row)))
				}
			})
			// The values of old files need not fit a type that was changed since.
			if i == 0 && errors.Is(err, fault.ErrData) {
				return changed
			}
			if err != nil {
				return err
			}
		}
	}
	if sums[0] != sums[1] {
		return changed
	}
	return nil
}

// checkInside makes sure that arriving rows, which have the table's columns, match replace_where.
func (m *Merge) checkInside(b arrow.RecordBatch) error {
	test, err := m.where.BindCondition(b.Schema())
	if err != nil {
		return family.Impossible(fault.Configf("replace_where: %v", err))
	}
	matches, err := test.Matches(b)
	if err != nil || int64(len(matches)) == b.NumRows() {
		return err
	}
	row := complement(matches, int(b.NumRows()))[0]
	return fault.Schemaf("a loaded row with %s does not match replace_where (%s), so nothing was changed; widen the condition, or leave such rows out with row_filter",
		describeRow(b, m.where.Columns(), int(row)), m.where)
}

func describeRow(b arrow.RecordBatch, names []string, row int) string {
	var values []string
	for _, name := range names {
		if col := columns.Named(b, name); col != nil {
			values = append(values, name+" = "+cast.ValueAt(col, row).String())
		}
	}
	return strings.Join(values, ", ")
}

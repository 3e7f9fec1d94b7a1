package merging

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/delta/scan"
	"github.com/silt/silt/internal/sql/expr"
	"github.com/silt/silt/merge"
	"github.com/silt/silt/txlog"
)

// Difference is how a table differs from a load.
type Difference struct {
	Missing, Extra, Changed Rows
	// Columns are those that differ in a changed row. Children is set if child rows do.
	Columns  []string
	Children bool
	// Repeats counts the load's rows that lose to another with their key.
	Repeats int64
}

// Rows counts some rows, and names the first few by their key, or else by their values.
type Rows struct {
	Count    int64
	Examples []string
}

func (r *Rows) add(b arrow.RecordBatch, rows []int32, names []string) {
	const mostExamples = 5
	r.Count += int64(len(rows))
	for _, row := range rows[:min(len(rows), mostExamples-len(r.Examples))] {
		r.Examples = append(r.Examples, describeRow(b, names, int(row)))
	}
}

// columnSums has, for each column, a sum over rows of their key and their value. Two sides differ in a column if its sums do.
type columnSums map[string]digestSum

func (s columnSums) add(b arrow.RecordBatch, rows []int32, key, names []string) {
	for _, name := range names {
		digests, sum := columns.NewDigester(b, append(slices.Clip(key), name)), s[name]
		for _, row := range rows {
			sum.add(digests.Row(int(row)))
		}
		s[name] = sum
	}
}

// Diff compares the load's rows with the root's, as a mirror would, and writes nothing.
func (m *Merge) Diff(ctx context.Context, c Comparison) (d Difference, err error) {
	t := m.Tables[0]
	meta, err := t.MatchMetadata()
	if err != nil {
		return d, err
	}
	if c.Rows.Picks == nil {
		from, to := m.validityColumns()
		c.Rows, c.Ignore = m.unretired(meta), append(c.Ignore, from, to)
	}
	loaded, stored, err := m.sumChildren(ctx, t)
	defer loaded.close()
	defer stored.close()
	if err != nil {
		return d, err
	}
	if m.rootMatch, err = m.compare(ctx, t, meta, c, loaded, stored); err != nil {
		return d, err
	}
	t.Decision, d.Repeats = keyDecision{m, t, m.rootMatch}, m.rootMatch.Repeats()
	if err := m.SparePresent(ctx, t, meta, c.Rows); err != nil {
		return d, err
	}
	names, key := comparedColumns(meta.Schema, t.Staged.Columns, c.Ignore), c.Spec.PrimaryKey
	shown, compared := key, append(slices.Clone(names), childrenColumn)
	if len(key) == 0 {
		shown = names[:min(len(names), 8)]
	}
	inSource, inTable := columnSums{}, columnSums{}
	if inserts, updates := m.rootMatch.Counts(); inserts+updates > 0 {
		var first int64
		for b, err := range loadedRows(ctx, t, meta, c, slices.Concat(names, key), loaded) {
			if err != nil {
				return d, err
			}
			byFate := map[merge.Fate][]int32{}
			for row := range b.NumRows() {
				if fate := m.rootMatch.Fate(first + row); fate != merge.Skip {
					byFate[fate] = append(byFate[fate], int32(row))
				}
			}
			first += b.NumRows()
			d.Missing.add(b, byFate[merge.Insert], shown)
			d.Changed.add(b, byFate[merge.Update], shown)
			inSource.add(b, byFate[merge.Update], key, compared)
		}
	}
	wanted := storedColumns(meta.Schema, slices.Concat(names, slices.DeleteFunc(slices.Clone(key), func(k string) bool { return slices.Contains(names, k) })), true)
	for file, f := range t.Live {
		h, ok := t.Decision.Hits(file)
		if !ok {
			continue
		}
		if c.Where != "" {
			inside, err := m.rowsWhere(ctx, t, meta, f, c.Where)
			if err != nil {
				return d, err
			}
			h.Deleted = roaring64.And(h.Deleted, inside)
		}
		options := scan.FileOptions{Columns: wanted, KeepDeleted: true, RowGroup: groupsWith(roaring64.Or(h.Updated, h.Deleted))}
		for b, err := range m.ReaderOf(t.Member, meta).ReadFile(ctx, f, options) {
			if err == nil {
				b.RecordBatch, err = stored.attach(b.RecordBatch, -1)
			}
			if err != nil {
				return d, err
			}
			d.Extra.add(b, rowsInside(h.Deleted, b), shown)
			inTable.add(b, rowsInside(h.Updated, b), key, compared)
		}
	}
	d.Columns = slices.DeleteFunc(names, func(name string) bool { return inSource[name] == inTable[name] })
	d.Children = inSource[childrenColumn] != inTable[childrenColumn]
	return d, nil
}

func (m *Merge) rowsWhere(ctx context.Context, t *Table, meta txlog.Metadata, f txlog.File, where string) (_ *roaring64.Bitmap, err error) {
	if m.where, err = expr.Parse(where); err != nil {
		return nil, err
	}
	r, err := m.newRange(t, meta)
	if err != nil {
		return nil, err
	}
	return r.rowsIn(ctx, f)
}

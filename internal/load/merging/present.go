package merging

import (
	"context"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/load/staging"
	"github.com/silt/silt/merge"
	"github.com/silt/silt/txlog"
)

// SparePresent keeps the rows that t's Decision removes only because the load lacks them, though its source has their key.
func (m *Merge) SparePresent(ctx context.Context, t *Table, meta txlog.Metadata, filter RowFilter) error {
	if t.Staged.Present == nil || !t.losesRows() {
		return nil
	}
	key := staging.FieldNames(t.Staged.Present.Columns)
	byKey := merge.Spec{Strategy: merge.Upsert, MergeKey: key}
	present, err := m.MatchKeys(ctx, t, meta, byKey, Fitted(ctx, t.Staged.Present, meta, key), filter)
	if err != nil {
		return err
	}
	loaded, err := m.MatchKeys(ctx, t, meta, byKey, Fitted(ctx, t.Staged, meta, key), filter)
	if err != nil {
		return err
	}
	d := withHits{t.Decision, map[int]merge.Hits{}}
	for file := range t.Live {
		h, ok := t.Decision.Hits(file)
		if !ok {
			continue
		}
		if h, err = m.spare(h, allHits(present, file), allHits(loaded, file)); err != nil {
			return err
		}
		d.set(file, h)
	}
	t.Decision = d
	return nil
}

// spare returns h without the rows whose key is present, and not among those that were loaded.
func (m *Merge) spare(h merge.Hits, present, loaded *roaring64.Bitmap) (merge.Hits, error) {
	if len(m.Record.Merge.PrimaryKey) == 0 && roaring64.And(present, loaded).Intersects(roaring64.Or(h.Updated, h.Deleted)) {
		return h, fault.Dataf("a rejected row shares its merge_key with good rows, so its stored version cannot be told from those to retire; " +
			"mend the row, or set primary_key")
	}
	spared := roaring64.AndNot(present, loaded)
	return merge.Hits{Updated: roaring64.AndNot(h.Updated, spared), Deleted: roaring64.AndNot(h.Deleted, spared)}, nil
}

func allHits(d verdict, file int) *roaring64.Bitmap {
	if h, ok := d.Hits(file); ok {
		return roaring64.Or(h.Updated, h.Deleted)
	}
	return roaring64.New()
}

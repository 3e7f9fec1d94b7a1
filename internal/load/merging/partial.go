package merging

import (
	"cmp"
	"context"
	"errors"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/staging"
	"github.com/silt/silt/merge"
	"github.com/silt/silt/txlog"
)

// ErrLacksRows ends a mirror from a cursor, whose source has keys that neither the table nor the load has.
var ErrLacksRows = errors.New("the table lacks rows from before the cursor")

// mirrorFromCursor upserts the rows that have changed, and deletes those whose keys the source no longer lists.
func (m *Merge) mirrorFromCursor(ctx context.Context, t *Table, meta txlog.Metadata) error {
	listed, err := m.matchList(ctx, t, meta, t.Staged.Present)
	if err != nil {
		return err
	}
	spec := *m.Record.Merge
	spec.Strategy, spec.SkipUnchanged = merge.Upsert, true
	if m.rootMatch, err = m.Compare(ctx, t, meta, Comparison{Spec: spec}); err != nil {
		return err
	}
	// A record that has been claimed goes ahead, and leaves it to the next load.
	lacking, _ := listed.Counts()
	if inserts, _ := m.rootMatch.Counts(); lacking > inserts && m.Record.Number == 0 {
		return ErrLacksRows
	}
	m.alsoDelete(t, listed, func(h merge.Hits) *roaring64.Bitmap { return h.Deleted })
	return nil
}

// mirrorFromSieve upserts the rows that a Sieve has let through, and deletes the keys that it has found absent.
func (m *Merge) mirrorFromSieve(ctx context.Context, t *Table, meta txlog.Metadata) error {
	if t.Version() != m.Record.Rules.Since {
		return family.Impossible(ErrSieve)
	}
	absent, err := m.matchList(ctx, t, meta, t.Staged.Present)
	if err != nil {
		return err
	}
	spec := merge.Spec{Strategy: merge.Upsert, PrimaryKey: m.Record.Merge.PrimaryKey}
	if m.rootMatch, err = m.MatchKeys(ctx, t, meta, spec, Fitted(ctx, t.Staged, meta, spec.PrimaryKey), RowFilter{}); err != nil {
		return err
	}
	m.alsoDelete(t, absent, func(h merge.Hits) *roaring64.Bitmap { return h.Updated })
	return nil
}

// matchList finds, as Updated, the rows whose keys are in a list, which may be nil. All others are Deleted.
func (m *Merge) matchList(ctx context.Context, t *Table, meta txlog.Metadata, list *staging.Reader) (*merge.Decision, error) {
	spec := merge.Spec{Strategy: merge.Mirror, PrimaryKey: m.Record.Merge.PrimaryKey}
	return m.MatchKeys(ctx, t, meta, spec, Fitted(ctx, cmp.Or(list, &staging.Reader{}), meta, spec.PrimaryKey), RowFilter{})
}

// alsoDelete gives t the root's match, with some rows of another match deleted.
func (m *Merge) alsoDelete(t *Table, other *merge.Decision, pick func(merge.Hits) *roaring64.Bitmap) {
	d := withHits{keyDecision{m, t, m.rootMatch}, map[int]merge.Hits{}}
	for file := range t.Live {
		h := merge.Hits{Updated: roaring64.New(), Deleted: roaring64.New()}
		if changed, ok := m.rootMatch.Hits(file); ok {
			h = merge.Hits{Updated: changed.Updated, Deleted: changed.Deleted.Clone()}
		}
		if more, ok := other.Hits(file); ok {
			h.Deleted.Or(roaring64.AndNot(pick(more), h.Updated))
		}
		d.set(file, h)
	}
	t.Decision = d
}

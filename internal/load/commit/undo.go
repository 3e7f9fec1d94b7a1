package commit

import (
	"context"
	"errors"
	"slices"

	"github.com/silt/silt/internal/delta/property"
	"github.com/silt/silt/internal/delta/tablewrite"
	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/load/merging"
	"github.com/silt/silt/internal/load/staging"
	"github.com/silt/silt/txlog"
)

// planUndo returns the change that takes the record's commit out of a child table, and leaves all later ones.
func (a *applier) planUndo(ctx context.Context, m *family.Member) (txlog.Transaction, error) {
	var tx txlog.Transaction
	added, before, err := a.committedFiles(ctx, m)
	if err != nil {
		return tx, err
	}
	live, err := family.FilesOf(ctx, m.Snap)
	if err != nil {
		return tx, err
	}
	meta := m.Snap.Metadata()
	if len(added) > 0 && property.Bool(meta.Configuration, property.AppendOnly) {
		return tx, family.ErrAppendOnly
	}
	removed := before.removed.Without(live)
	untouched := len(added.Without(live)) == 0
	// Without type widening, narrower files can come back only with their types.
	widened := before.meta != nil && len(tablewrite.Widened(before.meta.Schema, meta.Schema)) > 0 && !property.Bool(meta.Configuration, property.TypeWidening)
	if widened && untouched && len(live) == len(added) || (a.record.Refresh || a.record.Edit != nil) && before.meta != nil && !tablewrite.SameMetadata(*before.meta, meta) {
		if !untouched || len(live) > len(added) {
			return tx, family.Impossible(errors.New("the load changed its columns, and others have written to it since"))
		}
		if meta, err = tablewrite.Restored(*before.meta, meta); err != nil {
			return tx, family.Impossible(err)
		}
		tx.Metadata = &meta
	}
	if !untouched || widened && tx.Metadata == nil {
		return a.planRowUndo(ctx, m, added.Without(nil), removed, live.Without(nil))
	}
	tx.Adds, tx.Removes = removed, added.Without(nil)
	return tx, a.CheckReadable(ctx, m, meta, removed)
}

// beforeCommit is what a commit took away: files and, if it had any, the table's metadata.
type beforeCommit struct {
	removed family.FileSet
	meta    *txlog.Metadata
}

func (a *applier) committedFiles(ctx context.Context, m *family.Member) (added family.FileSet, before beforeCommit, err error) {
	r := a.record
	commit, err := m.FindCommit(ctx, r)
	if err != nil {
		return nil, before, err
	}
	if commit == nil {
		i := slices.IndexFunc(r.Tables, func(part journal.Table) bool { return part.Name == m.Name && part.Final })
		if i < 0 || r.Disposition != journal.Append && !r.Tables[i].Rejects {
			return nil, before, family.Impossible(errors.New("log cleanup has deleted the load's commit"))
		}
		part, err := r.Tables[i].Unlist(ctx)
		return family.NewFileSet(staging.LogFiles(part.Files, 0)), before, err
	}
	// Rows that were there before the root belong to a table that was deleted.
	if len(commit.Removes) == 0 || a.Root.Snap == nil || a.Root.Snap.Version() == 0 {
		return family.NewFileSet(commit.Adds), before, nil
	}
	snap, err := family.AtRetainedVersion(ctx, m, commit.Version-1)
	if err != nil {
		return nil, before, err
	}
	all, err := family.FilesOf(ctx, snap)
	if err != nil {
		return nil, before, err
	}
	// A remove action lacks the file's statistics.
	before = beforeCommit{family.NewFileSet(commit.Removes), new(snap.Metadata())}
	for id := range before.removed {
		before.removed[id] = all[id]
	}
	return family.NewFileSet(commit.Adds), before, nil
}

// planRowUndo serves a table in which the commit's files have been rewritten since. It finds the commit's rows by their content.
func (a *applier) planRowUndo(ctx context.Context, m *family.Member, added, removed, live []txlog.File) (txlog.Transaction, error) {
	undo, err := merging.Undo(ctx, a.Family, m, added, removed, live)
	if err != nil {
		return txlog.Transaction{}, err
	}
	t := undo.Tables[0]
	if err := prepare(ctx, undo.Plan, t.Table, func() error { return undo.Write(ctx, t) }); err != nil {
		undo.Discard(ctx)
		return txlog.Transaction{}, err
	}
	return t.Tx, nil
}

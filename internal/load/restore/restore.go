// Package restore works out the record and the commits that take a family back to an earlier version.
package restore

import (
	"context"
	"errors"

	"github.com/google/uuid"

	"github.com/silt/silt/internal/base/clock"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/delta/property"
	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/txlog"
)

// Record describes the restore of the root to a version. current is the family's state.
func Record(ctx context.Context, f *family.Family, current journal.State, version int64) (*journal.Record, error) {
	then, err := f.Root.Log.AtVersion(ctx, version)
	if err != nil {
		return nil, err
	}
	if parent, err := f.ParentOf(ctx, f.Root); parent != "" || err != nil {
		return nil, errors.Join(err, fault.Configf("it is a child table; restore %s, which takes its children with it", parent))
	}
	if err := checkNotPurged(f.Root, then); err != nil {
		return nil, err
	}
	r := &journal.Record{
		Token: uuid.NewString(), LoadID: "restore-" + uuid.NewString(), Started: clock.Now(ctx), Disposition: journal.Restore,
		Tables: []journal.Table{{Name: f.Table, Version: version}},
	}
	appID := journal.AppIDPrefix + current.Family
	number := then.Txns()[appID]
	if current.Family != "" {
		if number == 0 && then.Metadata().Configuration[property.TransactionRetention] != "" {
			return nil, fault.Unsupportedf("delta.setTransactionRetentionDuration may have erased which load that version belongs to; load with --refresh instead")
		}
		state, err := f.Journal.StateAt(ctx, number)
		if errors.Is(err, journal.ErrForgotten) {
			return nil, fault.Unsupportedf("the cursors of that version are no longer kept; choose a later one, or load with --refresh")
		}
		if err != nil {
			return nil, err
		}
		if number != f.Root.Txn(appID) {
			r.Change.Rewind = &state
		}
	}
	if err := rewindRejects(ctx, f, r, current.Rejects, appID, number); err != nil {
		return nil, err
	}
	parents, err := f.Children(ctx)
	if err != nil || len(parents) == 0 {
		return r, err
	}
	if err := onlySiltSince(ctx, f.Root, version); err != nil {
		return nil, err
	}
	for _, name := range family.ByDepth(parents) {
		childVersion, err := versionAsOf(ctx, f.Members[name], appID, number)
		if err != nil {
			return nil, err
		}
		r.Tables = append(r.Tables, journal.Table{Name: name, Parent: parents[name], Version: childVersion})
	}
	return r, nil
}

// rewindRejects takes out the rejects of the loads that are undone, since those loads will be made again.
// A table that others have written to since, or whose log does not go back that far, is left as it is.
func rewindRejects(ctx context.Context, f *family.Family, r *journal.Record, name, appID string, number int64) error {
	if name == "" {
		return nil
	}
	m, err := f.Member(ctx, name)
	if err != nil || m.Txn(appID) <= number || property.Bool(m.Snap.Metadata().Configuration, property.AppendOnly) {
		return err
	}
	version, err := versionAsOf(ctx, m, appID, number)
	if errors.Is(err, fault.ErrUnsupported) {
		return nil
	} else if err != nil {
		return err
	}
	for commit, err := range m.Log.History(ctx) {
		if err != nil {
			return err
		}
		if commit.Version <= version {
			break
		}
		if _, ours := commit.Txns[appID]; !ours && !maintains(commit) {
			return nil
		}
	}
	r.Tables = append(r.Tables, journal.Table{Name: name, Rejects: true, Version: version})
	return nil
}

func maintains(commit txlog.Commit) bool {
	return commit.Operation == "OPTIMIZE" || len(commit.Adds)+len(commit.Removes) == 0
}

// onlySiltSince refuses to rewind a family past a commit that cannot be paired with its children's.
func onlySiltSince(ctx context.Context, root *family.Member, version int64) error {
	for commit, err := range root.Log.History(ctx) {
		if err != nil || commit.Version <= version {
			return err
		}
		if commit.Info[family.LoadIDField] == "" && !maintains(commit) {
			return fault.Unsupportedf("another engine wrote version %d, so the child tables cannot be rewound with it", commit.Version)
		}
	}
	return nil
}

// versionAsOf finds the child's last version before any record above number, or -1.
func versionAsOf(ctx context.Context, child *family.Member, appID string, number int64) (int64, error) {
	version := child.Snap.Version()
	oldest := version + 1
	for commit, err := range child.Log.History(ctx) {
		if err != nil {
			return 0, err
		}
		oldest = commit.Version
		if n, ours := commit.Txns[appID]; ours && n <= number {
			return version, nil
		} else if ours {
			version = commit.Version - 1
		}
	}
	if oldest > 0 {
		if snap, err := child.Log.AtVersion(ctx, version); err != nil || snap.Txns()[appID] > number {
			return 0, fault.Unsupportedf("the log of the child table %s no longer goes back that far", child.Name)
		}
	}
	return version, nil
}

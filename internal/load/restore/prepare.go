package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"time"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/delta/property"
	"github.com/silt/silt/internal/delta/tablewrite"
	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/plan"
	"github.com/silt/silt/txlog"
)

// Prepare fills in the commit that takes t back to the version that the record names for it.
func Prepare(ctx context.Context, p *plan.Plan, t *plan.Table) error {
	version := t.Staged.Version
	t.Tx.Operation, t.Tx.Parameters = "RESTORE", map[string]string{"version": strconv.FormatInt(version, 10)}
	t.Tx.Reads = func(txlog.File) bool { return true }
	if t.Snap == nil {
		return family.Impossible(fmt.Errorf("the table is gone: %w", fs.ErrNotExist))
	}
	now, err := family.FilesOf(ctx, t.Snap)
	if err != nil {
		return err
	}
	then := family.FileSet{}
	if version >= 0 {
		snap, err := family.AtRetainedVersion(ctx, t.Member, version)
		if err != nil {
			return err
		}
		if err := checkNotPurged(t.Member, snap); err != nil {
			return err
		}
		if then, err = family.FilesOf(ctx, snap); err != nil {
			return err
		}
		meta, err := tablewrite.Restored(snap.Metadata(), t.Meta)
		if err != nil {
			return family.Impossible(err)
		}
		if !tablewrite.SameMetadata(meta, t.Snap.Metadata()) {
			t.Tx.Metadata = &meta
		}
	}
	t.Tx.Adds, t.Tx.Removes = then.Without(now), now.Without(then)
	if len(t.Tx.Removes) > 0 && property.Bool(t.Meta.Configuration, property.AppendOnly) {
		return family.Impossible(fault.Unsupportedf("the table is appendOnly, and a restore would remove rows; use silt alter --unset-property delta.appendOnly first"))
	}
	if err := keepClearOfVacuum(ctx, t, version); err != nil {
		return err
	}
	m := t.Tx.Metrics
	m[plan.MetricFiles], m["numRestoredFiles"], m[plan.MetricRemovedFiles] = int64(len(t.Tx.Adds)), int64(len(t.Tx.Adds)), int64(len(t.Tx.Removes))
	m[plan.MetricBytes], m["numOfFilesAfterRestore"] = plan.TotalSize(t.Tx.Adds), int64(len(then))
	for _, f := range t.Tx.Adds {
		m[plan.MetricOutputRows] += plan.LiveRows(f)
	}
	for _, f := range t.Tx.Removes {
		m[plan.MetricDeletedRows] += plan.LiveRows(f)
	}
	err = p.CheckReadable(ctx, t.Member, t.Meta, t.Tx.Adds)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("version %d needs %w; choose a later version", version, err)
	}
	return err
}

// checkNotPurged refuses a version that a purge has yet to delete.
func checkNotPurged(m *family.Member, then *txlog.Snapshot) error {
	if then.Txns()[property.Purged] != m.Txn(property.Purged) {
		return family.Impossible(fault.Configf("a purge has ended the versions before it, and with them version %d", then.Version()))
	}
	return nil
}

// keepClearOfVacuum refuses files that a vacuum which has not ended may still delete, however long ago it started.
// It also makes the restore conflict with a vacuum that starts before it commits.
func keepClearOfVacuum(ctx context.Context, t *plan.Table, version int64) error {
	if len(t.Tx.Adds) == 0 {
		return nil
	}
	started := t.Txn(property.VacuumStarted)
	t.Tx.Txns = map[string]int64{property.VacuumStarted: started}
	if started == 0 {
		return nil
	}
	wanted := family.NewFileSet(t.Tx.Adds)
	// ended counts the ends whose start is yet to come, by the vacuum's id, which older ones lack.
	ended := map[string]int{}
	var cutoff time.Time
	for commit, err := range t.Log.History(ctx) {
		if err != nil || commit.Version <= version {
			return err
		}
		switch id := commit.Info[property.VacuumID]; {
		case commit.Operation == "VACUUM END":
			ended[id]++
		case commit.Operation == "VACUUM START" && ended[id] > 0:
			ended[id]--
		case commit.Operation == "VACUUM START":
			millis, _ := strconv.ParseInt(cmp.Or(commit.Parameters["specifiedRetentionMillis"], commit.Parameters["defaultRetentionMillis"]), 10, 64)
			if at := commit.Time.Add(-time.Duration(millis) * time.Millisecond); at.After(cutoff) {
				cutoff = at
			}
		}
		for id := range family.NewFileSet(commit.Removes) {
			if _, needed := wanted[id]; needed && !commit.Time.After(cutoff) {
				return family.Impossible(fault.Conflictf("a vacuum that has not ended may delete the files of version %d; choose a later version", version))
			}
			delete(wanted, id)
		}
	}
	return nil
}

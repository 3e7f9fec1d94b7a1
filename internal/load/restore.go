package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/clock"
	"github.com/silt/silt/internal/fault"
	"github.com/silt/silt/internal/journal"
	"github.com/silt/silt/internal/property"
	"github.com/silt/silt/internal/tablepath"
	"github.com/silt/silt/internal/tablewrite"
	"github.com/silt/silt/txlog"
)

// Restore takes the root back to a version, and its child tables and cursors back to the same load.
// It goes through the journal like a load. A dry run returns what each table would gain and lose.
func Restore(ctx context.Context, target Target, version int64, dryRun bool) (Result, error) {
	f, err := openFamily(ctx, target)
	if err != nil {
		return Result{}, err
	}
	l := &Load{family: f}
	if !dryRun {
		if l.base, l.state, err = f.catchUp(ctx); err != nil {
			return Result{}, err
		}
	} else if l.state, err = ReadState(ctx, target); err != nil {
		return Result{}, err
	}
	r, err := l.restoreRecord(ctx, version)
	if err != nil {
		return Result{}, fmt.Errorf("restore %s to version %d: %w", target.Table, version, err)
	}
	if !dryRun {
		return l.commit(ctx, r, heldRows{})
	}
	p, err := f.newPlan(ctx, r, heldRows{})
	if err != nil {
		return Result{}, err
	}
	var result Result
	for _, t := range p.tables {
		table := t.result(t.snap.Version(), t.tx.Metrics)
		table.Committed = false
		result.Tables = append(result.Tables, table)
	}
	return result, nil
}

func (l *Load) restoreRecord(ctx context.Context, version int64) (*journal.Record, error) {
	then, err := l.root.log.AtVersion(ctx, version)
	if err != nil {
		return nil, err
	}
	if parent, err := l.parentOf(ctx, l.root); parent != "" || err != nil {
		return nil, errors.Join(err, fault.Configf("it is a child table; restore %s, which takes its children with it", parent))
	}
	r := &journal.Record{
		Token: uuid.NewString(), LoadID: "restore-" + uuid.NewString(), Started: clock.Now(ctx), Disposition: journal.Restore,
		Tables: []journal.Table{{Name: l.Table, Version: version}},
	}
	appID := journal.AppIDPrefix + l.state.Family
	number := then.Txns()[appID]
	if l.state.Family != "" {
		if number == 0 && then.Metadata().Configuration[property.TransactionRetention] != "" {
			return nil, fault.Unsupportedf("delta.setTransactionRetentionDuration may have erased which load that version belongs to; load with --refresh instead")
		}
		state, err := l.journal.StateAt(ctx, number, l.root.id())
		if errors.Is(err, fs.ErrNotExist) {
			return nil, fault.Unsupportedf("the cursors of that version are no longer kept; choose a later one, or load with --refresh")
		}
		if err != nil {
			return nil, err
		}
		if number != l.root.txn(appID) {
			r.Change.Rewind = &state
		}
	}
	parents, err := l.children(ctx)
	if err == nil && len(parents) > 0 {
		err = onlySiltSince(ctx, l.root, version)
	}
	for _, name := range byDepth(parents) {
		share := journal.Table{Name: name, Parent: parents[name]}
		if err == nil {
			share.Version, err = versionAsOf(ctx, l.members[name], appID, number)
		}
		r.Tables = append(r.Tables, share)
	}
	return r, err
}

// onlySiltSince refuses to rewind a family past a commit that cannot be paired with its children's.
func onlySiltSince(ctx context.Context, root *member, version int64) error {
	for commit, err := range root.log.History(ctx) {
		if err != nil || commit.Version <= version {
			return err
		}
		maintains := commit.Operation == "OPTIMIZE" || len(commit.Adds)+len(commit.Removes) == 0
		if commit.Info[loadIDField] == "" && !maintains {
			return fault.Unsupportedf("another engine wrote version %d, so the child tables cannot be rewound with it", commit.Version)
		}
	}
	return nil
}

// versionAsOf finds the child's last version before any record above number, or -1.
func versionAsOf(ctx context.Context, child *member, appID string, number int64) (int64, error) {
	version := child.snap.Version()
	oldest := version + 1
	for commit, err := range child.log.History(ctx) {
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
		if snap, err := child.log.AtVersion(ctx, version); err != nil || snap.Txns()[appID] > number {
			return 0, fault.Unsupportedf("the log of the child table %s no longer goes back that far", child.name)
		}
	}
	return version, nil
}

func (p *plan) prepareRestore(ctx context.Context, t *tablePlan) error {
	version := t.staged.Version
	t.tx.Operation, t.tx.Parameters = "RESTORE", map[string]string{"version": strconv.FormatInt(version, 10)}
	t.tx.Reads = func(txlog.File) bool { return true }
	if t.snap == nil {
		return fmt.Errorf("the table is gone: %w", fs.ErrNotExist)
	}
	now, err := filesOf(ctx, t.snap)
	if err != nil {
		return err
	}
	then := fileSet{}
	if version >= 0 {
		snap, err := t.log.AtVersion(ctx, version)
		if err != nil {
			return err
		}
		if then, err = filesOf(ctx, snap); err != nil {
			return err
		}
		meta, err := tablewrite.Restored(snap.Metadata(), t.meta)
		if err != nil {
			return err
		}
		if !tablewrite.SameMetadata(meta, t.snap.Metadata()) {
			t.tx.Metadata = &meta
		}
	}
	t.tx.Adds, t.tx.Removes = then.without(now), now.without(then)
	if len(t.tx.Removes) > 0 && property.Bool(t.meta.Configuration, property.AppendOnly) {
		return fault.Unsupportedf("the table is appendOnly, and a restore would remove rows; unset delta.appendOnly first")
	}
	if err := t.keepClearOfVacuum(ctx, version); err != nil {
		return err
	}
	m := t.tx.Metrics
	m[metricFiles], m["numRestoredFiles"], m[metricRemovedFiles] = int64(len(t.tx.Adds)), int64(len(t.tx.Adds)), int64(len(t.tx.Removes))
	m[metricBytes], m["numOfFilesAfterRestore"] = totalSize(t.tx.Adds), int64(len(then))
	checks, ctx := errgroup.WithContext(ctx)
	checks.SetLimit(32)
	for _, f := range t.tx.Adds {
		m[metricOutputRows] += liveRows(f)
		checks.Go(func() error {
			store, name, err := tablepath.Locate(ctx, t.store, p.Resolve, f.Path)
			if err == nil {
				_, err = store.Stat(ctx, name)
			}
			if err == nil {
				_, err = deadRows(ctx, p.reader(t.member, t.meta), f)
			}
			if errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("version %d needs %s, which a vacuum may have deleted: %w; choose a later version", version, f.Path, err)
			}
			return err
		})
	}
	for _, f := range t.tx.Removes {
		m[metricDeletedRows] += liveRows(f)
	}
	return checks.Wait()
}

// VacuumAppID is the appId of the txn action in which a VACUUM START has its Unix time.
const VacuumAppID = "silt-vacuum"

// keepClearOfVacuum refuses a version whose files a running vacuum may delete, and makes the restore
// conflict with one that starts before it commits.
func (t *tablePlan) keepClearOfVacuum(ctx context.Context, version int64) error {
	const longestVacuum = time.Hour
	if len(t.tx.Adds) == 0 {
		return nil
	}
	started := time.Unix(t.txn(VacuumAppID), 0)
	if t.tx.Txns = map[string]int64{VacuumAppID: started.Unix()}; clock.Now(ctx).Sub(started) > longestVacuum {
		return nil
	}
	for commit, err := range t.log.History(ctx) {
		if err != nil || commit.Operation == "VACUUM END" || commit.Version <= version {
			return err
		}
		if commit.Operation != "VACUUM START" {
			continue
		}
		millis, _ := strconv.ParseInt(cmp.Or(commit.Parameters["specifiedRetentionMillis"], commit.Parameters["defaultRetentionMillis"]), 10, 64)
		successor, err := t.log.ReadCommit(ctx, version+1)
		if err == nil && !successor.Time.After(commit.Time.Add(-time.Duration(millis)*time.Millisecond)) {
			err = fault.Conflictf("a vacuum that may delete the files of version %d has not ended; try again after it, or in an hour", version)
		}
		return err
	}
	return nil
}

// fileSet holds files by their identity: the path together with the deletion vector.
type fileSet map[string]txlog.File

func filesAt(ctx context.Context, m *member, version int64) (fileSet, error) {
	if version < 0 {
		return fileSet{}, nil
	}
	snap, err := m.log.AtVersion(ctx, version)
	if err != nil {
		return nil, err
	}
	return filesOf(ctx, snap)
}

func filesOf(ctx context.Context, snap *txlog.Snapshot) (fileSet, error) {
	files := fileSet{}
	for f, err := range snap.Files(ctx) {
		if err != nil {
			return nil, err
		}
		id := f.Name()
		if dv := f.DeletionVector; dv != nil {
			if id += "\x00" + dv.PathOrInlineDV; dv.Offset != nil {
				id += "@" + strconv.Itoa(int(*dv.Offset))
			}
		}
		files[id] = f
	}
	return files, nil
}

func (s fileSet) without(other fileSet) []txlog.File {
	var files []txlog.File
	for _, id := range slices.SortedFunc(maps.Keys(s), strings.Compare) {
		if _, shared := other[id]; !shared {
			files = append(files, s[id])
		}
	}
	return files
}

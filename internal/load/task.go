package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/delta/stage"
	"github.com/silt/silt/internal/load/commit"
	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/load/plan"
	"github.com/silt/silt/internal/load/staging"
	"github.com/silt/silt/storage"
	"github.com/silt/silt/txlog"
)

// OpenTask is Open for one task of a plan. It leaves the journal alone, and ends with Finish or Abort.
func OpenTask(ctx context.Context, target Target) (*Load, error) {
	f, err := family.Open(ctx, target)
	if err != nil {
		return nil, err
	}
	l := newLoad(ctx, f)
	l.task = true
	return l, nil
}

// markNew notes that a task is about to write to a folder that holds no table, so that vacuum may empty it.
// A folder that has other files, say those of a table whose log is lost, gets no mark.
func (l *Load) markNew(ctx context.Context, m *family.Member) error {
	if !l.task || m.Snap != nil {
		return nil
	}
	if _, err := l.Root.Store.Stat(ctx, journal.NewFolder+m.Name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for o, err := range m.Store.List(ctx, "", "") {
		if err != nil || stage.IsOwnName(o.Name) {
			return err
		}
	}
	return storage.Put(ctx, l.Root.Store, journal.NewFolder+m.Name, nil)
}

// Finish stores all of a task's rows, and describes them. It also counts the empty strings that became null.
func (l *Load) Finish(ctx context.Context) (parts []journal.Table, emptyValues int64, err error) {
	for _, s := range l.stagers {
		part, err := s.finish(ctx)
		if err == nil {
			part, err = s.persist(ctx)
		}
		if err != nil {
			return nil, 0, fmt.Errorf("table %s: %w", s.Name, err)
		}
		parts = append(parts, part)
	}
	emptyValues = l.stagers.emptyPartitionValues()
	l.stagers.Keep()
	return parts, emptyValues, nil
}

// Adopt is Start for a load whose rows tasks have staged. CommitStaged must follow. Nothing here deletes their files
// before the load is recorded, so that it can be tried again.
func (l *Load) Adopt(opts Options) { l.opts = opts }

// Remembered returns the cursors and files of the earlier loads, even for a refresh.
func (l *Load) Remembered() journal.State { return l.committer.State }

// CommitStaged is Commit for the united parts of all tasks, the root's first.
func (l *Load) CommitStaged(ctx context.Context, parts []journal.Table, o CommitOptions) (Result, error) {
	r, err := l.record(ctx, o)
	if err != nil {
		return Result{}, err
	}
	r.Tables = parts
	result, err := l.checkAndCommit(ctx, r)
	// A commit of the same plan that got there first has deleted the files that it only read.
	if errors.Is(err, fs.ErrNotExist) {
		if state, stateErr := commit.Recover(ctx, l.Family); stateErr == nil {
			l.committer.State = state
			if repeated, _ := l.Repeated(ctx); repeated {
				return Result{Tables: []TableResult{plan.Unchanged(l.Root)}, Repeated: true}, nil
			}
		}
	}
	l.remark(&result, r)
	for _, table := range result.Tables {
		if table.Committed && table.Version == 0 {
			_ = l.Root.Store.Delete(ctx, journal.NewFolder+table.Name) // Vacuum also removes a mark that is out of date.
		}
	}
	return result, err
}

func (l *Load) checkAndCommit(ctx context.Context, r *journal.Record) (Result, error) {
	for _, part := range r.Tables {
		if err := l.checkPart(ctx, part); err != nil {
			return Result{}, fmt.Errorf("table %s: %w", part.Name, err)
		}
	}
	// Without a record of a replace, a repeat could empty the table after later loads.
	return l.committer.Commit(ctx, commit.Request{Record: r, MustRecord: r.Replaces()})
}

// checkPart makes the checks that no task could make alone.
func (l *Load) checkPart(ctx context.Context, part journal.Table) error {
	m, err := l.Member(ctx, part.Name)
	if err != nil {
		return err
	}
	if err := checkKind(m, part); err != nil {
		return err
	}
	if part.Final && part.Schema != "" {
		if err := l.checkColumns(m, part); err != nil {
			return err
		}
	}
	if part.Present != nil {
		if err := staging.CheckFiles(ctx, m.Store, part.Present.Files); err != nil {
			return err
		}
	}
	return cmp.Or(staging.CheckFiles(ctx, m.Store, part.Files), staging.CheckList(ctx, m.Store, part.List))
}

func (l *Load) checkColumns(m *family.Member, part journal.Table) error {
	schema, err := deltaschema.Parse(part.Schema)
	if err != nil {
		return err
	}
	files, err := staging.NewFileWriter(l.Family, m, part, txlog.Metadata{Schema: schema, PartitionColumns: part.PartitionBy},
		staging.FileOptions{Fresh: true, ClusterBy: l.opts.ClusterBy})
	if err != nil {
		return err
	}
	return files.CheckColumns()
}

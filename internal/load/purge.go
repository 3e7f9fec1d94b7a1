package load

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/retry"
	"github.com/silt/silt/internal/base/units"
	"github.com/silt/silt/internal/delta/maintain"
	"github.com/silt/silt/internal/delta/tablepath"
	"github.com/silt/silt/internal/load/commit"
	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/load/rejects"
	"github.com/silt/silt/storage"
)

// runningLoadGrace is how long a purge lets running loads commit the files that it would otherwise take from them.
const runningLoadGrace = 2 * time.Second

// Purged is what a purge did, or would do.
type Purged struct {
	Tables []PurgedTable
	// Records counts the deleted objects of the journal.
	Records  int64
	Warnings []string
}

// PurgedTable is one table's share of a purge.
type PurgedTable struct {
	Name                         string
	Version                      int64
	FilesRewritten, RowsRejected int64
	Files, Log                   maintain.Tally
}

// Purge leaves nothing but the live rows of the family that target's table is in. One record rewrites the files that hold more.
// A second then marks, in every table, a version at which no load is half done, and all before that is deleted.
func Purge(ctx context.Context, target Target, emptyRejects, dryRun bool) (result Purged, err error) {
	e, err := openEditor(ctx, target, dryRun)
	if err != nil {
		return result, err
	}
	if owner, err := e.ownerOfRejects(ctx); err != nil {
		return result, err
	} else if owner != "" {
		target.Table = owner
		return Purge(ctx, target, emptyRejects, dryRun)
	}
	r, err := e.purgeRecord(ctx, journal.Purge{Rejects: emptyRejects})
	if err != nil {
		return result, err
	}
	rewritten, err := e.commit(ctx, r)
	if err != nil {
		return result, err
	}
	if e, err = openEditor(ctx, target, dryRun); err != nil {
		return result, err
	}
	if r, err = e.purgeRecord(ctx, journal.Purge{Horizons: map[string]int64{}}); err != nil {
		return result, err
	}
	var folders []*maintain.Purge
	for _, part := range r.Tables {
		member := e.Target
		member.Table = part.Name
		folder, err := maintain.NewPurge(ctx, Maintenance(member))
		if err != nil {
			return result, fmt.Errorf("table %s: %w", part.Name, err)
		}
		own := tableIn(rewritten, part.Name)
		result.Tables = append(result.Tables, PurgedTable{Name: part.Name, FilesRewritten: own.FilesRemoved, RowsRejected: own.Deleted})
		folders, r.Edit.Purge.Horizons[part.Name] = append(folders, folder), folder.Horizon
	}
	if result.Warnings, err = e.beyondPurge(ctx, r, folders, emptyRejects); err != nil {
		return result, err
	}
	if dryRun {
		return result, e.previewPurge(ctx, folders, &result)
	}
	if err := e.endPurge(ctx, r, folders, &result); err != nil {
		return result, fmt.Errorf("the purge of %s is not complete, and must be run again: %w", e.Table, err)
	}
	return result, nil
}

// ownerOfRejects returns, for a table of rejects, the table whose load records have its statistics, or "" if there is none.
func (e *editor) ownerOfRejects(ctx context.Context) (string, error) {
	if e.Table == "" || !rejects.IsTable(e.Root.Snap.Metadata().Schema) {
		return "", nil
	}
	folders, err := e.Dataset.Folders(ctx, "")
	if err != nil {
		return "", err
	}
	for _, name := range folders {
		other := journal.Journal{Store: storage.Sub(e.Dataset, name)}
		head, err := other.Head(ctx, 0)
		if err != nil {
			return "", err
		}
		state, err := other.StateSince(ctx, head.Done)
		if err != nil {
			return "", err
		}
		if state.Rejects == e.Table && name != e.Table {
			return name, nil
		}
	}
	return "", nil
}

func tableIn(r Result, name string) TableResult {
	if i := slices.IndexFunc(r.Tables, func(t TableResult) bool { return t.Name == name }); i >= 0 {
		return r.Tables[i]
	}
	return TableResult{}
}

// purgeRecord names all tables of the family.
func (e *editor) purgeRecord(ctx context.Context, purge journal.Purge) (*journal.Record, error) {
	e.table = e.Root
	r, err := e.record(ctx, journal.Edit{Purge: &purge})
	if err != nil {
		return nil, err
	}
	parents, err := e.Children(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range family.ByDepth(parents) {
		r.Tables = append(r.Tables, journal.Table{Name: name, Parent: parents[name]})
	}
	// The table that is in use comes last, since the state remembers that one.
	for _, name := range slices.Compact([]string{e.Table + rejects.Suffix, cmp.Or(e.state.Rejects, e.Table+rejects.Suffix)}) {
		if e.Table == "" {
			break
		}
		m, err := e.Member(ctx, name)
		if err != nil {
			return nil, err
		}
		if m.Snap != nil && rejects.IsTable(m.Snap.Metadata().Schema) {
			r.Tables = append(r.Tables, journal.Table{Name: name, Rejects: true})
		}
	}
	return r, nil
}

// beyondPurge tells of the places under the family that may still hold values.
func (e *editor) beyondPurge(ctx context.Context, r *journal.Record, folders []*maintain.Purge, emptyRejects bool) (warnings []string, err error) {
	for i, part := range r.Tables {
		if foreign := folders[i].Foreign; len(foreign) > 0 {
			warnings = append(warnings, fmt.Sprintf("%s in the folder of %s, such as %s, left alone as no part of the table",
				units.Count(int64(len(foreign)), "file"), part.Name, foreign[0]))
		}
		m, outside, rows := e.Members[part.Name], false, false
		for f, err := range m.Snap.Files(ctx) {
			if err != nil {
				return nil, err
			}
			_, inside := tablepath.Inside(m.Store, f.Path)
			outside, rows = outside || !inside, true
		}
		if outside {
			warnings = append(warnings, fmt.Sprintf("%s has files outside its folder, as a shallow clone does; purge the table that owns them too", part.Name))
		}
		if part.Rejects && rows && !emptyRejects {
			warnings = append(warnings, fmt.Sprintf("%s keeps its rejected rows; --rejects removes them too", part.Name))
		}
	}
	for _, name := range family.ByDepth(e.Members) {
		if m := e.Members[name]; m.Snap == nil {
			for o, err := range m.Store.List(ctx, "", "") {
				if err != nil {
					return nil, err
				}
				warnings = append(warnings, fmt.Sprintf("the folder %s has files, such as %s, and no table, as a load that died leaves it; "+
					"delete it if no load is running", name, o.Name))
				break
			}
		}
	}
	return warnings, nil
}

func (e *editor) previewPurge(ctx context.Context, folders []*maintain.Purge, result *Purged) (err error) {
	for i, folder := range folders {
		t := &result.Tables[i]
		snap := e.Members[t.Name].Snap
		garbage, err := folder.Garbage(ctx, snap)
		if err != nil {
			return err
		}
		for _, o := range garbage {
			t.Files.Files, t.Files.Bytes = t.Files.Files+1, t.Files.Bytes+o.Size
		}
		t.Version = snap.Version()
		if t.Log, err = folder.OldLog(ctx); err != nil {
			return err
		}
	}
	result.Records, err = e.Journal.Size(ctx)
	return err
}

func (e *editor) endPurge(ctx context.Context, r *journal.Record, folders []*maintain.Purge, result *Purged) error {
	if slices.ContainsFunc(folders, func(p *maintain.Purge) bool { return p.Running }) {
		if err := retry.Sleep(ctx, runningLoadGrace); err != nil {
			return err
		}
	}
	// A first record may have been claimed meanwhile, and this one must then follow it.
	var err error
	if e.state, err = commit.Recover(ctx, e.Family); err != nil {
		return err
	}
	marked, err := e.commit(ctx, r)
	if err != nil {
		return err
	}
	if r.Number > 0 {
		if result.Records, err = e.Journal.Purge(ctx, r.Number); err != nil {
			return err
		}
	}
	if err := e.forgetRemoved(ctx, r); err != nil {
		return err
	}
	deletes, ctx := errgroup.WithContext(ctx)
	deletes.SetLimit(16)
	for i, folder := range folders {
		deletes.Go(func() (err error) {
			t := &result.Tables[i]
			own := tableIn(marked, t.Name)
			if t.Version = own.Version; !own.Committed {
				return fault.Conflictf("another writer has completed its commit to %s", t.Name)
			}
			t.Files, t.Log, err = folder.Delete(ctx, t.Version)
			return err
		})
	}
	return deletes.Wait()
}

package load

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/silt/silt/internal/base/clock"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/commit"
	"github.com/silt/silt/internal/load/cursor"
	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/load/merging"
	"github.com/silt/silt/internal/load/plan"
	"github.com/silt/silt/merge"
	"github.com/silt/silt/storage"
	"github.com/silt/silt/txlog"
)

// editor changes what a family has already. Like a load, it goes through the family's journal.
type editor struct {
	*family.Family
	// table is the root or one of its children.
	table  *family.Member
	state  journal.State
	dryRun bool
}

// openEditor opens the family of target's table. A dry run does all the work, in a dataset that takes no write.
func openEditor(ctx context.Context, target Target, dryRun bool) (e *editor, err error) {
	if e = (&editor{dryRun: dryRun}); dryRun {
		target.Dataset = discarding{target.Dataset}
	}
	if e.Family, e.table, err = family.OpenAround(ctx, target); err != nil {
		return nil, err
	}
	if dryRun {
		e.state, err = commit.ReadState(ctx, e.Family)
	} else {
		e.state, err = commit.Recover(ctx, e.Family)
	}
	if err == nil && e.table.Snap == nil {
		err = fmt.Errorf("%w at %s", txlog.ErrNoTable, e.table.Store.URL())
	}
	return e, err
}

// record describes an edit of the editor's table.
func (e *editor) record(ctx context.Context, edit journal.Edit) (r *journal.Record, err error) {
	edit.Table = e.table.Name
	r = &journal.Record{
		Token: uuid.NewString(), LoadID: "edit-" + uuid.NewString(), Started: clock.Now(ctx).Round(0), Disposition: journal.InPlace,
		Merge: &merge.Spec{}, Edit: &edit, Tables: []journal.Table{{Name: e.Table}},
	}
	if e.table == e.Root {
		edit.Cursors, err = e.cursors()
		return r, err
	}
	parent, err := e.ParentOf(ctx, e.table)
	r.Tables = append(r.Tables, journal.Table{Name: e.table.Name, Parent: parent})
	return r, err
}

func (e *editor) cursors() (cursors []journal.Cursor, err error) {
	for _, resource := range slices.Sorted(maps.Keys(e.state.Cursors)) {
		var stored cursor.Stored
		if err := json.Unmarshal(e.state.Cursors[resource], &stored); err != nil {
			return nil, fmt.Errorf("the stored cursor of %s is damaged: %w; start over with --refresh", resource, err)
		}
		if stored.Last != nil {
			cursors = append(cursors, journal.Cursor{Column: stored.Column, Last: *stored.Last, Lag: stored.Lag})
		}
	}
	return cursors, nil
}

func (e *editor) commit(ctx context.Context, r *journal.Record) (Result, error) {
	if e.dryRun {
		return commit.Preview(ctx, e.Family, r)
	}
	return commit.New(e.Family, e.state).Commit(ctx, commit.Request{Record: r})
}

func (e *editor) forgetRemoved(ctx context.Context, r *journal.Record) error {
	if e.dryRun || e.table != e.Root || e.Root.Txn(cursor.RemovedTxn) == 0 {
		return nil
	}
	return cursor.ForgetRemoved(ctx, e.Root.Store, e.Root.Snap.Metadata().Schema, r.Edit.Cursors)
}

// apply commits r. The result starts with the editor's table, and lists the others whose rows have changed.
func (e *editor) apply(ctx context.Context, r *journal.Record) (Result, error) {
	result, err := e.commit(ctx, r)
	if err != nil {
		return Result{}, err
	}
	tables := []TableResult{plan.Unchanged(e.table)}
	for _, t := range result.Tables {
		if t.Name == e.table.Name {
			tables[0] = t
		} else if t.Deleted > 0 {
			tables = append(tables, t)
		}
	}
	result.Tables = tables
	return result, nil
}

// EditRows deletes the rows that match a condition, with their children, or updates them if set has SQL for some columns.
func EditRows(ctx context.Context, target Target, where string, set map[string]string, dryRun bool) (Result, error) {
	e, err := openEditor(ctx, target, dryRun)
	if err != nil {
		return Result{}, err
	}
	key, err := e.checkUpdate(ctx, slices.Sorted(maps.Keys(set)))
	if err != nil {
		return Result{}, fmt.Errorf("table %s: %w", e.table.Name, err)
	}
	r, err := e.record(ctx, journal.Edit{Where: where, Set: set, Key: key})
	if err != nil {
		return Result{}, err
	}
	if err := e.forgetRemoved(ctx, r); err != nil {
		return Result{}, err
	}
	return e.apply(ctx, r)
}

// checkUpdate refuses new values that would tie child rows to the wrong parents, now or at the next merge.
// It returns the primary key if names has a part of it.
func (e *editor) checkUpdate(ctx context.Context, names []string) (updated []string, err error) {
	if len(names) == 0 {
		return nil, nil
	}
	children, err := e.Children(ctx)
	if err != nil {
		return nil, err
	}
	key, err := e.mergedBy(ctx, merging.KeyParameter)
	if err != nil {
		return nil, err
	}
	schema := e.table.Snap.Metadata().Schema
	if key == nil && len(children) > 0 && e.table == e.Root && e.state.Number == 0 {
		// dlt has loaded it, and makes the columns of a key NOT NULL.
		for _, f := range schema.Fields() {
			if !f.Nullable && !normalize.IsOwn(f.Name) {
				key = append(key, f.Name)
			}
		}
	}
	for _, name := range names {
		same := func(other string) bool { return strings.EqualFold(name, other) }
		switch isKey := slices.ContainsFunc(key, same); {
		case len(children) == 0 && isKey && !merging.KeepsVersions(schema):
			updated = key
		case len(children) == 0:
		case slices.ContainsFunc([]string{normalize.ColumnID, normalize.ColumnParentID, normalize.ColumnRootID}, same):
			return nil, fault.Configf("--set: %s ties child rows to their parents, and cannot be updated", name)
		case isKey:
			return nil, fault.Configf("--set: %s is in the primary key, from which the ids that child rows point at are made; "+
				"delete the rows, and load them with their new key", name)
		}
	}
	return updated, nil
}

// mergedBy returns the columns in a parameter of the table's latest merge that had some, with today's names.
// It is nil if no recent one is known.
func (e *editor) mergedBy(ctx context.Context, parameter string) (key []string, err error) {
	if e.table != e.Root {
		return nil, nil
	}
	const mostCommits = 200
	seen := 0
	for c, err := range e.Root.Log.History(ctx) {
		if seen++; err != nil || seen > mostCommits {
			return nil, err
		}
		// Earlier releases noted the primary key only together with the merge key.
		text, noted := c.Parameters[parameter]
		if !noted && c.Info[family.LoadIDField] != "" {
			text = c.Parameters["keys"]
		}
		if json.Unmarshal([]byte(text), &key) == nil && len(key) > 0 {
			schema := e.Root.Snap.Metadata().Schema
			for i, name := range key {
				key[i] = deltaschema.Current(schema, name)
			}
			return key, nil
		}
	}
	return nil, nil
}

// discarding is a dataset whose uploads go nowhere.
type discarding struct{ storage.Store }

func (discarding) Upload(context.Context, string) (storage.Writer, error) { return discarded{}, nil }
func (discarding) Delete(context.Context, string) error                   { return nil }
func (discarding) Create(context.Context, string, []byte) error {
	return errors.New("a dry run commits nothing")
}

type discarded struct{}

func (discarded) Write(p []byte) (int, error) { return len(p), nil }
func (discarded) Close() error                { return nil }
func (discarded) Abort()                      {}

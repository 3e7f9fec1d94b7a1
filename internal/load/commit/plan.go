package commit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/silt/silt/internal/base/clock"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/delta/property"
	"github.com/silt/silt/internal/delta/tablewrite"
	"github.com/silt/silt/internal/load/export"
	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/load/merging"
	"github.com/silt/silt/internal/load/plan"
	"github.com/silt/silt/internal/load/restore"
	"github.com/silt/silt/internal/load/staging"
	"github.com/silt/silt/txlog"
)

// HeldRows are the staged rows that the load's own process still has in memory, by table.
type HeldRows map[string]staging.Held

// longLoad is when looking for a load's files costs next to nothing beside it. Another engine's vacuum
// may take a file that no commit names far sooner than silt's own does.
const longLoad = time.Minute

// newPlan does all that could fail before anything is committed. held is nil for another writer's record.
func newPlan(ctx context.Context, f *family.Family, r *journal.Record, held HeldRows) (*plan.Plan, error) {
	p := plan.New(ctx, f, r)
	if err := gather(ctx, p, held); err != nil {
		return nil, err
	}
	fill, err := fillerFor(ctx, p, held)
	if err != nil {
		return nil, err
	}
	for i, t := range p.Tables {
		if err := prepare(ctx, p, t, func() error { return fill(i) }); err != nil {
			p.Discard(ctx)
			return nil, fmt.Errorf("table %s: %w", t.Name, err)
		}
	}
	return p, nil
}

// fillerFor returns the function that fills in the commit of p.Tables[i]. For a merge, it first matches all tables.
func fillerFor(ctx context.Context, p *plan.Plan, held HeldRows) (func(i int) error, error) {
	r := p.Record
	checkStaged := held == nil || p.Started.Sub(r.Started) > longLoad
	appendTo := func(i int) error {
		return addStaged(ctx, p, p.Tables[i], checkStaged || purgedSince(p.Tables[i].Member, r.Started))
	}
	switch r.Disposition {
	case journal.Restore:
		return func(i int) error { return restore.Prepare(ctx, p, p.Tables[i]) }, nil
	case journal.InPlace:
		return editFiller(ctx, p)
	case journal.Merge:
		m := merging.New(p)
		write := m.Write
		fill := func(i int) error {
			if p.Tables[i].Staged.Rejects {
				return appendTo(i)
			}
			return write(ctx, m.Tables[i])
		}
		if r.Export != nil {
			return fill, export.Match(ctx, m)
		}
		if spread, err := m.Spread(ctx); spread != nil || err != nil {
			write = spread.Write
			return fill, err
		}
		return fill, m.Match(ctx)
	}
	return appendTo, nil
}

// Preview returns what r would do to each table, all of which exist.
func Preview(ctx context.Context, f *family.Family, r *journal.Record) (plan.Result, error) {
	p, err := newPlan(ctx, f, r, HeldRows{})
	if err != nil {
		return plan.Result{}, err
	}
	defer p.Discard(ctx)
	var result plan.Result
	for _, t := range p.Tables {
		table := plan.ResultOf(t.Member, t.Version(), t.Tx.Metrics)
		table.Committed = false
		result.EmptyPartitionValues += t.EmptyPartitionValues
		result.Tables = append(result.Tables, table)
	}
	return result, nil
}

// gather lists the tables that the record touches, with the types that its rows need.
func gather(ctx context.Context, p *plan.Plan, held HeldRows) error {
	r := p.Record
	parts := map[string]journal.Table{}
	// Without a root, rows in child tables belong to a table that was deleted.
	orphaned := p.Root.Snap == nil && len(r.Tables) > 1
	if r.Replaces() || r.Disposition == journal.Merge || r.Edit.Deletes() || orphaned {
		parents, err := p.Children(ctx)
		if err != nil {
			return err
		}
		for name, parent := range parents {
			parts[name] = journal.Table{Name: name, Parent: parent}
		}
	}
	for _, part := range r.Tables {
		parts[part.Name] = part
	}
	planned := map[string]*plan.Table{}
	for _, name := range inOrder(parts) {
		m, err := p.Member(ctx, name)
		if err != nil {
			return err
		}
		if r.Number > 0 {
			applied, abandoned, err := m.Position(ctx, r)
			if err != nil {
				return err
			}
			if max(applied, abandoned) >= r.Number {
				p.Partial = true
				continue
			}
		}
		t, err := p.NewTable(m, parts[name], held[name])
		if err == nil {
			err = widen(ctx, t)
		}
		if err != nil {
			return fmt.Errorf("table %s: %w", name, err)
		}
		t.Parent = planned[parts[name].Parent]
		planned[name], p.Tables = t, append(p.Tables, t)
	}
	if planned[p.Table] == nil {
		return fault.Conflictf("another writer has ended load %s", r.LoadID)
	}
	return nil
}

// inOrder puts parents before their children, and the rejects last.
func inOrder(parts map[string]journal.Table) []string {
	names := family.ByDepth(parts)
	if i := slices.IndexFunc(names, func(name string) bool { return parts[name].Rejects }); i >= 0 {
		return slices.Concat(names[:i], names[i+1:], names[i:i+1])
	}
	return names
}

// prepare completes the commit of t around what fill puts into it.
func prepare(ctx context.Context, p *plan.Plan, t *plan.Table, fill func() error) error {
	r := p.Record
	t.Tx.Metrics = map[string]int64{}
	t.Tx.Info = map[string]string{family.LoadIDField: r.LoadID}
	if r.Txn != nil && t.Member == p.Root {
		if t.HasTxn(r.Txn) {
			return family.Impossible(fault.Conflictf("version %d of the application %q has been committed already", r.Txn.Version, r.Txn.AppID))
		}
		t.Tx.Txns, t.HasOwnTxn = map[string]int64{r.Txn.AppID: r.Txn.Version}, t.Snap != nil
	}
	// A restore, an alter and a purge set their own metadata and counts.
	if err := fill(); err != nil || r.Disposition == journal.Restore || r.Edit.KeepsRows() {
		return err
	}
	if t.Clear && t.Snap != nil {
		if err := removeAll(ctx, t); err != nil {
			return err
		}
	}
	if len(t.Tx.Removes) > 0 && property.Bool(t.Meta.Configuration, property.AppendOnly) {
		return family.ErrAppendOnly
	}
	if t.Rewrites {
		if t.Added()+int64(len(t.Tx.Removes)) > 0 && !t.Clear {
			if err := rewriteRest(ctx, p, t); err != nil {
				return err
			}
		}
		// Until here, the changes kept a match from trusting the statistics of narrower files.
		t.Meta.Schema = deltaschema.WithoutTypeChanges(t.Meta.Schema)
	}
	t.Tx.Metrics[plan.MetricFiles] += t.Added()
	t.Tx.Metrics[plan.MetricRemovedFiles] += int64(len(t.Tx.Removes))
	// The root carries the record, so rejects need one even if no row has given it a column.
	if t.Member == p.Root && t.Snap == nil && t.Meta.Schema.NumFields() == 0 && slices.ContainsFunc(r.Tables, func(part journal.Table) bool { return part.Rejects }) {
		t.Meta.Schema, t.Meta.PartitionColumns = family.Placeholder, nil
	}
	// A load without rows creates a root table, but changes the columns only of one that it replaces or mirrors.
	creates := t.Snap == nil && t.Meta.Schema.NumFields() > 0 && (t.Member == p.Root || t.Added() > 0)
	mayChange := t.Added()+int64(len(t.Tx.Removes)) > 0 || r.Replaces() || t.IsPlaceholder() || t.Declared
	alters := t.Snap != nil && mayChange && !tablewrite.SameMetadata(t.Snap.Metadata(), t.Meta)
	if !creates && !alters {
		return nil
	}
	var err error
	if t.Meta, err = txlog.PrepareMetadata(t.Meta); err != nil {
		return err
	}
	t.Tx.Metadata = &t.Meta
	return tablewrite.CheckRules(t.Meta)
}

// addStaged fills in the commit of an append or a replace. With check, final files are looked for first.
func addStaged(ctx context.Context, p *plan.Plan, t *plan.Table, check bool) error {
	mode := "Append"
	if p.Record.Disposition == journal.Replace && !t.Staged.Rejects {
		mode = "Overwrite"
	}
	t.Tx.Operation = "WRITE"
	t.Tx.Parameters = map[string]string{"mode": mode, "partitionBy": plan.JSONList(t.Meta.PartitionColumns)}
	s := t.Staged
	if s.Columns == nil {
		return nil
	}
	var err error
	if s.Final && tablewrite.Accepts(t.Meta, txlog.Metadata{Schema: s.Columns, PartitionColumns: s.PartitionBy, Configuration: s.Properties}) {
		err = addFinal(ctx, t, check)
	} else {
		err = rewriteStaged(ctx, p, t)
	}
	t.Tx.Metrics[plan.MetricOutputRows], t.Tx.Metrics[plan.MetricBytes] = s.Rows, plan.TotalSize(t.Tx.Adds)
	if t.Tx.MoreAdds != nil {
		t.Tx.Metrics[plan.MetricBytes] += s.List.Bytes
	}
	return err
}

// addFinal commits the staged files as they are.
func addFinal(ctx context.Context, t *plan.Table, check bool) (err error) {
	s := t.Staged
	if t.Meta, err = tablewrite.Evolve(t.Meta, s.Columns.Fields(), t.Fresh); err != nil {
		return err
	}
	if check {
		if err := cmp.Or(staging.CheckFiles(ctx, t.Store, s.Files), staging.CheckList(ctx, t.Store, s.List)); err != nil {
			return err
		}
	}
	if s.List != nil {
		t.Tx.MoreAdds = staging.ListedFiles(context.WithoutCancel(ctx), s.List, clock.Now(ctx).UnixMilli())
		return staging.CheckHorizon(t.Member, []journal.File{s.List.Oldest})
	}
	t.Tx.Adds = staging.LogFiles(s.Files, clock.Now(ctx).UnixMilli())
	return staging.CheckHorizon(t.Member, s.Files)
}

// rewriteStaged serves a table whose files could not be written earlier, or whose metadata has changed since.
func rewriteStaged(ctx context.Context, p *plan.Plan, t *plan.Table) error {
	files, err := p.NewFileWriter(t)
	if err != nil {
		return err
	}
	defer files.Abort()
	for b, err := range t.Staged.Read(ctx, nil) {
		if err != nil {
			return err
		}
		if err := files.Write(ctx, b); err != nil {
			return err
		}
	}
	return t.CloseFiles(ctx, files)
}

func removeAll(ctx context.Context, t *plan.Table) error {
	t.Tx.Reads = func(txlog.File) bool { return true }
	for f, err := range t.Snap.Files(ctx) {
		if err != nil {
			return err
		}
		t.Tx.Metrics[plan.MetricDeletedRows] += plan.LiveRows(f)
		t.Tx.Removes = append(t.Tx.Removes, f)
	}
	return nil
}

// checkWritten has a plan made again if it is old, and has lost one of its own files to another engine's vacuum.
func checkWritten(ctx context.Context, p *plan.Plan) error {
	if clock.Now(ctx).Sub(p.Started) <= longLoad {
		return nil
	}
	for _, t := range p.Tables {
		sized := slices.DeleteFunc(staging.JournalFiles(t.Written), func(f journal.File) bool { return f.Size == 0 })
		err := staging.CheckFiles(ctx, t.Store, sized)
		if gone, ok := errors.AsType[*family.GoneError](err); ok {
			return fault.Conflictf("table %s: a vacuum has deleted %s", t.Name, gone.Name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

package load

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/google/uuid"

	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/internal/base/clock"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/delta/scan"
	"github.com/silt/silt/internal/delta/stage"
	"github.com/silt/silt/internal/delta/tablewrite"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/commit"
	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/load/merging"
	"github.com/silt/silt/internal/load/plan"
	"github.com/silt/silt/internal/load/rejects"
	"github.com/silt/silt/internal/load/staging"
	"github.com/silt/silt/merge"
	"github.com/silt/silt/partition"
	"github.com/silt/silt/txlog"
)

// Options describe a load.
type Options struct {
	LoadID string
	// Pipeline, if set, is the name under which the load is listed in _dlt_loads.
	Pipeline    string
	Disposition journal.Disposition
	// Refresh makes a replace start the schema, the partitioning and the cursors afresh.
	Refresh bool
	// Truncate removes all rows first, whatever the disposition.
	Truncate    bool
	Merge       merge.Spec
	Rules       journal.MergeRules
	PartitionBy []partition.Spec
	ClusterBy   []string
	// Properties are set on the tables that the load creates.
	Properties map[string]string
	// SetProperties are set on the root table even if it exists.
	SetProperties map[string]string
	// Key makes the load happen once.
	Key string
}

// Load is a load in progress. Either Commit or Abort must end it.
type Load struct {
	*family.Family
	opts      Options
	export    *journal.Export
	started   time.Time
	committer *commit.Committer
	buffers   *stage.Buffers
	stagers   stagers
	byName    map[string]*stager
	rows      int64
	// sieve is nil unless UseSieve has made one.
	sieve *merging.Sieve
	// task is set for one task of a plan.
	task bool
}

// Open finishes any load of the family that was left half done. Start must follow.
func Open(ctx context.Context, target Target) (*Load, error) {
	f, err := family.Open(ctx, target)
	if err != nil {
		return nil, err
	}
	return recoverAndBegin(ctx, f)
}

// Next opens the load that follows l, which has ended. It keeps the tables' snapshots, and reads only what is new.
func (l *Load) Next(ctx context.Context, target Target) (*Load, error) {
	l.Target = target
	if err := l.Update(ctx); err != nil {
		return nil, err
	}
	return recoverAndBegin(ctx, l.Family)
}

func recoverAndBegin(ctx context.Context, f *family.Family) (l *Load, err error) {
	l = newLoad(ctx, f)
	l.committer.State, err = commit.Recover(ctx, f)
	return l, err
}

func newLoad(ctx context.Context, f *family.Family) *Load {
	return &Load{
		Family: f, started: clock.Now(ctx).Round(0), committer: commit.New(f, journal.State{}),
		buffers: stage.NewBuffers(f.Memory.For(budget.Writing)), byName: map[string]*stager{},
	}
}

// ReadState returns the state as of the newest record that the root has committed. It writes nothing.
func ReadState(ctx context.Context, target Target) (journal.State, error) {
	f, err := family.Open(ctx, target)
	if err != nil {
		return journal.State{}, err
	}
	return commit.ReadState(ctx, f)
}

// Start refuses a table or a load that silt cannot write, before anything is staged.
func (l *Load) Start(ctx context.Context, opts Options) error {
	l.opts = opts
	if opts.Disposition == journal.Merge && opts.Rules.Where == "" {
		if err := opts.Merge.Validate(); err != nil {
			return err
		}
	}
	_, err := l.stager(ctx, journal.Table{Name: l.Table})
	return err
}

// State returns the cursors and files of the earlier loads. A refresh has none.
func (l *Load) State() journal.State {
	if l.opts.Refresh {
		return journal.State{}
	}
	return l.committer.State
}

// StateLost reports that the table had load records, and that they are gone.
func (l *Load) StateLost() bool {
	return !l.opts.Refresh && l.committer.State.Number == 0 && family.LastRecord(l.Root.Snap) > 0
}

// Repeated reports that a load with this key has happened already.
func (l *Load) Repeated(ctx context.Context) (bool, error) {
	return l.committer.Repeated(ctx, l.opts.Key)
}

// LoadedFiles returns the versions in which earlier loads took the wanted source files.
func (l *Load) LoadedFiles(ctx context.Context, wanted journal.FileSet) (journal.FileSet, error) {
	return l.committer.LoadedFiles(ctx, wanted)
}

// Reader reads the root table, which must exist.
func (l *Load) Reader() scan.Table { return l.ReaderOf(l.Root, l.Root.Snap.Metadata()) }

// Snapshot returns the root table as it was when the load began, or nil.
func (l *Load) Snapshot() *txlog.Snapshot { return l.Root.Snap }

// Existing returns the schema that rows for a table must fit, or nil. It is safe for concurrent use.
func (l *Load) Existing(ctx context.Context, table string) (*arrow.Schema, error) {
	m, err := l.Member(ctx, table)
	if err != nil || m.Snap == nil || l.opts.Refresh || m.IsPlaceholder() {
		return nil, err
	}
	return m.Snap.Metadata().Schema, nil
}

// Write stages a chunk of rows.
func (l *Load) Write(ctx context.Context, chunk normalize.Chunk) error {
	chunk, err := l.sift(ctx, chunk)
	if err != nil {
		return err
	}
	if err := l.stagers[0].write(ctx, chunk.Root); err != nil {
		return fmt.Errorf("table %s: %w", l.Table, err)
	}
	for _, child := range chunk.Children {
		s, err := l.stager(ctx, journal.Table{Name: child.Table, Parent: child.Parent})
		if err != nil {
			return err
		}
		rows := child.Rows
		if l.opts.Disposition == journal.Merge {
			roots := make([]int64, len(child.RootRow))
			for i, row := range child.RootRow {
				roots[i] = l.rows + int64(row)
			}
			rows = columns.With(rows, arrow.Field{Name: staging.RootRowColumn}, columns.Of(arrow.PrimitiveTypes.Int64, roots))
		}
		if err := s.write(ctx, rows); err != nil {
			return fmt.Errorf("table %s: %w", child.Table, err)
		}
	}
	l.rows += chunk.Root.NumRows()
	return nil
}

func (l *Load) stager(ctx context.Context, part journal.Table) (*stager, error) {
	name := part.Name
	if s := l.byName[name]; s != nil {
		return s, nil
	}
	if l.Table == "" && name != "" {
		return nil, fault.Configf("a table at the top of a bucket has no room for the child table %s; set max_table_nesting to 0", name)
	}
	m, err := l.Member(ctx, name)
	if err != nil {
		return nil, err
	}
	if err := checkKind(m, part); err != nil {
		return nil, err
	}
	s, err := newStager(l, m, part)
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", name, err)
	}
	l.stagers, l.byName[name] = append(l.stagers, s), s
	return s, nil
}

// checkKind keeps child rows and rejects out of a table that merely has their table's name.
func checkKind(m *family.Member, part journal.Table) error {
	switch {
	case m.Snap == nil:
	case part.Rejects && !rejects.IsTable(m.Snap.Metadata().Schema):
		return fault.Configf("bad rows belong in the table %s, which exists and is no table of rejects; set another rejects_table", m.Name)
	case part.Parent != "" && columns.Index(m.Snap.Metadata().Schema, normalize.ColumnParentID) < 0:
		return fault.Schemaf("a list in %s belongs in the table %s, which exists and is no child table; "+
			"rename one of them, or give the list the type json in type_hints", part.Parent, m.Name)
	}
	return nil
}

// Abort deletes what the load has staged. It does nothing once the load may have been recorded.
func (l *Load) Abort(ctx context.Context) {
	for _, s := range l.stagers {
		s.abort(ctx)
	}
	l.stagers = nil
}

// record finishes the staging and describes the load.
func (l *Load) record(ctx context.Context, o CommitOptions) (*journal.Record, error) {
	if err := l.endSieve(ctx); err != nil {
		return nil, err
	}
	if err := l.fillUnchanged(ctx); err != nil {
		return nil, err
	}
	change := o.Change
	change.Key = journal.KeyDigest(l.opts.Key)
	r := &journal.Record{
		Token: uuid.NewString(), LoadID: l.opts.LoadID, Pipeline: l.opts.Pipeline, Started: l.started, Disposition: l.opts.Disposition,
		Refresh: l.opts.Refresh, Truncate: l.opts.Truncate, Txn: o.Txn, Variants: o.Variants, ClusterBy: l.opts.ClusterBy, Change: change, Export: l.export,
	}
	for _, s := range l.stagers {
		part, err := s.finish(ctx)
		if err != nil {
			return nil, fmt.Errorf("table %s: %w", s.Name, err)
		}
		r.Tables = append(r.Tables, part)
	}
	if l.opts.Disposition == journal.Merge {
		r.Merge, r.Rules, r.Spread = &l.opts.Merge, l.opts.Rules, o.Spread
	}
	// All rounds must give the rows the same time.
	if r.Spread != nil && r.Merge.Strategy == merge.SCD2 && r.Rules.Boundary.IsZero() {
		r.Rules.Boundary = r.Spread.Began
	}
	return r, nil
}

// Unchanged is the result of a load that does nothing.
func (l *Load) Unchanged() Result { return Result{Tables: []TableResult{plan.Unchanged(l.Root)}} }

// Defaults returns the defaults of the root table's columns.
func (l *Load) Defaults() (map[string]arrow.Array, error) {
	if l.Root.Snap == nil || l.opts.Refresh {
		return nil, nil
	}
	return tablewrite.Defaults(l.Root.Snap.Metadata())
}

// Export turns an upsert into an export. With afresh, all rows are exported anew, in a schema of their own.
// With whole, the load has all of the source.
func (l *Load) Export(afresh, whole bool) {
	l.opts.Refresh, l.export = l.opts.Refresh || afresh, &journal.Export{Whole: whole}
}

// CommitOptions are what is known of a load only at its end.
type CommitOptions struct {
	// Change is what the load does to the family's state.
	Change journal.Change
	// Variants lets a value that no longer fits its column, because another writer has just created that, go to a variant column.
	Variants bool
	// Txn may be nil.
	Txn *journal.Txn
	// Spread is nil unless tasks match and write a merge.
	Spread *journal.Spread
}

// Commit makes the load happen.
func (l *Load) Commit(ctx context.Context, o CommitOptions) (Result, error) {
	defer l.Abort(ctx)
	r, err := l.record(ctx, o)
	if err != nil {
		return Result{}, err
	}
	emptyValues := l.stagers.emptyPartitionValues()
	result, err := l.committer.Commit(ctx, commit.Request{Record: r, Staging: &l.stagers})
	if err != nil && !errors.Is(err, fault.ErrCommitUnknown) && o.Txn != nil && l.Root.Update(ctx) == nil && l.Root.HasTxn(o.Txn) {
		return Result{Tables: []TableResult{plan.Unchanged(l.Root)}, Repeated: true}, nil
	}
	result.EmptyPartitionValues += emptyValues
	l.remark(&result, r)
	return result, err
}

// remark adds what only the load's own process knows.
func (l *Load) remark(result *Result, r *journal.Record) {
	result.Incremental = len(r.Change.Cursors) > 0 && !r.Replaces()
	result.Warnings = append(result.Warnings, l.unsetProperties()...)
}

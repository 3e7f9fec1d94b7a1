package writer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/internal/base/units"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/delta/maintain"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load"
	"github.com/silt/silt/internal/load/cursor"
	"github.com/silt/silt/internal/load/hints"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/merge"
)

// Load is a load in progress.
type Load struct {
	ID    string
	Hints hints.Hints
	// Repeated says that a load with the same key has happened. Such a load takes no rows.
	Repeated bool
	// Cursor is nil without an incremental_key. It filters the rows whether or not the source does.
	Cursor *cursor.Tracker
	// Values and Files are the source's own state, and the files that it loads. They are stored with the rows.
	Values *cursor.Values
	Files  journal.FileSet

	*Config
	writer  *Writer
	options Options
	target  load.Target
	leave   func()
	// out is where the rows go. tables is the same load, or nil for plain files.
	out    output
	tables *load.Load
	export *export

	// where is the replace_where of a load that is only compared.
	where  string
	stored cursor.Stored
	// shared has what SetShared has set, by the name of its cursor.
	shared map[string]json.RawMessage
	// loaded is what earlier loads have taken, and unloaded what a task has found that its plan must not remember.
	loaded, unloaded journal.FileSet

	normalizer *normalize.Normalizer
	// sampling is nil unless the load takes only the first rows.
	sampling *sampling
	// keys takes the keys that a mirror's source lists, and is nil until it does.
	keys        *normalize.Normalizer
	keysFlushed bool
	flushed     bool
	report      normalize.Report
	rows, bytes atomic.Int64
	// read counts the root rows before any was left out.
	read int64
	bad  badRows
	// atEnd is called once all rows are staged. writeErr is the error of staging them, as against reading them.
	atEnd    []func() error
	writeErr error
}

// output is what Delta tables and plain files have in common.
type output interface {
	State() journal.State
	Repeated(ctx context.Context) (bool, error)
	LoadedFiles(ctx context.Context, wanted journal.FileSet) (journal.FileSet, error)
	Write(ctx context.Context, chunk normalize.Chunk) error
	Commit(ctx context.Context, o load.CommitOptions) (load.Result, error)
	Unchanged() load.Result
	Abort(ctx context.Context)
}

func (w *Writer) newLoad(ctx context.Context, o Options) (*Load, error) {
	l := &Load{
		ID: cmp.Or(o.ID, newLoadID(ctx)), Values: cursor.NewValues(nil), Files: journal.FileSet{},
		Config: &w.config, writer: w, options: o, target: w.config.Target, loaded: journal.FileSet{}, unloaded: journal.FileSet{},
	}
	if err := l.readHints(nil); err != nil {
		return nil, err
	}
	l.target.GiveUp, l.sampling = l.Hints.Refresh, w.config.Preview.newSampling()
	l.target.Memory, l.leave = w.config.Pool.Join()
	return l, nil
}

func (l *Load) readHints(table *arrow.Schema) (err error) {
	l.Hints, err = l.Config.Hints(table)
	if l.options.compares {
		l.where, l.Hints = l.Hints.Rules.Where, compareWhole(l.Hints)
	}
	if l.options.Refresh {
		l.Hints.Refresh, l.Hints.Cursor.Whole = true, true
	}
	if l.options.Mirror {
		l.Hints.Disposition, l.Hints.Merge = journal.Merge, merge.Spec{Strategy: merge.Mirror, PrimaryKey: l.Hints.Merge.PrimaryKey}
	}
	// A load of whole tables has no changes that a filter could turn into deletes.
	if o := l.options; l.Hints.Shaping != nil && (o.Mirror || o.Append || o.compares) {
		l.Hints.Shaping.FilterDeletes, l.Hints.Shaping.FilterRemoves = false, !o.Append
	}
	if l.options.Retracts {
		l.Hints.Merge = merge.Spec{}
	}
	if l.options.Append || l.options.Retracts {
		l.Hints.Disposition, l.Hints.Rules = journal.Append, journal.MergeRules{}
	}
	if l.Hints.Mirrors() {
		l.Hints.Cursor.Whole, l.Hints.Cursor.Initial = l.Hints.Cursor.Whole || !l.options.FromCursor, ""
	}
	return err
}

func (l *Load) begin(ctx context.Context) error {
	open := l.openTables
	if l.Hints.Native {
		open = l.openPlainFiles
	}
	if err := open(ctx); err != nil {
		return err
	}
	var err error
	if l.Repeated, err = l.out.Repeated(ctx); l.Repeated || err != nil {
		return err
	}
	return l.resume(ctx)
}

func (l *Load) openTables(ctx context.Context) error {
	tables, err := l.writer.open(ctx, l.target)
	if err != nil {
		return err
	}
	return l.start(ctx, tables)
}

// start spells the hints' column names as the table has them, and refuses a load that the table cannot take.
func (l *Load) start(ctx context.Context, tables *load.Load) error {
	l.out, l.tables = tables, tables
	if snap := tables.Snapshot(); snap != nil && !l.Hints.Refresh && (l.Export == nil || l.options.compares) {
		if err := l.readHints(snap.Metadata().Schema); err != nil {
			return err
		}
	}
	if err := l.checkValidity(); err != nil {
		return err
	}
	l.Hints.Rules.FromCursor = l.Hints.Mirrors() && !l.Hints.ReadsAll() && l.hasCursor() && l.Hints.KeysTellRows()
	if l.Hints.Mirrors() && !l.Hints.Rules.FromCursor {
		l.Hints.Cursor.Whole = true
	}
	if l.Hints.Rules.Where != "" {
		l.Hints.Rules.Since = tables.Root.Version()
	}
	var set map[string]string
	if l.Export != nil && !l.options.compares {
		set = l.startExport(ctx)
	}
	o := l.loadOptions()
	o.SetProperties = set
	if err := tables.Start(ctx, o); err != nil {
		return err
	}
	if l.options.FromCursor && l.Hints.Mirrors() && !l.Hints.Rules.FromCursor && !l.Hints.Rejects.On() {
		return tables.UseSieve(ctx)
	}
	return nil
}

func (l *Load) loadOptions() load.Options {
	h := l.Hints
	o := load.Options{
		LoadID: l.ID, Disposition: h.Disposition, Refresh: h.Refresh, Truncate: l.options.Truncate, Merge: h.Merge, Rules: h.Rules,
		PartitionBy: h.PartitionBy, ClusterBy: h.ClusterBy, Properties: l.Properties, Key: h.LoadKey,
	}
	// Like a merge, it must be able to choose the rows that leave again.
	if h.Rules.Where != "" {
		o.Disposition, o.Merge = journal.Merge, merge.Spec{}
	}
	if l.options.Retracts {
		o.Disposition, o.Merge, o.Rules.Retracts = journal.Merge, merge.Spec{Strategy: merge.Mirror}, true
	}
	o.Rules.Declares = l.options.Declares
	if l.Listed {
		o.Pipeline = l.Pipeline
	}
	return o
}

// Exists reports that the Delta table did when the load began.
func (l *Load) Exists() bool { return l.tables != nil && l.tables.Snapshot() != nil }

// HasColumn reports that the Delta table had a column when the load began.
func (l *Load) HasColumn(name string) bool {
	return l.Exists() && columns.Index(l.tables.Snapshot().Metadata().Schema, name) >= 0
}

// Memory returns the load's share of the budget.
func (l *Load) Memory() budget.Allowance { return l.target.Memory }

// Rows returns what takes the load's rows. ctx must last until Flush, Commit or Abort.
func (l *Load) Rows(ctx context.Context) (*normalize.Normalizer, error) {
	return l.startRows(l.Scope(ctx), nil, l.write)
}

func (l *Load) startRows(ctx context.Context, pins normalize.Pins, write func(context.Context, normalize.Chunk) error) (*normalize.Normalizer, error) {
	if l.normalizer != nil {
		return l.normalizer, nil
	}
	options := l.Hints.Normalize()
	options.LoadID, options.Pins, options.Memory = l.ID, pins, l.target.Memory.For(budget.Parsing)
	options.RejectedKey = l.sparedKey()
	if l.sampling != nil {
		options.Sample = &l.sampling.Sample
	}
	// An export follows its source's types, so its rows need not fit the table.
	if l.tables != nil && l.export == nil {
		options.Existing = func(table, _ string) (*arrow.Schema, error) { return l.tables.Existing(ctx, table) }
		var err error
		if options.Defaults, err = l.tables.Defaults(); err != nil {
			return nil, err
		}
	}
	l.normalizer = normalize.New(ctx, options, func(chunk normalize.Chunk) error {
		l.writeErr = write(ctx, chunk)
		return l.writeErr
	})
	return l.normalizer, nil
}

func (l *Load) write(ctx context.Context, chunk normalize.Chunk) error {
	if chunk.Root != nil {
		l.read += chunk.Root.NumRows()
	}
	chunk, err := l.filter(ctx, chunk)
	if err == nil && l.Hints.Rejects.On() {
		chunk, err = l.setAside(ctx, chunk)
	}
	if err != nil || chunk.Root == nil {
		return err
	}
	if err := l.checkOwnValidity(chunk.Root); err != nil {
		return err
	}
	l.rows.Add(chunk.Root.NumRows())
	l.bytes.Add(columns.Size(chunk.Root))
	if l.Progress != nil {
		l.Progress(chunk.Root.NumRows())
	}
	if l.export != nil {
		if chunk.Root, err = l.exportRows(chunk.Root); err != nil {
			return err
		}
	}
	l.Preview.show(l.Hints.Table, chunk)
	return l.out.Write(ctx, chunk)
}

func (l *Load) filter(ctx context.Context, chunk normalize.Chunk) (normalize.Chunk, error) {
	if l.Cursor == nil || chunk.Root == nil {
		return chunk, nil
	}
	if l.Hints.Rejects.On() {
		chunk = chunk.Reject(l.Cursor.Missing(chunk.Root))
	}
	return l.Cursor.Filter(ctx, chunk)
}

// Staged returns the size of the root rows that have been written so far.
func (l *Load) Staged() int64 { return l.bytes.Load() }

// Flush waits until all rows are staged. The load takes no more.
func (l *Load) Flush(ctx context.Context) error {
	if l.normalizer != nil && !l.flushed {
		report, err := l.normalizer.Close()
		if err != nil {
			return err
		}
		l.flushed, l.report, l.read = true, report, l.read+report.Filtered
		for _, call := range l.atEnd {
			if err := call(); err != nil {
				return err
			}
		}
	}
	if l.keys != nil && !l.keysFlushed {
		if _, err := l.keys.Close(); err != nil {
			return err
		}
		l.keysFlushed = true
	}
	// A source that stops quietly at an interrupt has not given all of its rows.
	return ctx.Err()
}

// AtEnd has Flush call a function, which may change Files.
func (l *Load) AtEnd(call func() error) { l.atEnd = append(l.atEnd, call) }

// inferred reports that values chose the types of the columns.
func (l *Load) inferred() bool { return l.normalizer != nil && l.normalizer.Inferred() }

func (l *Load) takesVariants() bool {
	return l.inferred() && l.export == nil && l.Hints.Contract.DataType == normalize.Evolve
}

// Commit makes the load happen, and ends it. txn may be nil.
func (l *Load) Commit(ctx context.Context, txn *journal.Txn) (Result, error) {
	ctx = l.Scope(ctx)
	defer l.Abort(ctx)
	result := Result{ID: l.ID}
	if l.Repeated {
		result.Result = l.out.Unchanged()
		result.Repeated = true
		Measure(ctx, result, time.Now())
		return result, l.publishSchema(ctx)
	}
	if err := l.Flush(ctx); err != nil {
		return result, err
	}
	result.Report = l.report
	from, to := l.validityColumns()
	result.Report.Drift.Missing = slices.DeleteFunc(slices.Clone(l.report.Drift.Missing), func(name string) bool { return name == from || name == to })
	if err := l.checkRejects(&result); err != nil {
		return result, err
	}
	if err := l.checkMirror(); err != nil {
		return result, err
	}
	if err := l.finishExport(); err != nil {
		return result, err
	}
	change, err := l.change()
	if err != nil {
		return result, err
	}
	noteOutside, began := l.outsideInterval(), time.Now()
	result.Result, err = l.out.Commit(ctx, load.CommitOptions{Change: change, Variants: l.takesVariants(), Txn: txn})
	if errors.Is(err, load.ErrLacksRows) {
		return result, &NeedsAllRows{Reason: "the table lacked some from before the cursor"}
	} else if err != nil {
		return result, err
	}
	Measure(ctx, result, began)
	l.endSample(&result)
	noteOutside(ctx, &result)
	result.Incremental = result.Incremental && !l.Hints.Mirrors()
	result.Unguarded = l.Hints.Disposition == journal.Append && l.rows.Load() > 0 && len(change.Cursors)+len(change.Files) == 0
	l.checkHardDelete(&result)
	l.checkWhole(&result)
	if l.bad.again > 0 && l.Hints.Mirrors() {
		result.Warnings = append(result.Warnings, fmt.Sprintf("%s of the source, in %s since an earlier load, still not mirrored",
			units.Count(l.bad.again, "bad row"), l.Hints.Rejects.Table))
	}
	l.maintain(ctx, &result)
	return result, l.publishSchema(ctx)
}

// checkHardDelete tells of a hard_delete column that no row has had, which may be misspelt.
func (l *Load) checkHardDelete(result *Result) {
	name := l.Hints.Merge.HardDelete
	if l.Hints.Disposition != journal.Merge || name == "" || name == load.DeletedColumn || l.inferred() || l.rows.Load() == 0 {
		return
	}
	if snap := l.tables.Snapshot(); snap != nil && columns.Index(snap.Metadata().Schema, name) < 0 {
		result.Warnings = append(result.Warnings, fmt.Sprintf("hard_delete: the rows have no column %q, so none was deleted", name))
	}
}

// maintain looks after the tables that the load has committed to. The load stands whatever happens here.
func (l *Load) maintain(ctx context.Context, result *Result) {
	if l.tables == nil || l.Preview != nil || !l.AutoMaintain && l.Export == nil {
		return
	}
	for _, table := range result.Tables {
		if !table.Committed || ctx.Err() != nil {
			continue
		}
		target := l.target
		target.Table = table.Name
		if err := maintain.Auto(ctx, load.Maintenance(target), table.Version); err != nil {
			result.Warnings = append(result.Warnings, fmt.Sprintf("the load succeeded, but auto_maintain failed on %s: %v", table.Name, err))
		}
	}
}

// Abort ends the load, and deletes what it has staged. It may follow Commit.
func (l *Load) Abort(ctx context.Context) {
	if l.normalizer != nil {
		l.normalizer.Abort()
	}
	if l.keys != nil {
		l.keys.Abort()
	}
	if l.out != nil {
		l.out.Abort(ctx)
	}
	l.leave()
}

package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/observe"
	"github.com/silt/silt/internal/base/retry"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load"
	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/load/stream"
	"github.com/silt/silt/internal/load/writer"
	"github.com/silt/silt/storage"
)

// resourceRun joins one resource's reader to the writers of its tables, for one load or many.
type resourceRun struct {
	*setup
	summary summary
	err     error
	// interrupted says that err comes of being stopped, and has left no commit in doubt.
	interrupted bool
	// failedEvents counts those that the last read of a channel took and did not commit.
	failedEvents int
	announcing   sync.Mutex
	// idle says that the last load changed nothing, and idleNotes are its warnings.
	idle      bool
	idleNotes []string
	// followers are loaded by this run's reads.
	followers []*resourceRun
	// keeper is nil unless the status is stored. failures counts the reads that have failed since a success.
	keeper   *keeper
	failures atomic.Int64

	rows, bytes, totalBytes atomic.Int64
}

func (p *Pipeline) newRun(r *Resource, overrides []Hint, pool *budget.Pool) *resourceRun {
	run := &resourceRun{summary: summary{resource: r.name, since: time.Now()}}
	run.setup = p.newSetup(r, overrides, pool, run.summary.warn, func(rows int64) {
		p.progress(Progress{r.name, run.rows.Add(rows), run.bytes.Load(), run.totalBytes.Load()})
	})
	return run
}

// endless reports a reader that waits for its rows, and so must not hold up other resources.
func (r *resourceRun) endless() bool {
	_, ok := r.reader.(eventReader)
	return ok
}

// end tells the senders of the events that are still in a channel's buffer.
func (r *resourceRun) end(ctx context.Context) {
	if events, ok := r.reader.(eventReader); ok {
		events.drain(cmp.Or(r.err, ctx.Err()))
	}
}

func (r *resourceRun) loadOnce(ctx context.Context) {
	defer r.end(ctx)
	r.introduce(ctx)
	r.summary.restart()
	if r.err = r.load(r.scope(ctx)); r.err == io.EOF {
		r.err = nil
	}
	_, uncommitted := errors.AsType[*stream.CommitError](r.err)
	for _, m := range r.members() {
		m.interrupted = r.err != nil && ctx.Err() != nil && !uncommitted && !errors.Is(r.err, ErrCommitUnknown)
	}
	r.announce(ctx, r.ended(r.err))
}

// keepLoading goes on past a load that fails, with a wait that grows. It does not go on past settings that are wrong from the start,
// nor past the failure of what is meant for one load, nor, if it is alone, past what only the user can mend.
// Being stopped is how it is meant to end.
func (r *resourceRun) keepLoading(ctx context.Context, turns chan struct{}, alone bool) {
	defer r.end(ctx)
	r.introduce(ctx)
	_, direct := r.reader.(extract.Direct)
	for first := true; ; first = false {
		next := time.Now().Add(r.follow)
		if direct {
			turns <- struct{}{}
		}
		r.summary.restart()
		err := r.load(r.scope(ctx))
		if direct {
			<-turns
		}
		_, uncommitted := errors.AsType[*stream.CommitError](err)
		_, final := errors.AsType[*stream.FinalError](err)
		switch {
		case err == io.EOF, ctx.Err() != nil && !uncommitted:
			r.announce(ctx, news{succeeded: err == nil || err == io.EOF})
			if ctx.Err() != nil && r.hasOneOffs() {
				slog.WarnContext(ctx, "the run was stopped before its refresh, backfill or keyed load was done; ask for that again", "resource", r.env.Resource)
			}
			return
		case err != nil && (ctx.Err() != nil || final && alone || r.hasOneOffs() || first && !final && errors.Is(err, ErrConfig)):
			r.err = err
			r.announce(ctx, news{err: err, returned: true})
			return
		}
		r.announce(ctx, r.ended(err))
		// The senders of other events must not wait because of a bad one.
		if r.endless() && r.failedEvents > 0 {
			continue
		}
		if err != nil {
			next = time.Now().Add(retry.AfterFailures(int(r.failures.Add(1)), r.follow))
		}
		if retry.Sleep(ctx, time.Until(next)) != nil {
			return
		}
	}
}

// load reads the source once. It returns io.EOF if the source has ended for good.
func (r *resourceRun) load(ctx context.Context) error {
	if err := r.check(ctx); err != nil {
		return err
	}
	registered, err := r.keepRegistered(ctx)
	if err != nil {
		return err
	}
	defer registered()
	if driver, ok := r.reader.(extract.Driver); ok {
		return r.drive(ctx, driver)
	}
	if _, direct := r.reader.(extract.Direct); !direct {
		return r.loadStream(ctx)
	}
	table, err := r.table(ctx, "")
	if err != nil {
		return err
	}
	err = r.readWithCare(func(careful bool) error {
		return r.loadDirect(ctx, table, writer.Options{FromCursor: r.listsKeys() && !r.dry.samples()}, careful)
	})
	if errors.Is(err, load.ErrSieve) {
		r.startOver()
		err = r.loadDirect(ctx, table, writer.Options{}, false)
	}
	if again, ok := errors.AsType[*writer.NeedsAllRows](err); ok {
		if r.startOver(); !again.Refresh {
			r.summary.warn("all rows were read, since " + again.Reason)
		}
		err = r.loadDirect(ctx, table, writer.Options{Refresh: again.Refresh}, false)
	}
	if err == nil {
		r.dropOneOffs()
	}
	return err
}

// errUnreadable ends a read that has broken off after some rows of a file were staged.
var errUnreadable = errors.New("a file could not be read to its end")

// readWithCare reads a second time if a file broke off, so that it leaves no rows and clean input is read only once.
func (r *resourceRun) readWithCare(read func(careful bool) error) error {
	if err := read(false); !errors.Is(err, errUnreadable) {
		return err
	}
	r.startOver()
	return read(true)
}

func (r *resourceRun) startOver() {
	r.summary.dropWarnings()
	r.rows.Store(0)
	r.bytes.Store(0)
	r.totalBytes.Store(0)
}

// finishRead follows a source's read, which ended with err.
func finishRead(ctx context.Context, l *writer.Load, request *extract.Request, err error) error {
	if err == nil && request.Keys != nil && !request.ListedKeys {
		err = &writer.NeedsAllRows{Reason: "the source has not listed its keys"}
	}
	if err == nil {
		err = l.Flush(ctx)
	}
	if normalize.IsBadRow(err) && !l.Hints.Rejects.On() && !l.Hints.Native {
		return fmt.Errorf("%w. To load the other rows, set on_bad_row to reject", err)
	}
	if err == nil || !request.Rereadable || request.Careful {
		return err
	}
	if l.Abort(ctx); l.MayBeOneFile(err) {
		return errUnreadable
	}
	return err
}

func (r *resourceRun) loadDirect(ctx context.Context, t *table, o writer.Options, careful bool) error {
	l, err := t.Writer.Begin(ctx, o)
	if err != nil {
		return err
	}
	defer l.Abort(ctx)
	r.summary.add(writer.Result{ID: l.ID})
	if !l.Repeated {
		rows, err := l.Rows(ctx)
		if err != nil {
			return err
		}
		request := r.request(t, l, careful)
		err = l.Read(ctx, func(ctx context.Context) error {
			return r.reader.Read(ctx, extract.NoPositions{}, request.Sink(ctx, rows))
		})
		if err := finishRead(ctx, l, request, err); err != nil {
			return err
		}
	}
	return r.commitDirect(ctx, l)
}

func (r *resourceRun) commitDirect(ctx context.Context, l *writer.Load) error {
	if r.dry != nil && r.dry.readsOnly {
		return nil
	}
	result, err := l.Commit(ctx, nil)
	r.summary.add(result)
	r.watch.Note(result)
	if result.Unguarded && r.follow > 0 {
		r.summary.warn("this source is read whole each time, so each round appends its rows again; set incremental_key, or merge or replace")
	}
	return err
}

func (r *resourceRun) request(t *table, l *writer.Load, careful bool) *extract.Request {
	request := &extract.Request{
		Env: r.envOf(t), Hints: l.Hints, Exports: t.Exported, Cursor: l.Cursor, Values: l.Values, Files: l.Files, LoadedFiles: l.LoadedFiles,
		Forget: l.Forget, AtEnd: l.AtEnd, Careful: careful, AbsenceRemoves: l.AbsenceRemoves(), Mirrors: l.Hints.Mirrors(),
		Memory:   l.Memory().For(budget.Source),
		Expect:   func(bytes int64) { r.totalBytes.Add(bytes) },
		Progress: func(bytes int64) { r.bytes.Add(bytes) },
		Stored:   l,
	}
	if l.Hints.Rules.FromCursor {
		request.Keys = l.Keys
	}
	return request
}

func (r *resourceRun) loadStream(ctx context.Context) error {
	s := r.env.Settings
	replaces, always := r.replaces()
	following := r.follow > 0 && !always && (r.every() == 0 || r.endless())
	_, partitioned := r.reader.(stream.Partitioned)
	o := stream.Options{
		Settings: r.env.Public(), Warn: r.env.Warn, Replaces: replaces, Whole: replaces && !following, Following: following,
		MaxLatency: s.Duration("max_latency", 10*time.Second), MaxBatch: s.Bytes("max_batch_size", 256<<20),
		// The queue is no member of the pool, since it is nearly empty while its tables keep up.
		Memory: r.pool.Observe().For(budget.Source),
		Table: func(ctx context.Context, name string) (*stream.Table, error) {
			t, err := r.table(ctx, name)
			if err != nil {
				return nil, err
			}
			return &t.Table, nil
		},
		Committed: func(results []writer.Result, err error) {
			r.summary.add(results...)
			r.watch.Note(results...)
			if err == nil && !r.replicates() {
				r.dropOneOffs()
			}
			if err == nil {
				// One table's commit says nothing of the others of a replica.
				r.announce(ctx, news{succeeded: !r.replicates() && (!partitioned || slices.ContainsFunc(results, hasRows))})
			}
		},
		Pulsed: func(p stream.Pulse) { r.announce(ctx, news{succeeded: p.Level, lags: p.Lags}) },
		Reopen: func() { r.tables = map[string]*table{} },
		Request: func(t *stream.Table, l *writer.Load) *extract.Request {
			return r.request(&table{Table: *t, name: t.Hints.Table}, l, false)
		},
		Refreshed: r.dropOneOffs, Failed: func(err error) { r.announce(ctx, news{err: err}) },
		Retained: func(bytes int64) {
			r.summary.retain(bytes)
			observe.Report(ctx, observe.Metric{Name: observe.RetainedWAL, Value: float64(bytes)})
		},
	}
	if r.dry != nil {
		r.streamDry(&o)
	}
	if err := s.Err(); err != nil {
		return err
	}
	if events, ok := r.reader.(eventReader); ok {
		if o.Whole {
			return fault.Configf("a channel is committed as it goes, so it cannot replace or mirror its table; append or merge")
		}
		err := stream.Run(ctx, r.reader, o)
		r.failedEvents = events.fail(err)
		return err
	}
	folder, name, err := r.folder(ctx)
	if err != nil {
		return err
	}
	o.Ledger = storage.Sub(folder, name)
	o.LedgerName = journal.Folder + "streams/" + url.QueryEscape(r.project.Pipeline) + "/" + url.QueryEscape(r.env.Resource) + ".json"
	return stream.Run(ctx, r.reader, o)
}

func hasRows(result writer.Result) bool { return describe(result).changed() }

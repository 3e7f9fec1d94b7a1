package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/internal/load/writer"
	"github.com/silt/silt/source"
)

// Replicator is a Reader of one sequence of changes, whose tables each begin with a copy and go their own way: one can fall
// behind, or be copied again, while the others go on. It gets its controls from ReplicaOf.
type Replicator interface {
	source.Reader
	// Tables lists the source's tables. ReadTable sends all rows of one, for a comparison.
	Tables(ctx context.Context, env *extract.Env) ([]string, error)
	ReadTable(ctx context.Context, table string, run *extract.Request, rows *normalize.Normalizer) error
}

// MostFailures is how often a table may fail before the source stops keeping its changes, and it needs a copy.
const MostFailures = 3

// Standing is how far one table of a replica has come.
type Standing struct {
	// Position is that up to which the table is complete, with a token of the table's own. It is zero before the first copy.
	source.Position
	// Stale says that only a copy can bring the table level.
	Stale bool `json:"stale,omitempty"`
	// Failures counts the commits that have failed since one did not.
	Failures int `json:"failures,omitempty"`
	// Mark is the offset that the table itself had stored then. If it has another now, as after a crash or a restore, that counts.
	Mark int64 `json:"mark"`
}

// Replica controls the tables of a Replicator. Only Copy, Durable and Failures are safe for concurrent use.
type Replica struct {
	engine  *engine
	sink    *sink
	refresh bool

	// standings and head are what the ledger has. They and the families belong to the engine, except between Sync and the next row.
	standings map[string]Standing
	head      source.Position
	// moved says that the ledger must be written, and tokens has those that wait for the next commit.
	moved  bool
	tokens map[*family]string
	// behind has the families that have been left since Join.
	behind map[*family]bool

	durable atomic.Int64

	lock     sync.Mutex
	failures map[string]Failure
	// reporting lets one commit or copy be reported at a time.
	reporting sync.Mutex
}

// Failure is why the engine has left a table behind, and where.
type Failure struct {
	Standing
	Err error
}

// ReplicaOf returns the controls behind a Replicator's sink.
func ReplicaOf(out source.Sink) *Replica { return out.(*sink).replica }

// Name is a text that only this resource of this dataset has.
func (r *Replica) Name() string { return r.engine.Ledger.URL() + "\x00" + r.engine.Settings.Resource() }

// Options returns those of the read.
func (r *Replica) Options() Options { return r.sink.options }

// Refresh reports that all tables are to be copied afresh. Options.Refreshed must follow that.
func (r *Replica) Refresh() bool { return r.refresh }

// Head returns the furthest position that has been stored, with the token that Join was given. It is zero before the first Join.
func (r *Replica) Head() source.Position { return r.head }

// Known returns the standings of the tables that earlier reads have had.
func (r *Replica) Known() map[string]Standing { return maps.Clone(r.standings) }

// Reload reads the head and the standings again, which another process may have moved while this one waited for its turn.
func (r *Replica) Reload(ctx context.Context) error {
	_, err := r.engine.start(ctx)
	return err
}

// Opened is a table that Open has read, or why it could not.
type Opened struct {
	*Table
	Standing
	Exists bool
	Err    error
}

// Open reads the settings and the standing of each table anew. Until the next Join, none takes changes. It follows Sync.
func (r *Replica) Open(ctx context.Context, names []string) map[string]*Opened {
	e := r.engine
	e.abort(ctx)
	e.Reopen()
	e.families, e.order, r.tokens, r.failures = map[*Table]*family{}, nil, map[*family]string{}, map[string]Failure{}
	r.behind = map[*family]bool{}
	clear(r.sink.tables)
	all := map[string]*Opened{}
	var reads errgroup.Group
	reads.SetLimit(8)
	for _, name := range names {
		o := &Opened{Standing: r.standings[name]}
		all[name] = o
		if o.Table, o.Err = e.Table(ctx, name); o.Err != nil {
			continue
		}
		if e.families[o.Table] != nil {
			o.Err = fault.Configf("table_name would join several tables in %s; put a * in it, or leave it out", o.Hints.Table)
			continue
		}
		f := e.family(o.Table, name)
		f.replicated, f.left, r.sink.tables[name] = true, true, o.Table
		reads.Go(func() error {
			if o.Err = f.checkStreamable(); o.Err == nil {
				o.Err = f.readPosition(ctx)
			}
			o.Exists = f.exists
			if own := f.has[""].Position; o.Err == nil && own.Offset != o.Mark {
				o.Standing = Standing{Position: own, Mark: own.Offset}
			}
			return nil
		})
	}
	_ = reads.Wait() // Each table has its own error.
	return all
}

// Join stores the standings, which take the place of all others, and has the live tables take changes from theirs on.
// head is where the stream goes on. Its token is kept for Head.
func (r *Replica) Join(ctx context.Context, head source.Position, standings map[string]Standing, live []string) error {
	e := r.engine
	r.durable.Store(0)
	e.reached, e.complete = map[string]source.Position{}, map[string]source.Position{}
	for _, f := range e.order {
		f.left = !slices.Contains(live, f.name)
	}
	if head == r.head && maps.Equal(standings, r.standings) {
		return nil
	}
	r.head, r.standings = head, maps.Clone(standings)
	return e.writeLedger(ctx)
}

// Send sends changes to a live table. origin is what messages call them.
func (r *Replica) Send(table, origin string, rows arrow.RecordBatch, misfits normalize.Misfits) error {
	return r.sink.add(item{kind: batchItem, table: r.sink.tables[table], batch: rows, origin: origin, misfits: misfits, size: columns.Size(rows)})
}

// BatchBytes is the size of changes from which they should be sent, and a checkpoint should follow soon.
func (r *Replica) BatchBytes() int64 { return r.sink.queue.limit() / 4 }

// SetToken changes a live table's token, from the next checkpoint on.
func (r *Replica) SetToken(table, token string) error {
	return r.sink.control(item{kind: tokenItem, table: r.sink.tables[table], position: source.Position{Token: token}})
}

// Leave drops a table's rows that are not committed. It marks the table as stale, or else counts a failure.
func (r *Replica) Leave(table string, stale bool) error {
	return r.sink.control(item{kind: leaveItem, table: r.sink.tables[table], row: stale})
}

// Unsettled reports that something has been sent since the last checkpoint.
func (r *Replica) Unsettled() bool {
	r.sink.lock.Lock()
	defer r.sink.lock.Unlock()
	return len(r.sink.span) > 0 || r.sink.uncovered
}

// Durable returns the offset up to which the bucket has all that the source has sent since Join, leaving stale tables aside.
func (r *Replica) Durable() int64 { return r.durable.Load() }

// Sync commits all that has been sent, which a checkpoint must cover.
func (r *Replica) Sync(ctx context.Context) error {
	done := make(chan struct{})
	r.sink.lock.Lock()
	r.sink.send(item{kind: syncItem, row: done})
	err := r.sink.err
	r.sink.lock.Unlock()
	if err != nil {
		return err
	}
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Failures returns the tables that have failed since Open.
func (r *Replica) Failures() map[string]Failure {
	r.lock.Lock()
	defer r.lock.Unlock()
	return maps.Clone(r.failures)
}

// Copy commits one load to a table that is not live, which is then complete up to at. read sends its rows.
func (r *Replica) Copy(ctx context.Context, t *Table, o writer.Options, at source.Position, read func(context.Context, *extract.Request, *normalize.Normalizer) error) error {
	l, err := t.Writer.Begin(ctx, o)
	if err != nil {
		return err
	}
	defer l.Abort(ctx)
	rows, err := l.Rows(ctx)
	if err != nil {
		return err
	}
	if err := l.Read(ctx, func(ctx context.Context) error { return read(ctx, r.engine.Request(t, l), rows) }); err != nil {
		return err
	}
	if err := l.Flush(ctx); err != nil {
		return err
	}
	if err := l.Values.Set(positionKey, marks{"": {Position: at, Rejected: l.HasBadRows()}}); err != nil {
		return err
	}
	result, err := l.Commit(ctx, nil)
	if err == nil {
		r.report([]writer.Result{result})
	}
	return err
}

func (r *Replica) report(results []writer.Result) {
	r.reporting.Lock()
	defer r.reporting.Unlock()
	for i := range results {
		// The old rows of a replica are never behind a new column.
		results[i].Incremental = false
	}
	r.engine.Committed(results, nil)
}

// leave takes a family out of the stream.
func (r *Replica) leave(ctx context.Context, f *family, change func(*Standing)) Standing {
	f.abort(ctx)
	f.left, f.next, r.moved, r.behind[f] = true, nil, true, true
	delete(r.engine.inSpan, f)
	delete(r.tokens, f)
	s := r.standings[f.name]
	change(&s)
	r.standings[f.name] = s
	return s
}

// isolate keeps one family's error from the others. The end of the run concerns them all, and so does a commit that may have happened.
func (e *engine) isolate(ctx context.Context, f *family, err error) error {
	r := e.replica
	if err == nil || r == nil || ctx.Err() != nil || errors.Is(err, fault.ErrCommitUnknown) {
		return err
	}
	s := r.leave(ctx, f, func(s *Standing) { s.Failures++ })
	r.lock.Lock()
	defer r.lock.Unlock()
	r.failures[f.name] = Failure{s, err}
	return nil
}

// cover is the engine's, for a source that itself leaves out what a table has.
func (r *Replica) cover(ctx context.Context, span []item, at source.Position) error {
	e := r.engine
	if err := e.stage(ctx, span, skipsNone); err != nil {
		return err
	}
	for f := range e.inSpan {
		if at.Offset <= r.standings[f.name].Offset {
			return fmt.Errorf("table %s has the rows up to offset %d, and the source has sent more for %d", f.Hints.Table, r.standings[f.name].Offset, at.Offset)
		}
		f.next = marks{"": {Position: source.Position{Offset: at.Offset, Token: r.tokenOf(f)}}}
	}
	return nil
}

func (r *Replica) tokenOf(f *family) string {
	if token, ok := r.tokens[f]; ok {
		return token
	}
	return r.standings[f.name].Token
}

// commit goes on from the engine's flush.
func (r *Replica) commit(ctx context.Context, open []*family) error {
	e := r.engine
	results, errs := e.commitEach(ctx, open)
	var done []writer.Result
	var fatal error
	for i, f := range open {
		if errs[i] == nil {
			done = append(done, results[i])
		}
		fatal = cmp.Or(fatal, e.isolate(ctx, f, errs[i]))
	}
	if len(done) > 0 {
		r.report(done)
	}
	if fatal != nil {
		return fatal
	}
	r.advance()
	stored := r.moved
	e.due, e.bytes, r.moved = time.Time{}, 0, false
	if err := e.advance(ctx, stored); err != nil {
		return err
	}
	durable := e.reached[""].Offset
	for f := range r.behind {
		if s := r.standings[f.name]; !s.Stale && s.Failures < MostFailures {
			durable = min(durable, s.Offset)
		}
	}
	r.durable.Store(durable)
	return nil
}

// advance follows a commit, which has brought the live tables to the last checkpoint.
func (r *Replica) advance() {
	reached := r.engine.reached[""].Offset
	for _, f := range r.engine.order {
		if old := r.standings[f.name]; !f.left {
			s := Standing{Position: source.Position{Offset: max(reached, old.Offset), Token: r.tokenOf(f)}, Mark: f.has[""].Offset}
			// A table that is still to meet the rows that it failed on has shown nothing.
			if s.Mark == old.Mark {
				s.Failures = old.Failures
			}
			r.standings[f.name], r.moved = s, r.moved || s != old
		}
	}
	r.head.Offset, r.moved = max(r.head.Offset, reached), r.moved || reached > r.head.Offset
	clear(r.tokens)
}

// FinalError is a source's error that no later read could get past.
type FinalError struct{ Err error }

func (e *FinalError) Error() string { return e.Err.Error() }
func (e *FinalError) Unwrap() error { return e.Err }

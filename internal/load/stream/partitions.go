package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/merging"
	"github.com/silt/silt/internal/load/writer"
	"github.com/silt/silt/source"
)

// Partitioned is a Reader of logs that each feed one table. A table stores each log's position by itself, so processes that read
// different ones do not conflict, and those that read the same one do. It gets its controls from PartitionsOf.
type Partitioned interface {
	source.Reader
	// Share names the logs that this process reads, and is empty for all.
	Share(source.Settings) string
}

// Partitions controls the tables of a Partitioned. It is not safe for concurrent use.
type Partitions struct {
	engine *engine
	sink   *sink
	// ended is closed once the engine has stopped.
	ended chan struct{}
	atEnd []func()
	// discarded is set if nothing is to be committed.
	discarded bool
	resumes   bool
	onDurable func(context.Context, []source.Position) error
	orphan    atomic.Pointer[string]

	// early belongs to the engine. It has the positions of tables that do not exist yet, which the ledger keeps.
	early map[string]source.Position
	// stale says that the ledger is missing, or has others, which a refresh has given up.
	stale bool
}

// logs is what one family has of the partitions that this process reads. One without a position is in has too, with a zero value.
type logs struct {
	has  map[string]logMark
	next map[string]source.Position
	// moved says that next has changed since the last commit.
	moved bool
	// stored is what the commit in progress adds to has.
	stored map[string]logMark
}

type logMark struct {
	source.Position
	// Resource has stored it. A position belongs to the table, so that two resources cannot double its rows either.
	Resource string `json:"resource"`
	// Rejected is as in a mark.
	Rejected bool `json:"rejected,omitempty"`
}

// Piece is one of: records, a record that could not be decoded, and the removal of all rows.
type Piece struct {
	Records  *normalize.Records
	Bad      *BadRecord
	Truncate bool
}

// BadRecord goes to the rejects.
type BadRecord struct {
	Log     string
	Offset  int64
	Raw     []byte
	Problem error
}

// PartitionsOf returns the controls behind a Partitioned's sink.
func PartitionsOf(out source.Sink) *Partitions { return out.(*sink).partitions }

func newPartitions(e *engine, out *sink, share string) *Partitions {
	if share != "" {
		e.LedgerName = fmt.Sprintf("%s/%016x.json", strings.TrimSuffix(e.LedgerName, ".json"), xxh3.HashString(share))
	}
	return &Partitions{engine: e, sink: out, ended: make(chan struct{})}
}

// BatchBytes is the size of records from which they should be sent.
func (p *Partitions) BatchBytes() int64 { return p.sink.queue.limit() / 4 }

// Resumes reports that an earlier read has committed, though perhaps to other tables.
func (p *Partitions) Resumes() bool { return p.resumes }

// MaxLatency is the longest that a row waits for its commit.
func (p *Partitions) MaxLatency() time.Duration { return p.sink.options.MaxLatency }

// AtEnd has a function called after the last commit, which may follow Read.
func (p *Partitions) AtEnd(call func()) { p.atEnd = append(p.atEnd, call) }

// OnDurable, which comes before any other call, has a function hear of the positions that have been stored. Its error is a warning.
func (p *Partitions) OnDurable(call func(context.Context, []source.Position) error) {
	p.onDurable = call
}

// Discard has the read commit nothing, not even an empty replace.
func (p *Partitions) Discard() { p.discarded = true }

// ExplainOrphan adds to the error for an update whose row is missing, should there be one.
func (p *Partitions) ExplainOrphan(why string) { p.orphan.Store(&why) }

// stopped is told why the engine has. A bad record stays in its log, so another read would only meet it again.
func (p *Partitions) stopped(err error) error {
	if _, orphan := errors.AsType[*merging.OrphanError](err); orphan {
		if why := p.orphan.Load(); why != nil {
			err = fmt.Errorf("%w; %s", err, *why)
		}
		err = fmt.Errorf("%w. To keep the table, have the source send that row whole, as Debezium does in a snapshot, "+
			`or store the placeholder itself by a run with unavailable_value_placeholder = "none"`, err)
	}
	if close(p.ended); normalize.IsBadRow(err) {
		return &FinalError{fmt.Errorf("%w. To load the other rows, set on_bad_row to reject", err)}
	}
	return err
}

func (p *Partitions) end() {
	for _, call := range p.atEnd {
		call()
	}
}

// call has the engine make a call, and waits.
func (p *Partitions) call(call func(context.Context) error) error {
	done := make(chan struct{})
	err := p.sink.post(0, func(ctx context.Context, _ time.Time) error {
		err := call(ctx)
		if err == nil {
			close(done)
		}
		return err
	})
	if err != nil {
		return err
	}
	select {
	case <-done:
		return nil
	case <-p.ended:
		return cmp.Or(context.Cause(p.sink.ctx), errClosed)
	}
}

// Table opens the table that the source calls by a name.
func (p *Partitions) Table(name string) (*Table, error) {
	var t *Table
	err := p.call(func(ctx context.Context) (err error) {
		if t, err = p.engine.Table(ctx, name); err != nil {
			return err
		}
		f := p.engine.family(t, name)
		if f.logs == nil {
			f.logs = &logs{has: map[string]logMark{}, next: map[string]source.Position{}}
		}
		return f.checkStreamable()
	})
	return t, err
}

// Positions returns those that some partitions of a table have reached, leaving out the partitions that have none.
// A position is sent only for a partition that has been asked about.
func (p *Partitions) Positions(t *Table, partitions []string) (map[string]source.Position, error) {
	found := map[string]source.Position{}
	err := p.look(t, func(ctx context.Context, f *family) error {
		e := p.engine
		var durable []source.Position
		var other string
		for _, name := range partitions {
			stored, err := f.storedMark(name)
			if err != nil {
				return err
			}
			f.logs.has[name] = stored
			_, sent := f.logs.next[name]
			if early, ok := p.early[name]; ok && !sent && stored.Partition == "" {
				f.logs.next[name], f.logs.moved = early, f.logs.moved || f.exists
			}
			if at := cmp.Or(f.logs.next[name], stored.Position); at.Partition != "" {
				found[name] = at
			}
			if stored.Partition != "" {
				durable = append(durable, stored.Position)
			}
			if stored.Resource != e.Settings.Resource() {
				other = cmp.Or(other, stored.Resource)
			}
		}
		if other != "" {
			e.Warn(fmt.Sprintf("table %s: the resource %s has loaded it from the same partitions, and this one goes on from there", f.Hints.Table, other))
		}
		p.tell(ctx, durable)
		return nil
	})
	return found, err
}

// HasColumn reports a column of the table that the next commit keeps.
func (p *Partitions) HasColumn(t *Table, name string) (has bool, err error) {
	err = p.look(t, func(_ context.Context, f *family) error {
		has = !p.engine.Replaces && f.load.HasColumn(name)
		return nil
	})
	return has, err
}

// look is call, with the family's load open for as long as that needs it.
func (p *Partitions) look(t *Table, call func(context.Context, *family) error) error {
	return p.call(func(ctx context.Context) error {
		f := p.engine.families[t]
		if f.load == nil {
			defer f.abort(ctx)
		}
		if err := f.begin(ctx, false); err != nil {
			return err
		}
		return call(ctx, f)
	})
}

// Send hands over pieces of about so many bytes. They are committed together with the positions, which may also go back.
func (p *Partitions) Send(t *Table, pieces []Piece, bytes int64, positions []source.Position) error {
	return p.sink.post(bytes, func(ctx context.Context, sent time.Time) error {
		e := p.engine
		f := e.families[t]
		for _, piece := range pieces {
			if err := f.stagePiece(ctx, piece); err != nil {
				return err
			}
		}
		for _, at := range positions {
			f.logs.next[at.Partition], f.logs.moved = at, true
		}
		if e.bytes += bytes; e.due.IsZero() {
			e.due = sent.Add(e.MaxLatency)
		}
		if e.bytes >= e.MaxBatch && e.mayCommit() {
			return e.commit(ctx)
		}
		return nil
	})
}

// Commit waits until all that has been sent is committed, unless the read is to have one commit.
func (p *Partitions) Commit() error {
	return p.call(func(ctx context.Context) error {
		if !p.engine.mayCommit() {
			return nil
		}
		return p.engine.commit(ctx)
	})
}

// SetKey gives a table the primary key that its source has only now come to know.
func (p *Partitions) SetKey(t *Table, key []string) error {
	return p.call(func(ctx context.Context) error {
		if p.engine.families[t].load != nil {
			if err := p.engine.commit(ctx); err != nil {
				return err
			}
		}
		t.SetKey(key)
		return nil
	})
}

func (f *family) stagePiece(ctx context.Context, piece Piece) error {
	if piece.Truncate {
		return f.stage(ctx, item{kind: truncateItem})
	}
	if err := f.start(ctx, false); err != nil {
		return err
	}
	if bad := piece.Bad; bad != nil {
		return f.rows.RejectRecord(bad.Log, bad.Offset, bad.Raw, bad.Problem)
	}
	f.partial = f.partial || piece.Records.Columns.Schema().HasField(normalize.ColumnUnchanged)
	return f.rows.AddRecords(ctx, *piece.Records)
}

func (f *family) storedMark(partition string) (m logMark, err error) {
	if err := f.load.Shared(partition, &m); err != nil {
		return m, fmt.Errorf("the stored position of %s is damaged: %w; start over with --refresh", f.Hints.Table, err)
	}
	return m, nil
}

// checkLogs follows the start of a load.
func (f *family) checkLogs() error {
	for partition, has := range f.logs.has {
		stored, err := f.storedMark(partition)
		if err != nil {
			return err
		}
		if stored != has {
			return fault.Conflictf("table %s: another process that reads %s, or a restore, has moved its position; nothing was lost or doubled, "+
				"so give each process partitions of its own, and run it again", f.Hints.Table, partition)
		}
	}
	return nil
}

func (p *Partitions) start(ctx context.Context) error {
	l, err := p.engine.readLedger(ctx)
	if p.resumes = l.Format > 0 && !p.engine.Replaces; p.resumes {
		p.early = l.Complete
	}
	p.stale = !p.resumes
	return err
}

// commit takes the place of the engine's. A position is stored even if no row has come with it.
func (p *Partitions) commit(ctx context.Context) error {
	e := p.engine
	for _, f := range e.order {
		if f.logs.moved {
			if err := f.start(ctx, false); err != nil {
				return err
			}
		}
	}
	open, err := e.flush(ctx)
	if err != nil {
		return err
	}
	for _, f := range open {
		if err := p.store(f); err != nil {
			return err
		}
	}
	results, errs := e.commitEach(ctx, open)
	if err = cmp.Or(errs...); len(results) > 0 {
		e.Committed(results, err)
	}
	if err != nil {
		return err
	}
	e.due, e.bytes, e.committed, e.Replaces = time.Time{}, 0, true, false
	return p.advance(ctx, open, results)
}

// store gives the open load the family's new positions.
func (p *Partitions) store(f *family) error {
	f.logs.stored = map[string]logMark{}
	doubtful := false
	for partition, at := range f.logs.next {
		m := logMark{at, p.engine.Settings.Resource(), f.logs.has[partition].Rejected || f.load.HasBadRows()}
		if err := f.load.SetShared(partition, m); err != nil {
			return err
		}
		f.logs.stored[partition], doubtful = m, doubtful || m.Rejected && f.partial
	}
	if doubtful {
		p.engine.Warn(fmt.Sprintf("table %s: some updates leave columns as they are, and a rejected record may have changed those; "+
			"have the source send the rows in %s again", f.Hints.Table, cmp.Or(f.Hints.Rejects.Table, "its rejects")))
	}
	return nil
}

func (p *Partitions) advance(ctx context.Context, open []*family, results []writer.Result) error {
	e, early := p.engine, map[string]source.Position{}
	maps.Copy(early, p.early)
	var durable []source.Position
	for i, f := range open {
		durable, f.logs.moved = slices.AppendSeq(durable, maps.Values(f.logs.next)), false
		if results[i].Tables[0].Version < 0 {
			maps.Copy(early, f.logs.next)
			continue
		}
		maps.Copy(f.logs.has, f.logs.stored)
		for partition := range f.logs.next {
			delete(early, partition)
		}
		clear(f.logs.next)
	}
	if p.stale || !maps.Equal(early, p.early) {
		e.complete = early
		if err := e.writeLedger(ctx); err != nil {
			return err
		}
		p.early, p.stale = early, false
	}
	p.tell(ctx, durable)
	return nil
}

func (p *Partitions) tell(ctx context.Context, durable []source.Position) {
	if p.onDurable == nil || p.engine.DryRun || len(durable) == 0 {
		return
	}
	if err := p.onDurable(ctx, durable); err != nil {
		p.engine.Warn(fmt.Sprintf("the rows are committed, but the source could not be told: %v", err))
	}
}

// finish follows a read that has ended well. The summary of one without rows names a table, and its version.
func (p *Partitions) finish(ctx context.Context) error {
	e := p.engine
	if p.discarded || len(e.order) == 0 || e.committed && e.due.IsZero() {
		return nil
	}
	if !slices.ContainsFunc(e.order, func(f *family) bool { return f.logs.moved }) {
		e.order[0].logs.moved = true
	}
	return p.commit(ctx)
}

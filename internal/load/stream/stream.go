// Package stream takes what a source sends to the writers of its tables, and commits it at the source's checkpoints.
//
// The source fills a bounded queue, and one goroutine empties it. Rows enter the queue only with the checkpoint
// that follows them, so whatever is staged can be committed at any moment.
package stream

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/internal/load/hints"
	"github.com/silt/silt/internal/load/writer"
	"github.com/silt/silt/source"
	"github.com/silt/silt/storage"
)

// Table is one family of tables that a source writes to.
type Table struct {
	Writer *writer.Writer
	// Hints are the table's settings, as far as they can be known without reading it.
	Hints hints.Hints
	// Schema, which may be nil, gives new columns their types.
	Schema   *arrow.Schema
	Exported bool
	// Joined says that several tables of the source can lead here.
	Joined bool
	// Retracts is as in writer.Options.
	Retracts bool
	// SetKey changes the primary key that the source has described, from the next load on.
	SetKey func(key []string)
}

// Options describe one read of a source.
type Options struct {
	// Table returns the table that the source calls by a name. Names that lead to one table give the same pointer.
	Table    func(ctx context.Context, name string) (*Table, error)
	Settings source.Settings
	Warn     func(message string)
	// Committed hears of each commit, with a result for each family in it, and the error if one failed.
	Committed func([]writer.Result, error)
	// Ledger and LedgerName locate the record of how far all tables have come. Ledger is nil for a source
	// that cannot be read again, whose positions are not stored.
	Ledger     storage.Store
	LedgerName string
	// Replaces reads from the start. Whole ignores the checkpoints, and commits once, at the end.
	Replaces, Whole bool
	Following       bool
	MaxLatency      time.Duration
	MaxBatch        int64
	// Memory is what the queue may hold.
	Memory budget.Allowance
	// Pulsed hears of the source's pulses.
	Pulsed func(Pulse)
	// DryRun tells the source of no commit. Enough, which may be nil, ends when its sample is full.
	DryRun bool
	Enough context.Context

	// The others are for a Replicator. Reopen has Table describe each table anew, and Request describes a copy to its source.
	Reopen  func()
	Request func(*Table, *writer.Load) *extract.Request
	// Refreshed is told once the settings that are for one load have been used, and Failed of a failure that the read goes on from.
	Refreshed func()
	Failed    func(error)
	// Retained is told how many bytes the source keeps for this stream.
	Retained func(bytes int64)
}

// stopGrace is how long a stream that is told to stop has for its last commit. Kubernetes allows 30 seconds.
const stopGrace = 25 * time.Second

var errEnough = errors.New("the sample is full")

// Run reads the source once. When ctx ends or the source fails, it commits up to the last checkpoint.
// It returns io.EOF if the source has, and nothing else has failed.
func Run(ctx context.Context, reader source.Reader, o Options) error {
	work, stopWork := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWork()
	reading, stopReading := context.WithCancelCause(ctx)
	defer stopReading(nil)

	e := newEngine(o, reader)
	out := newSink(reading, e)
	if _, replicates := reader.(Replicator); replicates {
		e.replica = &Replica{engine: e, sink: out}
		out.replica, e.replica.refresh, e.Replaces, e.Whole = e.replica, o.Replaces, false, false
	}
	if partitioned, ok := reader.(Partitioned); ok {
		e.partitions = newPartitions(e, out, partitioned.Share(o.Settings))
		out.partitions = e.partitions
		defer e.partitions.end()
	}
	defer context.AfterFunc(ctx, func() {
		if out.streams.Load() {
			select {
			case <-time.After(stopGrace):
			case <-work.Done():
			}
		}
		stopWork()
	})()
	defer e.abort(work)
	from, err := e.start(work)
	if err != nil {
		return firstOf(ctx, err)
	}
	written := make(chan error, 1)
	go func() {
		err := e.drain(work, out.queue)
		out.queue.fail(err)
		stopReading(err)
		if e.partitions != nil {
			err = e.partitions.stopped(err)
		}
		written <- err
	}()
	if o.Enough != nil && e.replica == nil {
		defer context.AfterFunc(o.Enough, func() { stopReading(errEnough) })()
	}
	readErr := reader.Read(reading, from, out)
	enough := context.Cause(reading) == errEnough && readErr != nil
	// An EOF that is wrapped is a connection that broke.
	ended := readErr == io.EOF
	if ended || enough && !out.streams.Load() {
		readErr = nil
	}
	if readErr == nil {
		// A source that stops quietly at an interrupt has not given all of its rows.
		readErr = ctx.Err()
	}
	readErr = out.close(readErr)
	switch writeErr := <-written; {
	case writeErr != nil && !out.streams.Load():
		return firstOf(ctx, writeErr)
	case writeErr != nil:
		return &CommitError{writeErr}
	case readErr == nil && ended:
		return io.EOF
	case enough:
		return ctx.Err()
	}
	return readErr
}

// firstOf returns the error of ctx in place of one that only follows from it.
func firstOf(ctx context.Context, err error) error {
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return ctx.Err()
	}
	return err
}

// CommitError is a stream's failure to commit what its source had checkpointed. Being told to stop does not excuse it.
type CommitError struct{ error }

func (e *CommitError) Unwrap() error { return e.error }

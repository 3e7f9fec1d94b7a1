package stream

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/seal"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/load/hints"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/merge"
	"github.com/silt/silt/source"
)

// rowGuess stands for the size of a Go value, which is not known until it is normalised.
const rowGuess = 512

var errClosed = errors.New("the source has sent something after its Read returned")

// sink is the source's end of a stream.
type sink struct {
	seal.Type
	ctx        context.Context
	options    Options
	queue      *queue
	replica    *Replica
	partitions *Partitions
	// streams is set once the source has shown that it has checkpoints.
	streams atomic.Bool

	lock sync.Mutex
	// err is the first refusal, which stands even if the source ignores it.
	err    error
	tables map[string]*Table
	// span is what has been sent since the last checkpoint, but for the pieces that have overflowed.
	span      []item
	bytes     int64
	started   time.Time
	uncovered bool
}

func newSink(ctx context.Context, e *engine) *sink {
	return &sink{ctx: ctx, options: e.Options, queue: newQueue(e.Memory), tables: map[string]*Table{}}
}

func (s *sink) Following() bool           { return s.options.Following }
func (s *sink) Settings() source.Settings { return s.options.Settings }
func (s *sink) Warn(message string)       { s.options.Warn(message) }

func (s *sink) Table(name string) source.TableSink {
	s.lock.Lock()
	defer s.lock.Unlock()
	if s.tables[name] == nil && s.err == nil {
		if s.tables[name], s.err = s.options.Table(s.ctx, name); s.err == nil {
			s.span = append(s.span, item{kind: tableItem, table: s.tables[name], row: name})
		}
	}
	return tableSink{s, s.tables[name]}
}

func (s *sink) add(it item) error {
	s.lock.Lock()
	defer s.lock.Unlock()
	if s.err != nil {
		return s.err
	}
	if s.started.IsZero() {
		s.started = time.Now()
	}
	s.span, s.bytes, s.uncovered = append(s.span, it), s.bytes+it.size+int64(unsafe.Sizeof(it)), true
	if s.bytes > s.queue.limit() {
		s.send(item{kind: overflowItem})
	}
	return s.err
}

// control adds an item that needs no checkpoint of its own.
func (s *sink) control(it item) error {
	s.lock.Lock()
	defer s.lock.Unlock()
	s.span = append(s.span, it)
	return s.err
}

// post has the engine make a call, in its turn.
func (s *sink) post(bytes int64, call func(ctx context.Context, sent time.Time) error) error {
	s.lock.Lock()
	defer s.lock.Unlock()
	if s.err == nil {
		s.streams.Store(true)
		s.bytes += bytes
		s.send(item{kind: callItem, row: call})
	}
	return s.err
}

// send ends the span with end, and queues it.
func (s *sink) send(end item) {
	if s.started.IsZero() {
		s.started = time.Now()
	}
	s.span = append(s.span, end)
	s.err = s.queue.push(s.span, s.bytes+int64(unsafe.Sizeof(end)), s.started)
	clear(s.span)
	s.span, s.bytes, s.started = s.span[:0], 0, time.Time{}
}

func (s *sink) Checkpoint(p source.Position) error {
	s.lock.Lock()
	defer s.lock.Unlock()
	if s.err != nil {
		return s.err
	}
	s.streams.Store(true)
	s.uncovered = false
	s.send(item{kind: checkpointItem, position: p})
	return s.err
}

// close follows the source's Read, which returned readErr. It returns what has gone wrong on this side.
func (s *sink) close(readErr error) error {
	s.lock.Lock()
	defer s.lock.Unlock()
	defer s.queue.close()
	switch {
	case readErr != nil || s.err != nil:
	case s.uncovered && s.streams.Load():
		s.err = errNoCheckpoint
	default:
		s.send(item{kind: lastItem})
	}
	err := readErr
	if err == nil {
		err = s.err
	}
	s.err = errClosed
	return err
}

var errNoCheckpoint = errors.New("the source ended with rows that no checkpoint follows, and they were not loaded; it must call Checkpoint after its last row")

func (s *sink) refuse(err error) error {
	s.lock.Lock()
	defer s.lock.Unlock()
	if s.err == nil {
		s.err = err
	}
	return s.err
}

// tableSink has no table if its sink has failed.
type tableSink struct {
	*sink
	table *Table
}

func (t tableSink) Row(row any) error {
	return t.add(item{kind: rowItem, table: t.table, row: row, size: rowGuess})
}

func (t tableSink) JSON(text []byte) error {
	return t.add(item{kind: jsonItem, table: t.table, text: bytes.Clone(text), size: int64(len(text))})
}

func (t tableSink) Batch(rows arrow.RecordBatch) error {
	if rows == nil {
		return t.refuse(fault.Dataf("the source has sent a nil batch"))
	}
	rows.Retain()
	return t.add(item{kind: batchItem, table: t.table, batch: rows, size: columns.Size(rows)})
}

func (t tableSink) Truncate() error {
	if t.table != nil && t.table.Joined {
		return t.refuse(fault.Configf("the source truncates one of the tables that table_name joins in %s, which would take the others' rows too; "+
			"put a * in table_name, or leave it out", t.table.Hints.Table))
	}
	return t.add(item{kind: truncateItem, table: t.table})
}

// Delete sends the key as a row that is marked as deleted.
func (t tableSink) Delete(key any) error {
	if t.table == nil {
		return t.refuse(nil)
	}
	if h := t.table.Hints; h.Disposition != journal.Merge || h.Merge.HardDelete != hints.DeletedColumn || h.Merge.Strategy == merge.InsertOnly {
		return t.refuse(fault.Configf(`the source deletes rows of %s; set write_disposition to "merge" with a primary_key, and leave strategy and hard_delete out`, h.Table))
	}
	text, err := json.Marshal(key)
	if err != nil || len(text) <= len("{}") || text[0] != '{' {
		return t.refuse(fault.Dataf("a delete in %s needs its key as a struct, a map or a JSON object, and has a %T", t.table.Hints.Table, key))
	}
	text = fmt.Appendf(text[:len(text)-1], `,%q:true}`, hints.DeletedColumn)
	return t.add(item{kind: jsonItem, table: t.table, text: text, size: int64(len(text))})
}

package stream

import (
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/source"
)

type itemKind uint8

const (
	rowItem itemKind = iota
	jsonItem
	batchItem
	truncateItem
	// tableItem only names its table, which a replace then empties.
	tableItem
	// tokenItem and leaveItem carry out the calls of a Replica.
	tokenItem
	leaveItem

	// The others end a span of the items above. A checkpoint covers it.
	checkpointItem
	// overflowItem ends a piece of a span that has grown too large to wait for its checkpoint.
	overflowItem
	// syncItem asks for a commit, and has a channel to close then.
	syncItem
	// callItem has a function for the engine to call.
	callItem
	// lastItem ends the rows of a source that has ended well.
	lastItem
)

// item is one call of the source.
type item struct {
	kind  itemKind
	table *Table
	row   any
	text  []byte
	batch arrow.RecordBatch
	// origin is set, and misfits may be, for the batch of a replica.
	origin   string
	misfits  normalize.Misfits
	position source.Position
	size     int64
}

// queue carries whole spans from the source to the engine, and holds the source up when it is full.
type queue struct {
	memory budget.Allowance
	// ready is signalled when there are items, or the queue is closed.
	ready chan struct{}

	lock  sync.Mutex
	room  sync.Cond
	items []item
	bytes int64
	// oldest is when the first of the items was sent.
	oldest time.Time
	closed bool
	err    error
}

func newQueue(memory budget.Allowance) *queue {
	q := &queue{memory: memory, ready: make(chan struct{}, 1)}
	q.room.L = &q.lock
	return q
}

// limit is the most that each of three may hold: the open span, the queue, and what the engine has taken.
func (q *queue) limit() int64 { return q.memory.Bytes() / 3 }

func (q *queue) push(span []item, bytes int64, started time.Time) error {
	q.lock.Lock()
	defer q.lock.Unlock()
	for q.err == nil && len(q.items) > 0 && q.bytes+bytes > q.limit() {
		q.room.Wait()
	}
	if q.err != nil {
		return q.err
	}
	if len(q.items) == 0 {
		q.oldest = started
		q.signal()
	}
	q.items, q.bytes = append(q.items, span...), q.bytes+bytes
	return nil
}

func (q *queue) signal() {
	select {
	case q.ready <- struct{}{}:
	default:
	}
}

// take returns all that is queued, and goes on in spare.
func (q *queue) take(spare []item) (items []item, oldest time.Time, closed bool) {
	q.lock.Lock()
	defer q.lock.Unlock()
	clear(spare)
	items, q.items, q.bytes = q.items, spare[:0], 0
	q.room.Broadcast()
	return items, q.oldest, q.closed
}

func (q *queue) close() {
	q.lock.Lock()
	defer q.lock.Unlock()
	q.closed = true
	q.signal()
}

// fail has every later push return err.
func (q *queue) fail(err error) {
	q.lock.Lock()
	defer q.lock.Unlock()
	q.err = err
	q.room.Broadcast()
}

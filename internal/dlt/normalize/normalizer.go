package normalize

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/bits"
	"runtime"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/internal/batch/columns"
)

// The limits on input. docs/files.md states them.
const (
	maxColumns     = 10_000
	maxChildTables = 1_000
	maxNameBytes   = 4096
	maxKeysPerTape = 250_000
	minRowLimit    = 16 << 20
	maxRowLimit    = 1 << 30
)

// windowRows is the number of root rows that are looked at together to choose the types of new columns.
const windowRows = 10_000

var errStopped = errors.New("the load has stopped")

// Normalizer normalises the rows of one load. Its methods are called from one goroutine, and may return
// before their rows are emitted, so an error may come from a later call.
//
// Input is cut into tapes, which are parsed in parallel. One goroutine then settles names and types in
// input order, so that the result does not depend on timing. Columns are built in parallel again,
// and one goroutine emits them in order.
type Normalizer struct {
	opts   Options
	schema *schema
	emit   func(Chunk) error
	// shaper is nil without Options.Shaping.
	shaper *shaper

	ctx     context.Context
	stop    context.CancelCauseFunc
	running sync.WaitGroup
	closing sync.Once

	tapeBytes     int
	rowLimit      int
	input, output *budget.Account
	toSettle      chan *job
	toEmit        chan *task
	spareTapes    chan *tape

	tapes    int   // submitted so far
	filling  *tape // not yet submitted
	pieces   int64
	inferred bool
	carry    []byte
	sample   []byte
	shapes   shapes
	walker   *walker // the last to add to filling
	current  *SourceFile
	// typedName is the source of the last typed batch, and typedRows counts its rows.
	typedName string
	typedRows int64

	// widest lists, by table, the columns that have a widest type.
	widest map[string][]*column

	reporting sync.Mutex
	report    Report
	repeated  int64
}

// job is one piece of input: a tape, a typed batch, or a file that is rejected.
type job struct {
	unreadable *Reject
	tape       *tape
	batch      *typedBatch
	weight     int64
	parsed     chan struct{}
	// arrays is what the tape had once it was parsed.
	arrays int
	err    error
}

// task is one chunk in the making.
type task struct {
	weight int64
	built  chan struct{}
	chunk  Chunk
	report Report
	err    error
	// lastOf is the tape that is free once this task is done.
	lastOf *tape
}

// New starts a load. Neither emit nor opts.Existing is called while the other runs.
// The caller must end with Close or Abort.
func New(ctx context.Context, opts Options, emit func(Chunk) error) *Normalizer {
	if opts.Memory.Alone() <= 0 {
		opts.Memory = budget.Fixed(256 << 20)
	}
	if opts.Memory.Alone() < 1<<20 {
		opts.Memory = budget.Fixed(1 << 20)
	}
	queue := runtime.GOMAXPROCS(0)
	n := &Normalizer{
		opts:       opts,
		emit:       emit,
		shapes:     shapes{},
		widest:     map[string][]*column{},
		tapeBytes:  opts.Sample.tapeBytes(usualTape(opts.Memory)),
		rowLimit:   int(min(max(opts.Memory.For(budget.LongestRow).Alone(), minRowLimit), maxRowLimit)),
		input:      budget.NewAccount(opts.Memory.For(budget.ParserInput)),
		output:     budget.NewAccount(opts.Memory.For(budget.ParserOutput)),
		toSettle:   make(chan *job, queue),
		toEmit:     make(chan *task, queue),
		spareTapes: make(chan *tape, 2*queue+4),
	}
	n.schema = &schema{opts: &n.opts, tables: map[string]*table{}}
	n.shaper = newShaper(n)
	n.ctx, n.stop = context.WithCancelCause(ctx)
	n.running.Go(func() {
		defer close(n.toEmit)
		if err := n.settleInOrder(); err != nil {
			n.stop(err)
		}
	})
	n.running.Go(func() {
		if err := n.emitInOrder(); err != nil {
			n.stop(err)
		}
	})
	return n
}

// Close waits until every row has been emitted.
func (n *Normalizer) Close() (Report, error) {
	if err := n.flush(); err != nil {
		n.stop(err)
	}
	n.wait()
	err := context.Cause(n.ctx)
	n.stop(errStopped)
	if n.shaper != nil && err == nil {
		n.report.Filtered, err = n.shaper.filtered, n.shaper.checkNames()
		n.report.FilterLacks = n.shaper.filterLacks()
	}
	if n.repeated > 0 {
		n.warn("%d keys were repeated within one JSON object; the last value of each was kept", n.repeated)
	}
	n.warnOfHints()
	n.report.Drift = n.drift()
	return n.report, err
}

// Inferred reports that the load has had JSON, CSV or Go values, whose types are chosen by the values.
func (n *Normalizer) Inferred() bool { return n.inferred }

// Trial returns a normalizer like n that keeps no row, to find out whether some input can be read.
func (n *Normalizer) Trial(ctx context.Context) *Normalizer {
	opts := n.opts
	opts.Sample = nil
	if opts.Shaping != nil {
		partial := *opts.Shaping
		partial.Source, opts.Shaping = Partial, &partial
	}
	if existing := opts.Existing; existing != nil {
		opts.Existing = func(table, parent string) (*arrow.Schema, error) {
			n.schema.callbacks.Lock()
			defer n.schema.callbacks.Unlock()
			return existing(table, parent)
		}
	}
	return New(ctx, opts, func(Chunk) error { return nil })
}

// Err returns the error that has ended the load, if any.
func (n *Normalizer) Err() error { return context.Cause(n.ctx) }

// Abort drops the work in hand. Once it returns, emit is not called again. It may follow Close.
func (n *Normalizer) Abort() {
	n.stop(errStopped)
	n.wait()
}

func (n *Normalizer) wait() {
	n.closing.Do(func() { close(n.toSettle) })
	n.running.Wait()
}

func (n *Normalizer) warn(format string, args ...any) {
	const most = 20
	n.reporting.Lock()
	defer n.reporting.Unlock()
	if w := fmt.Sprintf(format, args...); len(n.report.Warnings) < most && !slices.Contains(n.report.Warnings, w) {
		n.report.Warnings = append(n.report.Warnings, w)
	}
}

// count adds what one chunk has to report.
func (n *Normalizer) count(r Report) {
	n.reporting.Lock()
	defer n.reporting.Unlock()
	n.report.DiscardedRows += r.DiscardedRows
	n.report.DiscardedValues += r.DiscardedValues
	n.report.FirstDiscard = cmp.Or(n.report.FirstDiscard, r.FirstDiscard)
	n.report.CutTimestamps += r.CutTimestamps
	for table, columns := range r.Variants {
		for column, values := range columns {
			n.report.addVariants(table, column, values)
		}
	}
}

func (r *Report) addVariants(table, column string, values int64) {
	if r.Variants == nil {
		r.Variants = map[string]map[string]int64{}
	}
	if r.Variants[table] == nil {
		r.Variants[table] = map[string]int64{}
	}
	r.Variants[table][column] += values
}

// failed returns the error that has ended the load or the call, if any.
func (n *Normalizer) failed(ctx context.Context) error {
	if err := context.Cause(n.ctx); err != nil {
		return err
	}
	return context.Cause(ctx)
}

// tapeFor returns the tape to add rows to. Text is parsed later and Go values at once,
// so the two never share a tape.
func (n *Normalizer) tapeFor(goValues bool) (*tape, error) {
	if n.filling != nil && n.filling.goValues != goValues {
		if err := n.flush(); err != nil {
			return nil, err
		}
	}
	if n.filling == nil {
		select {
		case n.filling = <-n.spareTapes:
		default:
			root, err := n.schema.table(n.opts.Table, "")
			if err != nil {
				return nil, err
			}
			n.filling = newTape(n.schema, root, n.rowLimit)
		}
		n.filling.goValues, n.inferred = goValues, true
	}
	return n.filling, nil
}

// flush submits the tape that is being filled.
func (n *Normalizer) flush() error {
	t := n.filling
	if t == nil {
		return nil
	}
	n.filling = nil
	// Cells take about twice the room of the text that they point to.
	j := &job{tape: t}
	if err := n.submit(j, max(3*int64(len(t.buf)), t.size())); err != nil {
		return err
	}
	// Every step has work for each column of a chunk, so wide rows need longer tapes. Their width is looked at
	// ever more rarely. Waiting for it keeps the cuts, and so the types, independent of timing.
	const bytesPerArray = 512
	n.tapes++
	if bits.OnesCount(uint(n.tapes)) == 1 && n.opts.Sample == nil {
		<-j.parsed
		n.tapeBytes = max(usualTape(n.opts.Memory), min(j.arrays*bytesPerArray, int(n.largestTape())))
	}
	return nil
}

// usualTape, like largestTape and the window, ignores other loads, since the cuts decide types.
func usualTape(memory budget.Allowance) int {
	return int(min(memory.For(budget.UsualTape).Alone(), 1<<20))
}

func (n *Normalizer) largestTape() int64 {
	return min(n.opts.Memory.For(budget.LargestTape).Alone(), 8<<20)
}

func (n *Normalizer) submit(j *job, bytes int64) error {
	if err := context.Cause(n.ctx); err != nil {
		return err
	}
	if err := n.input.Borrow(n.ctx, bytes); err != nil {
		return err
	}
	j.weight = bytes
	j.parsed = make(chan struct{})
	n.running.Go(func() {
		defer close(j.parsed)
		if j.tape != nil {
			j.err = j.tape.parse()
			j.arrays = j.tape.arrays()
		}
	})
	select {
	case n.toSettle <- j:
		return nil
	case <-n.ctx.Done():
		return context.Cause(n.ctx)
	}
}

func (n *Normalizer) settleInOrder() error {
	var held []*tape
	var rows, heldBytes int64
	var wasFull bool
	if n.opts.Pins != nil {
		rows = windowRows
	}
	for j := range n.toSettle {
		<-j.parsed
		if !n.opts.Sample.take(j) {
			n.input.Return(j.weight)
			continue
		}
		if j.err != nil {
			return j.err
		}
		if t := j.tape; t != nil {
			t.firstRow = rows
			t.addGiven()
			rows += int64(len(t.spans))
			n.repeated += t.repeated
			held, heldBytes = append(held, t), heldBytes+t.size()
		}
		// Where the window does not fit in memory, only a new column is worth filling it again.
		full := heldBytes > n.opts.Memory.For(budget.TypeWindow).Alone()
		wasFull = wasFull || full
		if j.batch != nil || rows >= windowRows || full || wasFull && len(held) == 1 && n.schema.knowsAll(held[0]) {
			if err := n.startTapes(held); err != nil {
				return err
			}
			held, heldBytes = nil, 0
		}
		if j.batch != nil {
			if err := n.startBatch(j.batch); err != nil {
				return err
			}
		}
		if r := j.unreadable; r != nil {
			if err := n.start(func() (Chunk, Report, error) { return Chunk{Rejects: []Reject{*r}}, Report{}, nil }, 0, nil); err != nil {
				return err
			}
		}
		n.input.Return(j.weight)
	}
	return n.startTapes(held)
}

func (n *Normalizer) startTapes(tapes []*tape) error {
	if err := context.Cause(n.ctx); err != nil {
		return err
	}
	if n.shaper != nil {
		if err := n.shaper.tapes(tapes); err != nil {
			return err
		}
	}
	if err := n.schema.settle(tapes); err != nil {
		return err
	}
	for i, t := range tapes {
		tapes[i] = nil
		// A chunk of many arrays needs more rows to be worth their cost.
		overhead := columns.Overhead(t.arrays())
		usual := n.opts.Memory.For(budget.Chunk).Bytes()
		parts, err := t.divide(max(usual, 2*min(overhead, usual), 1<<20))
		if err != nil {
			return err
		}
		share := t.size() / int64(len(parts))
		for k, p := range parts {
			var lastOf *tape
			if k == len(parts)-1 {
				lastOf = t
			}
			build := func() (Chunk, Report, error) { return t.build(p) }
			if err := n.start(build, p.bytes+overhead+share, lastOf); err != nil {
				return err
			}
		}
	}
	return nil
}

func (n *Normalizer) start(build func() (Chunk, Report, error), bytes int64, lastOf *tape) error {
	k := &task{weight: bytes, built: make(chan struct{}), lastOf: lastOf}
	if err := n.output.Borrow(n.ctx, bytes); err != nil {
		return err
	}
	n.running.Go(func() {
		defer close(k.built)
		k.chunk, k.report, k.err = build()
	})
	select {
	case n.toEmit <- k:
		return nil
	case <-n.ctx.Done():
		return context.Cause(n.ctx)
	}
}

// wantsSpare keeps only one tape in reserve if it has very many keys, which take room even when it is empty.
func (n *Normalizer) wantsSpare(t *tape) bool {
	return len(n.spareTapes) == 0 || columns.Overhead(t.keys) < n.opts.Memory.For(budget.SpareTapes).Bytes()
}

func (n *Normalizer) recycle(t *tape) {
	if t != nil && n.wantsSpare(t) && t.reset(n.largestTape()) {
		select {
		case n.spareTapes <- t:
		default:
		}
	}
}

func (n *Normalizer) emitInOrder() error {
	for k := range n.toEmit {
		<-k.built
		if k.err != nil {
			return k.err
		}
		n.count(k.report)
		if err := context.Cause(n.ctx); err != nil {
			return err
		}
		// A row that is rejected while it is emitted needs its text.
		if !n.opts.Reject {
			n.recycle(k.lastOf)
		}
		if err := n.level(&k.chunk); err != nil {
			return err
		}
		if k.chunk.Root != nil || len(k.chunk.Rejects) > 0 {
			n.schema.callbacks.Lock()
			err := n.emit(k.chunk)
			n.schema.callbacks.Unlock()
			if err != nil {
				return err
			}
		}
		if n.opts.Reject {
			n.recycle(k.lastOf)
		}
		n.output.Return(k.weight)
	}
	return nil
}

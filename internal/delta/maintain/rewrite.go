package maintain

import (
	"cmp"
	"context"
	"iter"
	"runtime"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/base/ahead"
	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/sorter"
	"github.com/silt/silt/internal/delta/scan"
	"github.com/silt/silt/internal/delta/stage"
	"github.com/silt/silt/internal/delta/tablewrite"
	"github.com/silt/silt/txlog"
)

// rewriteAll runs tasks side by side, each with a share of the memory that suits its size.
func (c *compaction) rewriteAll(ctx context.Context) error {
	const (
		mostTasks = 16
		// growth is the memory that a task can use for each stored byte.
		growth = 24
		// ample is the memory beyond which a task that does not sort gains nothing.
		ample = 256 << 20
	)
	pending := slices.DeleteFunc(slices.Clone(c.tasks), func(t *task) bool { return t.done })
	progress := &meter{report: c.opts.Progress}
	for _, t := range pending {
		progress.total += tally(t.inputs).Bytes
	}
	account := budget.NewAccount(c.Memory.For(budget.Compacting))
	tasks, groupCtx := errgroup.WithContext(ctx)
	meta := c.snap.Metadata()
	for _, t := range pending {
		memory := max(account.Bytes(), mostTasks)
		most := memory / int64(max(1, min(len(pending), runtime.GOMAXPROCS(0), int(memory/ample))))
		weight := min(max(growth*tally(t.inputs).Bytes, memory/mostTasks, 8<<20), most)
		if account.Borrow(groupCtx, weight) != nil {
			break
		}
		tasks.Go(func() error {
			defer account.Return(weight)
			return rewriter{c.table, c.policy, meta, t, budget.Fixed(weight), progress}.run(groupCtx)
		})
	}
	if err := tasks.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

// rewriter carries out one task.
type rewriter struct {
	table    table
	policy   policy
	meta     txlog.Metadata
	task     *task
	memory   budget.Allowance
	progress *meter
}

func (r rewriter) run(ctx context.Context) error {
	writing, copyRows := budget.TaskWriting, r.copyInOrder
	if len(r.policy.paths) > 0 {
		writing, copyRows = budget.TaskSortedWriting, r.copySorted
	} else if r.task.slice > 0 {
		// The table has lost its clustering since the plan was made, so the first slice takes all rows.
		r.task.done = true
		return nil
	}
	out := &output{rewriter: r, buffers: stage.NewBuffers(r.memory.For(writing)), spelling: tablewrite.SpellingOf(r.meta, r.task.inputs[0])}
	defer out.abort()
	if err := copyRows(ctx, out); err != nil {
		return err
	}
	if _, err := out.close(); err != nil {
		return err
	}
	if len(r.policy.paths) > 0 {
		tags := map[string]string{layoutTag: r.policy.layout(), cubeTag: cmp.Or(r.task.cube, uuid.NewString())}
		for i := range r.task.outputs {
			r.task.outputs[i].Tags, r.task.outputs[i].ClusteringProvider = tags, r.policy.provider
		}
	}
	r.task.done = true
	return nil
}

// output writes a task's new files.
type output struct {
	rewriter
	buffers  *stage.Buffers
	spelling stage.Spelling
	files    *tablewrite.Files
}

func (o *output) write(ctx context.Context, b arrow.RecordBatch) error {
	if o.files == nil {
		o.files = tablewrite.NewFiles(ctx, o.table.store, o.meta, o.buffers, o.policy.fileLimit())
	}
	return o.files.Write(o.spelling.Mark(b), b.Columns()[o.meta.Schema.NumFields():]...)
}

// close ends the open file, and returns the bytes that were written since the last call.
func (o *output) close() (int64, error) {
	if o.files == nil {
		return 0, nil
	}
	files, err := o.files.Close()
	o.files, o.task.outputs = nil, append(o.task.outputs, files...)
	return tally(files).Bytes, err
}

func (o *output) abort() {
	if o.files != nil {
		o.files.Abort()
	}
}

func (r rewriter) copyInOrder(ctx context.Context, out *output) error {
	options := r.allColumns()
	options.Untouched = func(_, _ int64) bool { return true }
	return r.read(ctx, options, r.progress.advance, func(b arrow.RecordBatch) error { return out.write(ctx, b) })
}

func (r rewriter) allColumns() scan.FileOptions {
	return scan.FileOptions{RowIDs: tablewrite.RowTracking(r.meta) != nil}
}

func (r rewriter) copySorted(ctx context.Context, out *output) error {
	// Half of the progress is for reading, and half for writing.
	var read, rows int64
	reading := func(size int64) {
		read += size / 2
		r.progress.advance(size / 2)
	}
	var sorted *sorter.Sorter
	var held []arrow.RecordBatch
	var heldBytes int64
	sample := sorter.NewSample(r.policy.paths)
	write := out.write
	var curve *cells
	if size := tally(r.task.inputs).Bytes; r.policy.interleaves() && size > r.policy.target/2 {
		curve = newCells(size / r.policy.target)
		write = (&cutter{cells: curve, out: out, target: r.policy.target}).write
	}
	start := func(key sorter.Key) error {
		if curve != nil {
			key = curve.counting(key)
		}
		sorted = sorter.New(key, r.memory.For(budget.TaskSorting).Bytes())
		for i, b := range held {
			if err := sorted.Add(b); err != nil {
				return err
			}
			held[i] = nil
		}
		return nil
	}
	defer func() {
		if sorted != nil {
			sorted.Close()
		}
	}()
	own := func(b arrow.RecordBatch) arrow.RecordBatch { return b }
	if r.task.slices > 1 {
		if err := r.sampleFiles(ctx, sample); err != nil {
			return err
		}
		key := sorter.ByColumns(r.policy.paths)
		if own = sample.Slice(r.task.slice, r.task.slices); r.policy.interleaves() {
			key = sample.ZOrder()
		}
		if err := start(key); err != nil {
			return err
		}
	}
	// Ranks need a look at all rows before any is placed. Rows that fit in memory are read only once.
	err := r.read(ctx, r.allColumns(), reading, func(b arrow.RecordBatch) error {
		if b = own(b); b.NumRows() == 0 {
			return nil
		}
		rows += b.NumRows()
		if sorted != nil {
			return sorted.Add(b)
		}
		held, heldBytes = append(held, b), heldBytes+columns.Size(b)
		switch {
		case len(r.policy.paths) == 1:
			return start(sorter.ByColumns(r.policy.paths))
		case heldBytes > r.memory.For(budget.TaskSample).Bytes():
			if err := r.sampleFiles(ctx, sample); err != nil {
				return err
			}
			return start(sample.ZOrder())
		}
		return nil
	})
	if err != nil {
		return err
	}
	if sorted == nil {
		for _, b := range held {
			sample.Add(b)
		}
		if err := start(sample.ZOrder()); err != nil {
			return err
		}
	}
	if curve != nil {
		curve.endCounting()
	}
	left := tally(r.task.inputs).Bytes - read
	defer func() { r.progress.advance(left) }()
	return sorted.Drain(ctx, func(b arrow.RecordBatch) error {
		step := int64(float64(left) * float64(b.NumRows()) / float64(rows))
		left, rows = left-step, rows-b.NumRows()
		r.progress.advance(step)
		return write(ctx, b)
	})
}

// sampleFiles reads only the columns to sort by.
func (r rewriter) sampleFiles(ctx context.Context, sample *sorter.Sample) error {
	var names []string
	for _, path := range r.policy.paths {
		if !slices.Contains(names, path[0]) {
			names = append(names, path[0])
		}
	}
	return r.read(ctx, scan.FileOptions{Columns: names}, func(int64) {}, func(b arrow.RecordBatch) error {
		sample.Add(b)
		return nil
	})
}

// read hands the live rows of the inputs to take, in order, and tells finished the size of each file that has ended.
func (r rewriter) read(ctx context.Context, options scan.FileOptions, finished func(size int64), take func(arrow.RecordBatch) error) error {
	type piece struct {
		rows arrow.RecordBatch
		// size is set instead of rows at the end of a file.
		size int64
	}
	var largest int64
	for _, f := range r.task.inputs {
		largest = max(largest, f.Size)
	}
	width, each := divideAmongFiles(r.memory.For(budget.TaskReading).Bytes(), largest)
	reader := r.table.reader(r.meta, each)
	pieces := func(ctx context.Context, f txlog.File) iter.Seq2[piece, error] {
		return func(yield func(piece, error) bool) {
			for b, err := range reader.ReadFile(ctx, f, options) {
				if !yield(piece{rows: b.RecordBatch}, err) || err != nil {
					return
				}
			}
			yield(piece{size: f.Size}, nil)
		}
	}
	joined := joiner{take: take, limit: min(r.memory.For(budget.TaskJoining).Bytes(), 1<<20)}
	for p, err := range ahead.Chain(ctx, slices.Values(r.task.inputs), width, 2, pieces) {
		if err != nil {
			return err
		}
		if p.rows == nil {
			finished(p.size)
		} else if err := joined.add(p.rows); err != nil {
			return err
		}
	}
	return joined.flush()
}

// joiner joins batches of a few rows, whose overhead would otherwise make row groups tiny.
type joiner struct {
	take         func(arrow.RecordBatch) error
	held         []arrow.RecordBatch
	bytes, limit int64
}

func (j *joiner) add(b arrow.RecordBatch) error {
	const few = 512
	j.held, j.bytes = append(j.held, b), j.bytes+columns.Size(b)
	if b.NumRows() < few && j.bytes < j.limit {
		return nil
	}
	return j.flush()
}

func (j *joiner) flush() error {
	if len(j.held) == 0 {
		return nil
	}
	b, err := columns.Concat(j.held, j.held[0].Schema())
	j.held, j.bytes = nil, 0
	if err != nil {
		return err
	}
	return j.take(b)
}

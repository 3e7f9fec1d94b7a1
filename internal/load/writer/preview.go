package writer

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/dlt/normalize"
)

// Preview is what a dry run asks of a Writer.
type Preview struct {
	// Rows is shown each batch that is staged.
	Rows func(table string, rows arrow.RecordBatch)
	// Sample is nil if all rows are wanted. It spans the writer's loads.
	Sample *normalize.Sample
}

// sampling is one load's part of a sample.
type sampling struct {
	normalize.Sample
	// reached ends when the sample is full.
	reached context.Context
}

func (p *Preview) newSampling() *sampling {
	if p == nil || p.Sample == nil {
		return nil
	}
	reached, reach := context.WithCancel(context.Background())
	return &sampling{normalize.Sample{Left: p.Sample.Left, Reached: func() {
		reach()
		p.Sample.Reached()
	}}, reached}
}

func (p *Preview) show(table string, chunk normalize.Chunk) {
	if p == nil {
		return
	}
	p.Rows(table, chunk.Root)
	for _, child := range chunk.Children {
		p.Rows(child.Table, child.Rows)
	}
}

// Read calls a source, and stops it once a sample is full.
func (l *Load) Read(ctx context.Context, read func(context.Context) error) error {
	if l.sampling == nil {
		return read(ctx)
	}
	reading, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(l.sampling.reached, stop)()
	if err := read(reading); err != nil && !l.Sampled(ctx) {
		return err
	}
	return nil
}

// Sampled flushes the load, and reports whether its sample is full, so that it does not matter how its source has ended.
func (l *Load) Sampled(ctx context.Context) bool {
	return l.sampling != nil && l.Flush(ctx) == nil && l.sampling.reached.Err() != nil
}

func (l *Load) endSample(result *Result) {
	if l.sampling == nil {
		return
	}
	l.Preview.Sample.Left = l.sampling.Left
	if l.sampling.Left == 0 && l.AbsenceRemoves() && !l.Hints.Replaces() && result.Tables[0].Deleted+result.Tables[0].Updated > 0 {
		result.Warnings = append(result.Warnings, "the rows that the sample lacks count as deleted here; leave the sample out for the true counts")
	} else if l.sampling.Left == 0 && l.Cursor != nil && l.rows.Load() == 0 {
		result.Warnings = append(result.Warnings, "the cursor has dropped all rows of the sample, and new ones may follow them; take a larger sample, or none")
	}
}

package pipeline

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/destination"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/observe"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/stream"
	"github.com/silt/silt/internal/load/writer"
	"github.com/silt/silt/pipeline/internal/overlay"
	"github.com/silt/silt/pipeline/internal/registrar"
	"github.com/silt/silt/storage"
	"github.com/silt/silt/txlog"
)

// DryRun tells what Run would do, and changes neither the bucket nor the source. Each table has a [Preview].
// With a sample above 0, it reads only that many rows for each table.
//
// It makes the real load, and keeps what that writes in the temporary directory meanwhile.
func (p *Pipeline) DryRun(ctx context.Context, source Source, sample int64, overrides ...Hint) (*LoadInfo, error) {
	if sample < 0 {
		return nil, fault.Configf("sample: it cannot be negative")
	}
	dry := p.dryCopy(&dryRun{sample: sample})
	defer dry.dry.layer.Close()
	ctx = observe.With(ctx, nil)
	runs, err := dry.run(ctx, source, overrides)
	if err != nil {
		return nil, err
	}
	for _, r := range runs {
		r.summary.next(nil)
		for i := range r.summary.all.Tables {
			r.err = errors.Join(r.err, r.preview(ctx, p, &r.summary.all.Tables[i]))
		}
	}
	info, err := p.report(runs)
	info.DryRun = true
	return info, err
}

// dryRun is what sets a pipeline apart that changes nothing.
type dryRun struct {
	layer  overlay.Layer
	sample int64
	// readsOnly leaves out the commits too.
	readsOnly bool
}

func (p *Pipeline) dryCopy(d *dryRun) *Pipeline {
	p.lock.Lock()
	defer p.lock.Unlock()
	// The catalog's settings are checked, and it is told nothing.
	noCatalog := func() (*registrar.Registrar, error) {
		_, err := p.registrar()
		return nil, err
	}
	return &Pipeline{project: p.project, progress: p.progress, bucket: p.bucket, registrar: noCatalog, dry: d}
}

func (d *dryRun) samples() bool { return d != nil && d.sample > 0 }

// over returns store as it is, unless this is a dry run.
func (d *dryRun) over(store storage.Store) storage.Store {
	if d == nil {
		return store
	}
	return d.layer.Over(store)
}

// previewing is one resource's part of a dry run.
type previewing struct {
	// enough ends once the sample of a table is full.
	enough context.Context
	fill   context.CancelFunc

	lock sync.Mutex
	// first has a few rows of each table.
	first map[string]arrow.RecordBatch
}

func (d *dryRun) newPreviewing() *previewing {
	if d == nil {
		return nil
	}
	v := &previewing{first: map[string]arrow.RecordBatch{}}
	v.enough, v.fill = context.WithCancel(context.Background())
	return v
}

func (v *previewing) keep(table string, rows arrow.RecordBatch) {
	const few = 5
	v.lock.Lock()
	defer v.lock.Unlock()
	if kept := v.first[table]; kept == nil || kept.NumRows() == 0 {
		v.first[table] = columns.TakeBatch(rows, columns.Sequence(int(min(rows.NumRows(), few))))
	}
}

func (s *setup) writerPreview() *writer.Preview {
	if s.dry == nil {
		return nil
	}
	preview := &writer.Preview{Rows: s.previewing.keep}
	if s.dry.samples() {
		preview.Sample = &normalize.Sample{Left: s.dry.sample, Reached: s.previewing.fill}
	}
	return preview
}

// checkDryRun refuses what cannot be tried without effect.
func (s *setup) checkDryRun() error {
	if _, channel := s.reader.(eventReader); channel && s.dry != nil {
		return fault.Configf("a dry run would take the events of a channel, and lose them")
	}
	if s.follow > 0 && s.dry != nil {
		return fault.Configf("a dry run is of one load, so it cannot follow its source")
	}
	return nil
}

// streamDry has a stream commit once, at its end.
func (s *setup) streamDry(o *stream.Options) {
	const never = math.MaxInt64 / 4
	o.DryRun, o.MaxLatency, o.MaxBatch = true, never, never
	if s.dry.samples() {
		o.Enough, o.Whole = s.previewing.enough, false
	}
}

// preview turns what has happened to a table in the layer into what would happen to it in real.
func (r *resourceRun) preview(ctx context.Context, real *Pipeline, t *TableInfo) error {
	t.Preview = &Preview{Change: "none", Columns: []destination.Column{}, Rows: []json.RawMessage{}}
	if rows := r.previewing.first[t.Name]; rows != nil && t.Committed {
		if err := t.Preview.setRows(rows); err != nil {
			return err
		}
		t.Preview.Columns = columnsOf(rows.Schema())
	}
	after, err := r.snapshotOf(ctx, r.Pipeline, t)
	if err != nil {
		return err
	}
	before, err := r.snapshotOf(ctx, real, t)
	if err != nil {
		return err
	}
	if t.Committed {
		t.Preview.Change = "change"
	}
	if after != nil {
		t.Preview.Columns, t.Preview.PartitionColumns = columnsOf(after.Metadata().Schema), after.Metadata().PartitionColumns
	}
	if t.Committed, t.Version = false, -1; before != nil {
		t.Version, t.Preview.ColumnsBefore = before.Version(), columnsOf(before.Metadata().Schema)
	} else if after != nil {
		t.Preview.Change = "create"
	}
	return nil
}

// snapshotOf returns nil if there is no table.
func (r *resourceRun) snapshotOf(ctx context.Context, p *Pipeline, t *TableInfo) (*txlog.Snapshot, error) {
	folder, _, err := r.folderIn(ctx, p)
	if err != nil {
		return nil, err
	}
	log, read := txlog.Open(storage.Sub(folder, t.Name)), (*txlog.Log).Latest
	// Others may have committed since, on top of their own version of this number.
	if p.dry != nil && t.Committed && t.Version >= 0 {
		read = func(log *txlog.Log, ctx context.Context) (*txlog.Snapshot, error) {
			return log.AtVersion(ctx, t.Version)
		}
	}
	snapshot, err := read(log, ctx)
	if errors.Is(err, txlog.ErrNoTable) {
		return nil, nil
	}
	return snapshot, err
}

func columnsOf(schema *arrow.Schema) (list []destination.Column) {
	for _, f := range schema.Fields() {
		list = append(list, destination.Column{Name: f.Name, Type: deltaschema.TypeName(f.Type), Nullable: f.Nullable})
	}
	return list
}

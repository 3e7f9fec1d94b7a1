package stage

import (
	"bufio"
	"context"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/base/clock"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/delta/tablepath"
	"github.com/silt/silt/internal/format/parquetwrite"
	"github.com/silt/silt/internal/store/remote"
	"github.com/silt/silt/partition"
	"github.com/silt/silt/storage"
	"github.com/silt/silt/txlog"
)

// output encodes row groups side by side, and appends them to each partition's file in order.
type output struct {
	opts    Options
	ctx     context.Context
	cancel  context.CancelCauseFunc
	running sync.WaitGroup
	// large admits no more full row groups than the cores can work on; more would only take memory.
	large chan struct{}
}

// sink is the files of one partition. Only the goroutine whose turn it is touches more than turn.
type sink struct {
	values []*string
	turn   chan struct{}
	open   *openFile
	files  []txlog.File
}

type openFile struct {
	*parquetwrite.File
	name     string
	schema   *arrow.Schema
	upload   storage.Writer
	buffered *bufio.Writer
}

func newOutput(ctx context.Context, opts Options) *output {
	o := &output{opts: opts, large: make(chan struct{}, 1+runtime.GOMAXPROCS(0)/2)}
	o.ctx, o.cancel = context.WithCancelCause(ctx)
	return o
}

func (o *output) send(s *sink, schema *arrow.Schema, group buffer, last bool) error {
	if schema.NumFields() == 0 {
		return fault.Configf("partition: every column is a partition column; leave at least one out")
	}
	weight := o.opts.Buffers.weight(group.bytes)
	if err := o.opts.Buffers.encoding.Borrow(o.ctx, weight); err != nil {
		return err
	}
	large := group.bytes >= largestRowGroup/2
	if large {
		o.large <- struct{}{}
	}
	previous, mine := s.turn, make(chan struct{})
	s.turn = mine
	o.running.Go(func() {
		defer o.opts.Buffers.encoding.Return(weight)
		defer close(mine)
		var encoded *parquetwrite.RowGroup
		var err error
		if group.rows > 0 {
			encoded, err = parquetwrite.Encode(o.ctx, schema, group.batches, o.opts.Codec)
			group.batches = nil
		}
		if large {
			<-o.large
		}
		if previous != nil {
			<-previous
		}
		if err == nil && o.ctx.Err() == nil {
			err = o.store(s, schema, encoded, last)
		}
		if err != nil {
			o.cancel(err)
		}
	})
	return nil
}

func (o *output) wait() error {
	o.running.Wait()
	return context.Cause(o.ctx)
}

func (o *output) store(s *sink, schema *arrow.Schema, group *parquetwrite.RowGroup, last bool) error {
	if group != nil {
		if s.open != nil && s.open.schema != schema {
			if err := o.finishFile(s); err != nil {
				return err
			}
		}
		if s.open == nil {
			if err := o.startFile(s, schema); err != nil {
				return err
			}
		}
		if err := s.open.Append(group); err != nil {
			return o.writeError(s.open.name, err)
		}
	}
	if s.open != nil && (last || s.open.Size() >= o.opts.FileSize) {
		return o.finishFile(s)
	}
	return nil
}

func (o *output) startFile(s *sink, schema *arrow.Schema) error {
	name := fmt.Sprintf("%s%spart-%05d-%s.%s.parquet",
		o.opts.Prefix, partition.Folder(o.opts.PartitionBy, s.values), len(s.files), uuid.NewString(), o.opts.Codec)
	upload, err := o.opts.Store.Upload(o.ctx, name)
	if err != nil {
		return o.writeError(name, err)
	}
	if parallel, ok := upload.(remote.ParallelWriter); ok {
		parallel.BorrowFrom(o.opts.Buffers.uploads)
	}
	buffered := bufio.NewWriterSize(upload, 16<<10)
	s.open = &openFile{parquetwrite.NewFile(buffered), name, schema, upload, buffered}
	s.open.PlainVariants = o.opts.PlainVariants
	return nil
}

func (o *output) finishFile(s *sink) error {
	f := s.open
	if err := f.Finish(); err != nil {
		return o.writeError(f.name, err)
	}
	if err := f.buffered.Flush(); err != nil {
		return o.writeError(f.name, err)
	}
	indexed := o.opts.Indexed
	if indexed == nil {
		indexed = func(int, []string) bool { return false }
	}
	values := make(map[string]*string, len(s.values))
	for i, name := range o.opts.PartitionBy {
		values[name] = s.values[i]
	}
	// The file is listed first, so that it is discarded if the upload lands and its reply is lost.
	s.files = append(s.files, txlog.File{
		Path: tablepath.Encode(f.name), PartitionValues: values, Size: f.Size(),
		ModificationTime: clock.Now(o.ctx).UnixMilli(), Stats: f.Stats(indexed),
	})
	if err := f.upload.Close(); err != nil {
		return o.writeError(f.name, err)
	}
	s.open = nil
	return nil
}

func (o *output) writeError(name string, err error) error {
	return fmt.Errorf("write %s/%s: %w", o.opts.Store.URL(), name, err)
}

func (s *sink) abort() {
	if s.open != nil {
		s.open.upload.Abort()
	}
}

// Discard deletes files that are known never to be committed. It tries briefly even after ctx
// has ended, and leaves what it cannot delete to vacuum.
func Discard(ctx context.Context, store storage.Store, files []txlog.File) {
	patience := time.Minute
	if ctx.Err() != nil {
		patience = 3 * time.Second
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	var deletes errgroup.Group
	deletes.SetLimit(16)
	for _, f := range files {
		deletes.Go(func() error { return store.Delete(ctx, f.Name()) })
	}
	_ = deletes.Wait()
}

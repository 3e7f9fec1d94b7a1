package remote

import (
	"context"
	"io/fs"
	"sync"
	"time"

	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/storage"
)

const (
	// PartSize is the least that S3 takes, and a multiple of the 256 KiB that Google asks for.
	PartSize = 5 << 20
	// partsInFlight are sent while one more fills, so that an upload holds 15 MiB.
	partsInFlight = 2
	// mostBorrowed is the number of further parts that one upload may have in flight.
	mostBorrowed = 14
)

// ParallelWriter is a storage.Writer that can send more parts at once if it is lent the memory.
type ParallelWriter interface {
	// BorrowFrom comes before the first Write. Each further part in flight borrows PartSize until the upload ends.
	BorrowFrom(memory *budget.Account)
}

func (s *store) Upload(ctx context.Context, key string) (storage.Writer, error) {
	if err := s.checkKey(ctx, "write", key); err != nil {
		return nil, err
	}
	w := &writer{store: s, key: key}
	w.ctx, w.fail = context.WithCancelCause(ctx)
	return w, nil
}

type writer struct {
	store *store
	key   string
	// ctx ends with the first failure as its cause.
	ctx    context.Context
	fail   context.CancelCauseFunc
	buffer []byte
	done   bool

	parts Parts
	count int
	// spare has a buffer, or nil in place of one, for each part that may start now.
	spare    chan []byte
	sending  sync.WaitGroup
	memory   *budget.Account
	borrowed int64
}

func (w *writer) BorrowFrom(memory *budget.Account) {
	if !w.store.OrderedParts {
		w.memory = memory
	}
}

func (w *writer) Write(p []byte) (int, error) {
	written := 0
	for written < len(p) {
		// A full buffer waits for one more byte, so that the last part is known as such.
		if len(w.buffer) == PartSize {
			w.send(false)
		}
		if err := context.Cause(w.ctx); err != nil {
			return written, err
		}
		n := min(len(p)-written, PartSize-len(w.buffer))
		if need := len(w.buffer) + n; need > cap(w.buffer) {
			size := min(max(need, 2*cap(w.buffer), w.count*PartSize), PartSize)
			w.buffer = append(make([]byte, 0, size), w.buffer...)
		}
		w.buffer = append(w.buffer, p[written:written+n]...)
		written += n
	}
	return written, nil
}

func (w *writer) try(attempt func() error) {
	if err := w.store.do(w.ctx, "write", w.key, attempt); err != nil {
		w.fail(err)
	}
}

func (w *writer) begin() {
	w.try(func() error {
		parts, err := w.store.Bucket.Begin(w.ctx, w.key)
		if err != nil {
			return err
		}
		w.parts = parts
		return nil
	})
	w.spare = make(chan []byte, partsInFlight+mostBorrowed)
	w.spare <- nil
	if !w.store.OrderedParts {
		for range partsInFlight - 1 {
			w.spare <- nil
		}
	}
}

func (w *writer) send(last bool) {
	if w.spare == nil {
		w.begin()
	}
	part := Part{Index: w.count, Data: w.buffer, Last: last}
	w.count++
	if len(w.spare) == 0 && w.memory != nil && w.borrowed < mostBorrowed && w.memory.TryBorrow(PartSize) {
		w.borrowed++
		w.spare <- nil
	}
	w.buffer = <-w.spare
	w.sending.Go(func() {
		attempts := 0
		w.try(func() error {
			attempts++
			return w.parts.Put(w.ctx, part)
		})
		// The HTTP transport may still be reading the body of an attempt that failed.
		if attempts > 1 || w.ctx.Err() != nil {
			part.Data = nil
		}
		w.spare <- part.Data[:0]
	})
}

func (w *writer) Close() error {
	if w.done {
		return fs.ErrClosed
	}
	if w.count == 0 {
		w.try(func() error { return w.store.Bucket.Put(w.ctx, w.key, w.buffer, false) })
	} else {
		w.send(true)
		w.sending.Wait()
		w.try(func() error { return w.parts.Commit(w.ctx, w.count) })
	}
	defer w.Abort()
	if err := context.Cause(w.ctx); err != nil {
		return err
	}
	w.parts = nil // They are committed, so Abort leaves them alone.
	return nil
}

func (w *writer) Abort() {
	if w.done {
		return
	}
	w.fail(fs.ErrClosed)
	w.sending.Wait()
	w.done, w.buffer, w.spare = true, nil, nil
	if w.borrowed > 0 {
		w.memory.Return(w.borrowed * PartSize)
	}
	if w.parts != nil {
		ctx, cancel := cleanUpContext(w.ctx)
		defer cancel()
		// Parts that stay are never part of a table.
		_ = w.store.do(ctx, "abort", w.key, func() error { return w.parts.Abort(ctx) })
	}
}

// cleanUpContext outlives an interrupt, but not for long.
func cleanUpContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
}

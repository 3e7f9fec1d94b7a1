package fileformat

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
)

// atRandom serves the formats that are read from their end, by copying a stream to disk.
// It tells read how many bytes have been reported as progress.
func (c content) atRandom(ctx context.Context, read func(f File, reported int64) error) error {
	if c.At != nil {
		return read(c.File, c.source.total.Load())
	}
	spool, err := os.CreateTemp("", "silt-input-")
	if err != nil {
		return fmt.Errorf("%s: %w", c.Name, err)
	}
	// Where an open file can be removed, even a kill leaves nothing behind.
	removed := os.Remove(spool.Name()) == nil
	defer func() {
		if _ = spool.Close(); !removed {
			_ = os.Remove(spool.Name())
		}
	}()
	var size int64
	for err == nil {
		var copied int64
		if copied, err = io.CopyN(spool, c.r, blockBytes); err == nil {
			err = ctx.Err()
		}
		size += copied
	}
	if err != io.EOF {
		return fmt.Errorf("%s: %w", c.Name, err)
	}
	return read(File{Name: c.Name, Size: size, At: spool}, size)
}

// window turns small reads into few requests: it fetches more each time that reading goes on where it was.
type window struct {
	File
	largest int64
	// fetched is told of the bytes of each request.
	fetched func(bytes int64)

	mu    sync.Mutex
	start int64
	data  []byte
	// failure is the store's, and no fault of the data.
	failure error
}

func (w *window) ReadAt(p []byte, offset int64) (n int, err error) {
	const least = 32 << 10
	w.mu.Lock()
	defer w.mu.Unlock()
	for n < len(p) {
		at, end := offset+int64(n), w.start+int64(len(w.data))
		if at < 0 || at >= w.Size {
			return n, io.EOF
		}
		if at < w.start || at >= end {
			size := int64(least)
			if at >= end && at < end+least {
				size = max(min(2*int64(len(w.data)), w.largest), least)
			}
			size = min(size, w.Size-at)
			w.start, w.data = at, slices.Grow(w.data[:0], int(size))[:size]
			if got, err := w.At.ReadAt(w.data, at); got < len(w.data) {
				w.data, w.failure = nil, err
				return n, err
			}
			w.fetched(size)
		}
		n += copy(p[n:], w.data[at-w.start:])
	}
	return n, nil
}

func (w *window) failed() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.failure
}

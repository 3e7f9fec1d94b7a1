package parquetread

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/storage"
)

const (
	// SmallFile is the size up to which a file is fetched whole.
	SmallFile = 2 << 20
	// footerGuess covers the footer of most files, so that opening one is a single request.
	footerGuess = 256 << 10
)

// At reads an object by ranges. It fetches the end of the object, or all of a small one, once.
func At(ctx context.Context, store storage.Store, name string, size int64) io.ReaderAt {
	o := &object{ctx: ctx, store: store, name: name, size: size}
	if size > SmallFile {
		o.tailStart = size - footerGuess
	}
	o.tail = sync.OnceValues(func() ([]byte, error) {
		data := make([]byte, size-o.tailStart)
		return data, o.fetch(data, o.tailStart)
	})
	return o
}

// OpenListed opens an object whose size comes from a table's metadata, which can be wrong while the file is sound.
func OpenListed(ctx context.Context, store storage.Store, name string, size int64) (*File, error) {
	url := store.URL() + "/" + name
	f, err := Open(At(ctx, store, name, size), size, url, 0)
	if !errors.Is(err, fault.ErrData) {
		return f, err
	}
	o, statErr := store.Stat(ctx, name)
	switch {
	case statErr != nil:
		return nil, fmt.Errorf("read %s: %w", url, statErr)
	case o.Size == size:
		return nil, err
	}
	return Open(At(ctx, store, name, o.Size), o.Size, url, 0)
}

type object struct {
	ctx             context.Context
	store           storage.Store
	name            string
	size, tailStart int64
	tail            func() ([]byte, error)
}

func (o *object) ReadAt(p []byte, offset int64) (int, error) {
	if offset < 0 || offset >= o.size {
		return 0, io.EOF
	}
	n := int(min(int64(len(p)), o.size-offset))
	if offset >= o.tailStart {
		tail, err := o.tail()
		if err != nil {
			return 0, err
		}
		copy(p, tail[offset-o.tailStart:])
	} else if err := o.fetch(p[:n], offset); err != nil {
		return 0, err
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

// fetched returns a range that lies in the tail as it is there, or else nil.
func (o *object) fetched(s span) []byte {
	if s.start < o.tailStart {
		return nil
	}
	tail, err := o.tail()
	if err != nil {
		return nil // ReadAt reports it.
	}
	return tail[s.start-o.tailStart : s.end-o.tailStart : s.end-o.tailStart]
}

func (o *object) fetch(p []byte, offset int64) error {
	if len(p) == 0 {
		return nil
	}
	r, err := o.store.Get(o.ctx, o.name, offset, int64(len(p)))
	if err != nil {
		return err
	}
	defer func() { _ = r.Close() }()
	_, err = io.ReadFull(r, p)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fault.Dataf("the file is cut short: it should have %d bytes", o.size)
	}
	if err != nil {
		return fmt.Errorf("bytes %d to %d: %w", offset, offset+int64(len(p)), err)
	}
	return nil
}

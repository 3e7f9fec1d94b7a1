package remote

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"

	"github.com/silt/silt/internal/base/observe"
	"github.com/silt/silt/internal/base/retry"
)

var errChanged = errors.New("it changed while it was being read; try again")

func (s *store) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	if length == 0 {
		if _, err := s.Stat(ctx, key); err != nil {
			return nil, err
		}
		return http.NoBody, nil
	}
	r := &reader{ctx: ctx, store: s, key: key, offset: offset, left: length}
	if err := r.open(); err != nil {
		return nil, err
	}
	return r, nil
}

// reader asks for the rest of an object when its connection breaks.
type reader struct {
	ctx   context.Context
	store *store
	key   string
	// left is negative if the read goes to the object's end.
	offset, left int64
	body         io.ReadCloser
	version      string
	// breaks are those since a byte last arrived.
	breaks retry.Streak
	err    error
}

func (r *reader) open() error {
	resuming := r.body != nil
	return r.store.do(r.ctx, "read", r.key, func() error {
		body, version, err := r.store.Bucket.Read(r.ctx, r.key, r.offset, r.left)
		switch {
		case errors.Is(err, errPastEnd) && !resuming:
			body = http.NoBody
		case resuming && (errors.Is(err, errPastEnd) || errors.Is(err, fs.ErrNotExist)):
			return errChanged
		case err != nil:
			return err
		case resuming && version != r.version:
			_ = body.Close()
			return errChanged
		}
		r.body, r.version = body, version
		return nil
	})
}

func (r *reader) Read(p []byte) (int, error) {
	for r.err == nil {
		if r.left == 0 {
			return 0, io.EOF
		}
		if r.left > 0 {
			p = p[:min(int64(len(p)), r.left)]
		}
		n, err := r.body.Read(p)
		r.offset += int64(n)
		if r.left > 0 {
			r.left -= int64(n)
		}
		if n > 0 {
			r.breaks = retry.Streak{}
		}
		if err == nil || err == io.EOF {
			return n, err
		}
		if r.left != 0 {
			r.err = r.resume(err)
		}
		if n > 0 {
			return n, nil
		}
	}
	return 0, r.err
}

func (r *reader) resume(cause error) error {
	_ = r.body.Close()
	cause = r.store.failure("read", r.key, cause)
	// Without a version there is no telling whether the rest belongs to what was read.
	if r.version == "" {
		return cause
	}
	if err := r.store.policy.Wait(r.ctx, &r.breaks, retry.Transient(cause)); err != nil {
		return err
	}
	observe.Count(r.ctx, observe.StoreRetries)
	return r.open()
}

func (r *reader) Close() error {
	r.err = fs.ErrClosed
	_ = r.body.Close() // What was read is good, however the connection ends.
	return nil
}

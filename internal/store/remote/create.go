package remote

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"path"
	"sync"

	"github.com/silt/silt/internal/base/fault"
)

type lockedKey struct{}

// Locked tells Create that a locking provider has given the name to the caller, so that a store without conditions will do.
func Locked(ctx context.Context) context.Context { return context.WithValue(ctx, lockedKey{}, true) }

func (s *store) Create(ctx context.Context, key string, data []byte) error {
	if ctx.Value(lockedKey{}) != nil {
		return s.putGuarded(ctx, key, data)
	}
	if !s.proven.Load() {
		if s.singleWriter {
			return s.createAlone(ctx, key, data)
		}
		// The probe's file is deleted while the create is on its way.
		var cleanUp sync.WaitGroup
		defer cleanUp.Wait()
		if err := s.probeCreate(ctx, path.Dir(key), &cleanUp); err != nil {
			return err
		}
	}
	return s.put(ctx, key, data, true)
}

// BorrowsData says that Create keeps no hold on its data, which may then be a mapped file.
func (*store) BorrowsData() bool { return true }

// createAlone looks before it writes, which is enough for one process if its own creates take turns.
func (s *store) createAlone(ctx context.Context, key string, data []byte) error {
	release, err := s.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer release()
	if _, err := s.Stat(ctx, key); err == nil {
		return s.failure("write", key, fs.ErrExist)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return s.putGuarded(ctx, key, data)
}

// putGuarded is for a caller that expects no rival. The condition still stops one, on a server that has it.
func (s *store) putGuarded(ctx context.Context, key string, data []byte) error {
	if err := s.put(ctx, key, data, true); !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return s.put(ctx, key, data, false)
}

func (s *store) takeTurn(ctx context.Context) (release func(), err error) {
	select {
	case s.probing <- struct{}{}:
		return func() { <-s.probing }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// probeCreate creates one name twice. It does so in dir, where the caller is known to have the right to write.
func (s *store) probeCreate(ctx context.Context, dir string, cleanUp *sync.WaitGroup) error {
	if s.Exclusion == Unpromised {
		return s.unsafe("it allows two files of one name")
	}
	release, err := s.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer release()
	if s.proven.Load() || s.refusal != nil {
		return s.refusal
	}
	key := path.Join(dir, ".silt-probe-"+rand.Text())
	defer cleanUp.Go(func() {
		ctx, cancel := cleanUpContext(ctx)
		defer cancel()
		_ = s.Delete(ctx, key) // A hidden file that stays does no harm.
	})
	createTwice := func() error {
		if err := s.put(ctx, key, []byte("1"), true); err != nil {
			return err
		}
		return s.put(ctx, key, []byte("2"), true)
	}
	switch err := createTwice(); {
	case errors.Is(err, fs.ErrExist):
		s.proven.Store(true)
	case err == nil:
		s.refusal = s.unsafe("it let a second create replace the first")
	case errors.Is(err, errors.ErrUnsupported):
		s.refusal = s.unsafe("it has no conditional write")
	default:
		return err
	}
	return s.refusal
}

func (s *store) unsafe(reason string) error {
	return fault.Configf(`%s cannot create a file atomically (%s), so two writers could lose a commit; in [destination.delta], set `+
		`deltalake_storage_options = '{"AWS_S3_LOCKING_PROVIDER": "dynamodb", "DELTA_DYNAMO_TABLE_NAME": "delta_log"}', `+
		`or single_writer = true if only one process ever writes`, s.url, reason)
}

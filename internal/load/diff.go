package load

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/silt/silt/internal/load/commit"
	"github.com/silt/silt/internal/load/export"
	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/load/merging"
	"github.com/silt/silt/internal/store/connect"
	"github.com/silt/silt/storage"
)

// Difference is how a table differs from a load.
type Difference = merging.Difference

// Comparison says how they are compared.
type Comparison = merging.Comparison

// OpenDiff is Open for a load that is only compared with its tables. It finishes no other load, and stages on the local disk.
// done deletes what it has staged.
func OpenDiff(ctx context.Context, target Target) (l *Load, done func(), err error) {
	dir, err := os.MkdirTemp("", "silt-diff-")
	if err != nil {
		return nil, nil, err
	}
	done = func() { _ = os.RemoveAll(dir) }
	scratch, err := connect.Open(ctx, dir, storage.Config{})
	if err != nil {
		return nil, done, err
	}
	target.Dataset = unwritten{target.Dataset, scratch}
	f, err := family.Open(ctx, target)
	if err != nil {
		return nil, done, err
	}
	return newLoad(ctx, f), done, nil
}

// Diff ends a merge that OpenDiff began. exported says that the root is the table of an export.
func (l *Load) Diff(ctx context.Context, c Comparison, exported bool) (Difference, error) {
	r, err := l.record(ctx, CommitOptions{})
	if err != nil {
		return Difference{}, err
	}
	if exported && l.Snapshot() != nil {
		c = export.Comparison(c.Spec, "")
	}
	return commit.Diff(ctx, l.Family, r, l.stagers.Held(), c)
}

// unwritten is a dataset whose staged files lie in scratch, and which takes no other write.
type unwritten struct {
	storage.Store
	scratch storage.Store
}

var errUnwritten = errors.New("a comparison writes nothing")

func (u unwritten) of(name string) storage.Store {
	if strings.Contains(name, journal.StagedFolder) {
		return u.scratch
	}
	return u.Store
}

func (u unwritten) Get(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	return u.of(name).Get(ctx, name, offset, length)
}

func (u unwritten) Stat(ctx context.Context, name string) (storage.Object, error) {
	return u.of(name).Stat(ctx, name)
}

func (u unwritten) Upload(ctx context.Context, name string) (storage.Writer, error) {
	return u.scratch.Upload(ctx, name)
}

func (u unwritten) Delete(ctx context.Context, name string) error { return u.scratch.Delete(ctx, name) }
func (unwritten) Create(context.Context, string, []byte) error    { return errUnwritten }

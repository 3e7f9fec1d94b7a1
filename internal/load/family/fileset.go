package family

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/delta/deletion"
	"github.com/silt/silt/internal/delta/scan"
	"github.com/silt/silt/internal/delta/tablepath"
	"github.com/silt/silt/txlog"
)

// FileSet holds files by their identity: the path together with the deletion vector.
type FileSet map[string]txlog.File

// NewFileSet returns the set of files.
func NewFileSet(files []txlog.File) FileSet {
	set := make(FileSet, len(files))
	for _, f := range files {
		set.add(f)
	}
	return set
}

func (s FileSet) add(f txlog.File) { s[Identity(f)] = f }

// Identity is a file's path together with its deletion vector.
func Identity(f txlog.File) string { return f.Name() + deletion.Suffix(f.DeletionVector) }

// FilesOf returns the live files of a version.
func FilesOf(ctx context.Context, snap *txlog.Snapshot) (FileSet, error) {
	files := FileSet{}
	for f, err := range snap.Files(ctx) {
		if err != nil {
			return nil, err
		}
		files.add(f)
	}
	return files, nil
}

// Without returns, in a fixed order, the files that other lacks.
func (s FileSet) Without(other FileSet) []txlog.File {
	var files []txlog.File
	for _, id := range slices.Sorted(maps.Keys(s)) {
		if _, shared := other[id]; !shared {
			files = append(files, s[id])
		}
	}
	return files
}

// AtRetainedVersion is Log.AtVersion, with the proof that a version which log cleanup has taken is gone for everyone.
func AtRetainedVersion(ctx context.Context, m *Member, version int64) (*txlog.Snapshot, error) {
	snap, err := m.Log.AtVersion(ctx, version)
	if !errors.Is(err, fault.ErrConfig) {
		return snap, err
	}
	// A machine's own bad settings are such an error too, and fail the newest version as well.
	if _, latestErr := m.Log.Latest(ctx); latestErr != nil {
		return nil, err
	}
	return nil, Impossible(err)
}

// CheckReadable makes sure that files which are to come back still exist, with their deletion vectors.
func (f *Family) CheckReadable(ctx context.Context, m *Member, meta txlog.Metadata, files []txlog.File) error {
	checks, ctx := errgroup.WithContext(ctx)
	checks.SetLimit(32)
	for _, file := range files {
		checks.Go(func() error {
			err := f.checkFile(ctx, m, meta, file)
			if errors.Is(err, fs.ErrNotExist) {
				err = fmt.Errorf("%s, which a vacuum may have deleted: %w", file.Path, err)
			}
			if missingURL(err) != "" {
				return Impossible(err)
			}
			return err
		})
	}
	return checks.Wait()
}

func (f *Family) checkFile(ctx context.Context, m *Member, meta txlog.Metadata, file txlog.File) error {
	store, name, err := tablepath.Locate(ctx, m.Store, f.Resolve, file.Path)
	if err != nil {
		return err
	}
	if _, err := store.Stat(ctx, name); err != nil {
		return err
	}
	_, err = DeadRows(ctx, f.ReaderOf(m, meta), file)
	return err
}

// DeadRows returns the file's deleted rows, as a set that the caller may change.
func DeadRows(ctx context.Context, reader scan.Table, f txlog.File) (*roaring64.Bitmap, error) {
	if f.DeletionVector == nil {
		return roaring64.New(), nil
	}
	return reader.Deleted(ctx, f)
}

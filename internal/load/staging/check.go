package staging

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/delta/property"
	"github.com/silt/silt/internal/load/family"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/storage"
	"github.com/silt/silt/txlog"
)

const fewFiles, filesPerListing, mostListings = 64, 50_000, 16

type wantedFile struct {
	name string
	file *journal.File
}

// CheckFiles makes sure that files still exist, since a vacuum takes old files that no commit names.
// It asks for a few by name, and finds many by listing, in several places at once. It notes the time of each.
func CheckFiles(ctx context.Context, store storage.Store, files []journal.File) error {
	wanted := make([]wantedFile, len(files))
	for i, f := range files {
		wanted[i] = wantedFile{txlog.File{Path: f.Path}.Name(), &files[i]}
	}
	checks, ctx := errgroup.WithContext(ctx)
	if len(wanted) <= fewFiles {
		for _, f := range wanted {
			checks.Go(func() error {
				o, err := store.Stat(ctx, f.name)
				if err != nil {
					return f.failed(store, err)
				}
				return f.compare(store, o)
			})
		}
		return checks.Wait()
	}
	slices.SortFunc(wanted, func(a, b wantedFile) int { return cmp.Compare(a.name, b.name) })
	each := max(filesPerListing, len(wanted)/mostListings+1)
	if !strings.Contains(store.URL(), "://") {
		each = len(wanted) // Every listing of a local folder reads all of it.
	}
	for run := range slices.Chunk(wanted, each) {
		checks.Go(func() error { return findInOrder(ctx, store, run) })
	}
	return checks.Wait()
}

// justBefore returns where a listing must start to have the named file.
func justBefore(name string) string { return strings.TrimSuffix(name, path.Ext(name)) }

func findInOrder(ctx context.Context, store storage.Store, wanted []wantedFile) error {
	for o, err := range store.List(ctx, "", justBefore(wanted[0].name)) {
		if err != nil {
			return err
		}
		if o.Name > wanted[0].name {
			break
		}
		if o.Name == wanted[0].name {
			if err := wanted[0].compare(store, o); err != nil || len(wanted) == 1 {
				return err
			}
			wanted = wanted[1:]
		}
	}
	return wanted[0].failed(store, fs.ErrNotExist)
}

func (f wantedFile) compare(store storage.Store, found storage.Object) error {
	if found.Size != f.file.Size {
		return f.failed(store, fmt.Errorf("it had %d bytes and now has %d, so that %w", f.file.Size, found.Size, fs.ErrNotExist))
	}
	f.file.Modified = found.Modified
	return nil
}

func (f wantedFile) failed(store storage.Store, err error) error {
	err = fmt.Errorf("the staged file %s/%s is needed: %w", store.URL(), f.name, err)
	if errors.Is(err, fs.ErrNotExist) {
		return &family.GoneError{Name: f.name, Cause: err}
	}
	return err
}

// CheckHorizon refuses files that a vacuum has set out to delete, though it may not have come to them yet.
func CheckHorizon(m *family.Member, files []journal.File) error {
	horizon := m.Txn(property.OrphanHorizon)
	for _, f := range files {
		if !f.Modified.IsZero() && f.Modified.UnixMilli() <= horizon {
			name := txlog.File{Path: f.Path}.Name()
			return &family.GoneError{Name: name, Cause: fmt.Errorf("the staged file %s/%s is needed, and a vacuum has taken it for an orphan: %w", m.Store.URL(), name, fs.ErrNotExist)}
		}
	}
	return nil
}

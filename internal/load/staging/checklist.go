package staging

import (
	"cmp"
	"context"
	"io/fs"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/storage"
	"github.com/silt/silt/txlog"
)

// CheckList is CheckFiles for a list, which may be nil. It holds 32 bytes for each file, and notes the oldest.
func CheckList(ctx context.Context, store storage.Store, list *journal.FileList) error {
	if list == nil {
		return nil
	}
	find := func(name string) (storage.Object, error) { return store.Stat(ctx, name) }
	// A listing of a local folder would hold all of its names.
	if strings.Contains(store.URL(), "://") {
		var err error
		if find, err = listAll(ctx, store, list); err != nil {
			return err
		}
	}
	for f, err := range list.All(ctx) {
		if err != nil {
			return err
		}
		wanted := wantedFile{txlog.File{Path: f.Path}.Name(), &f}
		o, err := find(wanted.name)
		if err != nil {
			return wanted.failed(store, err)
		}
		if err := wanted.compare(store, o); err != nil {
			return err
		}
		if list.Oldest.Path == "" || f.Modified.Before(list.Oldest.Modified) {
			list.Oldest = f
		}
	}
	return nil
}

// listAll lists the table's folder in several places at once, and returns what looks the list's files up.
func listAll(ctx context.Context, store storage.Store, list *journal.FileList) (func(name string) (storage.Object, error), error) {
	type entry struct {
		digest         xxh3.Uint128
		size, modified int64
	}
	byDigest := func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.digest.Hi, b.digest.Hi), cmp.Compare(a.digest.Lo, b.digest.Lo))
	}
	var entries []entry
	var sample []string
	var first, last string
	for f, err := range list.All(ctx) {
		if err != nil {
			return nil, err
		}
		name := txlog.File{Path: f.Path}.Name()
		e := entry{digest: xxh3.HashString128(name), size: -1}
		if entries, first, last = append(entries, e), min(cmp.Or(first, name), name), max(last, name); e.digest.Lo%256 == 0 {
			sample = append(sample, name)
		}
	}
	slices.SortFunc(entries, byDigest)
	slices.Sort(sample)
	entryOf := func(name string) *entry {
		if i, found := slices.BinarySearchFunc(entries, entry{digest: xxh3.HashString128(name)}, byDigest); found {
			return &entries[i]
		}
		return new(entry)
	}
	bounds, parts := []string{justBefore(first)}, min(len(entries)/filesPerListing+1, mostListings, len(sample))
	for i := 1; i < parts; i++ {
		bounds = append(bounds, sample[len(sample)*i/parts])
	}
	bounds = append(bounds, last)
	listings, ctx := errgroup.WithContext(ctx)
	for i, end := range bounds[1:] {
		listings.Go(func() error {
			for o, err := range store.List(ctx, "", bounds[i]) {
				if err != nil || o.Name > end {
					return err
				}
				e := entryOf(o.Name)
				e.size, e.modified = o.Size, o.Modified.UnixMilli()
			}
			return nil
		})
	}
	return func(name string) (storage.Object, error) {
		if e := entryOf(name); e.size >= 0 {
			return storage.Object{Size: e.size, Modified: time.UnixMilli(e.modified)}, nil
		}
		return storage.Object{}, fs.ErrNotExist
	}, listings.Wait()
}

// ListedFiles describes a list's files for a commit. They all get the time of the oldest, or else modified.
func ListedFiles(ctx context.Context, list *journal.FileList, modified int64) iter.Seq2[txlog.File, error] {
	return func(yield func(txlog.File, error) bool) {
		for f, err := range list.All(ctx) {
			if f.Modified = list.Oldest.Modified; !yield(LogFiles([]journal.File{f}, modified)[0], err) {
				return
			}
		}
	}
}

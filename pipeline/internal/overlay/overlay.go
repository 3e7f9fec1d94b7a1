// Package overlay lets a load run against a bucket without changing it. What the load writes goes to a scratch file,
// and hides the bucket's own objects from it.
package overlay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/silt/silt/internal/base/clock"
	"github.com/silt/silt/internal/batch/spill"
	"github.com/silt/silt/storage"
)

// Layer holds the changes to any number of stores. The zero Layer has none. Close must follow its use.
type Layer struct {
	lock sync.Mutex
	file spill.File
	// objects is by URL, and has nil for one that was deleted.
	objects map[string]*object
}

type object struct {
	// Each piece but the last has pieceSize bytes.
	pieces   []spill.Extent
	size     int64
	modified time.Time
}

// Over returns base as it looks through the layer.
func (l *Layer) Over(base storage.Store) storage.Store {
	return store{l, base, strings.TrimSuffix(base.URL(), "/") + "/"}
}

// Close forgets the changes.
func (l *Layer) Close() {
	l.lock.Lock()
	defer l.lock.Unlock()
	l.file.Close()
	l.objects = nil
}

type store struct {
	layer *Layer
	base  storage.Store
	root  string
}

func (s store) URL() string { return s.base.URL() }

func (s store) find(name string) (o *object, changed bool) {
	s.layer.lock.Lock()
	defer s.layer.lock.Unlock()
	o, changed = s.layer.objects[s.root+name]
	return o, changed
}

// set reports false, and does nothing, if the name is taken and must not be.
func (s store) set(name string, o *object, ifAbsent bool) bool {
	s.layer.lock.Lock()
	defer s.layer.lock.Unlock()
	if ifAbsent && s.layer.objects[s.root+name] != nil {
		return false
	}
	if s.layer.objects == nil {
		s.layer.objects = map[string]*object{}
	}
	s.layer.objects[s.root+name] = o
	return true
}

func (s store) under(prefix string) map[string]*object {
	s.layer.lock.Lock()
	defer s.layer.lock.Unlock()
	found := map[string]*object{}
	for url, o := range s.layer.objects {
		if name, ok := strings.CutPrefix(url, s.root); ok && strings.HasPrefix(name, prefix) {
			found[name] = o
		}
	}
	return found
}

func (s store) failure(name string, err error) error {
	return fmt.Errorf("%s%s: %w", s.root, name, err)
}

func (o *object) named(name string) storage.Object {
	return storage.Object{Name: name, Size: o.size, Modified: o.modified}
}

func (s store) Get(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	o, changed := s.find(name)
	switch {
	case !changed:
		return s.base.Get(ctx, name, offset, length)
	case o == nil:
		return nil, s.failure(name, fs.ErrNotExist)
	case length < 0:
		length = max(o.size-offset, 0)
	}
	return io.NopCloser(io.NewSectionReader(&reader{layer: s.layer, object: o, index: -1}, offset, length)), nil
}

func (s store) Stat(ctx context.Context, name string) (storage.Object, error) {
	o, changed := s.find(name)
	switch {
	case !changed:
		return s.base.Stat(ctx, name)
	case o == nil:
		return storage.Object{}, s.failure(name, fs.ErrNotExist)
	}
	return o.named(name), nil
}

func (s store) List(ctx context.Context, prefix, after string) iter.Seq2[storage.Object, error] {
	return func(yield func(storage.Object, error) bool) {
		changed := s.under(prefix)
		own := slices.DeleteFunc(slices.Sorted(maps.Keys(changed)), func(name string) bool { return name <= after || changed[name] == nil })
		for o, err := range s.base.List(ctx, prefix, after) {
			for ; err == nil && len(own) > 0 && own[0] <= o.Name; own = own[1:] {
				if !yield(changed[own[0]].named(own[0]), nil) {
					return
				}
			}
			if _, hidden := changed[o.Name]; (!hidden || err != nil) && (!yield(o, err) || err != nil) {
				return
			}
		}
		for _, name := range own {
			if !yield(changed[name].named(name), nil) {
				return
			}
		}
	}
}

func (s store) Folders(ctx context.Context, dir string) ([]string, error) {
	names, err := s.base.Folders(ctx, dir)
	prefix := strings.TrimPrefix(strings.TrimSuffix(dir, "/")+"/", "/")
	for name, o := range s.under(prefix) {
		if folder, _, deep := strings.Cut(name[len(prefix):], "/"); deep && o != nil {
			names = append(names, folder)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

func (s store) Upload(ctx context.Context, name string) (storage.Writer, error) {
	return &writer{store: s, name: name, object: object{modified: clock.Now(ctx)}}, ctx.Err()
}

func (s store) Create(ctx context.Context, name string, data []byte) error {
	if _, err := s.Stat(ctx, name); err == nil {
		return s.failure(name, fs.ErrExist)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	w := &writer{store: s, name: name, ifAbsent: true, object: object{modified: clock.Now(ctx)}}
	if _, err := w.Write(data); err != nil {
		return err
	}
	return w.Close()
}

func (s store) Delete(ctx context.Context, name string) error {
	s.set(name, nil, false)
	return ctx.Err()
}

// ListsWholeFolders passes on what makes a listing cheap or dear.
func (s store) ListsWholeFolders() bool {
	local, ok := s.base.(interface{ ListsWholeFolders() bool })
	return ok && local.ListsWholeFolders()
}

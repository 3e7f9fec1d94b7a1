package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/silt/silt/internal/base/observe"
)

// Local returns the folder dir on this machine's disk. The folder is made at the first write.
func Local(dir string) Store {
	if abs, err := filepath.Abs(dir); err == nil {
		dir = abs
	}
	return localStore{dir}
}

type localStore struct {
	root string
}

func (s localStore) URL() string { return filepath.ToSlash(s.root) }

func (s localStore) path(ctx context.Context, name string) (string, error) {
	if err := ctx.Err(); err != nil {
		return "", err
	}
	if name != "" && !filepath.IsLocal(filepath.FromSlash(name)) {
		return "", fmt.Errorf("%q lies outside %s: %w", name, s.root, fs.ErrInvalid)
	}
	return filepath.Join(s.root, filepath.FromSlash(name)), nil
}

func (s localStore) Get(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	observe.Request(ctx, "read")
	path, err := s.path(ctx, name)
	if err != nil {
		return nil, err
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if offset > 0 {
		if _, err := f.Seek(offset, io.SeekStart); err != nil {
			return nil, errors.Join(err, f.Close())
		}
	}
	if length < 0 {
		return f, nil
	}
	return struct {
		io.Reader
		io.Closer
	}{io.LimitReader(f, length), f}, nil
}

func (s localStore) Stat(ctx context.Context, name string) (Object, error) {
	observe.Request(ctx, "stat")
	return s.stat(ctx, name)
}

func (s localStore) stat(ctx context.Context, name string) (Object, error) {
	path, err := s.path(ctx, name)
	if err != nil {
		return Object{}, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return Object{}, err
	}
	if info.IsDir() {
		return Object{}, fmt.Errorf("%s is a folder: %w", path, fs.ErrNotExist)
	}
	return Object{Name: name, Size: info.Size(), Modified: info.ModTime()}, nil
}

func (s localStore) List(ctx context.Context, prefix, after string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		s.walk(ctx, prefix[:strings.LastIndexByte(prefix, '/')+1], prefix, after, yield)
	}
}

func (s localStore) walk(ctx context.Context, dir, prefix, after string, yield func(Object, error) bool) bool {
	entries, err := s.entries(ctx, dir)
	if err != nil {
		yield(Object{}, err)
		return false
	}
	// A folder sorts as the names inside it do.
	var names []string
	for _, e := range entries {
		name := dir + e.Name()
		if e.IsDir() {
			name += "/"
		}
		if strings.HasPrefix(name, prefix) && (name > after || e.IsDir() && strings.HasPrefix(after, name)) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	for _, name := range names {
		if strings.HasSuffix(name, "/") {
			if !s.walk(ctx, name, prefix, after, yield) {
				return false
			}
			continue
		}
		// Stat also leaves out links to folders, so that a walk never leaves its root.
		o, err := s.stat(ctx, name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if !yield(o, err) || err != nil {
			return false
		}
	}
	return true
}

func (s localStore) entries(ctx context.Context, dir string) ([]os.DirEntry, error) {
	observe.Request(ctx, "list")
	path, err := s.path(ctx, dir)
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	}
	return entries, err
}

func (s localStore) Folders(ctx context.Context, dir string) ([]string, error) {
	entries, err := s.entries(ctx, dir)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, e := range entries {
		isDir := e.IsDir()
		if e.Type()&fs.ModeSymlink != 0 {
			info, err := os.Stat(filepath.Join(s.root, dir, e.Name()))
			isDir = err == nil && info.IsDir()
		}
		if isDir {
			names = append(names, e.Name())
		}
	}
	return names, nil
}

func (s localStore) Delete(ctx context.Context, name string) error {
	observe.Request(ctx, "delete")
	path, err := s.path(ctx, name)
	if err != nil {
		return err
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// Partition folders go with their last file, as they do in a bucket.
	for dir := filepath.Dir(path); dir != s.root && strings.Contains(filepath.Base(dir), "="); dir = filepath.Dir(dir) {
		if os.Remove(dir) != nil {
			break
		}
	}
	return nil
}

// ListsWholeFolders tells the log that a listing costs as much as its folder is large, whatever it asks for.
func (localStore) ListsWholeFolders() bool { return true }

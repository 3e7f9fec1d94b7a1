package storage

import (
	"context"
	"fmt"
	"io"
	"iter"
	"strings"
)

// ReadAll returns the whole content of an object.
func ReadAll(ctx context.Context, s Store, name string) ([]byte, error) {
	r, err := s.Get(ctx, name, 0, -1)
	if err != nil {
		return nil, err
	}
	defer func() { _ = r.Close() }()
	data, err := io.ReadAll(r)
	if err != nil {
		return nil, fmt.Errorf("read %s/%s: %w", s.URL(), name, err)
	}
	return data, nil
}

// Put stores data under name, in place of any object that is there.
func Put(ctx context.Context, s Store, name string, data []byte) error {
	w, err := s.Upload(ctx, name)
	if err != nil {
		return err
	}
	defer w.Abort()
	if _, err := w.Write(data); err != nil {
		return err
	}
	return w.Close()
}

// Sub returns the folder dir of s as a Store.
func Sub(s Store, dir string) Store {
	if dir = strings.Trim(dir, "/"); dir == "" {
		return s
	}
	return subStore{s, dir + "/"}
}

type subStore struct {
	parent Store
	prefix string
}

func (s subStore) URL() string {
	return strings.TrimSuffix(s.parent.URL(), "/") + "/" + strings.TrimSuffix(s.prefix, "/")
}

func (s subStore) Get(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	return s.parent.Get(ctx, s.prefix+name, offset, length)
}

func (s subStore) Stat(ctx context.Context, name string) (Object, error) {
	o, err := s.parent.Stat(ctx, s.prefix+name)
	o.Name = strings.TrimPrefix(o.Name, s.prefix)
	return o, err
}

func (s subStore) List(ctx context.Context, prefix, after string) iter.Seq2[Object, error] {
	if after != "" {
		after = s.prefix + after
	}
	return func(yield func(Object, error) bool) {
		for o, err := range s.parent.List(ctx, s.prefix+prefix, after) {
			o.Name = strings.TrimPrefix(o.Name, s.prefix)
			if !yield(o, err) {
				return
			}
		}
	}
}

func (s subStore) Folders(ctx context.Context, dir string) ([]string, error) {
	return s.parent.Folders(ctx, strings.TrimSuffix(s.prefix+dir, "/"))
}

func (s subStore) Upload(ctx context.Context, name string) (Writer, error) {
	return s.parent.Upload(ctx, s.prefix+name)
}

func (s subStore) Create(ctx context.Context, name string, data []byte) error {
	return s.parent.Create(ctx, s.prefix+name, data)
}

func (s subStore) Delete(ctx context.Context, name string) error {
	return s.parent.Delete(ctx, s.prefix+name)
}

func (s subStore) BorrowsData() bool {
	own, ok := s.parent.(interface{ BorrowsData() bool })
	return ok && own.BorrowsData()
}

func (s subStore) ListsWholeFolders() bool {
	local, ok := s.parent.(interface{ ListsWholeFolders() bool })
	return ok && local.ListsWholeFolders()
}

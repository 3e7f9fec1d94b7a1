package storage

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/silt/silt/internal/base/observe"
)

func (s localStore) Upload(ctx context.Context, name string) (Writer, error) {
	return s.upload(ctx, name, os.Rename)
}

func (s localStore) Create(ctx context.Context, name string, data []byte) error {
	w, err := s.upload(ctx, name, linkIfAbsent)
	if err != nil {
		return err
	}
	defer w.Abort()
	if _, err := w.Write(data); err != nil {
		return err
	}
	return w.Close()
}

// BorrowsData says that Create keeps no hold on its data, which may then be a mapped file.
func (localStore) BorrowsData() bool { return true }

// linkIfAbsent publishes with a hard link, which unlike a rename refuses a name that is taken.
func linkIfAbsent(temp, path string) error {
	err := os.Link(temp, path)
	_ = os.Remove(temp)
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EPERM) {
		return fmt.Errorf("%w: this file system has no hard links, so it cannot commit atomically; "+
			"set bucket_url to another disk or to the object store itself", err)
	}
	return err
}

func (s localStore) upload(ctx context.Context, name string, publish func(temp, path string) error) (Writer, error) {
	observe.Request(ctx, "write")
	path, err := s.path(ctx, name)
	if err != nil {
		return nil, err
	}
	dir := filepath.Dir(path)
	// A vacuum can remove an empty folder between its making and its use.
	for attempt := 0; ; attempt++ {
		f, err := os.OpenFile(filepath.Join(dir, ".silt-tmp-"+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if err == nil {
			return &localWriter{file: f, path: path, publish: publish}, nil
		}
		if !errors.Is(err, fs.ErrNotExist) || attempt == 3 {
			return nil, err
		}
		if err := makeDurableDir(dir); err != nil {
			return nil, err
		}
	}
}

type localWriter struct {
	file    *os.File
	path    string
	publish func(temp, path string) error
	written int64
	done    bool
}

func (w *localWriter) Write(p []byte) (int, error) {
	n, err := w.file.Write(p)
	startWriteback(w.file, w.written, int64(n))
	w.written += int64(n)
	return n, err
}

func (w *localWriter) Close() error {
	if w.done {
		return os.ErrClosed
	}
	if err := errors.Join(w.file.Sync(), w.file.Close()); err != nil {
		w.Abort()
		return err
	}
	if err := w.publish(w.file.Name(), w.path); err != nil {
		w.Abort()
		return err
	}
	w.done = true
	return syncDir(filepath.Dir(w.path))
}

func (w *localWriter) Abort() {
	if !w.done {
		w.done = true
		_ = w.file.Close()
		_ = os.Remove(w.file.Name())
	}
}

// makeDurableDir is os.MkdirAll, with each new folder synced into its parent.
func makeDurableDir(dir string) error {
	err := os.Mkdir(dir, 0o777)
	if parent := filepath.Dir(dir); errors.Is(err, fs.ErrNotExist) && parent != dir {
		if err := makeDurableDir(parent); err != nil {
			return err
		}
		err = os.Mkdir(dir, 0o777)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(filepath.Dir(dir))
}

func syncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // Windows cannot sync a folder; NTFS journals the entry itself.
	}
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	err = d.Sync()
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EINVAL) {
		err = nil // Some network file systems have no such operation.
	}
	return errors.Join(err, d.Close())
}

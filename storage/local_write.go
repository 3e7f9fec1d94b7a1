package storage

import (
	"cmp"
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
	done    bool
	// unsynced counts the bytes since the last early sync began. early has its outcome, and is nil before the first.
	unsynced int
	early    chan error
}

func (w *localWriter) Write(p []byte) (int, error) {
	n, err := w.file.Write(p)
	if w.unsynced += n; err == nil {
		w.syncEarly()
	}
	return n, err
}

// syncEarly has the disk work while the next rows are encoded, so that the closing sync is short.
func (w *localWriter) syncEarly() {
	const step = 4 << 20
	if w.unsynced < step || w.early != nil && len(w.early) == 0 {
		return
	}
	// The system tells of a failed write only once, so the error is passed on until Close.
	before, early := w.awaitEarly(), make(chan error, 1)
	w.unsynced, w.early = 0, early
	go func() { early <- cmp.Or(before, w.file.Sync()) }()
}

func (w *localWriter) awaitEarly() error {
	early := w.early
	if w.early = nil; early == nil {
		return nil
	}
	return <-early
}

func (w *localWriter) Close() error {
	if w.done {
		return os.ErrClosed
	}
	if err := errors.Join(w.awaitEarly(), w.file.Sync(), w.file.Close()); err != nil {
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
		_ = w.awaitEarly()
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

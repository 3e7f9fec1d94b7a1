package overlay

import (
	"io"
	"io/fs"
)

const pieceSize = 64 << 10

type writer struct {
	store    store
	name     string
	ifAbsent bool
	object   object
	piece    []byte
	done     bool
}

func (w *writer) Write(p []byte) (written int, err error) {
	if w.done {
		return 0, fs.ErrClosed
	}
	for len(p) > written && err == nil {
		n := min(len(p)-written, pieceSize-len(w.piece))
		w.piece, written = append(w.piece, p[written:written+n]...), written+n
		if len(w.piece) == pieceSize {
			err = w.flush()
		}
	}
	return written, err
}

func (w *writer) flush() error {
	w.store.layer.lock.Lock()
	defer w.store.layer.lock.Unlock()
	at, err := w.store.layer.file.Append(w.piece)
	w.object.pieces, w.object.size, w.piece = append(w.object.pieces, at), w.object.size+int64(len(w.piece)), w.piece[:0]
	return err
}

func (w *writer) Close() error {
	if w.done {
		return fs.ErrClosed
	}
	w.done = true
	if err := w.flush(); err != nil {
		return err
	}
	if o := w.object; !w.store.set(w.name, &o, w.ifAbsent) {
		return w.store.failure(w.name, fs.ErrExist)
	}
	return nil
}

func (w *writer) Abort() { w.done = true }

// reader keeps the piece that it read last.
type reader struct {
	layer  *Layer
	object *object
	index  int64
	piece  []byte
}

func (r *reader) ReadAt(p []byte, offset int64) (n int, err error) {
	r.layer.lock.Lock()
	defer r.layer.lock.Unlock()
	for n < len(p) {
		at := offset + int64(n)
		if at >= r.object.size {
			return n, io.EOF
		}
		if at/pieceSize != r.index {
			if r.piece, err = r.layer.file.Read(r.object.pieces[at/pieceSize], r.piece); err != nil {
				return n, err
			}
			r.index = at / pieceSize
		}
		n += copy(p[n:], r.piece[at%pieceSize:])
	}
	return n, nil
}

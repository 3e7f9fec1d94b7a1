package spill

import "slices"

// Text gathers bytes, on the disk once they are many, for a reader that needs them in one piece. The zero value is ready to use.
type Text struct {
	held   []byte
	disk   File
	unview func()
}

const mostHeld = 16 << 20

// Grow makes room for n more bytes, as far as they would be held.
func (t *Text) Grow(n int) { t.held = slices.Grow(t.held, min(n, mostHeld)) }

func (t *Text) Write(p []byte) (n int, err error) {
	if t.held = append(t.held, p...); len(t.held) >= mostHeld {
		t.held, err = t.held[:0], t.disk.write(t.held)
	}
	return len(p), err
}

// Bytes returns all that was written. With borrowed, those on the disk take next to no memory where the system can map files,
// and turn to zeros at Close.
func (t *Text) Bytes(borrowed bool) (all []byte, err error) {
	if t.disk.file == nil {
		return t.held, nil
	}
	if t.held, err = nil, t.disk.write(t.held); err != nil {
		return nil, err
	}
	if borrowed {
		if all, t.unview = view(t.disk.file, t.disk.size); all != nil {
			return all, nil
		}
	}
	return t.disk.Read(Extent{0, t.disk.size}, nil)
}

// Close frees the disk, and leaves t empty.
func (t *Text) Close() {
	if t.unview != nil {
		t.unview()
	}
	t.disk.Close()
	*t = Text{}
}

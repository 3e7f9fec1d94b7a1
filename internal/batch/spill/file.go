// Package spill keeps what does not fit in memory on the local disk.
package spill

import (
	"fmt"
	"os"
)

// File is a scratch file that is made at the first Append. The zero value is ready to use.
// Read is safe for concurrent use once appending has ended.
type File struct {
	file     *os.File
	unlinked bool
	size     int64
	pending  []byte
	scratch  []byte
}

// Extent is a place in a File.
type Extent struct {
	offset, length int64
}

// Append stores a copy of p.
func (f *File) Append(p []byte) (Extent, error) {
	const writeSize = 256 << 10
	at := Extent{f.size + int64(len(f.pending)), int64(len(p))}
	if len(f.pending)+len(p) <= writeSize {
		f.pending = append(f.pending, p...)
		return at, nil
	}
	if err := f.write(f.pending); err != nil {
		return at, err
	}
	f.pending = f.pending[:0]
	return at, f.write(p)
}

func (f *File) create() error {
	file, err := os.CreateTemp("", "silt-spill-")
	if err != nil {
		return diskError(err)
	}
	// Without a name, the file goes away however the process ends. Windows refuses this.
	f.file, f.unlinked = file, os.Remove(file.Name()) == nil
	return nil
}

func (f *File) write(p []byte) error {
	if f.file == nil {
		if err := f.create(); err != nil {
			return err
		}
	}
	n, err := f.file.Write(p)
	f.size += int64(n)
	return diskError(err)
}

// Read returns what was stored at e, in buffer if that is large enough.
func (f *File) Read(e Extent, buffer []byte) ([]byte, error) {
	if int64(cap(buffer)) < e.length {
		buffer = make([]byte, e.length)
	}
	buffer = buffer[:e.length]
	if e.offset >= f.size {
		copy(buffer, f.pending[e.offset-f.size:])
		return buffer, nil
	}
	_, err := f.file.ReadAt(buffer, e.offset)
	return buffer, diskError(err)
}

// Close deletes the file.
func (f *File) Close() {
	if f.file != nil {
		_ = f.file.Close()
		if !f.unlinked {
			_ = os.Remove(f.file.Name())
		}
	}
	*f = File{}
}

func diskError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("spill to %s: %w; free some space there, point TMPDIR at a larger disk, or raise memory_limit",
		os.TempDir(), err)
}

package fileformat

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"errors"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/silt/silt/internal/base/fault"
)

const (
	blockBytes  = 256 << 10
	blocksAhead = 4
	// maxZstdWindow is what the zstd command accepts unasked.
	maxZstdWindow = 128 << 20
)

// decompress returns the content of source. stop ends the work that runs ahead of the reader.
func decompress(source *countingReader) (_ io.Reader, compressed bool, stop func(), err error) {
	head, r, err := peek(source)
	if err != nil {
		return nil, false, nil, err
	}
	var codec string
	var open func() (io.ReadCloser, error)
	switch {
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		codec, open = "gzip", func() (io.ReadCloser, error) { return gzip.NewReader(bufio.NewReaderSize(r, 64<<10)) }
	case bytes.HasPrefix(head, []byte("\x28\xb5\x2f\xfd")), len(head) > 4 && head[0]&0xf0 == 0x50 && string(head[1:4]) == "\x2a\x4d\x18":
		// The second is a skippable frame, which pzstd writes first.
		codec, open = "zstd", func() (io.ReadCloser, error) {
			d, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
			if err != nil {
				return nil, err
			}
			return d.IOReadCloser(), nil
		}
	case isBzip2(head):
		codec, open = "bzip2", func() (io.ReadCloser, error) { return io.NopCloser(bzip2.NewReader(r)), nil }
	default:
		return r, false, func() {}, nil
	}
	ahead := &readAhead{blocks: make(chan block, blocksAhead), stopped: make(chan struct{})}
	go ahead.run(open, func(err error) error {
		switch {
		case source.failure != nil:
			return source.failure
		case errors.Is(err, io.ErrUnexpectedEOF):
			return fault.Dataf("the %s data ends early; the file has been cut short", codec)
		}
		return fault.Dataf("the %s data is corrupt: %v", codec, err)
	})
	return ahead, true, func() { close(ahead.stopped) }, nil
}

// isBzip2 looks past the three letters, at the start of a block or at the end of an empty stream.
func isBzip2(head []byte) bool {
	return len(head) >= 10 && string(head[:3]) == "BZh" && (string(head[4:10]) == "1AY&SY" || string(head[4:10]) == "\x17\x72\x45\x38\x50\x90")
}

var spareBlocks = sync.Pool{New: func() any { return new([blockBytes]byte) }}

type block struct {
	memory *[blockBytes]byte
	unread []byte
	// err follows the bytes.
	err error
}

// readAhead decompresses on a goroutine of its own.
type readAhead struct {
	blocks  chan block
	stopped chan struct{}
	current block
}

func (a *readAhead) run(open func() (io.ReadCloser, error), explain func(error) error) {
	r, err := open()
	if err != nil {
		a.blocks <- block{err: explain(err)}
		return
	}
	defer func() { _ = r.Close() }()
	for err == nil {
		memory, size := spareBlocks.Get().(*[blockBytes]byte), 0
		for n := 0; size < blockBytes && err == nil; size += n {
			n, err = r.Read(memory[size:])
		}
		if err != nil && err != io.EOF {
			// Text from a damaged block would only give a misleading syntax error.
			size, err = 0, explain(err)
		}
		select {
		case a.blocks <- block{memory, memory[:size], err}:
		case <-a.stopped:
			return
		}
	}
}

func (a *readAhead) Read(p []byte) (int, error) {
	for len(a.current.unread) == 0 {
		if a.current.memory != nil {
			spareBlocks.Put(a.current.memory)
			a.current.memory = nil
		}
		if a.current.err != nil {
			return 0, a.current.err
		}
		a.current = <-a.blocks
	}
	n := copy(p, a.current.unread)
	a.current.unread = a.current.unread[n:]
	return n, nil
}

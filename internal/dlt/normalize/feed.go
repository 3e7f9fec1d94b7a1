package normalize

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
)

// textFormat is a kind of text that can be cut between rows, so that the pieces parse apart.
type textFormat interface {
	// parser returns what parses the next piece.
	parser() func(*tape, *segment) error
	// cut returns the length of some whole rows at the start of b, or 0.
	cut(b []byte) int
}

// feed cuts r into segments. at gives their name and their place in the file.
func (n *Normalizer) feed(ctx context.Context, r io.Reader, format textFormat, at segment) error {
	n.carry, at.input = n.carry[:0], n.current
	for ended := false; !ended; {
		if err := n.failed(ctx); err != nil {
			return err
		}
		t, err := n.tapeFor(false)
		if err != nil {
			return err
		}
		at.from, at.parse = len(t.buf), format.parser()
		t.buf = append(t.buf, n.carry...)
		for want := max(n.tapeBytes, len(t.buf)+1); ; {
			if t.buf, ended, err = fill(t.buf, r, want); err != nil {
				t.buf = t.buf[:at.from]
				return fmt.Errorf("%s: %w", at.name, err)
			}
			size := len(t.buf) - at.from
			at.to = len(t.buf)
			if ended {
				break
			}
			if at.to = at.from + format.cut(t.buf[at.from:]); at.to > at.from {
				break
			}
			if size > n.rowLimit {
				at.to, at.overlong, ended = len(t.buf), true, true
				break
			}
			want = at.from + min(2*size, n.rowLimit+1)
		}
		n.carry, t.buf = append(n.carry[:0], t.buf[at.to:]...), t.buf[:at.to]
		t.segments = append(t.segments, at)
		if len(bytes.TrimLeft(t.buf[at.from:], " \t\r\n[]")) > 0 {
			n.pieces++
		}
		at.advance(t.buf[at.from:])
		if !ended || len(t.buf) > n.tapeBytes*3/4 {
			if err := n.flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

// Pieces counts the pieces of text and the batches that have been handed over with rows in them.
// Since rows are parsed later, it is how a caller tells that a file had none.
func (n *Normalizer) Pieces() int64 { return n.pieces }

func (s *segment) advance(past []byte) {
	s.line += bytes.Count(past, []byte{s.newline})
	if i := bytes.LastIndexByte(past, s.newline); i >= 0 {
		s.column, past = 0, past[i+1:]
	}
	s.column += len(past)
}

// fill reads until buf has want bytes. Unlike io.ReadFull, it tells the end of the input
// from a reader's own io.ErrUnexpectedEOF.
func fill(buf []byte, r io.Reader, want int) (_ []byte, ended bool, err error) {
	buf = slices.Grow(buf, max(want-len(buf), 0))
	for len(buf) < want && err == nil {
		var n int
		n, err = r.Read(buf[len(buf):want])
		buf = buf[:len(buf)+n]
	}
	if err == io.EOF {
		return buf, true, nil
	}
	return buf, false, err
}

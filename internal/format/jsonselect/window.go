package jsonselect

import (
	"bytes"
	"errors"
	"io"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/jsonscan"
)

const (
	windowBytes = 256 << 10
	// longestToken bounds a key or a number outside the rows.
	longestToken = windowBytes / 4
	// mostPadding bounds the spaces that stand for one stretch of the envelope.
	mostPadding = 1 << 20
)

var errUnwanted = errors.New("the reader was closed")

// window moves over the input. What it has passed goes to out: as it is while keeping is set, and otherwise as white space.
type window struct {
	r   io.Reader
	out func([]byte) bool
	// b[:sent] is ready for out, and b[sent:i] has been passed.
	b       []byte
	sent, i int
	keeping bool
	padding int
	// line and column count what came before b.
	line, column int
	// err is why there is no more input.
	err error
}

// keep says what becomes of the bytes from here on.
func (w *window) keep(keeping bool) {
	if w.keeping {
		w.padding = 0
	} else {
		for j, c := range w.b[w.sent:w.i] {
			if c != '\n' {
				w.b[w.sent+j] = ' '
			}
		}
		w.padding += w.i - w.sent
	}
	w.sent, w.keeping = w.i, keeping
}

// need reports that n bytes lie ahead, after reading on if they do not.
func (w *window) need(n int) bool {
	if len(w.b)-w.i < n && w.err == nil {
		w.slide()
		for len(w.b) < n && w.err == nil {
			var read int
			read, w.err = w.r.Read(w.b[len(w.b):cap(w.b)])
			w.b = w.b[:len(w.b)+read]
		}
	}
	return len(w.b)-w.i >= n
}

// slide sends on what has been passed.
func (w *window) slide() {
	w.keep(w.keeping)
	passed, line := w.b[:w.i], w.line
	if w.line, w.column = w.place(w.i); w.padding > mostPadding+len(passed) {
		passed = bytes.Repeat([]byte{'\n'}, w.line-line)
	}
	if len(passed) > 0 && !w.out(passed) {
		w.err, w.out = errUnwanted, func([]byte) bool { return true }
	}
	w.b, w.sent, w.i = append(w.b[:0], w.b[w.i:]...), 0, 0
}

func (w *window) place(offset int) (line, column int) {
	before := w.b[:offset]
	if lines := bytes.Count(before, []byte{'\n'}); lines > 0 {
		return w.line + lines, offset - bytes.LastIndexByte(before, '\n') - 1
	}
	return w.line, w.column + offset
}

// fail places a fault, unless a failure to read has caused it.
func (w *window) fail(bad *jsonscan.Error) error {
	if w.err != nil && w.err != io.EOF {
		return w.err
	}
	line, column := w.place(bad.Offset)
	return fault.Dataf("line %d, column %d: %s", line+1, column+1, bad.Problem)
}

func (w *window) expected(what string) error { return w.fail(jsonscan.Expected(w.b, w.i, what)) }

// next passes white space, and returns the byte after it, or 0 at the end.
func (w *window) next() byte {
	for w.need(1) {
		if w.i = jsonscan.Space(w.b, w.i); w.i < len(w.b) {
			return w.b[w.i]
		}
	}
	return 0
}

// passString passes a string of any length. Within the rows, its faults are left to their parser where its end is clear.
func (w *window) passString() error {
	const longestEscape = 12
	for w.i++; ; {
		// String does not look at the opening quote, so it can go on from any character.
		end, _, bad := jsonscan.String(w.b, w.i-1)
		if bad == nil {
			w.i = end
			return nil
		}
		switch w.i = bad.Offset; {
		case len(w.b)-w.i < longestEscape && w.err == nil:
			w.need(longestEscape)
		case w.keeping && w.i < len(w.b) && w.b[w.i] != '\n':
			w.i++
		default:
			return w.fail(bad)
		}
	}
}

// token passes a value that is no object or list, and returns it.
func (w *window) token() ([]byte, error) {
	w.need(longestToken)
	end, bad := jsonscan.Skip(w.b[:min(len(w.b), w.i+longestToken)], w.i, 0)
	if bad != nil && bad.Offset == w.i+longestToken || end == w.i+longestToken {
		bad = &jsonscan.Error{Offset: w.i, Problem: "a key or number around the rows is longer than the limit of 64 KiB"}
	}
	if bad != nil {
		return nil, w.fail(bad)
	}
	token := w.b[w.i:end]
	w.i = end
	return token, nil
}

var structural = [256]bool{'"': true, '{': true, '}': true, '[': true, ']': true}

// passRows passes an object or a list by its brackets alone, since the parser of the rows checks the rest.
func (w *window) passRows() error {
	for depth := 0; w.need(1); {
		b, i := w.b, w.i
		for ; i < len(b); i++ {
			switch c := b[i]; {
			case !structural[c]:
			case c == '"':
				end, _, bad := jsonscan.String(b, i)
				if bad != nil {
					w.i = i
					if err := w.passString(); err != nil {
						return err
					}
					b, end = w.b, w.i
				}
				i = end - 1
			case c == '{' || c == '[':
				depth++
			case depth == 1:
				w.i = i + 1
				return nil
			default:
				depth--
			}
		}
		w.i = i
	}
	return w.expected("the end of the rows")
}

package jsonselect

import (
	"fmt"
	"io"
	"iter"
	"strings"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/jsonscan"
)

// Rows returns the objects and lists that p selects in each document of r, which is UTF-8. The rest is checked and turned
// into white space, so that a row stays on its line. It is an error that p matches nothing in a document.
// Close does not close r.
func (p *Path) Rows(r io.Reader) io.ReadCloser {
	rows := &reader{}
	rows.next, rows.stop = iter.Pull(func(yield func([]byte) bool) {
		w := walker{path: p, window: window{r: r, out: yield, b: make([]byte, 0, windowBytes)}}
		rows.err = w.documents()
	})
	return rows
}

type reader struct {
	next  func() ([]byte, bool)
	stop  func()
	ready []byte
	err   error
}

func (r *reader) Read(p []byte) (int, error) {
	if len(r.ready) == 0 {
		var more bool
		if r.ready, more = r.next(); !more {
			return 0, r.err
		}
	}
	n := copy(p, r.ready)
	r.ready = r.ready[n:]
	return n, nil
}

func (r *reader) Close() error {
	r.stop()
	return nil
}

// walker follows a path through documents.
type walker struct {
	window
	path    *Path
	matched bool
	// miss describes the first of the deepest values of a document at which the path could not go on.
	miss      string
	missDepth int
}

// offPath stands for the depth on the path of a value that is not on it.
const offPath = -1

// documents returns io.EOF after the last one.
func (w *walker) documents() error {
	for w.next(); w.i < len(w.b); w.next() {
		w.matched, w.missDepth = false, -1
		if err := w.value(0, 0); err != nil {
			return err
		}
		if !w.matched {
			line, _ := w.place(w.i)
			return fault.Dataf("data_selector %q matches nothing in the document that ends on line %d: %s", w.path.text, line+1, w.miss)
		}
	}
	w.slide()
	return w.err
}

// value passes a value that some steps have led to, and that lies inside depth others.
func (w *walker) value(steps, depth int) error {
	c, all := w.next(), w.path.steps
	nested := c == '{' || c == '['
	switch {
	case nested && steps == len(all), c == '[' && steps != offPath && steps == len(all)-1 && all[steps].takesAll():
		w.matched = true
		w.keep(true)
		defer w.keep(false)
		return w.passRows()
	case steps == len(all):
		return w.expected(fmt.Sprintf("an object or a list of them at data_selector %q", w.path.text))
	case nested && depth >= jsonscan.MaxDepth:
		return w.fail(jsonscan.TooDeep(w.i))
	case nested:
		return w.members(c, steps, depth)
	case w.isDeepest(steps):
		w.missed(steps, "is not an object or a list")
	}
	if c == '"' {
		return w.passString()
	}
	_, err := w.token()
	return err
}

func (w *walker) isDeepest(steps int) bool { return !w.matched && steps > w.missDepth }

func (w *walker) missed(steps int, what string) {
	place := "$"
	for _, s := range w.path.steps[:steps] {
		place += fmt.Sprint(s)
	}
	w.miss, w.missDepth = place+" "+what, steps
}

func (w *walker) members(opener byte, steps, depth int) error {
	const mostKeys = 30
	closer := opener + 2 // In ASCII each closing bracket is two past its opener.
	var keys []string
	count := 0
	for w.i++; w.next() != closer; count++ {
		if count > 0 {
			if w.next() != ',' {
				return w.expected(fmt.Sprintf("',' or '%c'", closer))
			}
			w.i++
		}
		taken := steps != offPath && opener == '[' && w.path.steps[steps].takesItem(count)
		if opener == '{' {
			key, err := w.key()
			if err != nil {
				return err
			}
			if taken = steps != offPath && w.path.steps[steps].takesKey(key); w.isDeepest(steps) && count < mostKeys {
				keys = append(keys, fmt.Sprintf("%.60q", key))
			}
		}
		next := offPath
		if taken {
			next = steps + 1
		}
		if err := w.value(next, depth+1); err != nil {
			return err
		}
	}
	w.i++
	switch {
	case steps == offPath:
	case count == 0 && w.path.steps[steps].takesAll():
		w.matched = true
	case !w.isDeepest(steps):
	case opener == '[':
		w.missed(steps, fmt.Sprintf("is a list of %d, whose items [*] selects", count))
	case count == 0:
		w.missed(steps, "has no keys")
	case count > mostKeys:
		w.missed(steps, fmt.Sprintf("has the keys %s and %d more", strings.Join(keys, ", "), count-mostKeys))
	default:
		w.missed(steps, "has the keys "+strings.Join(keys, ", "))
	}
	return nil
}

// key passes a key and its colon.
func (w *walker) key() (string, error) {
	if w.next() != '"' {
		return "", w.expected("a key in double quotes")
	}
	quoted, err := w.token()
	if err != nil {
		return "", err
	}
	key := string(jsonscan.Unquote(quoted))
	if w.next() != ':' {
		return "", w.expected("':'")
	}
	w.i++
	return key, nil
}

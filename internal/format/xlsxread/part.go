package xlsxread

import (
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/orisano/gosax"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/format/charset"
)

const (
	// maxCell is 32 times what Excel allows.
	maxCell = 1 << 20
	// maxToken bounds the tokenizer's buffer. An escape spells a byte with up to seven.
	maxToken = 8 * maxCell
)

var errCellTooLong = fault.Dataf("a cell is longer than the limit of %d MiB", maxCell>>20)

// part walks one XML file of a workbook. After its first error it is at its end.
type part struct {
	ctx    context.Context
	name   string
	file   io.Closer
	text   io.Reader
	tokens *gosax.Reader
	// unparsed counts the bytes that have been read for the next token.
	unparsed int
	// failure is an error in reading, as opposed to one in the XML.
	failure, err error

	// kept counts the bytes of the entries that have been taken.
	kept  int
	depth int
	// element and attributes belong to the last start tag, and hold until the next token.
	element, attributes []byte
}

func (b *Book) openPart(name string) (*part, error) {
	file, err := b.open(name)
	if err != nil {
		return nil, err
	}
	p := &part{ctx: b.ctx, name: name, file: file}
	if p.text, _, err = charset.Unicode(file); err != nil {
		p.close()
		return nil, err
	}
	p.tokens = gosax.NewReaderSize(p, 64<<10)
	p.tokens.EmitSelfClosingTag = true
	return p, nil
}

// walk calls visit inside the root element of a part.
func (b *Book) walk(name string, visit func(p *part)) error {
	p, err := b.openPart(name)
	if err != nil {
		return err
	}
	defer p.close()
	if p.root() {
		visit(p)
	}
	return p.finish()
}

func (p *part) close() { _ = p.file.Close() }

func (p *part) Read(b []byte) (int, error) {
	if p.failure = context.Cause(p.ctx); p.unparsed > maxToken {
		p.failure = errCellTooLong
	}
	if p.failure != nil {
		return 0, p.failure
	}
	n, err := p.text.Read(b)
	if p.unparsed += n; err != io.EOF {
		p.failure = err
	}
	return n, err
}

func (p *part) fail(err error) {
	if p.err == nil {
		p.err = err
	}
}

func (p *part) damaged(cause error) {
	if p.failure != nil {
		p.fail(p.failure)
	} else if errors.Is(cause, io.EOF) {
		p.fail(fault.Dataf("the workbook is damaged: %s ends early", p.name))
	}
	p.fail(fault.Dataf("the workbook is damaged: %s: %.100v", p.name, cause))
}

// token moves on, inside the root element.
func (p *part) token() (_ gosax.Event, ok bool) {
	if p.err != nil {
		return gosax.Event{}, false
	}
	p.unparsed = 0
	e, err := p.tokens.Event()
	switch {
	case err != nil:
		p.damaged(err)
	case e.Type() == gosax.EventEOF:
		p.damaged(io.EOF)
	case e.Type() == gosax.EventStart:
		p.depth++
		p.element, p.attributes = gosax.Name(e.Bytes)
		p.element = local(p.element)
	case e.Type() == gosax.EventEnd:
		p.depth--
	}
	return e, p.err == nil
}

// local drops the prefix of a namespace.
func local(name []byte) []byte {
	for i, c := range name {
		if c == ':' {
			return name[i+1:]
		}
	}
	return name
}

func (p *part) root() bool { return p.child(0) }

// child moves to the next element that lies directly in the one that was opened at depth, or else past the end of that.
func (p *part) child(depth int) bool {
	for p.depth >= depth {
		if e, ok := p.token(); !ok {
			return false
		} else if e.Type() == gosax.EventStart && p.depth == depth+1 {
			return true
		}
	}
	return false
}

// children yields the names of the elements directly in the present one.
func (p *part) children(yield func(name []byte) bool) {
	for depth := p.depth; p.child(depth) && yield(p.element); {
	}
}

// attribute returns the next attribute of the present element. Its value is still escaped.
func (p *part) attribute() (key, value []byte, ok bool) {
	if len(p.attributes) == 0 {
		return nil, nil, false
	}
	a, rest, err := gosax.NextAttribute(p.attributes)
	if p.attributes = rest; err != nil {
		p.damaged(err)
	}
	if len(a.Value) < 2 {
		return nil, nil, false
	}
	return a.Key, a.Value[1 : len(a.Value)-1], true
}

// attributeMap returns the attributes of the present element, by their local names.
func (p *part) attributeMap() map[string]string {
	all := map[string]string{}
	for key, value, ok := p.attribute(); ok; key, value, ok = p.attribute() {
		all[string(local(key))] = string(p.unescape(bytes.Clone(value)))
	}
	return all
}

func (p *part) unescape(text []byte) []byte {
	text, err := gosax.Unescape(text)
	if err != nil {
		p.damaged(err)
	}
	return text
}

// appendContent reads the present element to its end, and appends its text.
func (p *part) appendContent(dst []byte) []byte {
	for depth := p.depth; p.depth >= depth; {
		switch e, ok := p.token(); {
		case !ok:
			return dst
		case e.Type() == gosax.EventText:
			dst = append(dst, p.unescape(e.Bytes)...)
		case e.Type() == gosax.EventCData:
			dst = append(dst, bytes.TrimSuffix(bytes.TrimPrefix(e.Bytes, []byte("<![CDATA[")), []byte("]]>"))...)
		}
		if len(dst) > maxCell {
			p.fail(errCellTooLong)
		}
	}
	return dst
}

// finish reads what is left, since the archive's checksum comes last.
func (p *part) finish() error {
	for p.child(1) {
	}
	for rest := make([]byte, 4096); p.err == nil && p.failure == nil; {
		if _, err := p.Read(rest); err == io.EOF {
			break
		}
	}
	p.fail(p.failure)
	return p.err
}

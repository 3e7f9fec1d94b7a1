package normalize

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/batch/columns"
)

// Reject is a bad row, or a file that could not be read.
type Reject struct {
	Source string
	// Position is the row's line in a file of text, and else its number. It is 0 for a whole file.
	Position int64
	// Record says that Position is an offset in a log, which may be 0, and that Source names it too.
	Record bool
	// Raw is the row as it was written, or as JSON if it came in another form.
	Raw     []byte
	Problem error
	// Keyed says that its key is among the chunk's RejectedKeys.
	Keyed bool
	// mark is a digest of the values that shaping leaves alone, or 0.
	mark uint64
}

// IsFile reports a whole file.
func (r Reject) IsFile() bool { return r.Position == 0 && !r.Record }

// IsBadInput reports an error that is the fault of what was read, and not of the settings or a store.
func IsBadInput(err error) bool {
	_, syntax := errors.AsType[*jsonscan.Error](err)
	return syntax || errors.Is(err, fault.ErrData) || errors.Is(err, fault.ErrSchema)
}

// limitError is a limit that the rows have passed together, so that no one of them is to blame.
type limitError struct{ error }

func (e limitError) Unwrap() error { return e.error }

// rejects reports that the row which has caused err is set aside.
func (o *Options) rejects(err error) bool { return o.Reject && blamesRow(err) }

func blamesRow(err error) bool {
	_, shared := errors.AsType[limitError](err)
	return !shared && IsBadInput(err)
}

// rowError is the fault of one row, which could have been rejected.
type rowError struct{ error }

func (e rowError) Unwrap() error { return e.error }

// OfRow marks the error of one row for IsBadRow.
func OfRow(err error) error {
	if !blamesRow(err) {
		return err
	}
	return rowError{err}
}

// IsBadRow reports an error that Options.Reject would have made a reject.
func IsBadRow(err error) bool {
	_, is := errors.AsType[rowError](err)
	return is
}

// RejectFile sets a whole file aside, none of whose rows has been handed over.
func (n *Normalizer) RejectFile(name string, problem error) error {
	if err := n.flush(); err != nil {
		return err
	}
	return n.submit(&job{unreadable: &Reject{Source: name, Problem: problem}}, 0)
}

// unparsed is a row that never got onto its tape.
type unparsed struct {
	Reject
	segment *segment
	// before is the tape's next row.
	before int32
}

// badRow deals with text that is no row, and has left nothing on the tape. at is the offset of the fault.
// It returns nil if the text was rejected, and the parser goes on after it.
func (t *tape) badRow(s *segment, text span, at int, problem error) error {
	if !t.schema.opts.rejects(problem) {
		return fmt.Errorf("%s: %w", t.place(s, at), OfRow(problem))
	}
	t.addUnparsed(s, t.rejectText(s, text, &t.lines, problem))
	return nil
}

func (t *tape) addUnparsed(s *segment, r Reject) {
	t.unparsed = append(t.unparsed, unparsed{r, s, int32(len(t.spans))})
	t.unparsedBytes += len(r.Raw)
}

func (t *tape) rejectText(s *segment, text span, lines *lineCounter, problem error) Reject {
	s.input.countReject()
	if s.records != nil {
		offset := s.records.offsetAt(int(text.from))
		return Reject{Source: RecordName(s.name, offset), Position: offset, Record: true, Raw: bytes.Clone(t.buf[text.from:text.to]), Problem: problem}
	}
	raw := bytes.Clone(bytes.TrimRight(t.buf[text.from:text.to], "\r\n"))
	return Reject{Source: s.name, Position: lines.at(t.buf, s, int(text.from)), Raw: raw, Problem: problem}
}

// lineCounter goes on from its last answer, so that many rejects cost no more than one pass over their text.
type lineCounter struct {
	segment      *segment
	offset, line int
}

func (c *lineCounter) at(buf []byte, s *segment, offset int) int64 {
	if c.segment != s || offset < c.offset {
		*c = lineCounter{s, s.from, s.line}
	}
	c.offset, c.line = offset, c.line+bytes.Count(buf[c.offset:offset], []byte{s.newline})
	return int64(c.line) + 1
}

// takeBack removes the root rows from row on, the last of which may be half parsed.
func (t *tape) takeBack(row int32) {
	for _, set := range t.sets[1:] {
		from, _ := t.rowsOf(set, part{from: row})
		t.items, set.links = t.items-(len(set.links)-int(from)), set.links[:from]
	}
	for _, n := range t.used {
		end := row
		if n.set != t.sets[0] {
			end = int32(len(n.set.links))
		}
		for len(n.cells) > 0 && n.cells[len(n.cells)-1].row >= end {
			n.cells = n.cells[:len(n.cells)-1]
		}
	}
	for len(t.nulls) > 0 && t.nulls[len(t.nulls)-1].row >= row {
		t.nulls = t.nulls[:len(t.nulls)-1]
	}
	t.spans = t.spans[:row]
}

func (t *tape) segmentOf(row int32) *segment {
	return &t.segments[sort.Search(len(t.segments), func(i int) bool { return t.segments[i].firstRow > row })-1]
}

// rejectRow describes a root row that is on the tape.
func (t *tape) rejectRow(row int32, lines *lineCounter, problem error) Reject {
	r := t.describe(row, lines, problem)
	if t.schema.opts.Shaping != nil {
		r.mark = t.mark(row)
	}
	return r
}

func (t *tape) describe(row int32, lines *lineCounter, problem error) Reject {
	s := t.segmentOf(row)
	if !t.goValues {
		return t.rejectText(s, t.spans[row], lines, problem)
	}
	r := Reject{Source: s.name, Position: int64(s.line) + int64(row-s.firstRow) + 1, Problem: problem}
	if text := t.spans[row]; text.to > text.from {
		r.Raw = bytes.Clone(t.buf[text.from:text.to])
	} else {
		r.Raw, _ = t.appendObject(nil, t.root, row)
	}
	return r
}

// appendObject puts the fields of n together again as JSON, and reports whether the row has any.
func (t *tape) appendObject(dst []byte, n *node, row int32) (_ []byte, found bool) {
	dst = append(dst, '{')
	for _, key := range slices.Sorted(maps.Keys(n.fields)) {
		if with, has := t.appendValue(append(jsonscan.Quote(dst, key), ':'), n.fields[key], row); has {
			dst, found = append(with, ','), true
		}
	}
	return append(bytes.TrimSuffix(dst, []byte{','}), '}'), found
}

func (t *tape) appendValue(dst []byte, n *node, row int32) (_ []byte, found bool) {
	if cells := cellsIn(n.cells, row, row+1); len(cells) > 0 {
		return (&cellReader{buf: t.buf}).value(cells[0]).AppendJSON(dst), true
	}
	if with, has := t.appendObject(dst, n, row); has || n.items == nil {
		return with, has
	}
	set, root := n.items.set, t.rootRow(n.set, row)
	dst = append(dst, '[')
	for item, end := t.rowsOf(set, part{from: root, to: root + 1}); item < end; item++ {
		if l := set.links[item]; l.list == n.items && l.parent == row && !l.overwritten {
			dst, found = append(t.appendItem(dst, n.items, item), ','), true
		}
	}
	return append(bytes.TrimSuffix(dst, []byte{','}), ']'), found
}

// appendItem undoes the wrapper of an item that is no object.
func (t *tape) appendItem(dst []byte, items *node, row int32) []byte {
	for _, f := range items.fields {
		if f.wraps {
			if with, has := t.appendValue(dst, f, row); has {
				return with
			}
		}
	}
	dst, _ = t.appendObject(dst, items, row)
	return dst
}

func (t *tape) rootRow(set *rowSet, row int32) int32 {
	if set == t.sets[0] {
		return row
	}
	return set.links[row].root
}

// fail deals with a fault of a cell, or of its whole row. It returns nil if the root row is rejected for it.
func (b *tableBuilder) fail(c cell, problem error) error {
	if !b.schema.opts.rejects(problem) {
		return b.locate(b.set, c, OfRow(problem))
	}
	if root := b.rootRow(b.set, c.row); b.problems[root] == nil {
		b.problems[root] = problem
	}
	return nil
}

// rejectedKeys returns the keys of some rows, leaving out those that lack a part. column may return nil.
func (o *Options) rejectedKeys(rows []int32, rejects []Reject, column func(name string) arrow.Array) arrow.RecordBatch {
	var fields []arrow.Field
	var keys []arrow.Array
	for _, name := range o.RejectedKey {
		a := column(name)
		if a == nil {
			return nil
		}
		fields, keys = append(fields, arrow.Field{Name: name, Type: a.DataType(), Nullable: true}), append(keys, a)
	}
	if keys == nil {
		return nil
	}
	var whole []int32
	for i, row := range rows {
		if rejects[i].Keyed = !slices.ContainsFunc(keys, func(a arrow.Array) bool { return a.IsNull(int(row)) }); rejects[i].Keyed {
			whole = append(whole, row)
		}
	}
	return columns.TakeBatch(array.NewRecordBatch(arrow.NewSchema(fields, nil), keys, int64(keys[0].Len())), whole)
}

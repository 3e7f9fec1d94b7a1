package normalize

import (
	"cmp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/columns"
)

// The columns that say where a row came from.
const (
	ColumnFileURL      = "_file_url"
	ColumnFileModified = "_file_modified_at"
	ColumnFileRow      = "_file_row"
)

// IsFileMetadata reports one of those columns, which make no row differ from another.
func IsFileMetadata(name string) bool {
	return name == ColumnFileURL || name == ColumnFileModified || name == ColumnFileRow
}

// SourceFile is one file, with the columns that its rows get from its place. A column of the file's own wins over them.
type SourceFile struct {
	Given []Given
	// Numbered adds ColumnFileRow, which counts from 1 and includes the rows that are rejected.
	Numbered bool

	rows, rejects atomic.Int64
	parsed        atomic.Bool
	foreign       bool
}

// Given is a column with one value in all rows of a file.
type Given struct {
	Name string
	// Text is read like a CSV field, as Type.
	Text string
	Null bool
	Type arrow.DataType
}

// Enter says that the rows which follow are those of in.
func (n *Normalizer) Enter(in *SourceFile) { n.current, n.typedName = in, "" }

// HadGoodRows reports that not all rows were rejected. It is final once the load has all its rows.
func (in *SourceFile) HadGoodRows() bool { return in.rows.Load() > in.rejects.Load() }

// HadBadRows reports that some were.
func (in *SourceFile) HadBadRows() bool { return in.rejects.Load() > 0 }

// Parsed reports that some of its text was a row, good or bad.
func (in *SourceFile) Parsed() bool { return in.parsed.Load() }

// Foreign reports a file of one line that names no column of the table, such as the message of an export that has failed.
func (in *SourceFile) Foreign() bool { return in.foreign }

// WarnOfEmpty is for a file without rows, in a load that removes the rows which it lacks.
func (n *Normalizer) WarnOfEmpty(name string) {
	if root, err := n.schema.table(n.opts.Table, ""); err == nil && root.exists {
		n.warn("%s has no rows, so any that the table had from it were taken for deleted", name)
	}
}

func (n *Normalizer) checkLoneHeader(names []string) error {
	for _, name := range names {
		if _, missing, err := n.Lookup(n.opts.Shaping.Renamed(name, names)); !missing || err != nil {
			return err
		}
	}
	if n.current != nil {
		n.current.foreign = true
	}
	return nil
}

func (in *SourceFile) countReject() {
	if in != nil {
		in.rejects.Add(1)
	}
}

func (in *SourceFile) describesFile(name string) bool {
	return in != nil && in.Numbered && IsFileMetadata(name)
}

// Lookup returns the type that the root table, a hint or a pin has for a key, or nil. missing says that the table exists
// without such a column.
func (n *Normalizer) Lookup(key string) (typ arrow.DataType, missing bool, err error) {
	root, err := n.schema.table(n.opts.Table, "")
	if err != nil {
		return nil, false, err
	}
	c := root.find(n.opts.namesOf(key))
	if c != nil && c.exists {
		return c.typ, false, nil
	}
	if c != nil {
		typ = c.hint.Type
	}
	return cmp.Or(typ, root.pinned[strings.ToLower(n.opts.namesOf(key).normal)].Type), root.exists, nil
}

// FieldType is the type of a new CSV column with these fields.
func FieldType(fields []string) arrow.DataType {
	var e evidence
	for _, field := range fields {
		class := fieldClass([]byte(field), true)
		e.seen |= 1 << class
		e.offer(class, [2]int64{}, true)
	}
	return e.decide()
}

func (o *Options) sameColumn(a, b string) bool {
	return strings.EqualFold(o.namesOf(a).normal, o.namesOf(b).normal)
}

// withGiven counts the rows of a typed batch, and adds the columns of the current input.
func (n *Normalizer) withGiven(b arrow.RecordBatch) arrow.RecordBatch {
	in, rows := n.current, int(b.NumRows())
	if in == nil {
		return b
	}
	in.parsed.CompareAndSwap(false, rows > 0)
	first := in.rows.Add(b.NumRows()) - b.NumRows() + 1
	add := func(name string, values func() arrow.Array) {
		if !slices.ContainsFunc(b.Schema().Fields(), func(f arrow.Field) bool { return n.opts.sameColumn(f.Name, name) }) {
			a := values()
			b = columns.With(b, arrow.Field{Name: name, Type: a.DataType(), Nullable: true}, a)
		}
	}
	for _, g := range in.Given {
		add(g.Name, func() arrow.Array { return g.repeat(rows) })
	}
	if in.Numbered {
		add(ColumnFileRow, func() arrow.Array {
			numbers := make([]int64, rows)
			for i := range numbers {
				numbers[i] = first + int64(i)
			}
			return columns.Of(bigintType, numbers)
		})
	}
	return b
}

func (g Given) repeat(rows int) arrow.Array {
	if g.Null {
		return columns.Nulls(g.Type, rows)
	}
	one := columns.Text(g.Text, 1)
	// A value that does not fit stays text, and is reported with its rows.
	if typed, err := cast.Array(one, g.Type); err == nil {
		one = typed
	}
	return columns.Repeat(one, rows)
}

// addGiven counts the rows of each segment's input, and adds its columns. Tapes must come in order.
func (t *tape) addGiven() {
	unparsed := t.unparsed
	for i := range t.segments {
		s, end := &t.segments[i], int32(len(t.spans))
		if i+1 < len(t.segments) {
			end = t.segments[i+1].firstRow
		}
		bad := 0
		for bad < len(unparsed) && unparsed[bad].segment == s {
			bad++
		}
		skipped := unparsed[:bad]
		if unparsed = unparsed[bad:]; s.input == nil {
			continue
		}
		s.input.parsed.CompareAndSwap(false, end > s.firstRow)
		count := int64(end-s.firstRow) + int64(bad)
		number := s.input.rows.Add(count) - count
		for _, g := range s.input.Given {
			if g.Null {
				continue
			}
			kind, from := csvField, len(t.buf)
			if t.buf = append(t.buf, g.Text...); g.Type.ID() == arrow.STRING {
				kind = goText
			}
			t.give(s, end, g.Name, func(row int32) cell { return spanCell(row, kind, from, len(t.buf)) })
		}
		if s.input.Numbered {
			t.give(s, end, ColumnFileRow, func(row int32) cell {
				for ; len(skipped) > 0 && skipped[0].before <= row; skipped = skipped[1:] {
					number++
				}
				return wordCell(row, goInt, uint64(number+int64(row-s.firstRow)+1))
			})
		}
	}
}

// give fills a column in those rows of a segment that have no value of their own for it.
func (t *tape) give(s *segment, end int32, name string, value func(row int32) cell) {
	opts := t.schema.opts
	if slices.ContainsFunc(s.header, func(header string) bool { return opts.sameColumn(header, name) }) {
		return
	}
	own := map[int32]bool{}
	for key, n := range t.root.fields {
		if cells := cellsIn(n.cells, s.firstRow, end); len(cells) > 0 && opts.sameColumn(key, name) {
			for _, c := range cells {
				own[c.row] = true
			}
		}
	}
	if t.given[name] == nil {
		if t.given == nil {
			t.given = map[string]*node{}
		}
		t.given[name] = &node{key: name, parent: t.root, set: t.root.set}
	}
	for row, n := s.firstRow, t.given[name]; row < end; row++ {
		if !own[row] {
			t.put(n, value(row))
		}
	}
}

package normalize

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/batch/columns"
)

// Records are entries of one log, such as a partition of a topic. Each is one row, and messages name it by its offset.
type Records struct {
	Log     string
	Offsets []int64
	// JSON has an object for each record, which is not checked yet. It is nil if Columns has all.
	JSON [][]byte
	// Columns has a row for each record. Beside JSON, its columns are text, binary, long, boolean or timestamps in microseconds,
	// and they win over a record's own.
	Columns arrow.RecordBatch
}

// RecordName is what messages call one record.
func RecordName(log string, offset int64) string { return fmt.Sprintf("%s, offset %d", log, offset) }

// RejectRecord sets aside a record that could not be decoded.
func (n *Normalizer) RejectRecord(log string, offset int64, raw []byte, problem error) error {
	if err := n.flush(); err != nil {
		return err
	}
	r := Reject{Source: RecordName(log, offset), Position: offset, Record: true, Raw: raw, Problem: problem}
	return n.submit(&job{unreadable: &r}, int64(len(raw)))
}

// AddRecords loads records. It copies their JSON.
func (n *Normalizer) AddRecords(ctx context.Context, r Records) error {
	if r.JSON == nil {
		name := RecordName(r.Log, r.Offsets[0])
		if last := len(r.Offsets) - 1; last > 0 {
			name = fmt.Sprintf("%s, offsets %d to %d", r.Log, r.Offsets[0], r.Offsets[last])
		}
		return n.addTyped(ctx, &typedBatch{name: name, rows: r.Columns, withIDs: true, log: r.Log, offsets: r.Offsets})
	}
	for next := 0; next < len(r.JSON); {
		if err := n.failed(ctx); err != nil {
			return err
		}
		t, err := n.tapeFor(false)
		if err != nil {
			return err
		}
		t.buf = slices.Grow(t.buf, max(n.tapeBytes-len(t.buf), 0))
		run := &recordRun{first: next, given: r.Columns}
		s := segment{name: r.Log, from: len(t.buf), newline: '\n', records: run, parse: (*tape).recordRows}
		for full := false; next < len(r.JSON) && !full; next++ {
			t.buf = append(append(t.buf, r.JSON[next]...), '\n')
			run.ends = append(run.ends, len(t.buf)-1)
			// The given values take room too, however short the records are.
			full = len(t.buf)+len(run.ends)*givenBytes >= n.tapeBytes
		}
		s.to, run.offsets = len(t.buf), r.Offsets[run.first:next]
		t.segments = append(t.segments, s)
		n.pieces++
		if t.records += len(run.ends); len(t.buf)+t.records*givenBytes >= n.tapeBytes {
			if err := n.flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

const givenBytes = 48

// recordRun is the records of one segment.
type recordRun struct {
	offsets []int64
	// ends has where each ends in the tape. A line break follows it.
	ends []int
	// first is the row of given that belongs to the first of them.
	first int
	given arrow.RecordBatch
}

// offsetAt returns the offset of the record that holds a byte of the tape.
func (r *recordRun) offsetAt(at int) int64 {
	i, _ := slices.BinarySearch(r.ends, at)
	return r.offsets[min(i, len(r.offsets)-1)]
}

func (t *tape) recordRows(s *segment) error {
	run := s.records
	given := make([]givenColumn, run.given.NumCols())
	for i, a := range run.given.Columns() {
		n, err := t.field(t.root, run.given.ColumnName(i))
		if err != nil {
			return err
		}
		given[i] = t.newGivenColumn(n, a, run.first, run.first+len(run.ends))
	}
	t.markJSON(s)
	defer t.unmark()
	from := s.from
	for i, end := range run.ends {
		text, row := span{uint32(from), uint32(end)}, int32(len(t.spans))
		if err := t.recordRow(t.buf[:end], from, row); err != nil {
			t.takeBack(row)
			if err := t.badRow(s, text, from, err); err != nil {
				return err
			}
		} else {
			t.spans = append(t.spans, text)
			for k := range given {
				given[k].put(t, run.first+i, row)
			}
		}
		from = end + 1
	}
	return nil
}

func (t *tape) recordRow(b []byte, from int, row int32) error {
	if len(b)-from > t.rowLimit {
		return fault.Dataf("the record is longer than the limit of %d MiB; raise memory_limit", t.rowLimit>>20)
	}
	if from = jsonscan.Space(b, from); jsonscan.At(b, from) != '{' {
		return fault.Dataf("%s", jsonscan.Expected(b, from, "a JSON object").Problem)
	}
	end, err := t.jsonObject(b, from, t.root, row, 1)
	if syntax, ok := err.(*jsonscan.Error); ok { //nolint:errorlint // The scanner's errors are not wrapped.
		return fault.Dataf("%s, at byte %d", syntax.Problem, syntax.Offset-from)
	}
	if end = jsonscan.Space(b, end); err == nil && end < len(b) {
		return fault.Dataf("%s", jsonscan.Expected(b, end, "the end of the record").Problem)
	}
	return err
}

// givenColumn makes cells of a typed column.
type givenColumn struct {
	node  *node
	array arrow.Array
	valid columns.Validity
	kind  cellKind
	words []int64
	// Text lies in the tape at its offsets plus shift.
	offsets []int32
	shift   int
}

func (t *tape) newGivenColumn(n *node, a arrow.Array, from, to int) givenColumn {
	g := givenColumn{node: n, array: a, valid: columns.ValidityOf(a)}
	switch a.DataType().ID() {
	case arrow.BOOL:
		g.kind = anyTrue
	case arrow.INT64:
		g.kind, g.words = goInt, columns.Values[int64](a)
	case arrow.TIMESTAMP:
		g.kind, g.words = goTime, columns.Values[int64](a)
	default:
		if g.kind = goText; a.DataType().ID() == arrow.BINARY {
			g.kind = goBytes
		}
		var data []byte
		g.offsets, data = columns.Bytes(a)
		g.shift = len(t.buf) - int(g.offsets[from])
		t.buf = append(t.buf, data[g.offsets[from]:g.offsets[to]]...)
	}
	return g
}

func (g *givenColumn) put(t *tape, i int, row int32) {
	if !g.valid.At(i) {
		return
	}
	if cells := g.node.cells; len(cells) > 0 && cells[len(cells)-1].row == row {
		g.node.cells = cells[:len(cells)-1]
	}
	switch {
	case g.words != nil:
		t.put(g.node, wordCell(row, g.kind, uint64(g.words[i])))
	case g.offsets != nil:
		t.put(g.node, spanCell(row, g.kind, g.shift+int(g.offsets[i]), g.shift+int(g.offsets[i+1])))
	case g.array.(*array.Boolean).Value(i):
		t.put(g.node, wordCell(row, anyTrue, 0))
	}
}

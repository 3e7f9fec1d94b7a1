package render

import (
	"bufio"
	"bytes"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/batch/cast"
)

type jsonLines struct {
	keys [][]byte
	line []byte
}

func newJSONLines(schema *arrow.Schema) *jsonLines {
	j := &jsonLines{}
	for _, f := range schema.Fields() {
		j.keys = append(j.keys, append(appendQuoted(nil, f.Name), ':'))
	}
	return j
}

func (j *jsonLines) write(out *bufio.Writer, batch arrow.RecordBatch) (err error) {
	for i := range int(batch.NumRows()) {
		j.line = append(j.line[:0], '{')
		for c, column := range batch.Columns() {
			if j.line, err = appendJSON(append(separate(j.line), j.keys[c]...), column, i); err != nil {
				return fmt.Errorf("column %q: %w", batch.ColumnName(c), err)
			}
		}
		j.line = append(j.line, '}', '\n')
		if _, err := out.Write(j.line); err != nil {
			return err
		}
	}
	return nil
}

func (*jsonLines) end(*bufio.Writer) error { return nil }

// rawLines prints one column as it is, so that rejected rows can be loaded again.
type rawLines struct{ onTerminal bool }

func (r rawLines) write(out *bufio.Writer, batch arrow.RecordBatch) error {
	column := batch.Column(0)
	for i := range column.Len() {
		if column.IsNull(i) {
			continue
		}
		value := string(cast.ValueAt(column, i).Bytes)
		if r.onTerminal {
			value = Escape(value)
		}
		if _, err := fmt.Fprintln(out, value); err != nil {
			return err
		}
	}
	return nil
}

func (rawLines) end(*bufio.Writer) error { return nil }

// csv writes null as nothing and the empty string as "".
type csv struct {
	// pending is the header until it is written, and then a buffer for one line.
	pending, cell []byte
	// onTerminal escapes control characters, which a file keeps.
	onTerminal bool
}

func newCSV(schema *arrow.Schema, onTerminal bool) *csv {
	c := &csv{onTerminal: onTerminal}
	for i, f := range schema.Fields() {
		if i > 0 {
			c.pending = append(c.pending, ',')
		}
		c.pending = c.appendCell(c.pending, []byte(f.Name), true)
	}
	c.pending = append(c.pending, '\n')
	return c
}

func (c *csv) write(out *bufio.Writer, batch arrow.RecordBatch) (err error) {
	for i := range int(batch.NumRows()) {
		for n, column := range batch.Columns() {
			if n > 0 {
				c.pending = append(c.pending, ',')
			}
			if isNull(column, i) {
				continue
			}
			if c.cell, err = appendText(c.cell[:0], column, i); err != nil {
				return fmt.Errorf("column %q: %w", batch.ColumnName(n), err)
			}
			c.pending = c.appendCell(c.pending, c.cell, column.DataType().ID() == arrow.STRING)
		}
		c.pending = append(c.pending, '\n')
		if err := c.end(out); err != nil {
			return err
		}
	}
	return nil
}

func (c *csv) end(out *bufio.Writer) error {
	_, err := out.Write(c.pending)
	c.pending = c.pending[:0]
	return err
}

// appendCell puts an apostrophe before text that a spreadsheet would run as a formula.
func (c *csv) appendCell(dst, cell []byte, isText bool) []byte {
	if isText && isFormula(cell) {
		cell = append([]byte{'\''}, cell...)
	}
	if c.onTerminal {
		cell = []byte(Escape(string(cell)))
	}
	if len(cell) > 0 && !bytes.ContainsAny(cell, ",;\"\t\r\n") {
		return append(dst, cell...)
	}
	dst = append(append(dst, '"'), bytes.ReplaceAll(cell, []byte(`"`), []byte(`""`))...)
	return append(dst, '"')
}

func isFormula(cell []byte) bool {
	cell = bytes.TrimLeft(cell, " ")
	if len(cell) == 0 {
		return false
	}
	if cell[0] == '+' || cell[0] == '-' {
		// A signed number calls nothing.
		return len(bytes.Trim(cell[1:], "0123456789.")) > 0
	}
	return bytes.ContainsAny(cell[:1], "=@\t\r\n")
}

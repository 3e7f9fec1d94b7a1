// Package render prints batches as JSON Lines, CSV or a table for people.
package render

import (
	"bufio"
	"io"
	"os"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/term"

	"github.com/silt/silt/internal/base/fault"
)

type format interface {
	write(out *bufio.Writer, batch arrow.RecordBatch) error
	// end writes what was held back.
	end(out *bufio.Writer) error
}

// Writer prints batches that have the schema it was made for.
type Writer struct {
	out    *bufio.Writer
	format format
}

// New makes a writer for the format jsonl, csv, raw or table.
func New(w io.Writer, format string, schema *arrow.Schema) (*Writer, error) {
	out := &Writer{out: bufio.NewWriterSize(w, 64<<10)}
	file, isFile := w.(*os.File)
	onTerminal := isFile && term.IsTerminal(int(file.Fd()))
	switch format {
	case "jsonl":
		out.format = newJSONLines(schema)
	case "csv":
		out.format = newCSV(schema, onTerminal)
	case "raw":
		if schema.NumFields() != 1 || !arrow.IsBinaryLike(schema.Field(0).Type.ID()) {
			return nil, fault.Configf("the format raw prints one column of text or binary; choose it with --columns, or in the query")
		}
		out.format = rawLines{onTerminal}
	case "table":
		out.format = newTable(schema)
	default:
		return nil, fault.Configf("the format %q is not known; use table, jsonl, csv or raw", format)
	}
	return out, nil
}

// Write prints the rows of a batch, or holds them until Close.
func (w *Writer) Write(batch arrow.RecordBatch) error { return w.format.write(w.out, batch) }

// Close prints what is still held. It does not close the underlying writer.
func (w *Writer) Close() error {
	if err := w.format.end(w.out); err != nil {
		return err
	}
	return w.out.Flush()
}

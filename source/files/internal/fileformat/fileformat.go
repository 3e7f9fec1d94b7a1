// Package fileformat recognises a file's compression and format, and hands its rows to a normalizer.
package fileformat

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/bmatcuk/doublestar/v4"

	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/dlt/normalize"
)

// File is one input.
type File struct {
	Name string
	Size int64
	Open func(ctx context.Context) (io.ReadCloser, error)
	// At is nil for standard input.
	At io.ReaderAt
	// Table, if set, gives the rows of a table that stands for one file, and has neither Open nor At.
	Table func(ctx context.Context, memory int64) iter.Seq2[arrow.RecordBatch, error]
}

// Options say how files are read.
type Options struct {
	// Format is jsonl, json, csv, tsv, parquet, avro or xlsx. It is detected if it is empty.
	Format string
	// Members, Sheet and Selector are archive_members, sheet and data_selector.
	Members, Sheet, Selector string
	CSV                      normalize.CSVOptions
	// EnterMember is called before the rows of each member of an archive, with the member's name inside it.
	EnterMember func(member string) error
	Memory      budget.Allowance
	// Progress is told of stored bytes as they are read, possibly from another goroutine.
	Progress func(bytes int64)
	// rowGroups, unless it is nil, has the only row groups to read.
	rowGroups []int
	// within is nil unless the file is a member of an archive.
	within *member
}

type format int

const (
	unknown format = iota
	jsonText
	csvText
	tsvText
	parquetFile
	avroFile
	workbook
	// zipFile is an archive or a workbook.
	zipFile
	tarFile
)

var formats = map[string]format{
	"json": jsonText, "jsonl": jsonText, "ndjson": jsonText, "csv": csvText, "tsv": tsvText, "tab": tsvText,
	"parquet": parquetFile, "parq": parquetFile, "pq": parquetFile, "avro": avroFile, "xlsx": workbook,
}

const (
	headBytes    = 4096
	parquetMagic = "PAR1"
)

// Check reports a setting that has no meaning.
func (o Options) Check() error {
	if o.Format != "" && formats[strings.ToLower(o.Format)] == unknown {
		return fault.Configf("file_format: %q is not jsonl, json, csv, tsv, parquet, avro or xlsx", o.Format)
	}
	if !doublestar.ValidatePattern(o.Members) {
		return fault.Configf("archive_members: %q is not a glob; close its brackets", o.Members)
	}
	return o.checkText()
}

// Read loads the rows of f. Like the normalizer's own methods, it may return before they are emitted.
func Read(ctx context.Context, n *normalize.Normalizer, f File, o Options) error {
	if err := o.Check(); err != nil {
		return err
	}
	if o.Progress == nil {
		o.Progress = func(int64) {}
	}
	if f.Table != nil {
		return readTable(ctx, n, f, o)
	}
	named := formatByName(f.Name)
	if chosen := o.format(); f.At != nil && (chosen == parquetFile || chosen == unknown && named == parquetFile) && startsAsParquet(f) {
		o.remarkOnUnused(n, parquetFile)
		return readParquet(ctx, n, f, o, 0)
	}
	stored, err := f.Open(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = stored.Close() }()
	return readStream(ctx, n, f, stored, o)
}

func (o Options) format() format { return formats[strings.ToLower(o.Format)] }

// content is a file once it has been decompressed.
type content struct {
	// File has no At if it was compressed.
	File
	r      io.Reader
	source *countingReader
}

func readStream(ctx context.Context, n *normalize.Normalizer, f File, stored io.Reader, o Options) error {
	source := &countingReader{r: stored, progress: o.Progress}
	r, compressed, stop, err := decompress(source)
	if err != nil {
		return fmt.Errorf("%s: %w", f.Name, err)
	}
	defer stop()
	if compressed {
		f.At = nil
	}
	if o.within != nil {
		r = o.within.bounded(r)
	}
	head, r, err := peek(r)
	if err != nil {
		return fmt.Errorf("%s: %w", f.Name, err)
	}
	chosen, err := o.choose(head, f.Name)
	if err != nil {
		return fmt.Errorf("%s: %w", f.Name, err)
	}
	if err := readContent(ctx, n, content{f, r, source}, chosen, o); err != nil || o.within == nil {
		return err
	}
	// Nothing may be left reading a member when the archive moves on.
	if _, err := io.Copy(io.Discard, r); err != nil {
		return fmt.Errorf("%s: %w", f.Name, err)
	}
	return nil
}

func readContent(ctx context.Context, n *normalize.Normalizer, c content, chosen format, o Options) error {
	switch chosen {
	case zipFile:
		return c.atRandom(ctx, func(f File, reported int64) error { return readZip(ctx, n, f, o, reported) })
	case tarFile:
		return readTar(ctx, n, c, o)
	}
	if err := o.enter(n, chosen); err != nil {
		return err
	}
	switch chosen {
	case jsonText:
		return readJSON(ctx, n, c.Name, c.r, o)
	case parquetFile:
		return c.atRandom(ctx, func(f File, reported int64) error { return readParquet(ctx, n, f, o, reported) })
	case avroFile:
		return readAvro(ctx, n, c, o)
	}
	if o.CSV.Tabs = chosen == tsvText; o.format() == tsvText && o.CSV.Delimiter == "" {
		o.CSV.Delimiter = "\t"
	}
	return n.ReadCSV(ctx, c.Name, c.r, o.CSV)
}

// enter comes before the rows of a file whose format is known.
func (o Options) enter(n *normalize.Normalizer, chosen format) error {
	if o.remarkOnUnused(n, chosen); o.within == nil {
		return nil
	}
	return o.within.enter(chosen, o)
}

func (o Options) remarkOnUnused(n *normalize.Normalizer, chosen format) {
	if o.Sheet != "" && chosen != workbook {
		n.Remark("sheet was not used for input that is no workbook")
	}
	if o.Members != "" && o.within == nil {
		n.Remark("archive_members was not used for input that is no archive")
	}
	if o.Selector != "" && chosen != jsonText {
		n.Remark("data_selector was not used for input that is not JSON")
	}
}

// rowLimit is as for text.
func (o Options) rowLimit() int64 {
	const least, most = 16 << 20, 1 << 30
	return min(max(o.Memory.For(budget.LongestRow).Alone(), least), most)
}

// peek returns the first bytes of r, and a reader for all of it.
func peek(r io.Reader) ([]byte, io.Reader, error) {
	buffered := bufio.NewReaderSize(r, headBytes)
	head, err := buffered.Peek(headBytes)
	if errors.Is(err, io.EOF) {
		return head, bytes.NewReader(head), nil
	}
	return head, buffered, err
}

// countingReader reports progress, and remembers a failure of the store, which is no fault of the data.
type countingReader struct {
	r        io.Reader
	progress func(int64)
	total    atomic.Int64
	failure  error
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.r.Read(p)
	if n > 0 {
		c.total.Add(int64(n))
		c.progress(int64(n))
	}
	if err != nil && err != io.EOF {
		c.failure = err
	}
	return n, err
}

// Package fileformat recognises a file's compression and format, and hands its rows to a normalizer.
package fileformat

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/format/charset"
)

// File is one input.
type File struct {
	Name string
	Size int64
	Open func(ctx context.Context) (io.ReadCloser, error)
	// At is nil for standard input.
	At io.ReaderAt
}

// Options say how files are read.
type Options struct {
	// Format is jsonl, json, csv, tsv or parquet. It is detected if it is empty.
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
}

type format int

const (
	unknown format = iota
	jsonText
	csvText
	tsvText
	parquetFile
)

var formats = map[string]format{
	"json": jsonText, "jsonl": jsonText, "ndjson": jsonText, "csv": csvText, "tsv": tsvText, "tab": tsvText,
	"parquet": parquetFile, "parq": parquetFile, "pq": parquetFile,
}

const (
	headBytes    = 4096
	parquetMagic = "PAR1"
)

// Check reports a setting that has no meaning.
func (o Options) Check() error {
	if o.Format != "" && formats[strings.ToLower(o.Format)] == unknown {
		return fault.Configf("file_format: %q is not jsonl, json, csv, tsv or parquet", o.Format)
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
	chosen := formats[strings.ToLower(o.Format)]
	named := formatByName(f.Name)
	if f.At != nil && (chosen == parquetFile || chosen == unknown && named == parquetFile) && startsAsParquet(f) {
		return readParquet(ctx, n, f, o, 0)
	}
	stored, err := f.Open(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = stored.Close() }()
	source := &countingReader{r: stored, progress: o.Progress}
	r, compressed, stop, err := decompress(source)
	if err != nil {
		return fmt.Errorf("%s: %w", f.Name, err)
	}
	defer stop()
	head, r, err := peek(r)
	if err != nil {
		return fmt.Errorf("%s: %w", f.Name, err)
	}
	if chosen == unknown {
		if chosen, err = detect(head, named); err != nil {
			return fmt.Errorf("%s: %w", f.Name, err)
		}
	} else if chosen == tsvText && o.CSV.Delimiter == "" {
		o.CSV.Delimiter = "\t"
	}
	switch {
	case chosen == jsonText:
		return readJSON(ctx, n, f.Name, r, o)
	case chosen != parquetFile:
		o.CSV.Tabs = chosen == tsvText
		return n.ReadCSV(ctx, f.Name, r, o.CSV)
	case f.At != nil && !compressed:
		return readParquet(ctx, n, f, o, source.total)
	}
	return spoolParquet(ctx, n, f.Name, r, o)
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

func formatByName(name string) format {
	for name = strings.ToLower(name); ; {
		switch ext := path.Ext(name); ext {
		case ".gz", ".gzip", ".zst", ".zstd":
			name = strings.TrimSuffix(name, ext)
		default:
			return formats[strings.TrimPrefix(ext, ".")]
		}
	}
}

// foreign lists formats that would otherwise be misread as text.
var foreign = []struct{ magic, advice string }{
	{"PK\x03\x04", "a ZIP archive or a spreadsheet; unpack it, or save it as CSV"},
	{"\xd0\xcf\x11\xe0", "an Excel workbook; save it as CSV"},
	{"BZh91AY", "compressed with bzip2; use gzip or zstd"},
	{"\xfd7zXZ", "compressed with xz; use gzip or zstd"},
	{"\x04\x22\x4d\x18", "compressed with LZ4; use gzip or zstd"},
	{"\x1f\x8b", "compressed twice; unpack it once"},
	{"Obj\x01", "Avro; convert it to Parquet"},
	{"ARROW1", "Arrow IPC; convert it to Parquet"},
	{"%PDF-", "a PDF"},
	{"<?xml", "XML; convert it to JSON"},
	{"<!DOCTYPE", "a web page"},
	{"<!doctype", "a web page"},
	{"<html", "a web page"},
}

func detect(head []byte, named format) (format, error) {
	for _, f := range foreign {
		if bytes.HasPrefix(head, []byte(f.magic)) {
			return unknown, fault.Dataf("silt reads JSON, CSV and Parquet, and this file is %s", f.advice)
		}
	}
	// A Parquet file goes on with a page header or a footer, not with the rest of a column's name.
	if named == parquetFile || bytes.HasPrefix(head, []byte(parquetMagic)) && bytes.ContainsAny(head, "\x00\x15") {
		return parquetFile, nil
	}
	text := head
	if r, _, err := charset.Unicode(bytes.NewReader(head)); err == nil {
		text, _ = io.ReadAll(r) // The head may end inside a character.
	}
	first := jsonscan.Space(text, 0)
	opener, next := jsonscan.At(text, first), jsonscan.At(text, jsonscan.Space(text, first+1))
	switch {
	case opener == '{' && next == '"', opener == '[' && next == '{':
		return jsonText, nil
	case named != unknown:
		return named, nil
	case opener == '{', opener == '[' && (next == ']' || next == 0), opener == 0 && first > 0:
		return jsonText, nil
	}
	return csvText, nil
}

// countingReader reports progress, and remembers a failure of the store, which is no fault of the data.
type countingReader struct {
	r        io.Reader
	progress func(int64)
	total    int64
	failure  error
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.r.Read(p)
	if n > 0 {
		c.total += int64(n)
		c.progress(int64(n))
	}
	if err != nil && err != io.EOF {
		c.failure = err
	}
	return n, err
}

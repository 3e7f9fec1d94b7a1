// Package parquetread decodes Parquet files into Arrow batches, in parallel and in bounded memory.
package parquetread

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/silt/silt/internal/base/fault"
)

// File is an open Parquet file. It is safe for concurrent use and needs no closing.
type File struct {
	name   string
	size   int64
	source *watchedReader
	footer *metadata.FileMetaData
	fields []pqarrow.SchemaField
	schema *arrow.Schema
	// int96 marks the leaves that are decoded as raw bytes and then turned into timestamps.
	int96 map[int]bool
	// intervals marks the leaves that are turned into text.
	intervals map[int]bool
	// variants marks the leaves that are the metadata of a variant.
	variants map[int]bool
	// durations has the units of the leaves that are durations.
	durations map[int]arrow.TimeUnit
	calendar  calendar
	rowLimit  int64
}

// Open reads the footer of a file. The name is for error messages.
// Unless rowLimit is 0, a row that decodes to more bytes than that is an error.
func Open(r io.ReaderAt, size int64, name string, rowLimit int64) (*File, error) {
	f := &File{name: name, size: size, rowLimit: rowLimit, source: &watchedReader{r: r}}
	if err := f.guard(f.readFooter); err != nil {
		return nil, err
	}
	return f, nil
}

func (f *File) readFooter() (err error) {
	if f.footer, err = f.parseFooter(); err != nil {
		return err
	}
	arrowSchema := f.footer.KeyValueMetadata().FindValue(arrowSchemaKey)
	sparkSchema := f.footer.KeyValueMetadata().FindValue(sparkSchemaKey)
	f.findVariants()
	f.calendar = calendarOf(f.footer.KeyValueMetadata())
	if f.simplifyFooter() {
		data, err := f.footer.Serialize(context.Background())
		if err != nil {
			return err
		}
		if f.footer, err = f.decodeFooter(data); err != nil {
			return err
		}
	}
	f.footer.WriterVersion() // set on first use, which must not be concurrent
	var rows int64
	for _, g := range f.footer.RowGroups {
		rows += g.NumRows
		if g.NumRows < 0 || len(g.Columns) != f.footer.NumColumns() {
			return errors.New("its footer describes an impossible row group")
		}
	}
	if f.footer.NumRows > rows {
		return fmt.Errorf("its footer counts %d rows, and its row groups hold %d", f.footer.NumRows, rows)
	}
	decoder, err := f.decoder(f.source, parquet.DefaultBufSize)
	if err != nil {
		return err
	}
	f.fields = decoder.Manifest.Fields
	f.findSparkVariants(sparkSchema)
	f.durations = findDurations(arrowSchema, f.fields)
	fields := make([]arrow.Field, len(f.fields))
	for i := range fields {
		fields[i] = f.presentField(&f.fields[i])
		if len(f.variants) > 0 {
			fields[i].Type = f.withVariants(&f.fields[i], fields[i].Type)
		}
	}
	f.schema = arrow.NewSchema(fields, nil)
	return nil
}

// simplifyFooter edits away what arrow-go would trip over, and reports whether the schema changed.
func (f *File) simplifyFooter() (changed bool) {
	// A stored Arrow schema brings dictionary, view and extension types that say nothing about the values.
	f.footer.FileMetaData.KeyValueMetadata = nil
	// arrow-go reads INT96 as nanoseconds, which end in 2262. Twelve fixed bytes are encoded the same way.
	const fixedLenByteArray = 7
	width := int32(int96Width)
	f.int96, f.intervals = map[int]bool{}, map[int]bool{}
	for leaf := range f.footer.NumColumns() {
		if c := f.footer.Schema.Column(leaf); c.ConvertedType() == schema.ConvertedTypes.Interval && c.TypeLength() == intervalWidth {
			f.intervals[leaf] = true
		}
		if f.footer.Schema.Column(leaf).PhysicalType() == parquet.Types.Int96 {
			f.int96[leaf] = true
			for _, g := range f.footer.RowGroups {
				g.Columns[leaf].MetaData.Type = fixedLenByteArray
			}
		}
	}
	for _, e := range f.footer.FileMetaData.Schema {
		switch {
		case e.Type != nil && parquet.Type(*e.Type) == parquet.Types.Int96:
			*e.Type, e.TypeLength, e.LogicalType, e.ConvertedType = fixedLenByteArray, &width, nil, nil
			changed = true
		case e.LogicalType != nil && e.LogicalType.IsSetVARIANT():
			e.LogicalType, changed = nil, true
		case e.LogicalType != nil && (e.LogicalType.IsSetJSON() || e.LogicalType.IsSetENUM()), isTextType(e.ConvertedType):
			// arrow-go reads these as binary. The converted type 0 is UTF8.
			e.LogicalType, e.ConvertedType, changed = nil, zeroLike(e.ConvertedType), true
		}
	}
	return f.modernizeLists() || changed
}

// These two are generic because arrow-go does not let the footer's types be named.

func isTextType[T ~int64](converted *T) bool {
	const enum, json = 4, 19
	return converted != nil && (*converted == enum || *converted == json)
}

func zeroLike[T ~int64](*T) *T { return new(T) }

func (f *File) decoder(source io.ReaderAt, buffer int64) (*pqarrow.FileReader, error) {
	props := parquet.NewReaderProperties(memory.DefaultAllocator)
	props.BufferedStreamEnabled, props.BufferSize = true, buffer
	props.MaxCompressedPageSize, props.MaxUncompressedPageSize = f.size, f.pageLimit()
	reader, err := file.NewParquetReader(io.NewSectionReader(source, 0, f.size),
		file.WithMetadata(f.footer), file.WithReadProps(props))
	if err != nil {
		return nil, err
	}
	return pqarrow.NewFileReader(reader, pqarrow.ArrowReadProperties{PreAllocBinaryData: true}, memory.DefaultAllocator)
}

// Schema describes the top-level columns. Each field's metadata has its PARQUET:field_id, or -1.
// INT96 columns are timestamps of microseconds in UTC, intervals are text, and variants are whole.
// Dates and timestamps are read in the proleptic Gregorian calendar, whichever Spark wrote.
func (f *File) Schema() *arrow.Schema { return f.schema }

// NumRowGroups counts the row groups.
func (f *File) NumRowGroups() int { return len(f.footer.RowGroups) }

// GroupRows counts the rows of one row group.
func (f *File) GroupRows(group int) int64 { return f.footer.RowGroups[group].NumRows }

// NumRows counts the rows of the file.
func (f *File) NumRows() (rows int64) {
	for _, g := range f.footer.RowGroups {
		rows += g.NumRows
	}
	return rows
}

// guard runs library code, which panics on some damaged files, and names the file in any failure.
func (f *File) guard(run func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%v", p)
		}
		if err == nil {
			return
		}
		if cause := f.source.failure.Load(); cause != nil {
			err = fmt.Errorf("read %s: %w", f.name, *cause)
		} else if _, unknown := errors.AsType[*zoneError](err); unknown {
			err = fmt.Errorf("read %s: %w", f.name, err)
		} else if isPageTooLarge(err) {
			err = f.tooLarge("a page", f.pageLimit())
		} else {
			err = fault.Dataf("%s is damaged or is not a Parquet file: %v", f.name, err)
		}
	}()
	return run()
}

// watchedReader remembers a failure of the store, which the library would pass off as bad data.
type watchedReader struct {
	r       io.ReaderAt
	failure atomic.Pointer[error]
}

func (w *watchedReader) ReadAt(p []byte, offset int64) (int, error) {
	n, err := w.r.ReadAt(p, offset)
	if err != nil && err != io.EOF {
		w.failure.CompareAndSwap(nil, &err)
	}
	return n, err
}

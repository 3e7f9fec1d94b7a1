package fileformat

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/format/csvscan"
	"github.com/silt/silt/internal/format/parquetread"
)

// Ranged is a file that can be read from any offset.
type Ranged struct {
	File
	// OpenAt reads length bytes from offset.
	OpenAt func(ctx context.Context, offset, length int64) (io.ReadCloser, error)
}

const byteOrderMark = "\xef\xbb\xbf"

// Cutter returns a function that gives the best place to cut the file near an offset, or nil if it cannot be cut.
// Any offsets make correct ranges: a row, or a row group, belongs to just one of them.
func (f Ranged) Cutter(ctx context.Context, o Options) (func(offset int64) int64, error) {
	anywhere := func(offset int64) int64 { return offset }
	chosen, _, err := f.rangeFormat(ctx, o)
	switch chosen {
	case unknown:
		return nil, err
	case jsonText:
		// One huge value, or objects without line breaks, would be searched to the end by every task.
		const search = 16 << 20
		limit := min(search, f.Size)
		if end, err := f.jsonBoundary(ctx, 1, limit); err != nil || end == limit {
			return nil, err
		}
	case parquetFile:
		file, err := parquetread.Open(f.At, f.Size, f.Name, 0)
		if err != nil {
			return nil, err
		}
		starts := append(groupStarts(file, f.Size), f.Size)
		return func(offset int64) int64 {
			i, _ := slices.BinarySearch(starts, min(offset, f.Size))
			if i > 0 && offset-starts[i-1] < starts[i]-offset {
				i--
			}
			return starts[i]
		}, nil
	}
	return anywhere, nil
}

// groupStarts places each row group in the file by the share of the rows that come before it.
func groupStarts(file *parquetread.File, size int64) []int64 {
	starts := make([]int64, file.NumRowGroups())
	before, all := int64(0), max(file.NumRows(), 1)
	for i := range starts {
		starts[i] = min(int64(float64(size)*float64(before)/float64(all)), size-1)
		before += file.GroupRows(i)
	}
	return starts
}

// ReadRange is Read for the rows that belong to the bytes from one offset up to another.
func (f Ranged) ReadRange(ctx context.Context, n *normalize.Normalizer, from, to int64, o Options) error {
	chosen, head, err := f.rangeFormat(ctx, o)
	switch chosen {
	case unknown:
		if err == nil {
			err = fault.Configf("%s can no longer be read in parts; give all steps the same settings, or plan again", f.Name)
		}
		return err
	case parquetFile:
		file, err := parquetread.Open(f.At, f.Size, f.Name, 0)
		if err != nil {
			return err
		}
		o.rowGroups = []int{}
		for group, start := range groupStarts(file, f.Size) {
			if start >= from && start < to {
				o.rowGroups = append(o.rowGroups, group)
			}
		}
		defer o.Progress(to - from)
		return readParquet(ctx, n, f.File, o, f.Size)
	}
	body := io.NopCloser(strings.NewReader(""))
	defer func() { _ = body.Close() }()
	var end int64
	open := func(boundary func(offset int64) (int64, error)) (string, io.Reader, error) {
		start, err := boundary(from)
		if err != nil {
			return "", nil, err
		}
		end, err = boundary(to)
		if err == nil && end > start {
			var opened io.ReadCloser
			if opened, err = f.OpenAt(ctx, start, end-start); err == nil {
				body = opened
			}
		}
		// Lines are counted from there.
		return fmt.Sprintf("%s, from byte %d", f.Name, start), &countingReader{r: body, progress: o.Progress}, err
	}
	if chosen == jsonText {
		name, rows, err := open(func(offset int64) (int64, error) { return f.jsonBoundary(ctx, offset, f.Size) })
		if err != nil {
			return err
		}
		return n.ReadJSON(ctx, name, rows)
	}
	if o.CSV.Tabs = chosen == tsvText; o.CSV.Tabs && o.Format != "" && o.CSV.Delimiter == "" {
		o.CSV.Delimiter = "\t"
	}
	var mark int64
	if bytes.HasPrefix(head, []byte(byteOrderMark)) {
		mark, o.CSV.Encoding = int64(len(byteOrderMark)), "utf-8"
	}
	whole, err := f.Open(ctx)
	if err != nil {
		return err
	}
	closeWhole := func() { _ = whole.Close() }
	defer func() { closeWhole() }()
	return n.ReadCSVPart(ctx, f.Name, whole, func(d csvscan.Dialect, lineEnds int) (string, io.Reader, bool, error) {
		closeWhole()
		closeWhole = func() {}
		first, err := f.afterLineEnds(ctx, mark, lineEnds)
		if err != nil {
			return "", nil, false, err
		}
		name, rows, err := open(func(offset int64) (int64, error) { return f.csvBoundary(ctx, first, offset, d) })
		return name, rows, end == f.Size, err
	}, o.CSV)
}

// scan shows visit the bytes from one offset up to another, in blocks, until it returns how many of a block it wanted.
// It returns the offset after those, or else to.
func (f Ranged) scan(ctx context.Context, from, to int64, visit func(block []byte, at int64) (taken int, done bool)) (int64, error) {
	if from >= to {
		return to, nil
	}
	r, err := f.OpenAt(ctx, from, to-from)
	if err != nil {
		return 0, err
	}
	defer func() { _ = r.Close() }()
	for buffered := bufio.NewReaderSize(r, 64<<10); from < to; {
		if _, err := buffered.Peek(1); err == io.EOF {
			return 0, fault.Dataf("%s changed while it was read; load it when it is complete", f.Name)
		} else if err != nil {
			return 0, fmt.Errorf("read %s: %w", f.Name, err)
		}
		block, _ := buffered.Peek(buffered.Buffered())
		if taken, done := visit(block, from); done || ctx.Err() != nil {
			return from + int64(taken), ctx.Err()
		}
		n, _ := buffered.Discard(len(block))
		from += int64(n)
	}
	return to, nil
}

func (f Ranged) afterLineEnds(ctx context.Context, from int64, count int) (int64, error) {
	if count == 0 {
		return from, nil
	}
	return f.scan(ctx, from, f.Size, func(block []byte, _ int64) (int, bool) {
		for i, c := range block {
			if c == '\n' || c == '\r' {
				if count--; count == 0 {
					return i + 1, true
				}
			}
		}
		return 0, false
	})
}

// jsonBoundary finds the first '{' that follows, on a later line, a '}' at or after offset. A string holds no
// raw line break, and inside an object or array a comma would stand between them, so a row starts there.
func (f Ranged) jsonBoundary(ctx context.Context, offset, limit int64) (int64, error) {
	if offset == 0 {
		return 0, nil
	}
	closed, broken := false, false
	return f.scan(ctx, offset, limit, func(block []byte, _ int64) (int, bool) {
		for i, c := range block {
			switch {
			case c == '{' && broken:
				return i, true
			case c == '\n':
				broken = closed
			case c != ' ' && c != '\t' && c != '\r':
				closed, broken = c == '}', false
			}
		}
		return 0, false
	})
}

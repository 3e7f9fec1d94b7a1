package staging

import (
	"context"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/delta/scan"
	"github.com/silt/silt/txlog"
)

// rowRange is the root rows of a load from one number to below another.
type rowRange struct{ from, to int64 }

// Slice returns a reader of the rows from one number to below another or, in a child table, of their children.
// Its root rows count from 0. It needs Sliceable.
func (s *Reader) Slice(from, to int64) *Reader {
	slice := *s
	if slice.only = (&rowRange{from, to}); s.staged != nil {
		slice.staged = s.staged.Slice(from, to)
	}
	return &slice
}

// Sliceable reports that the rows lie in files, each of which tells how many it has.
func (s *Reader) Sliceable() bool {
	var all int64
	for _, f := range s.Files {
		rows, _ := scan.Rows(txlog.File{Stats: f.Stats})
		all += rows
	}
	return all == s.Rows && (s.Present == nil || s.Present.Sliceable())
}

// readSlice is Read for a slice of a table that is no child.
func (s *Reader) readSlice(ctx context.Context, names []string, yield func(arrow.RecordBatch, error) bool) {
	var start int64
	for _, file := range LogFiles(s.Files, 0) {
		rows, _ := scan.Rows(file)
		from, to := s.only.from-start, s.only.to-start
		if start += rows; from >= rows || to <= 0 {
			continue
		}
		wanted := scan.FileOptions{Columns: names, RowGroup: func(first, rows int64, _ scan.Bounds) bool { return first < to && first+rows > from }}
		for b, err := range s.reader.ReadFile(ctx, file, wanted) {
			if err != nil {
				yield(nil, err)
				return
			}
			if b.First >= to {
				break
			}
			lo, hi := max(from-b.First, 0), min(to-b.First, b.NumRows())
			if lo < hi && !yield(columns.Select(b.RecordBatch, columns.Sequence(int(hi))[lo:]), nil) {
				return
			}
		}
	}
}

// readChildren is Read for a slice of a child table.
func (s *Reader) readChildren(ctx context.Context, names []string, yield func(arrow.RecordBatch, error) bool) {
	asked := slices.Contains(names, RootRowColumn)
	if !asked {
		names = append(slices.Clip(names), RootRowColumn)
	}
	// The files of one task share an offset, and their roots end where a later task's begin.
	first := int64(math.MinInt64)
	for _, f := range s.Files {
		if f.RootOffset <= s.only.from {
			first = f.RootOffset
		}
	}
	for i, file := range LogFiles(s.Files, 0) {
		offset := s.Files[i].RootOffset
		if offset < first || offset >= s.only.to {
			continue
		}
		wanted := scan.FileOptions{Columns: names, RowGroup: func(_, _ int64, b scan.Bounds) bool {
			lo, hi := b.Range(RootRowColumn)
			return (lo == nil || columns.Int(lo, 0)+offset < s.only.to) && (hi == nil || columns.Int(hi, 0)+offset >= s.only.from)
		}}
		for b, err := range s.reader.ReadFile(ctx, file, wanted) {
			if err != nil {
				yield(nil, err)
				return
			}
			rows := offsetRoots(b.RecordBatch, offset-s.only.from)
			roots := columns.Values[int64](columns.Named(rows, RootRowColumn))
			inside := slices.DeleteFunc(columns.Sequence(len(roots)), func(row int32) bool { return roots[row] < 0 || roots[row] >= s.only.to-s.only.from })
			if !asked {
				rows = columns.Without(rows, RootRowColumn)
			}
			if len(inside) > 0 && !yield(columns.Select(rows, inside), nil) {
				return
			}
		}
	}
}

// Bounds returns what the statistics of each file say of its columns. They say nothing once the columns have been renamed.
func (s *Reader) Bounds() []scan.Bounds {
	var bounds []scan.Bounds
	for _, f := range LogFiles(s.Files, 0) {
		if s.staged != nil {
			f.Stats = ""
		}
		bounds = append(bounds, s.reader.Bounds(f))
	}
	return bounds
}

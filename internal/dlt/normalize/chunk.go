package normalize

import (
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/batch/columns"
)

// Chunk is a run of consecutive root rows, with all of their child rows.
// A batch may lack columns that are null throughout it, and later batches may bring new ones.
// A column's type starts as the table's or the first rows', and may become wider in later chunks, as may the units of durations become finer.
type Chunk struct {
	// Root is nil if there are only rejects.
	Root arrow.RecordBatch
	// Children lists parents before their own children.
	Children []Child
	Rejects  []Reject
	// RejectedKeys has the columns of Options.RejectedKey, for the rejects that are Keyed.
	RejectedKeys []arrow.RecordBatch

	// origin is set if bad rows are rejected.
	origin  *origin
	widened []widening
}

// Child holds a Chunk's rows for one child table.
type Child struct {
	Table, Parent string
	Rows          arrow.RecordBatch
	// RootRow gives, for each row, the index in Chunk.Root of the row that it came from.
	RootRow []int32
}

// origin leads from a chunk's root rows back to the input, for as long as the chunk is being emitted.
type origin struct {
	opts   *Options
	reject func(row int32, problem error) Reject
	// rows has the input's row for each of the chunk's. It is nil if they are the same.
	rows []int32
}

func (o *origin) of(row int32) int32 {
	if o.rows == nil {
		return row
	}
	return o.rows[row]
}

// Select returns the given root rows, which rise, with their children.
func (c Chunk) Select(rows []int32) Chunk {
	if int64(len(rows)) == c.Root.NumRows() {
		return c
	}
	// moved holds each kept row's new index plus one.
	moved := make([]int32, c.Root.NumRows())
	for to, from := range rows {
		moved[from] = int32(to) + 1
	}
	kept := Chunk{Root: columns.TakeBatch(c.Root, rows), Rejects: c.Rejects, RejectedKeys: c.RejectedKeys}
	for _, child := range c.Children {
		var childRows, roots []int32
		for row, root := range child.RootRow {
			if moved[root] > 0 {
				childRows, roots = append(childRows, int32(row)), append(roots, moved[root]-1)
			}
		}
		if len(childRows) > 0 {
			child.Rows, child.RootRow = columns.TakeBatch(child.Rows, childRows), roots
			kept.Children = append(kept.Children, child)
		}
	}
	if c.origin != nil {
		kept.origin = &origin{c.origin.opts, c.origin.reject, make([]int32, len(rows))}
		for to, from := range rows {
			kept.origin.rows[to] = c.origin.of(from)
		}
	}
	return kept
}

// Problems says, by root row, why rows are bad.
type Problems map[int32]error

func (p Problems) rows() []int32 { return slices.Sorted(maps.Keys(p)) }

// Reject moves root rows to the rejects. It needs Options.Reject, and may be called only while the chunk is emitted.
func (c Chunk) Reject(problems Problems) Chunk {
	if len(problems) == 0 {
		return c
	}
	bad := problems.rows()
	rejects := make([]Reject, len(bad))
	for i, row := range bad {
		rejects[i] = c.origin.reject(c.origin.of(row), problems[row])
	}
	c.addRejects(rejects, c.origin.opts.rejectedKeys(bad, rejects, func(name string) arrow.Array { return columns.Named(c.Root, name) }))
	return c.Select(slices.DeleteFunc(columns.Sequence(int(c.Root.NumRows())), func(row int32) bool { return problems[row] != nil }))
}

func (c *Chunk) addRejects(rejects []Reject, keys arrow.RecordBatch) {
	c.Rejects = append(c.Rejects, rejects...)
	if keys != nil && keys.NumRows() > 0 {
		c.RejectedKeys = append(c.RejectedKeys, keys)
	}
}

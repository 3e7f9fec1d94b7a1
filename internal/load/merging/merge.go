// Package merging finds the rows of a family that a merge replaces, and writes the files that carry that out.
package merging

import (
	"context"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/load/plan"
	"github.com/silt/silt/internal/sql/expr"
	"github.com/silt/silt/merge"
	"github.com/silt/silt/txlog"
)

// Merge decides and writes the tables of one plan.
type Merge struct {
	*plan.Plan
	// Tables are the plan's, in its order, without the rejects.
	Tables []*Table
	// rootMatch is nil until Match has matched the root by its keys.
	rootMatch verdict
	// where is nil unless the record has one.
	where *expr.Expr
}

// Table is one table of a merge.
type Table struct {
	*plan.Table
	parent *Table
	// Live is the files that may hold a match.
	Live     []txlog.File
	Decision Decision
	// Marks is nil unless rows that leave their file stay in the table.
	Marks *Marks
	// update is nil unless they stay with the values that it gives them.
	update func(arrow.RecordBatch) (arrow.RecordBatch, error)
}

// Decision says which rows leave a table and which arrive. A match by keys, an export and an undo each make one.
type Decision interface {
	// Hits returns the rows that leave Live[file], and whether there are any.
	Hits(file int) (merge.Hits, bool)
	// Arrivals calls visit with the rows that are added, in order.
	Arrivals(ctx context.Context, visit func(Arrival) error) error
}

// verdict is a merge.Decision, or the part of one that a task needs.
type verdict interface {
	Fate(row int64) merge.Fate
	Hits(file int) (merge.Hits, bool)
	Counts() (inserts, updates int64)
	Repeats() int64
}

// Arrival is rows that a merge adds to a table.
type Arrival struct {
	arrow.RecordBatch
	// Updates lists those that take another row's place, and Deletes counts those of them that mark it as deleted.
	Updates []int32
	Deletes int64
}

// Marks are the columns in which scd2 and exports record what became of a row.
type Marks struct {
	Columns *arrow.Schema
	// Arriving and Leaving fill them in. table is the table's schema.
	Arriving, Leaving func(b arrow.RecordBatch, table *arrow.Schema) arrow.RecordBatch
}

// New returns a merge that has matched nothing yet.
func New(from *plan.Plan) *Merge {
	m := &Merge{Plan: from}
	byPlan := map[*plan.Table]*Table{}
	for _, planned := range from.Tables {
		if planned.Staged.Rejects {
			continue
		}
		t := &Table{Table: planned, parent: byPlan[planned.Parent]}
		t.Decision = keyDecision{merge: m, table: t}
		if m.scd2() && t.Member == m.Root {
			t.Marks = m.validity()
		}
		byPlan[planned] = t
		m.Tables = append(m.Tables, t)
	}
	return m
}

// Stamp sets one of the table's columns to a time.
func Stamp(b arrow.RecordBatch, table *arrow.Schema, name string, at time.Time) arrow.RecordBatch {
	field := table.Field(columns.Index(table, name))
	t := field.Type
	if t.ID() != arrow.TIMESTAMP {
		t = cast.TimestampType
	}
	return columns.With(b, field, columns.Repeat(columns.Of(t, []int64{at.UnixMicro()}), int(b.NumRows())))
}

// withHits is a Decision with other rows that leave.
type withHits struct {
	Decision
	hits map[int]merge.Hits
}

func (d withHits) set(file int, h merge.Hits) {
	if !h.Updated.IsEmpty() || !h.Deleted.IsEmpty() {
		d.hits[file] = h
	}
}

func (d withHits) Hits(file int) (merge.Hits, bool) {
	h, ok := d.hits[file]
	return h, ok
}

package normalize

import "fmt"

// cause is why the contract discards something: for its column, or without one for its table.
type cause struct {
	column *column
	misfit bool
}

func (c cause) String() string {
	switch {
	case c.column == nil:
		return "its table is new"
	case c.misfit:
		return fmt.Sprintf("the value of %q has another type", c.column.name)
	}
	return fmt.Sprintf("the column %q is new", c.column.name)
}

// discarded is the first cell of a chunk that the contract has left out.
type discarded struct {
	set  *rowSet
	cell cell
	why  cause
}

func (b *typedBatch) noteDiscard(row int, why cause) {
	if b.report.FirstDiscard != "" && row >= b.firstDiscard {
		return
	}
	if b.firstDiscard = row; b.shaped != nil && b.shaped.rows != nil {
		row = int(b.shaped.rows[row])
	}
	place := fmt.Sprintf("%s: row %d", b.name, b.before+int64(row)+1)
	if b.offsets != nil {
		place = RecordName(b.log, b.offsets[row])
	}
	b.report.FirstDiscard = place + ": " + why.String()
}

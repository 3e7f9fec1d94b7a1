package normalize

import (
	"bytes"

	"github.com/apache/arrow-go/v18/arrow"
)

// evidence is what the values of a new column say about its type.
type evidence struct {
	first    class
	firstAt  [2]int64 // the root row in the load, and the row in the tape
	fromCSV  bool
	hasValue bool
	// seen has a bit for each class within the window.
	seen   uint
	blanks bool
}

// settle gives every key of some consecutive tapes a column, and every such column a type.
func (s *schema) settle(tapes []*tape) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.resolveKeys(tapes); err != nil {
		return err
	}
	undecided := map[*column]*evidence{}
	for _, t := range tapes {
		for _, n := range t.used {
			if len(n.cells) == 0 || n.column.typ != nil {
				continue
			}
			if n.typ != nil && undecided[n.column] == nil {
				n.column.typ = n.typ
				continue
			}
			if undecided[n.column] == nil {
				undecided[n.column] = &evidence{}
			}
			undecided[n.column].gather(t, n)
		}
	}
	for c, e := range undecided {
		c.typ, c.late = e.decide(), e.seen == 0 && !e.blanks
		if c.key && e.fromCSV && c.typ == doubleType {
			c.typ = textType // 1.1 and 1.10 are two keys.
		}
	}
	s.settleSpellings(tapes)
	return nil
}

// knowsAll reports that every key of t leads to a column that has a type.
func (s *schema) knowsAll(t *tape) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, n := range t.used {
		c := n.column
		if c == nil {
			c = n.set.table.resolved(n.names())
		}
		if len(n.cells) > 0 && (c == nil || c.typ == nil) {
			return false
		}
	}
	return true
}

func (s *schema) resolveKeys(tapes []*tape) error {
	type arrival struct {
		tape *tape
		node *node
	}
	arrivals := map[*table][]arrival{}
	for _, t := range tapes {
		for _, n := range t.used {
			if n.column == nil && len(n.cells) > 0 {
				arrivals[n.set.table] = append(arrivals[n.set.table], arrival{t, n})
			}
		}
	}
	for table, list := range arrivals {
		keys := make([]names, len(list))
		for i, a := range list {
			keys[i] = a.node.names()
		}
		for i, c := range table.resolve(keys) {
			list[i].node.column = c
		}
		if table.tooWide() {
			last := list[len(list)-1]
			return last.tape.locate(last.node.set, last.node.cells[0], tooManyColumns(table))
		}
	}
	return nil
}

func (e *evidence) gather(t *tape, n *node) {
	r := cellReader{buf: t.buf}
	hasValue := false
	for _, c := range n.cells {
		at := [2]int64{t.firstRow + int64(c.row), int64(c.row)}
		if n.set != t.sets[0] {
			at[0] = t.firstRow + int64(n.set.links[c.row].root)
		}
		if at[0] >= windowRows && hasValue {
			return
		}
		if c.fromCSV() && len(bytes.Trim(c.bytes(t.buf), " \t")) == 0 {
			// A blank field says nothing, unless there is nothing else.
			if at[0] >= windowRows {
				e.offer(classText, at, true)
				return
			}
			e.blanks = true
			continue
		}
		class := r.class(c, true)
		if at[0] < windowRows {
			e.seen |= 1 << class
		}
		e.offer(class, at, c.fromCSV())
		hasValue = true
		if class == classText && c.fromCSV() {
			return
		}
	}
}

func (e *evidence) offer(class class, at [2]int64, fromCSV bool) {
	if !e.hasValue || at[0] < e.firstAt[0] || at[0] == e.firstAt[0] && at[1] < e.firstAt[1] {
		e.first, e.firstAt, e.fromCSV, e.hasValue = class, at, fromCSV, true
	}
}

func (e *evidence) decide() arrow.DataType {
	const numbers = 1<<classBigint | 1<<classDouble
	switch {
	case e.blanks && e.seen == 0:
		return textType
	case e.seen == 1<<classDate|1<<classTimestamp:
		return classes[classTimestamp].typ
	case e.fromCSV && e.seen != numbers && e.seen&^(1<<e.first) != 0:
		// A CSV field has no type of its own, so the column takes one that suits the whole window.
		return textType
	case e.first == classBigint && e.seen&numbers == numbers:
		return doubleType
	}
	return classes[e.first].typ
}

package replica

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/hints"
	"github.com/silt/silt/internal/source/sqlread"
)

// The columns that a log adds. A version is the place of its transaction in the server's log, and a sequence the row's in that.
var logFields = []arrow.Field{
	{Name: normalize.ColumnChangeType, Type: arrow.BinaryTypes.String, Nullable: true},
	{Name: "_commit_version", Type: arrow.PrimitiveTypes.Int64, Nullable: true},
	{Name: "_commit_timestamp", Type: cast.TimestampType, Nullable: true},
	{Name: "_change_sequence", Type: arrow.PrimitiveTypes.Int64, Nullable: true},
	{Name: normalize.ColumnNotSent, Type: arrow.BinaryTypes.String, Nullable: true},
}

// The columns that tell the merge of a replica what a row is.
var markFields = []arrow.Field{
	{Name: hints.DeletedColumn, Type: arrow.FixedWidthTypes.Boolean, Nullable: true},
	{Name: normalize.ColumnUnchanged, Type: arrow.BinaryTypes.String, Nullable: true},
}

// transaction is the one whose changes are coming.
type transaction struct {
	commit, rows int64
	time         time.Time
}

// changes gathers those to one table, for as long as its columns stay the same.
type changes struct {
	rows  *sqlread.TextRows
	names []string
	// sent is the number of the columns, from the first on, that the server sends.
	sent int
	// key has the places of the columns that rows are matched by, if there are any.
	key     []int
	log     bool
	shaping *normalize.Shaping

	// marks has a builder for each of the fields, or nil while it would hold only nulls.
	fields []arrow.Field
	marks  []*cast.Builder
	row    [][]byte
	bytes  int64
}

func newChanges(ctx context.Context, db *session, declared []sqlread.Declaration, sent int, key []string, log bool, h hints.Hints) (*changes, error) {
	rows, err := sqlread.NewTextRows(ctx, db.PgConn, declared, h)
	if err != nil {
		return nil, err
	}
	c := &changes{rows: rows, sent: sent, log: log, shaping: h.Shaping, fields: markFields, row: make([][]byte, len(declared))}
	for i, d := range declared {
		if c.names = append(c.names, d.Name); slices.Contains(key, d.Name) && i < sent {
			c.key = append(c.key, i)
		}
	}
	if log {
		c.fields = logFields
	}
	c.marks = make([]*cast.Builder, len(c.fields))
	return c, nil
}

// apply takes a change of one of the kinds I, U and D.
func (c *changes) apply(kind byte, ch *change, tx *transaction) error {
	if kind != 'D' && len(ch.new.values) != c.sent || ch.oldKind != 0 && len(ch.old.values) != c.sent {
		return errMessage
	}
	keyless := len(c.key) == 0
	if kind != 'I' && keyless && !c.log && ch.oldKind != 'O' {
		return fault.Dataf("a row has changed while the table did not have REPLICA IDENTITY FULL")
	}
	switch kind {
	case 'I':
		return c.put("insert", &ch.new, false, tx)
	case 'D':
		return c.remove(&ch.old, tx)
	}
	if ch.oldKind == 0 {
		return c.put("update_postimage", &ch.new, false, tx)
	}
	ch.new.unchanged = slices.DeleteFunc(ch.new.unchanged, func(i int) bool {
		ch.new.values[i] = ch.old.values[i]
		return ch.old.values[i] != nil
	})
	moved := slices.ContainsFunc(c.key, func(i int) bool { return !bytes.Equal(ch.old.values[i], ch.new.values[i]) })
	if !moved && (!keyless || c.log) {
		return c.put("update_postimage", &ch.new, false, tx)
	}
	if err := c.remove(&ch.old, tx); err != nil {
		return err
	}
	return c.put("insert", &ch.new, true, tx)
}

func (c *changes) remove(old *tuple, tx *transaction) error {
	copy(c.row, old.values)
	if c.log {
		return c.logRow("delete", "", tx)
	}
	if len(c.key) > 0 {
		clear(c.row)
		for _, i := range c.key {
			c.row[i] = old.values[i]
		}
	}
	c.mark(0, cast.BoolValue(true))
	return c.add()
}

// put takes a row's new values. moved says that the row before it has removed its old key.
func (c *changes) put(kind string, row *tuple, moved bool, tx *transaction) error {
	copy(c.row, row.values)
	var left []string
	for _, i := range row.unchanged {
		left = append(left, c.names[i])
	}
	if c.log {
		return c.logRow(kind, strings.Join(left, ","), tx)
	}
	if left == nil {
		return c.add()
	}
	mark, ok := c.shaping.Unchanged(left, c.names, moved)
	if !ok || len(c.key) == 0 || slices.ContainsFunc(row.unchanged, func(i int) bool { return slices.Contains(c.key, i) }) {
		return fault.Dataf("an update has not sent the large value in %q, which a key or the shaping needs; REPLICA IDENTITY FULL has the server send it", left[0])
	}
	if mark != "" {
		c.mark(1, text(mark))
	}
	return c.add()
}

// logTruncate logs that all rows so far are gone.
func (c *changes) logTruncate(tx *transaction) error {
	clear(c.row)
	return c.logRow("truncate", "", tx)
}

func (c *changes) logRow(kind, unchanged string, tx *transaction) error {
	tx.rows++
	c.mark(0, text(kind))
	c.mark(1, cast.Value{Kind: cast.Int, Int: tx.commit})
	c.mark(2, cast.Value{Kind: cast.Timestamp, Int: tx.time.UnixMicro()})
	c.mark(3, cast.Value{Kind: cast.Int, Int: tx.rows})
	if unchanged != "" {
		c.mark(4, text(unchanged))
	}
	return c.add()
}

func text(s string) cast.Value { return cast.Value{Kind: cast.Text, Bytes: []byte(s)} }

// mark sets one of the fields for the next row.
func (c *changes) mark(field int, v cast.Value) {
	if c.marks[field] == nil {
		c.marks[field] = cast.NewBuilder(c.fields[field].Type, 0, 0)
	}
	c.marks[field].PadTo(c.rows.Len())
	c.marks[field].Append(v)
}

func (c *changes) add() error {
	size, err := c.rows.Add(c.row)
	c.bytes += size
	return err
}

// take returns the rows so far.
func (c *changes) take(ctx context.Context) (arrow.RecordBatch, normalize.Misfits, error) {
	b, misfits, err := c.rows.Take(ctx)
	if err != nil {
		return nil, nil, err
	}
	for i, builder := range c.marks {
		if builder == nil && c.log {
			b = columns.With(b, c.fields[i], columns.Nulls(c.fields[i].Type, int(b.NumRows())))
		} else if builder != nil {
			builder.PadTo(int(b.NumRows()))
			b = columns.With(b, c.fields[i], builder.Array())
		}
	}
	clear(c.marks)
	c.bytes = 0
	return b, misfits, nil
}

package sqlread

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/load/cursor"
	"github.com/silt/silt/internal/load/extract"
)

// query is a statement that a load reads.
type query struct {
	sql     string
	columns []*column
	bound   []cast.Value
	// conditions and order go into sql.
	conditions []string
	order      string
}

// selecting starts a query of those columns that have a type.
func selecting(db database, t Table, columns []*column) query {
	q := query{columns: slices.DeleteFunc(slices.Clone(columns), func(c *column) bool { return c.typ == nil })}
	selected := make([]string, len(q.columns))
	for i, c := range q.columns {
		selected[i] = db.selected(c)
	}
	if len(selected) == 0 {
		selected = []string{"NULL"}
	}
	q.sql = "SELECT " + strings.Join(selected, ", ") + " FROM " + t.from(db)
	return q
}

// plan pushes down as much of the cursor as the database can tell exactly. A limit of 0 is none.
func plan(ctx context.Context, run *extract.Request, db database, t Table, keys keyRange, columns []*column, limit int64) (query, error) {
	q := selecting(db, t, columns)
	if run.Cursor != nil {
		c, err := cursorColumn(run, columns)
		if err != nil {
			return q, err
		}
		if c.typ != nil {
			if err := q.follow(db, run.Cursor, c, limit > 0); err != nil {
				return q, err
			}
		}
		if limit > 0 {
			if limit, err = run.Cursor.Limit(ctx, min(limit, 1<<62)); err != nil {
				return q, err
			}
		}
	}
	if err := keys.restrict(&q, db, columns); err != nil {
		return q, err
	}
	q.complete(limit)
	return q, nil
}

// cursorColumn finds the cursor, which the settings name as it is after shaping.
func cursorColumn(run *extract.Request, columns []*column) (*column, error) {
	_, name := run.Cursor.Column()
	if run.Hints.Shaping.Computes(name) {
		return nil, fault.Configf("incremental_key: add_columns makes or masks %q, and the database must find rows by it; "+
			"choose another column, or compute it in a query:SELECT", name)
	}
	return find(columns, "incremental_key", run.Hints.Shaping.Original(name))
}

func (q *query) complete(limit int64) {
	if len(q.conditions) > 0 {
		q.sql += " WHERE " + strings.Join(q.conditions, " AND ")
	}
	if q.sql += q.order; limit > 0 {
		q.sql += " LIMIT " + strconv.FormatInt(limit, 10)
	}
}

func (q *query) follow(db database, tracker *cursor.Tracker, c *column, inOrder bool) error {
	typ := tracker.TypeOr(c.typ)
	key := db.ordered(c, typ)
	if key == "" && inOrder {
		return fault.Configf("sql_limit: the database cannot sort %q as %s; cast it in a query:SELECT, or drop the limit", c.name, cast.TypeName(typ))
	} else if key == "" {
		return nil
	}
	window, err := tracker.Window(typ)
	if err != nil {
		return err
	}
	var bounds []string
	for i, bound := range []arrow.Array{window.From, window.To} {
		if bound != nil && inCalendar(cast.ValueAt(bound, 0)) {
			q.bound = append(q.bound, cast.ValueAt(bound, 0))
			bounds = append(bounds, key+[]string{" >= ", " < "}[i]+db.parameter(len(q.bound), typ))
		}
	}
	if len(bounds) > 0 {
		q.conditions = append(q.conditions, "("+strings.Join(bounds, " AND ")+" OR "+key+" IS NULL)")
	}
	if !tracker.KeepsNulls() && !tracker.RefusesNulls() {
		q.conditions = append(q.conditions, db.quote(c.name)+" IS NOT NULL")
	}
	if inOrder && tracker.KeepsNulls() {
		// Nulls come back in every run, and at the front they would use up the limit.
		q.order = " ORDER BY (" + key + " IS NULL), " + key
	} else if inOrder {
		q.order = " ORDER BY " + key
	}
	return nil
}

// sortsAlike reports that values keep their order, and compare exactly, when they go from one type to the other.
func sortsAlike(from, to arrow.DataType) bool {
	family := func(t arrow.DataType) arrow.Type {
		switch id := t.ID(); {
		case arrow.IsInteger(id):
			return arrow.DECIMAL128
		case id == arrow.DATE32:
			return arrow.TIMESTAMP
		default:
			return id
		}
	}
	if from == nil || from.ID() == arrow.BOOL || from.ID() == arrow.BINARY {
		return false
	}
	return family(from) == family(to) || from.ID() == arrow.FLOAT32 && to.ID() == arrow.FLOAT64
}

// Delta's dates run from the year 1 to 9999.
const (
	firstDay, lastDay = -719_162, 2_932_896
	microsPerDay      = 86_400_000_000
)

func inCalendar(v cast.Value) bool {
	switch v.Kind {
	case cast.Date:
		return v.Int >= firstDay && v.Int <= lastDay
	case cast.Timestamp, cast.LocalTimestamp:
		return v.Int >= firstDay*microsPerDay && v.Int < (lastDay+1)*microsPerDay
	}
	return true
}

// boundText spells a bound value for a session in UTC.
func boundText(v cast.Value) string {
	switch v.Kind {
	case cast.Timestamp, cast.LocalTimestamp:
		return time.UnixMicro(v.Int).UTC().Format("2006-01-02 15:04:05.000000")
	case cast.Float32:
		v.Kind = cast.Float
	}
	return string(v.AppendText(nil))
}

package sqlread

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/cursor"
	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/source"
)

// keyRange is one task's rows. The zero value is all of them.
type keyRange struct {
	Column string `json:"column,omitempty"`
	// From is inclusive and To exclusive. The range without a From also has the rows whose key is null.
	From *string `json:"from,omitempty"`
	To   *string `json:"to,omitempty"`
	// Ceiling is the highest cursor value that the table had when the plan was made.
	Ceiling *string `json:"cursor_up_to,omitempty"`
	// Snapshot names the one that PostgreSQL keeps for all tasks, if any.
	Snapshot string `json:"snapshot,omitempty"`
}

func (s Source) ReadPart(ctx context.Context, part json.RawMessage, out source.Sink) error {
	run, n := extract.Unwrap(out)
	keys, err := extract.DecodePart[keyRange](part)
	if err != nil {
		return err
	}
	if keys.Ceiling != nil && run.Cursor != nil {
		// A replace has no next load that would bring the rows that have changed since.
		run.Cursor.StopAt(*keys.Ceiling, run.Replaces() && !run.Settings.Bool("refresh", false))
	}
	return s.readRange(ctx, run, keys, n)
}

func (s Source) Split(ctx context.Context, settings source.Settings, tasks int) ([]json.RawMessage, error) {
	run := extract.RequestOf(settings)
	run.Sample = nil
	a, t, err := s.locate(run.Env)
	if err != nil {
		return nil, err
	}
	for setting, used := range map[string]bool{"pre_actions": len(run.Settings.Texts("pre_actions")) > 0, "sql_limit": run.Settings.Count("sql_limit", 0) > 0} {
		if used && tasks > 1 {
			run.Warn("the table is one task, since its " + setting + " must apply once")
			tasks = 1
		}
	}
	if tasks == 1 {
		return extract.Parts([]keyRange{{}})
	}
	db, err := connect(ctx, a, false)
	if err != nil {
		return nil, err
	}
	cutter := &splitter{run: run, db: db, table: t}
	if pg, ok := db.(*postgres); ok && run.Hold != nil {
		cutter.holder = pg
	}
	ranges, err := cutter.ranges(ctx, int64(tasks))
	if err == nil && ranges[0].Snapshot != "" {
		run.Hold(db.close)
	} else {
		db.close()
	}
	if err != nil {
		return nil, fmt.Errorf("plan %s from %s: %w", t, a, err)
	}
	return extract.Parts(ranges)
}

// splitter looks at one snapshot of a table.
type splitter struct {
	run     *extract.Request
	db      database
	table   Table
	columns []*column
	// wanted has the conditions of the cursor's window.
	wanted query
	// holder is nil unless the tasks share the snapshot.
	holder *postgres
}

func (s *splitter) ranges(ctx context.Context, tasks int64) (_ []keyRange, err error) {
	whole := []keyRange{{}}
	if s.columns, err = describeChosen(ctx, s.run, s.db, s.table, ""); err != nil {
		return nil, err
	}
	key := s.key()
	if key == nil {
		s.run.Warn("the table is one task, since it has no column of whole numbers, decimals, times or text to cut it by")
		return whole, nil
	}
	var ceiling *string
	if tracker := s.run.Cursor; tracker != nil {
		if ceiling, err = s.follow(ctx, tracker); err != nil || ceiling == nil && !tracker.Backfill() {
			return whole, err
		}
	}
	bounds, err := s.bounds(ctx, key, tasks)
	if err != nil || len(bounds) == 0 {
		return whole, err
	}
	var snapshot string
	if s.holder != nil {
		if snapshot, err = s.holder.export(ctx); err != nil {
			return nil, fmt.Errorf("share a snapshot: %w; plan without --hold, or give the job --no-hold, for a server that cannot", err)
		}
	}
	ranges := make([]keyRange, len(bounds)+1)
	for i := range ranges {
		ranges[i].Column, ranges[i].Ceiling, ranges[i].Snapshot = key.name, ceiling, snapshot
		if i > 0 {
			ranges[i-1].To, ranges[i].From = &bounds[i-1], &bounds[i-1]
		}
	}
	return ranges, nil
}

// key prefers a column that has an index and does not change.
func (s *splitter) key() *column {
	names := slices.Concat(s.run.Settings.Names("primary_key"), s.run.Settings.Names("merge_key"))
	if s.run.Cursor != nil {
		_, name := s.run.Cursor.Column()
		names = append(names, name)
	}
	usable := func(c *column) bool {
		// Tasks carry values of the column that cuts them.
		name := s.run.Hints.Shaping.Renamed(c.name, namesOf(s.columns))
		hidden := s.run.Hints.Shaping.Computes(name) || s.run.Hints.Shaping.Excludes(name)
		return !hidden && rangeKey(s.db, c) != "" && arrow.TypeEqual(c.typ, c.natural)
	}
	for _, name := range names {
		if c, err := find(s.columns, "", s.run.Hints.Shaping.Original(name)); err == nil && usable(c) {
			return c
		}
	}
	i := slices.IndexFunc(s.columns, func(c *column) bool { return usable(c) && arrow.IsInteger(c.typ.ID()) })
	if i < 0 {
		i = slices.IndexFunc(s.columns, usable)
	}
	if i < 0 {
		return nil
	}
	if s.holder != nil {
		return s.columns[i]
	}
	s.run.Warn(fmt.Sprintf("the table has no key, and is cut by %q; a row in which that changes while the tasks run may be missed or read twice", s.columns[i].name))
	return s.columns[i]
}

// rangeKey is an expression that sorts and compares alike, or "". Text keeps its own collation, and so its index.
func rangeKey(db database, c *column) string {
	switch {
	case c.natural == nil || arrow.IsFloating(c.natural.ID()):
		return ""
	case slices.Contains([]uint32{textOID, varcharOID, uuidOID}, c.oid):
		return db.quote(c.name)
	}
	if _, isMySQL := db.(*mysqlServer); isMySQL && c.declared == "VARCHAR" {
		return db.quote(c.name)
	}
	natural := *c
	natural.typ = c.natural
	return db.ordered(&natural, c.natural)
}

// follow narrows the plan to the cursor's window, and returns the highest value in it. Without one, only a single task is safe.
func (s *splitter) follow(ctx context.Context, tracker *cursor.Tracker) (*string, error) {
	c, err := cursorColumn(s.run, s.columns)
	if err != nil || c.typ == nil {
		return nil, err
	}
	if err := s.wanted.follow(s.db, tracker, c, false); err != nil || tracker.Backfill() {
		return nil, err
	}
	typ := tracker.TypeOr(c.typ)
	key := s.db.ordered(c, typ)
	if key == "" {
		s.run.Warn(fmt.Sprintf("the table is one task, since the database cannot sort the incremental_key %q as %s", c.name, cast.TypeName(typ)))
		return nil, nil
	}
	highest, err := s.values(ctx, c, "SELECT "+s.db.selected(c)+s.rowsWith(key)+" ORDER BY "+key+" DESC LIMIT 1")
	if err != nil || len(highest) == 0 || highest[0].IsNull(0) || math.IsNaN(cast.ValueAt(highest[0], 0).Float) {
		return nil, err
	}
	value, err := cast.Array(highest[0], typ)
	if err != nil {
		return nil, err
	}
	text, err := cursor.Text(value)
	return &text, err
}

// rowsWith spells the wanted rows in which an expression is not null.
func (s *splitter) rowsWith(key string) string {
	return " FROM " + s.table.from(s.db) + " WHERE " + strings.Join(append(slices.Clip(s.wanted.conditions), key+" IS NOT NULL"), " AND ")
}

// bounds returns the keys that cut the wanted rows into runs of one length.
func (s *splitter) bounds(ctx context.Context, c *column, tasks int64) ([]string, error) {
	key := rangeKey(s.db, c)
	counts, err := s.values(ctx, &column{name: "count", natural: bigintType, typ: bigintType}, "SELECT COUNT(*)"+s.rowsWith(key))
	if err != nil || len(counts) == 0 {
		return nil, err
	}
	rows := cast.ValueAt(counts[0], 0).Int
	if tasks = min(tasks, rows); tasks < 2 {
		return nil, nil
	}
	// The first rows%tasks runs are one row longer.
	short := rows / tasks
	longRows := rows % tasks * (short + 1)
	starts, err := s.values(ctx, c, fmt.Sprintf(
		"SELECT %s FROM (SELECT %s, ROW_NUMBER() OVER (ORDER BY %s) - 1 AS silt_row%s) AS silt_keys "+
			"WHERE CASE WHEN silt_row < %[5]d THEN silt_row %% %[6]d ELSE (silt_row - %[5]d) %% %[7]d END = 0 ORDER BY silt_row",
		s.db.selected(c), s.db.quote(c.name), key, s.rowsWith(key), longRows, short+1, short))
	bounds := make([]string, 0, len(starts))
	for _, start := range starts {
		if err == nil && start.IsValid(0) {
			var text string
			text, err = cursor.Text(start)
			bounds = append(bounds, text)
		}
	}
	if bounds = slices.Compact(bounds); err != nil || len(bounds) == 0 {
		return nil, err
	}
	return bounds[1:min(len(bounds), int(tasks))], nil
}

// values runs a query of one column, and returns an array for each row.
func (s *splitter) values(ctx context.Context, c *column, sql string) (values []arrow.Array, err error) {
	q := query{sql: sql, columns: []*column{c}, bound: s.wanted.bound}
	err = s.db.stream(ctx, q, newBatcher(q.columns, 1, s.run.Memory.Bytes(), func(b arrow.RecordBatch, _ normalize.Misfits) error {
		values = append(values, b.Column(0))
		return nil
	}))
	return values, err
}

// restrict narrows q to the range.
func (r keyRange) restrict(q *query, db database, all []*column) error {
	if r.Column == "" {
		return nil
	}
	i := slices.IndexFunc(all, func(c *column) bool { return c.name == r.Column && rangeKey(db, c) != "" })
	if i < 0 {
		return fault.Conflictf("the column %q, by which the plan cut the table, has changed; plan again", r.Column)
	}
	key, typ := rangeKey(db, all[i]), all[i].natural
	var bounds []string
	for side, text := range []*string{r.From, r.To} {
		if text == nil {
			continue
		}
		value, err := cast.Array(columns.Text(*text, 1), typ)
		if err != nil {
			return fault.Conflictf("the column %q, by which the plan cut the table, has changed: %v; plan again", r.Column, err)
		}
		q.bound = append(q.bound, cast.ValueAt(value, 0))
		bounds = append(bounds, key+[]string{" >= ", " < "}[side]+db.parameter(len(q.bound), typ))
	}
	condition := strings.Join(bounds, " AND ")
	if r.From == nil && condition != "" {
		condition += " OR " + key + " IS NULL"
	}
	if condition != "" {
		q.conditions = append(q.conditions, "("+condition+")")
	}
	return nil
}

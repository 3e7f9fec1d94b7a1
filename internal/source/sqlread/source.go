package sqlread

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/silt/silt/source"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/config"
	"github.com/silt/silt/internal/dlt/naming"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/internal/load/hints"
	"github.com/silt/silt/merge"
)

// Kind is the name of the source in config.toml.
const Kind = "sql_database"

// Keys are the source's settings.
var Keys = slices.Concat(extract.TableKeys, []source.Key{{Name: "exclude_tables", Help: "globs of the tables that schema.* leaves out"}})

// Source reads the table that a resource's settings name.
type Source struct {
	// Parent, if not nil, is the section whose schema.* the table belongs to.
	Parent *config.Section
	// Err, if not nil, is why the tables of a schema could not be listed. A database that is down must not stop other resources.
	Err error
}

func (s Source) Inherits() *config.Section { return s.Parent }
func (Source) Kind() extract.KindName      { return Kind }
func (Source) Keys() []source.Key          { return Keys }

// Describe supplies the table's primary key, unless the user has said how rows are matched.
func (s Source) Describe(ctx context.Context, settings source.Settings, _ string) (source.Description, error) {
	if s.Err != nil {
		return source.Description{}, s.Err
	}
	key, err := s.defaultKey(ctx, extract.EnvOf(settings))
	return source.Description{PrimaryKey: key}, err
}

func (s Source) locate(run *extract.Env) (Address, Table, error) {
	t, err := ParseTable(cmp.Or(run.Settings.String("source_table"), run.Resource))
	if err == nil && t.All {
		err = fault.Configf("source_table: a * works only under [resources] with silt run; make one resource for each table")
	}
	if t.ofMany = s.Parent != nil; err == nil && !t.ofMany && run.Settings.Has("exclude_tables") {
		err = fault.Configf(`%s: it works only with source_table = "schema.*"`, run.Settings.Place("exclude_tables"))
	}
	if err != nil {
		return Address{}, t, err
	}
	a, err := AddressOf(run)
	return a, t, cmp.Or(run.Settings.Err(), err)
}

func (s Source) defaultKey(ctx context.Context, run *extract.Env) ([]string, error) {
	a, t, err := s.locate(run)
	if err != nil || t.query != "" || run.Settings.Has("primary_key") {
		return nil, err
	}
	// A merge is not valid yet without its key. The pipeline parses the settings again, and reports what is wrong.
	given, _ := hints.Parse(run.Settings.Over(), run.Resource, nil)
	if m := given.Merge; len(m.PrimaryKey) > 0 || len(m.MergeKey) > 0 && m.Strategy != merge.DeleteInsert {
		return nil, nil
	}
	db, err := connect(ctx, a, false)
	if err != nil {
		return nil, err
	}
	defer db.close()
	key, err := db.primaryKey(ctx, t)
	if err == nil && len(key) == 0 && !run.Settings.Has("pre_actions") {
		// A missing table must not be reported as a missing key.
		_, err = db.describe(ctx, t)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s from %s: %w", t, a, err)
	}
	excluded := run.Settings.Names("sql_exclude_columns")
	isExcluded := func(name string) bool {
		return slices.ContainsFunc(excluded, func(other string) bool { return sameName(name, other) })
	}
	if len(key) == 0 || slices.ContainsFunc(key, isExcluded) {
		return nil, nil
	}
	return key, nil
}

func sameName(a, b string) bool { return strings.EqualFold(naming.Normalize(a), naming.Normalize(b)) }

func (s Source) Read(ctx context.Context, _ source.Positions, out source.Sink) error {
	run, n := extract.Unwrap(out)
	return s.readRange(ctx, run, keyRange{}, n)
}

func (s Source) readRange(ctx context.Context, run *extract.Request, keys keyRange, n *normalize.Normalizer) error {
	actions, pageSize, limit := run.PreActions(), run.Settings.Count("page_size", 0), run.Settings.Count("sql_limit", 0)
	if run.Mirrors && limit > 0 {
		return fault.Configf("sql_limit: a mirror would delete the rows past the limit; drop it, or use the strategy upsert")
	}
	a, t, err := s.locate(run.Env)
	if err != nil {
		return err
	}
	db, err := connect(ctx, a, len(actions) > 0)
	if err != nil {
		return err
	}
	defer db.close()
	for i, action := range actions {
		if err := db.exec(ctx, action); err != nil {
			return fmt.Errorf("pre_actions, statement %d, on %s: %w", i+1, a, err)
		}
	}
	r := tableRead{run: run, db: db, table: t, keys: keys, pageSize: pageSize}
	if err := r.read(ctx, limit, n); err != nil {
		return cmp.Or(r.loadErr, ctx.Err(), fmt.Errorf("read %s from %s: %w", t, a, err))
	}
	return nil
}

// describeChosen starts a snapshot, or takes the shared one if that has a name, and returns the columns to read from it.
func describeChosen(ctx context.Context, run *extract.Request, db database, t Table, shared string) ([]*column, error) {
	if err := db.begin(ctx); err != nil {
		return nil, err
	}
	if pg, ok := db.(*postgres); ok && shared != "" {
		if err := pg.adopt(ctx, shared); err != nil {
			return nil, err
		}
	}
	columns, err := db.describe(ctx, t)
	if err != nil {
		return nil, err
	}
	columns, err = choose(run, t, columns)
	for _, c := range columns {
		if err == nil && c.oid == inetOID {
			err = keepMask(ctx, run, c)
		}
	}
	return columns, err
}

// tableRead is the read of one range of a table, from one snapshot.
type tableRead struct {
	run      *extract.Request
	db       database
	table    Table
	keys     keyRange
	pageSize int64
	// loadErr is an error of the load itself, which is passed on as it is.
	loadErr error
}

func (r *tableRead) read(ctx context.Context, limit int64, n *normalize.Normalizer) error {
	run := r.run
	columns, err := describeChosen(ctx, run, r.db, r.table, r.keys.Snapshot)
	if err != nil {
		return err
	}
	q, err := plan(ctx, run, r.db, r.table, r.keys, columns, limit)
	if err != nil {
		return err
	}
	b := r.batcher(ctx, q, n)
	b.progress = run.Progress
	if err := r.stream(ctx, q, b); err != nil {
		return err
	}
	if b.cut > 0 {
		run.Warn(fmt.Sprintf("%d timestamps had digits past the microsecond, which were cut", b.cut))
	}
	for _, c := range columns {
		if c.numbered && !c.hinted {
			run.Warn(fmt.Sprintf("the numbers in %q were read as Unix seconds, or as Julian days between 1721425 and 5373485; "+
				"set its type_hints to %q to confirm that, or to \"double\" to keep the numbers", c.name, cast.TypeName(c.typ)))
		}
	}
	rows := b.total
	if run.Keys != nil && len(run.Hints.Merge.PrimaryKey) > 0 {
		rows, err = r.listKeys(ctx, columns)
	}
	if err != nil || !run.Mirrors {
		return err
	}
	return r.checkVisible(ctx, rows)
}

func (r *tableRead) batcher(ctx context.Context, q query, n *normalize.Normalizer) *batcher {
	b := newBatcher(q.columns, r.pageSize, r.run.Memory.Bytes(), func(b arrow.RecordBatch, misfits normalize.Misfits) error {
		r.loadErr = n.AddWithMisfits(ctx, r.table.String(), b, true, misfits)
		return r.loadErr
	})
	b.rejects = r.run.Hints.Rejects.On()
	return b
}

func (r *tableRead) stream(ctx context.Context, q query, b *batcher) error {
	if err := r.db.stream(ctx, q, b); err != nil {
		return err
	}
	return b.finish()
}

// choose drops the excluded columns, and gives the others their types.
func choose(run *extract.Request, t Table, columns []*column) ([]*column, error) {
	all, shaping := slices.Clone(columns), run.Hints.Shaping
	for _, name := range run.Settings.Names("sql_exclude_columns") {
		// A misspelt name would load the very column that was to be kept out.
		c, err := find(all, "sql_exclude_columns", name)
		if err != nil && !t.ofMany {
			return nil, err
		}
		columns = slices.DeleteFunc(columns, func(other *column) bool { return other == c })
	}
	if len(columns) == 0 {
		return nil, fault.Configf("there is no column left to read")
	}
	for _, setting := range []string{"primary_key", "merge_key"} {
		for _, name := range run.Settings.Names(setting) {
			if _, err := find(columns, setting, shaping.Original(name)); err != nil && name != normalize.ColumnID && !shaping.Computes(name) {
				return nil, err
			}
		}
	}
	applyHints(run.Hints, all, columns)
	return columns, run.Settings.Err()
}

// applyHints gives some of all columns their types.
func applyHints(h hints.Hints, all, columns []*column) {
	for _, c := range columns {
		c.typ = c.natural
		shaped := h.Shaping.Renamed(c.name, namesOf(all))
		for _, name := range []string{naming.Legacy(shaped), shaped, naming.Normalize(shaped)} {
			// The hint of a masked column is for its new values.
			if hint := h.Columns[name]; hint.Type != nil && !h.Shaping.Computes(shaped) {
				c.typ, c.hinted = hint.Type, true
			}
		}
		// Text becomes a variant after shaping, which can take keys out of JSON.
		if c.natural == textType && deltaschema.IsVariant(c.typ) {
			c.typ = textType
		}
	}
}

func namesOf(columns []*column) []string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.name
	}
	return names
}

// find looks for a column by its name in the source, or else by its name in the lake.
func find(columns []*column, setting, name string) (*column, error) {
	names := namesOf(columns)
	i := slices.Index(names, name)
	if i < 0 {
		i = slices.IndexFunc(names, func(other string) bool { return sameName(name, other) })
	}
	if i < 0 {
		return nil, fault.Configf("%s: there is no column %q%s", setting, name, config.Suggest(name, names))
	}
	return columns[i], nil
}

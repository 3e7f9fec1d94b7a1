package replica

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/dlt/naming"
	"github.com/silt/silt/internal/source/sqlread"
)

// relation is what the catalog says of a table or of a partition.
type relation struct {
	OID uint32
	// SQL is its name, quoted by the server.
	SQL string
	// File changes when the table is truncated or rewritten.
	File           uint32
	Kind, Identity string
	Unlogged       bool
	// Key has the columns of the replica identity's index, or else of the primary key, unless that is deferrable.
	Key []string
}

// table is one of the source's.
type table struct {
	relation
	Schema, Name string
	Inherited    bool
	Columns      []column
	// Leaves are the partitions that hold rows.
	Leaves []relation
	// Links has, for each partition at any level, the transaction that attached it.
	Links map[uint32]string
	// Member is the id of its entry in the publication, or 0. Narrowed says that the entry leaves out rows or columns.
	Member   uint32
	Narrowed bool
	// Published changes with the publication's options, and, if that lists its schema, when the table or the schema has been out of it.
	Published string
}

// column is stored in a shape, so its names in JSON are short.
type column struct {
	Number int    `json:"n"`
	Name   string `json:"name"`
	Type   uint32 `json:"oid"`
	SQL    string `json:"sql"`
	// Version is the transaction that last changed its definition.
	Version   string `json:"xmin"`
	Generated string `json:"generated,omitempty"`
	// Filled says that the rows from before it was added have a default in it.
	Filled bool `json:"filled,omitempty"`
	// Labels has a digest for each value of its enum, and one for all fields of its composite type.
	Labels []string `json:"labels,omitempty"`
}

func (t *table) source() sqlread.Table { return sqlread.Table{Schema: t.Schema, Name: t.Name} }
func (t *table) String() string        { return t.source().String() }
func (t *table) partitioned() bool     { return t.Kind == "p" }

// tablesSQL takes no lock on a table, so it neither waits for DDL nor holds any up.
func (s *session) tablesSQL(where string) string {
	fields := `c.oid::int8 AS oid, quote_ident(n.nspname) || '.' || quote_ident(c.relname) AS sql, c.relfilenode::int8 AS file,
		c.relkind AS kind, c.relreplident AS identity, c.relpersistence <> 'p' AS unlogged,
		(SELECT json_agg(a.attname ORDER BY k.place) FROM pg_index i, unnest(i.indkey::int2[]) WITH ORDINALITY k (attnum, place), pg_attribute a
			WHERE i.indrelid = c.oid AND i.indimmediate AND i.indisvalid AND k.place <= ` + s.since(11, "i.indnkeyatts", "i.indnatts") + `
			AND CASE c.relreplident WHEN 'i' THEN i.indisreplident ELSE i.indisprimary END
			AND a.attrelid = c.oid AND a.attnum = k.attnum) AS key`
	const from = ` FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace`
	return `SELECT ` + fields + `, n.nspname AS schema, c.relname AS name, member.oid::int8 AS member,
		(SELECT concat(p.xmin, CASE WHEN member.oid IS NULL AND NOT p.puballtables THEN concat(' ', n.oid, ' ',
			(SELECT min(xmin::text) FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND refclassid = 'pg_namespace'::regclass), ' ',
			` + s.since(15, "(SELECT oid FROM pg_publication_namespace WHERE pnpubid = p.oid AND pnnspid = n.oid)", "''") + `) END)
			FROM pg_publication p WHERE pubname = $1) AS published,
		(SELECT json_object_agg(inhrelid, xmin::text) FROM pg_inherits WHERE inhrelid = ANY (tree.oids)) AS links,
		` + s.since(15, "member.prqual IS NOT NULL OR member.prattrs IS NOT NULL", "false") + ` AS narrowed,
		c.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid) AS inherited,
		(SELECT json_agg(leaf) FROM (SELECT ` + fields + from + ` WHERE c.oid = ANY (tree.oids) AND c.relkind <> 'p') leaf) AS leaves,
		(SELECT json_agg(col ORDER BY n) FROM (SELECT a.attnum AS n, a.attname AS name, a.atttypid::int8 AS oid,
			format_type(a.atttypid, a.atttypmod) AS sql, a.xmin::text AS xmin, ` + s.since(12, "a.attgenerated", "''") + ` AS generated,
			` + s.since(11, `a.atthasmissing OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = ANY (tree.oids) AND attname = a.attname AND atthasmissing)`, "false") + ` AS filled,
			CASE WHEN a.atttypid >= 16384 THEN (WITH RECURSIVE part (oid) AS (SELECT a.atttypid UNION
					SELECT unnest(ARRAY[t.typelem, t.typbasetype] || ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0))
					FROM pg_type t JOIN part ON part.oid = t.oid)
				SELECT json_agg(left(md5(label), 8)) FROM (SELECT e.oid || e.enumlabel::text FROM pg_enum e JOIN part ON e.enumtypid = part.oid
					UNION ALL SELECT string_agg(f.attname::text || f.atttypid, ',' ORDER BY f.attnum) FROM part JOIN pg_type t ON t.oid = part.oid
					JOIN pg_attribute f ON f.attrelid = t.typrelid AND f.attnum > 0 GROUP BY t.oid) labels (label)) END AS labels
			FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped) col) AS columns` + from + `
		LEFT JOIN LATERAL (SELECT r.oid ` + s.since(15, ", r.prqual, r.prattrs", "") + ` FROM pg_publication_rel r
			JOIN pg_publication p ON p.oid = r.prpubid WHERE r.prrelid = c.oid AND p.pubname = $1) member ON true,
		LATERAL (WITH RECURSIVE below (oid) AS (SELECT inhrelid FROM pg_inherits WHERE inhparent = c.oid AND c.relkind = 'p'
			UNION SELECT inhrelid FROM pg_inherits JOIN below ON inhparent = below.oid) SELECT array_agg(oid) AS oids FROM below) tree
		WHERE ` + where + ` ORDER BY n.nspname, c.relname`
}

// catalog is the tables that the settings name.
type catalog struct {
	// tables are by the name that the engine knows them by.
	tables map[string]*table
	// missing has an error for each name in source_table that finds no table, or one that another has the name of.
	missing []error
	// excluded is what is wrong with exclude_tables, and notes what is doubtful.
	excluded error
	notes    []string
}

// mistake is what would stop a first run.
func (c catalog) mistake() error { return errors.Join(append(slices.Clip(c.missing), c.excluded)...) }

func (s *session) catalog(ctx context.Context, settings settings, publication string) (catalog, error) {
	c := catalog{tables: map[string]*table{}}
	wanted, err := json.Marshal(settings.wanted)
	if err != nil {
		return c, err
	}
	found, err := query[*table](ctx, s, s.tablesSQL(`c.relkind IN ('r', 'p') AND EXISTS (
		SELECT FROM json_to_recordset($2::json) w ("Schema" text, "Name" text, "All" bool) WHERE CASE
			WHEN w."All" THEN n.nspname = coalesce(nullif(w."Schema", ''), current_schema()) AND NOT c.relispartition AND has_any_column_privilege(c.oid, 'SELECT')
			ELSE c.relname = w."Name" AND (n.nspname = w."Schema" OR w."Schema" = '' AND pg_table_is_visible(c.oid)) END)`), publication, string(wanted))
	if err != nil {
		return c, err
	}
	slices.SortStableFunc(found, settings.followedFirst)
	var all []sqlread.Table
	for _, t := range found {
		all = append(all, t.source())
	}
	for _, w := range settings.wanted {
		if !slices.ContainsFunc(all, func(t sqlread.Table) bool {
			return (w.All || t.Name == w.Name) && cmp.Or(w.Schema, t.Schema) == t.Schema
		}) {
			c.missing = append(c.missing, fault.Configf("source_table: %s has no table %s that this user may read; a view has no changes to follow",
				settings.address, strings.Replace(w.String(), `"*"`, "*", 1)))
		}
	}
	all, c.excluded = sqlread.WithoutExcluded(settings.Over(), all, func(note string) { c.notes = append(c.notes, note) })
	for _, t := range found {
		name := t.Name
		if settings.single {
			name = ""
		}
		switch other := c.tables[name]; {
		case !slices.Contains(all, t.source()):
		case other != nil:
			c.missing = append(c.missing, fault.Configf(`%s and %s would be one Delta table; give one schema a resource of its own, with a table_name such as "%s_*"`,
				other, t, t.Schema))
		default:
			c.tables[name] = t
		}
	}
	return c, nil
}

func (s settings) followedFirst(a, b *table) int {
	switch {
	case s.followed[a.OID] == s.followed[b.OID]:
		return 0
	case s.followed[a.OID]:
		return -1
	}
	return 1
}

// keyOf returns the source's columns that its rows are matched by, or none if they are matched by all their values.
func (s settings) keyOf(t *table) (key []string, err error) {
	if len(s.key) == 0 {
		if slices.ContainsFunc(t.Key, func(name string) bool { return s.shaping.Excludes(s.shaping.Renamed(name, t.Key)) }) {
			return nil, nil
		}
		return t.Key, nil
	}
	for _, name := range s.key {
		name = naming.Normalize(s.shaping.Original(name))
		i := slices.IndexFunc(t.Columns, func(c column) bool { return naming.Normalize(c.Name) == name })
		if i < 0 {
			return nil, fault.Configf("primary_key: %s has no column %q", t, name)
		}
		key = append(key, t.Columns[i].Name)
	}
	return key, nil
}

// harm returns why publishing a table would make the application's updates and deletes fail.
func (t *table) harm() error {
	virtual := slices.IndexFunc(t.Columns, func(c column) bool { return c.Generated == "v" })
	if virtual >= 0 && slices.ContainsFunc(append([]relation{t.relation}, t.Leaves...), func(r relation) bool { return r.Identity == "f" }) {
		return fault.Configf("%s has REPLICA IDENTITY FULL and the virtual column %q, so updates and deletes would fail if it were published; "+
			"list it in exclude_tables, or give it a primary key and run: ALTER TABLE %s REPLICA IDENTITY DEFAULT;", t, t.Columns[virtual].Name, t.SQL)
	}
	var statements []string
	for _, r := range append([]relation{t.relation}, t.Leaves...) {
		if r.Identity != "f" && (r.Identity == "n" || len(r.Key) == 0) {
			statements = append(statements, "ALTER TABLE "+r.SQL+" REPLICA IDENTITY FULL;")
		}
	}
	if statements == nil {
		return nil
	}
	return fault.Configf("%s has no primary key that is checked at once, and no other replica identity, so updates and deletes would fail if it were published; "+
		"give it such a key, list it in exclude_tables, or run: %s", t, strings.Join(statements, " "))
}

// refusal returns why a table cannot be followed.
func (s settings) refusal(t *table, version int) error {
	const instead = `list it in exclude_tables, and load it with the source sql_database and strategy = "mirror"`
	switch {
	case t.Unlogged || slices.ContainsFunc(t.Leaves, func(r relation) bool { return r.Unlogged || r.Kind != "r" }):
		return fault.Configf("%s is unlogged, or has an unlogged or foreign partition, so its changes are in no log; %s", t, instead)
	case t.Inherited:
		return fault.Configf("%s also gives the rows of the tables that inherit from it, whose changes are not its own; %s", t, instead)
	case t.partitioned() && version < 13:
		return fault.Configf("%s is partitioned, which a publication takes from PostgreSQL 13 on; %s", t, instead)
	case len(t.Columns) == 0:
		return fault.Configf("%s has no column; list it in exclude_tables", t)
	}
	if err := t.harm(); err != nil {
		return err
	}
	for _, c := range t.Columns {
		name := s.shaping.Renamed(c.Name, nil)
		if c.Generated != "" && (c.Generated != "s" || version < 18) && !s.shaping.Excludes(name) && !s.shaping.Computes(name) {
			return fault.Configf("the server sends no values of the generated column %q of %s; list it in exclude_columns, or compute it in add_columns", c.Name, t)
		}
	}
	if s.log {
		return nil
	}
	key, err := s.keyOf(t)
	if err != nil {
		return err
	}
	for _, r := range append([]relation{t.relation}, t.Leaves...) {
		if r.Identity != "f" && (len(key) == 0 || !isSubset(key, r.Key)) {
			return fault.Configf("a delete in %s names its row by (%s) alone, which is not the Delta table's key; change primary_key or exclude_columns, or run: %s",
				t, strings.Join(r.Key, ", "), fmt.Sprintf("ALTER TABLE %s REPLICA IDENTITY FULL;", r.SQL))
		}
	}
	return nil
}

func isSubset(some, all []string) bool {
	return !slices.ContainsFunc(some, func(name string) bool { return !slices.Contains(all, name) })
}

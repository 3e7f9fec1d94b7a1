// Package replica is the source pg_replication.
//
// A read goes in rounds. Each compares the catalog with what the tables have, copies those that need it, and meanwhile streams
// changes to the others. Once the copies are done, the next round streams again from where they were taken.
package replica

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/config"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/internal/load/hints"
	"github.com/silt/silt/internal/load/taskfile"
	"github.com/silt/silt/internal/source/sqlread"
	"github.com/silt/silt/source"
)

// Kind is the name of the source in config.toml.
const Kind = "pg_replication"

// Keys are the source's settings.
var Keys = []source.Key{
	{Name: "url", Help: "the database or lake to read"},
	{Name: "source_table", Help: "the table to read, or query:SELECT ..."},
	{Name: "exclude_tables", Help: "globs of the tables that schema.* leaves out"},
	{Name: "slot_name", Help: "the replication slot to use or make"},
	{Name: "pub_name", Help: "the publication to use or make"},
}

// Reader reads the database that a resource's settings name.
type Reader struct {
	// task, if set, is done in place of a read.
	task func(context.Context, *run) error
}

// shared is what the calls of one run have in common.
type shared struct {
	// tables has those of the last look at the catalog, by the name that the engine knows them by.
	tables map[string]*table
}

func (Reader) Keys() []source.Key { return Keys }

// settings are the resource's.
type settings struct {
	config.Section
	address sqlread.Address
	wanted  []sqlread.Table
	// single says that there is one table, which is the resource's own. log keeps the changes, and applies none.
	single, log bool
	shaping     *normalize.Shaping
	key         []string
	contract    normalize.Contract
	// followed has the ids of the tables that have a Delta table, which no namesake may take.
	followed map[uint32]bool
}

var slotName = regexp.MustCompile(`^[a-z0-9_]{1,63}$`)

func readSettings(env *extract.Env) (settings, error) {
	s := settings{Section: env.Settings, shaping: hints.ReadShaping(env.Settings), key: env.Settings.Names("primary_key")}
	// Each table's own hints report what is wrong.
	given, _ := hints.Parse(env.Settings.Over(), env.Resource, nil)
	s.contract = given.Contract
	var err error
	if s.address, err = sqlread.AddressOf(env); err != nil {
		return s, err
	}
	if err := s.readTables(env.Resource); err != nil {
		return s, err
	}
	if name := s.String("slot_name"); s.Has("slot_name") && !slotName.MatchString(name) {
		s.Fail("slot_name", "%q is not up to 63 lower-case letters, digits and underscores", name)
	}
	if name := s.String("pub_name"); len(name) > 63 || strings.ContainsRune(name, 0) {
		s.Fail("pub_name", "it must be a name of up to 63 bytes")
	}
	disposition := s.Expand("write_disposition", "disposition")
	s.log = disposition.String("disposition") == "append"
	if strategy := cmp.Or(s.String("strategy"), disposition.String("strategy"), "upsert"); strategy != "upsert" {
		s.Fail("strategy", "a replica is equal to its source by itself; leave the strategy out")
	}
	if disposition.String("disposition") == "replace" {
		s.Fail("write_disposition", `leave it out for a replica, or set it to "append" for a log of changes; --refresh copies all tables again`)
	}
	for _, key := range []string{"hard_delete", "dedup_sort", "merge_key", "incremental_key", "replace_where", "load_key"} {
		if s.Has(key) {
			s.Fail(key, "the database's log says which rows change, and in which order; leave it out")
		}
	}
	if s.log && len(s.key) > 0 {
		s.Fail("primary_key", "a log of changes has many rows for a key; leave it out")
	}
	return s, s.Err()
}

func (s *settings) readTables(resource string) error {
	names := s.Names("source_table")
	// A text that is not a list may be one name with a comma inside its quotes.
	text := s.Over().String("source_table")
	if one, err := sqlread.ParseTable(text); err == nil && strings.Contains(text, `"`) && one.String() == text {
		names = []string{text}
	}
	if len(names) == 0 {
		names = []string{resource}
	}
	for _, name := range names {
		t, err := sqlread.ParseTable(name)
		if err != nil {
			return err
		} else if t.Name == "" {
			return fault.Configf("%s: a query has no changes to follow; name tables, or use the source sql_database", s.Place("source_table"))
		}
		s.wanted = append(s.wanted, t)
	}
	isList := s.Has("source_table") && (text == "" || text[0] == '[')
	s.single = len(names) == 1 && !s.wanted[0].All && !isList
	if pattern := s.String("table_name"); !s.single && pattern != "" && !strings.Contains(pattern, "*") {
		if s.single = len(names) == 1 && !s.wanted[0].All; !s.single {
			s.Fail("table_name", `with several tables it needs a *, as in "shop_*"`)
		}
	}
	if s.Has("exclude_tables") && !slices.ContainsFunc(s.wanted, func(t sqlread.Table) bool { return t.All }) {
		s.Fail("exclude_tables", `it works only with source_table = "schema.*"`)
	}
	return nil
}

// digest stands for the settings that decide what a table's rows hold.
func (s settings) digest() string {
	return taskfile.Digest(fmt.Appendf(nil, "%q %q %v", s.key, s.shaping.String(), s.contract))
}

// Check looks only at the settings, since a database that is down must not stop other resources.
func (Reader) Check(_ context.Context, s source.Settings) error {
	_, err := readSettings(extract.EnvOf(s))
	return err
}

// Describe follows a look at the catalog.
func (Reader) Describe(_ context.Context, given source.Settings, name string) (source.Description, error) {
	env := extract.EnvOf(given)
	s, err := readSettings(env)
	t := extract.Keep[shared](env).tables[name]
	if err != nil || s.log {
		return source.Description{}, err
	} else if t == nil {
		return source.Description{}, fault.Configf("%s is a stream of changes, and can only be run or compared", Kind)
	}
	return source.Description{PrimaryKey: t.Key, Changes: true}, nil
}

// Tables lists those to compare.
func (Reader) Tables(ctx context.Context, env *extract.Env) ([]string, error) {
	s, err := readSettings(env)
	if err != nil {
		return nil, err
	} else if s.log {
		return nil, fault.Configf("a log of changes is not meant to equal its source, so it cannot be compared")
	}
	db, err := connect(ctx, s.address, false)
	if err != nil {
		return nil, err
	}
	defer db.close()
	found, err := db.catalog(ctx, s, "")
	if err != nil {
		return nil, err
	}
	extract.Keep[shared](env).tables = found.tables
	return slices.Sorted(maps.Keys(found.tables)), found.mistake()
}

// ReadTable sends the present rows of one of those.
func (Reader) ReadTable(ctx context.Context, name string, request *extract.Request, rows *normalize.Normalizer) error {
	address, err := sqlread.AddressOf(request.Env)
	if err != nil {
		return err
	}
	db, err := connect(ctx, address, false)
	if err != nil {
		return err
	}
	defer db.close()
	if err := db.exec(ctx, beginRead); err != nil {
		return err
	}
	return sqlread.ReadPostgres(ctx, db.PgConn, extract.Keep[shared](request.Env).tables[name].source(), request, rows)
}

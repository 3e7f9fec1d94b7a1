package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/config"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load"
	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/internal/load/hints"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/load/stream"
	"github.com/silt/silt/internal/load/writer"
	"github.com/silt/silt/internal/store/connect"
	"github.com/silt/silt/merge"
	"github.com/silt/silt/pipeline/internal/registrar"
	"github.com/silt/silt/source"
	"github.com/silt/silt/storage"
)

// setup turns a resource's hints and settings into the writers of its tables.
type setup struct {
	*Pipeline
	reader source.Reader
	// env has the settings of the first load.
	env extract.Env
	// export is nil unless the resource is exported, and follow is 0 unless it is followed.
	export *exportSettings
	follow time.Duration
	pool   *budget.Pool
	onRows func(rows int64)
	// watch hears of the tables that a catalog may have to be told of.
	watch registrar.Watch
	// previewing is nil unless this is a dry run.
	previewing *previewing

	lock sync.Mutex
	// settings loses the keys that are for one load, once that has happened. later is what it becomes.
	settings, later config.Section
	oneOffs         bool
	checked         bool
	tables          map[string]*table
	// roots has the name of each table that has had a writer.
	roots map[string]bool
}

// table is a writer, with what the source has said of its table.
type table struct {
	stream.Table
	// name is the table_name that takes the place of the resource's, or empty.
	name string
	// sourceName is the first by which the source has called it, if any.
	sourceName  string
	description source.Description
}

func (p *Pipeline) newSetup(r *Resource, overrides []Hint, pool *budget.Pool, warn func(string), onRows func(int64)) *setup {
	s := &setup{Pipeline: p, reader: r.newReader(), pool: pool, onRows: onRows, tables: map[string]*table{}, roots: map[string]bool{}, previewing: p.dry.newPreviewing()}
	var given, lasting []config.Tree
	for _, hint := range slices.Backward(slices.Concat(r.hints, overrides)) {
		s.export, s.follow = cmp.Or(s.export, hint.export), cmp.Or(s.follow, hint.follow)
		kept := maps.Clone(hint.settings)
		maps.DeleteFunc(kept, func(key string, _ any) bool { return slices.Contains(config.OneLoadKeys, key) })
		given, lasting = append(given, hint.settings), append(lasting, kept)
		s.oneOffs = s.oneOffs || len(kept) < len(hint.settings)
	}
	section := p.project.Root.Over().Sub("resources", r.name)
	s.settings, s.later = section.Over(given...), section.Over(lasting...)
	if child, ok := s.reader.(extract.Inheritor); ok && child.Inherits() != nil {
		s.settings, s.later = s.settings.Inherit(*child.Inherits()), s.later.Inherit(*child.Inherits())
	}
	s.env = extract.NewEnv(r.name, s.settings, p.project, warn)
	s.env.DryRun = p.dry != nil
	if s.follow > 0 {
		s.follow = cmp.Or(s.every(), s.follow)
	}
	if driver, ok := s.reader.(extract.Driver); ok {
		implied := driver.Implied(&s.env)
		s.settings, s.later = s.settings.Under(implied), s.later.Under(implied)
		s.env.Settings = s.settings
	}
	return s
}

// every is the resource's own interval, or 0. checkKeys reports one that is wrong.
func (s *setup) every() time.Duration {
	every, _ := s.env.Settings.Over().Interval("every")
	return every
}

func (s *setup) hasOneOffs() bool {
	s.lock.Lock()
	defer s.lock.Unlock()
	return s.oneOffs
}

func (s *setup) dropOneOffs() {
	s.lock.Lock()
	defer s.lock.Unlock()
	s.settings, s.oneOffs = s.later, false
}

func (s *setup) current() config.Section {
	s.lock.Lock()
	defer s.lock.Unlock()
	return s.settings.Over()
}

// replaces reports whether the next load takes the place of all rows, and whether every load does.
func (s *setup) replaces() (next, always bool) {
	// Only the disposition is asked of these. The table's own hints report what is wrong.
	now, _ := hints.Parse(s.current(), s.env.Resource, nil)
	later, _ := hints.Parse(s.later.Over(), s.env.Resource, nil)
	return now.ReadsAll(), later.ReadsAll()
}

func (s *setup) kind() string {
	if direct, ok := s.reader.(extract.Direct); ok {
		return string(direct.Kind())
	}
	return ""
}

// listsKeys reports a source that can give all of its keys beside the rows from a cursor on.
func (s *setup) listsKeys() bool { return s.kind() == "sql_database" }

func (s *setup) replicates() bool {
	_, ok := s.reader.(stream.Replicator)
	return ok
}

// isTable reports a source in which no rows is a fact, and no sign that something has gone wrong.
func (s *setup) isTable() bool {
	return slices.Contains([]string{"sql_database", "delta", "iceberg"}, s.kind())
}

// checkHints refuses, or warns of, what only the source or the settings' spelling shows.
func (s *setup) checkHints(h hints.Hints) error {
	settings := s.env.Settings
	switch {
	case !h.Mirrors():
	case settings.Has("sql_limit"):
		return fault.Configf("%s: a mirror deletes the rows that it has not read; leave sql_limit out", settings.Place("sql_limit"))
	case h.Cursor.Column != "" && !s.listsKeys():
		return fault.Configf("%s: a mirror finds deleted rows in a list of all keys, which only a database gives; leave the cursor out, "+
			"and all rows are read and compared", settings.Place("incremental_key"))
	case h.Cursor.Initial != "":
		s.env.Warn("initial_value was not used, since a mirror has all rows of its source")
	}
	if name := settings.String("table_name"); strings.ContainsAny(name, `/\`) {
		s.env.Warn(fmt.Sprintf("the table name looks like a path, and became %s in the dataset; for a table at that very place, use --table-url (table_url)", h.Table))
	}
	return nil
}

// check reports what is wrong with the settings, before the first load.
func (s *setup) check(ctx context.Context) error {
	if s.checked {
		return nil
	}
	if err := cmp.Or(s.checkKeys(), s.checkDryRun()); err != nil {
		return err
	}
	if checker, ok := s.reader.(source.Checker); ok {
		if err := checker.Check(ctx, s.env.Public()); err != nil {
			return err
		}
	}
	s.checked = true
	return nil
}

func (s *setup) checkKeys() error {
	if s.reader == nil {
		return fault.Configf("the resource %s has no reader", s.env.Resource)
	}
	settings, kind := s.env.Settings, s.kind()
	_, direct := s.reader.(extract.Direct)
	_, driver := s.reader.(extract.Driver)
	for _, key := range []string{"max_latency", "max_batch_size"} {
		if direct && !driver && settings.Has(key) {
			settings.Fail(key, "it is for a stream with checkpoints, and this source commits once for each read; remove it")
		}
	}
	if _, err := settings.Interval("every"); err != nil {
		return err
	}
	var own []source.Key
	if keyer, ok := s.reader.(source.Keyer); ok {
		own = keyer.Keys()
	}
	// Rows from Go may stand in for the source that the resource's section describes.
	if direct && kind == "" {
		if settings.Has("source") || settings.Has("path") {
			return settings.Err()
		}
		own = extract.AllKeys()
	}
	return extract.CheckKeys(settings, cmp.Or(kind, "this source"), own)
}

// folder opens the folder that holds the resource's tables. With a table_url, it also gives that table's name in it.
func (s *setup) folder(ctx context.Context) (storage.Store, string, error) {
	return s.folderIn(ctx, s.Pipeline)
}

func (s *setup) folderIn(ctx context.Context, p *Pipeline) (storage.Store, string, error) {
	path := s.project.Dataset
	if s.export != nil {
		export, err := s.export.complete(s.project)
		if err != nil {
			return nil, "", err
		}
		path = export.domain + "/deltalake/data"
	}
	tableURL := s.env.Settings.Location("table_url")
	if err := s.env.Settings.Err(); err != nil {
		return nil, "", err
	}
	return p.folderOf(ctx, tableURL, path)
}

// tableName returns the table_name for a table of the source, or "" for the resource's own.
func (s *setup) tableName(name string) (string, error) {
	pattern := s.env.Settings.String("table_name")
	switch {
	case name == "":
		return "", nil
	case s.env.Settings.Has("table_url"):
		return "", fault.Configf("table_url is one table, and the source names its own, such as %s; set table_name, or leave both out", name)
	case pattern == "":
		return name, nil
	}
	return strings.ReplaceAll(pattern, "*", name), nil
}

// settingsOf stacks what the source has said of a table, and an export's policy, around the resource's settings.
func (s *setup) settingsOf(t *table) config.Section {
	settings, defaults := s.current(), config.Tree{}
	if t.name != "" {
		settings = settings.Over(config.Tree{"table_name": t.name})
	}
	if key := shapedKey(settings, t.description.PrimaryKey); len(key) > 0 {
		defaults["primary_key"] = key
	}
	if t.description.Changes {
		defaults["write_disposition"] = "merge"
	}
	if t.Retracts {
		settings = settings.Over(config.Tree{"write_disposition": "append"})
	}
	if s.export != nil {
		settings = settings.Over(config.Tree{"max_table_nesting": "0", "table_format": "delta", "write_disposition": "merge", "strategy": "upsert"})
	}
	return settings.Under(defaults)
}

// shapedKey returns the source's own key as it is named after shaping, or nil if a part of it is excluded.
func shapedKey(settings config.Section, key []string) (shaped []string) {
	shaping := hints.ReadShaping(settings.Over())
	for _, name := range key {
		if name = shaping.Renamed(name, key); shaping.Excludes(name) {
			return nil
		}
		shaped = append(shaped, name)
	}
	return shaped
}

// sourceKind says how much it means that a name in the shaping matches no column.
func (s *setup) sourceKind() normalize.SourceKind {
	child, inherits := s.reader.(extract.Inheritor)
	_, direct := s.reader.(extract.Direct)
	switch {
	case s.dry.samples() && !s.isTable() && !s.replicates():
		return normalize.Partial
	case s.replicates() && !strings.ContainsAny(strings.Join(s.env.Settings.Names("source_table"), ","), "*,"):
		return normalize.OneTable
	case inherits && child.Inherits() != nil, s.replicates():
		return normalize.OneOfMany
	case s.isTable():
		return normalize.OneTable
	case direct:
		return normalize.Pieces
	}
	return normalize.Partial
}

func (s *setup) envOf(t *table) *extract.Env {
	env := s.env
	env.Settings = s.settingsOf(t)
	return &env
}

func (s *setup) hintsOf(t *table, schema *arrow.Schema) (hints.Hints, error) {
	h, err := hints.Parse(s.settingsOf(t), s.env.Resource, schema)
	_, direct := s.reader.(extract.Direct)
	if h.Disposition == journal.Merge && h.Merge.HardDelete == "" && h.Merge.Strategy != merge.SCD2 && (t.description.Changes || !direct) {
		h.Merge.HardDelete = hints.DeletedColumn
	}
	if h.Shaping != nil {
		h.Shaping.Source, h.Shaping.Log = s.sourceKind(), s.replicates() && !t.description.Changes
		h.Shaping.FilterDeletes = t.description.Changes && h.Merge.Strategy == merge.Upsert && h.Merge.HardDelete == hints.DeletedColumn
	}
	return h, err
}

// table returns the writer for a table of the source. It is made once, and keeps the table open.
func (s *setup) table(ctx context.Context, sourceName string) (*table, error) {
	name, err := s.tableName(sourceName)
	if err != nil {
		return nil, err
	}
	t := &table{name: name, sourceName: sourceName}
	pattern := s.env.Settings.String("table_name")
	t.Joined = sourceName != "" && pattern != "" && !strings.Contains(pattern, "*")
	key := hints.TableName(s.settingsOf(t), s.env.Resource)
	if known := s.tables[key]; known != nil {
		if !t.Joined && sourceName != "" && known.sourceName != "" && known.sourceName != sourceName {
			return nil, fault.Configf(`the source's tables %q and %q would both be %s; set naming = "direct", or a table_name that joins them`,
				known.sourceName, sourceName, key)
		}
		known.sourceName = cmp.Or(known.sourceName, sourceName)
		return known, nil
	}
	if describer, ok := s.reader.(source.Describer); ok {
		if t.description, err = describer.Describe(ctx, s.env.Public(), sourceName); err != nil {
			return nil, err
		}
	}
	// The changes to a table without a key name their rows by all values.
	t.Retracts = s.replicates() && t.description.Changes && !s.settingsOf(t).Has("primary_key")
	c, err := s.writerConfig(ctx, t)
	if err != nil {
		return nil, err
	}
	t.Writer, t.Schema, t.Exported = writer.New(c), t.description.Schema, s.export != nil
	t.SetKey = func(key []string) { t.description.PrimaryKey = key }
	s.tables[key] = t
	s.watchFamily(c, t.Hints)
	s.lock.Lock()
	defer s.lock.Unlock()
	s.roots[t.Hints.Table] = true
	return t, nil
}

func (s *setup) writerConfig(ctx context.Context, t *table) (writer.Config, error) {
	destination, sourceTable := s.project.Destination.Over(), s.env.Settings.Over().String("source_table")
	c := writer.Config{
		Target: load.Target{Resolve: connect.Resolver(s.project.Store)}, Pool: s.pool,
		Hints:    func(schema *arrow.Schema) (hints.Hints, error) { return s.hintsOf(t, schema) },
		Pipeline: s.project.Pipeline, Resource: s.env.Resource, Properties: s.project.Properties, AutoMaintain: s.project.AutoMaintain,
		Progress: s.onRows, EmptyIsTrue: s.isTable() || s.replicates(), Preview: s.writerPreview(),
	}
	if _, partitioned := s.reader.(stream.Partitioned); partitioned || s.replicates() {
		c.AutoMaintain = destination.Bool("auto_maintain", true)
	}
	var err error
	if s.export != nil {
		if c.Export, err = s.exportPolicy(ctx, t); err != nil {
			return c, err
		}
	}
	if t.Hints, err = c.Hints(nil); err != nil {
		return c, err
	}
	if err := s.checkHints(t.Hints); err != nil {
		return c, err
	}
	if t.Hints.Native {
		c.Layout, c.Placeholders = destination.String("layout"), destination.Map("extra_placeholders")
	}
	c.Target.Table, c.Listed = t.Hints.Table, t.Hints.TableURL == "" && s.export == nil
	c.DltResources = []string{s.env.Resource, t.Hints.Table, sourceTable[strings.LastIndexByte(sourceTable, '.')+1:]}
	c.Target.Dataset, _, err = s.folder(ctx)
	return c, cmp.Or(destination.Err(), err)
}

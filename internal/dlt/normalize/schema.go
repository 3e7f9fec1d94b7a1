package normalize

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/batch/duration"
	"github.com/silt/silt/internal/dlt/naming"
)

// schema is what a load knows of its tables and their columns.
type schema struct {
	opts *Options
	// callbacks is held while the caller's code runs.
	callbacks sync.Mutex
	// warn is set with the first header.
	warn func(format string, args ...any)

	mu     sync.Mutex // guards tables, and each table's added
	tables map[string]*table

	// Typed batches mostly share one schema, whose names are resolved once.
	lastBatch   *arrow.Schema
	lastColumns []*column

	longestLoadIDs atomic.Pointer[array.String]
}

type table struct {
	// direct keeps names as the source has them.
	direct       bool
	name, parent string
	// path is the name before it was shortened.
	path   string
	exists bool
	// The columns that the table has already, by their spelling, in lower case, and normalised.
	exact, folded, normalised map[string]*column
	added                     map[string]*column
	// declared lists the columns that a hint or a key names, and byHint finds them by that name.
	declared []*column
	byHint   map[string]*column
	// pinned has the types that new columns must take, by their names in lower case.
	pinned map[string]arrow.Field
	// headers is guarded as added is.
	headers headerBook
	// system lists the _dlt_ columns that are filled here.
	system []*column
	// lastSchema is that of the latest batch.
	lastSchema atomic.Pointer[arrow.Schema]
}

// schemaOf reuses the latest schema if it can, which spares every later step a look at the columns.
func (t *table) schemaOf(fields []arrow.Field) *arrow.Schema {
	last := t.lastSchema.Load()
	same := last != nil && last.NumFields() == len(fields)
	for i := 0; same && i < len(fields); i++ {
		f := last.Field(i)
		same = f.Name == fields[i].Name && f.Type == fields[i].Type && f.Nullable == fields[i].Nullable
	}
	if !same {
		last = arrow.NewSchema(fields, nil)
		t.lastSchema.Store(last)
	}
	return last
}

type column struct {
	name   string
	typ    arrow.DataType // nil until a value decides it
	exists bool
	// stored is the type in the table, or nil. computed is set if the table fills the column itself.
	stored   arrow.DataType
	computed bool
	// open is the open type of a new column that typed input has made, and source all that such input has declared.
	open, source arrow.DataType
	// units belongs to the goroutine that settles. widest and large, which are as in widening, belong to the one that emits.
	units  duration.Units
	widest arrow.DataType
	large  bool
	hint   Hint
	// key marks a column that takes neither a null nor a variant.
	key, primary bool
	// system is the standard name of a _dlt_ column.
	system  string
	variant bool
	// late marks a column whose type came from a value after the window.
	late bool
	// claimedBy is the normalised name of the first key to be stored here.
	claimedBy string
	// dates is datesAsWritten or datesInISO, once a column of text has met CSV.
	dates string
	// commas marks a column of numbers that began with decimal commas, where 2.500 may be a whole number.
	commas  atomic.Bool
	doubted atomic.Bool
	// records is the metadata of a new column.
	records atomic.Pointer[arrow.Metadata]
}

// names holds the spellings of one key.
type names struct{ typed, normal, legacy string }

func (o *Options) namesOf(key string) names {
	if o.Direct {
		return names{key, key, key}
	}
	return names{key, naming.Normalize(key), naming.Legacy(key)}
}

func (c *column) required() bool { return c.key || c.hint.NotNull }
func (c *column) declared() bool { return c.required() || c.hint.Type != nil }

// lacks reports a row without the value that a required column needs. A delete needs only its keys. Either array may be nil.
func (c *column) lacks(values, deletes arrow.Array, row int) bool {
	return (values == nil || values.IsNull(row)) && (c.key || deletes == nil || !columns.Marked(deletes, row))
}

func (o *Options) marksDeletes(c *column) bool {
	return c != nil && o.HardDelete != "" && strings.EqualFold(c.name, o.HardDelete)
}

func (c *column) field() arrow.Field {
	f := arrow.Field{Name: c.name, Type: c.typ, Nullable: !c.primary && !c.hint.NotNull && c.system == ""}
	if records := c.records.Load(); records != nil {
		f.Metadata = *records
	}
	return f
}

// record has a new column keep something for later loads.
func (c *column) record(key, text string) {
	var f arrow.Field
	if records := c.records.Load(); records != nil {
		f.Metadata = *records
	}
	f = deltaschema.WithMeta(f, key, string(jsonscan.Quote(nil, text)))
	c.records.Store(&f.Metadata)
}

func (c *column) isStored() bool { return c != nil && c.exists }

func tooManyColumns(t *table) error {
	return fault.Dataf("the table %s would have more than the limit of %d columns; if keys hold data, "+
		"hint their object as json or set max_table_nesting", t.name, maxColumns)
}

// table returns the table with that path, and looks it up if it is new to the load.
func (s *schema) table(path, parent string) (*table, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.tables[path]; t != nil {
		return t, nil
	}
	if len(s.tables) > maxChildTables {
		return nil, fault.Dataf("the load would make more than the limit of %d child tables; if keys hold data, "+
			"hint their object as json or set max_table_nesting", maxChildTables)
	}
	t := &table{direct: s.opts.Direct, name: path, path: path, parent: parent, added: map[string]*column{}}
	system := []string{ColumnLoadID, ColumnID}
	if parent != "" {
		t.name, system = naming.Shorten(path), []string{ColumnParentID, ColumnListIdx, ColumnID}
		if s.opts.RootIDs {
			system = slices.Insert(system, 0, ColumnRootID)
		}
	}
	t.pinned, t.headers.table = s.opts.Pins.of(t.name), t
	if s.opts.Existing != nil {
		s.callbacks.Lock()
		existing, err := s.opts.Existing(t.name, parent)
		s.callbacks.Unlock()
		if err != nil {
			return nil, err
		}
		t.adopt(existing)
		t.headers.learn(existing)
	}
	t.headers.learn(s.opts.Pins[t.name])
	if parent != "" && !s.opts.RootIDs && t.folded[ColumnRootID] != nil {
		system = append(system, ColumnRootID)
	}
	if parent == "" {
		t.declare(s.opts)
	}
	for _, name := range system {
		c, typ := t.named(name), textType
		if name == ColumnListIdx {
			typ = bigintType
		}
		if c.exists && !arrow.TypeEqual(c.typ, typ) {
			return nil, fault.Schemaf("table %s: the column %s has another type than the one that silt fills it with", t.name, c.name)
		}
		c.system, c.typ, t.system = name, typ, append(t.system, c)
	}
	s.tables[path] = t
	return t, nil
}

func (t *table) adopt(existing *arrow.Schema) {
	if t.exists = existing != nil; !t.exists {
		return
	}
	t.exact, t.folded, t.normalised = map[string]*column{}, map[string]*column{}, map[string]*column{}
	for _, f := range slices.Backward(existing.Fields()) {
		c := &column{name: f.Name, typ: f.Type, exists: true, variant: variantType(f.Name) != nil}
		c.stored, c.computed, c.units = f.Type, deltaschema.IsComputed(f), duration.Recorded(f)
		c.dates, _ = deltaschema.Meta(f, deltaschema.Dates)
		c.commas.Store(deltaschema.Has(f, deltaschema.DecimalMark))
		t.exact[f.Name], t.folded[strings.ToLower(f.Name)] = c, c
		if !t.direct {
			t.normalised[naming.Normalize(f.Name)] = c
		}
	}
	// A source need not know that a column was renamed.
	for _, f := range existing.Fields() {
		for _, was := range deltaschema.Formers(f) {
			if name := strings.ToLower(was.Name); name != "" && t.folded[name] == nil {
				t.folded[name] = t.exact[f.Name]
			}
		}
	}
}

func (t *table) declare(o *Options) {
	t.byHint = map[string]*column{}
	for _, name := range slices.Concat(o.PrimaryKey, o.Keys, slices.Sorted(maps.Keys(o.Columns))) {
		c := t.find(names{name, name, name})
		if c == nil && !t.direct {
			c = t.exact[naming.Legacy(name)]
		}
		if c == nil {
			c = t.named(name)
		}
		c.primary = c.primary || slices.Contains(o.PrimaryKey, name)
		c.key = c.key || c.primary || slices.Contains(o.Keys, name)
		if hint, ok := o.Columns[name]; ok {
			c.hint = hint
			if hint.Type == nil && (hint.JSON || hint.Time) {
				c.hint.Type = textType
			}
			if c.hint.Type != nil {
				c.dates = datesAsWritten
			}
			if !c.exists && c.hint.Type != nil {
				c.typ = c.hint.Type
			}
		}
		t.byHint[name] = c
		if !slices.Contains(t.declared, c) {
			t.declared = append(t.declared, c)
		}
	}
}

// find returns the existing or declared column for a key, leaving dlt's spelling aside. It needs no lock.
func (t *table) find(n names) *column {
	for _, c := range []*column{t.exact[n.typed], t.folded[n.normal], t.folded[strings.ToLower(n.typed)], t.normalised[n.normal]} {
		if c != nil {
			return c
		}
	}
	return t.byHint[n.normal]
}

// named returns the column with a name, and adds it if there is none.
func (t *table) named(name string) *column {
	key := strings.ToLower(name)
	if c := t.folded[key]; c != nil {
		return c
	}
	if t.added[key] == nil {
		typ := variantType(name)
		pin := t.pinned[key]
		c := &column{name: cmp.Or(pin.Name, name), typ: cmp.Or(typ, pin.Type), variant: typ != nil, units: duration.Recorded(pin)}
		if typ == nil && IsDeclared(pin) {
			c.open, c.typ = pin.Type, cast.Closed(pin.Type)
		}
		if c.dates, _ = deltaschema.Meta(pin, deltaschema.Dates); c.dates != "" {
			c.record(deltaschema.Dates, c.dates)
		}
		if deltaschema.Has(pin, deltaschema.DecimalMark) {
			c.noteCommas()
		}
		if header, pinned := deltaschema.Meta(pin, deltaschema.Header); pinned || t.headers.recorded[key] != "" {
			c.record(deltaschema.Header, cmp.Or(header, t.headers.recorded[key]))
		}
		t.added[key] = c
	}
	return t.added[key]
}

func (t *table) keepsWhole(n names) bool {
	c := t.find(n)
	if c == nil {
		c = t.exact[n.legacy]
	}
	if c == nil || !c.exists || c.hint.Type != nil {
		return c != nil && c.hint.Type != nil
	}
	_, nested := c.typ.(arrow.NestedType)
	return nested
}

// resolve returns a column for each of some keys that arrive together.
// A key takes dlt's spelling if the table has that, and no other key leads there.
func (t *table) resolve(keys []names) []*column {
	found := make([]*column, len(keys))
	suitors := map[*column]string{}
	for i, n := range keys {
		if found[i] = t.find(n); found[i] != nil {
			if found[i].claimedBy == "" {
				found[i].claimedBy = n.normal
			}
		} else if c := t.exact[n.legacy]; c != nil && t.added[n.normal] == nil {
			if other, ok := suitors[c]; ok && other != n.normal {
				n.normal = ""
			}
			suitors[c] = n.normal
		}
	}
	for i, n := range keys {
		if found[i] != nil {
			continue
		}
		if c := t.exact[n.legacy]; c != nil && (c.claimedBy == n.normal || c.claimedBy == "" && suitors[c] == n.normal) {
			found[i], c.claimedBy = c, n.normal
		} else {
			found[i] = t.named(n.normal)
		}
	}
	return found
}

// resolved returns the column that resolve has given a key before, or nil.
func (t *table) resolved(n names) *column {
	if c := t.find(n); c != nil {
		return c
	}
	if c := t.exact[n.legacy]; c != nil && c.claimedBy == n.normal {
		return c
	}
	return t.added[strings.ToLower(n.normal)]
}

func (t *table) tooWide() bool {
	return len(t.added) > len(t.system) && len(t.exact)+len(t.added) > maxColumns
}

const variantMark = "__v_"

// variantType returns the type that a variant column's name states, or nil for any other name.
func variantType(name string) arrow.DataType {
	if i := strings.LastIndex(name, variantMark); i > 0 {
		for _, c := range classes {
			if c.name == name[i+len(variantMark):] {
				return c.typ
			}
		}
	}
	return nil
}

func (s *schema) variant(t *table, c *column, of class) *column {
	s.mu.Lock()
	defer s.mu.Unlock()
	return t.named(c.name + variantMark + classes[of].name)
}

// newColumnMode says what the contract does with values for c.
func (s *schema) newColumnMode(t *table, c *column) Mode {
	if !t.exists || c.exists || c.declared() || c.system != "" || strings.HasPrefix(c.name, markPrefix) {
		return Evolve
	}
	return s.opts.Contract.Columns
}

func frozenTable(t *table) error {
	return fault.Schemaf("the table %s does not exist, and schema_contract freezes tables; set tables to evolve to create it", t.name)
}

func frozenColumn(t *table, c *column) error {
	return fault.Schemaf("the table %s has no column %q, and schema_contract freezes columns; set columns to evolve to add it", t.name, c.name)
}

func missingValue(c *column) error {
	if c.key {
		return fault.Dataf("the key column %q is null or missing; every row needs a value for it", c.name)
	}
	return fault.Schemaf("the column %q is null or missing, but is hinted as not nullable", c.name)
}

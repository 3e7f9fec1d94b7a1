// Package hints turns a resource's settings into what the loader needs to know.
package hints

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/config"
	"github.com/silt/silt/internal/dlt/dltmeta"
	"github.com/silt/silt/internal/dlt/naming"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load"
	"github.com/silt/silt/internal/load/cursor"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/load/rejects"
	"github.com/silt/silt/internal/store/connect"
	"github.com/silt/silt/merge"
	"github.com/silt/silt/partition"
)

// Hints are a resource's settings, checked, with column names as the table has or will have them.
type Hints struct {
	Table string
	// TableURL is where the table lies, or empty for one in the dataset.
	TableURL string
	// Direct keeps the source's names.
	Direct      bool
	Disposition journal.Disposition
	Refresh     bool
	// Merge holds the keys under every disposition. Its Strategy is empty unless the resource is merged.
	Merge       merge.Spec
	Rules       journal.MergeRules
	PartitionBy []partition.Spec
	ClusterBy   []string
	Columns     map[string]normalize.Hint
	MaxNesting  int
	Contract    normalize.Contract
	Cursor      cursor.Options
	LoadKey     string
	// AllowEmpty lets a read of no rows empty a mirror.
	AllowEmpty bool
	Rejects    rejects.Policy
	// Shaping is nil if the rows are loaded as they come.
	Shaping *normalize.Shaping
	// Native asks for plain files, in FileFormat, and no Delta table.
	Native     bool
	FileFormat string
}

var reservedTables = []string{"_silt", "_dlt_loads", "_dlt_version", "_dlt_pipeline_state", "_delta_log", "_change_data"}

// DeletedColumn is a hard_delete column that is never stored. A source of changes marks its deletes in it.
const DeletedColumn = load.DeletedColumn

func isDirect(s config.Section) bool { return s.Choice("naming", "snake_case", "direct") == "direct" }

// Spell returns a name of the source as the resource's naming has it.
func Spell(s config.Section, name string) string {
	if isDirect(s) {
		return name
	}
	return naming.Normalize(name)
}

// TableName is the name of the resource's root table.
func TableName(s config.Section, resource string) string {
	if url := s.Location("table_url"); url != "" {
		_, name := connect.SplitTable(url)
		return name
	}
	return naming.Shorten(Spell(s, cmp.Or(s.String("table_name"), resource)))
}

func (p *parser) checkTable() error {
	switch {
	case p.TableURL == "" && p.Has("table_url"):
		p.Fail("table_url", "it is empty; give the table's path or URL, or remove it")
	case p.TableURL != "" && p.Has("table_name"):
		p.Fail("table_url", "it does not go with table_name; remove one of them")
	case slices.Contains(reservedTables, strings.ToLower(p.Table)):
		return fault.Configf("a table cannot be named %s, which is a folder that silt, dlt or Delta keeps for itself; set another table_name", p.Table)
	case p.TableURL == "" && !isFolderName(p.Table):
		return fault.Configf(`%q cannot be the name of a folder; set another table_name, or table_url for a path`, p.Table)
	}
	return nil
}

func isFolderName(name string) bool {
	return strings.Trim(name, ". ") != "" && !strings.ContainsAny(name, `/\`) && !strings.ContainsFunc(name, unicode.IsControl)
}

type parser struct {
	config.Section
	Hints
	table     *arrow.Schema
	partition []string
}

// Parse reads the settings of a resource. table is the schema of its table, or nil.
func Parse(s config.Section, resource string, table *arrow.Schema) (Hints, error) {
	if cmp.Or(s.String("table_name"), s.String("table_url"), resource) == "" {
		return Hints{}, fault.Configf("a resource needs a name, or a table_name")
	}
	p := &parser{Section: s, table: table, Hints: Hints{Direct: isDirect(s)}}
	p.Hints = Hints{
		Table: TableName(s, resource), TableURL: s.Location("table_url"), Direct: p.Direct,
		Refresh: s.Bool("refresh", false), LoadKey: s.String("load_key"),
		ClusterBy: p.names("cluster_by"), MaxNesting: int(min(s.Count("max_table_nesting", -1), 1<<20)),
		Native:     s.Choice("table_format", "delta", "native") == "native",
		FileFormat: s.Choice("loader_file_format", "jsonl", "parquet", "csv"),
		Merge:      merge.Spec{PrimaryKey: p.names("primary_key"), MergeKey: p.names("merge_key")},
		Columns:    map[string]normalize.Hint{},
	}
	if err := p.checkTable(); err != nil {
		return p.Hints, err
	}
	p.partition = s.Names("partition")
	p.readColumns()
	p.readDisposition()
	p.readContract()
	p.readCursor()
	p.readRejects()
	if err := p.readShaping(); err != nil {
		return p.Hints, err
	}
	if err := p.readPartition(); err != nil {
		return p.Hints, err
	}
	if err := s.Err(); err != nil || p.Disposition != journal.Merge {
		return p.Hints, err
	}
	return p.Hints, p.Merge.Validate()
}

// column spells a name as the table does. A table that another engine made need not be in snake case.
func (p *parser) column(name string) string {
	if name == "" {
		return ""
	}
	spellings := []string{naming.Normalize(name), name, naming.Legacy(name)}
	if p.Direct {
		spellings = []string{name}
	}
	if p.table != nil {
		for _, spelling := range spellings {
			if i := columns.Index(p.table, spelling); i >= 0 {
				return p.table.Field(i).Name
			}
		}
		for _, spelling := range spellings {
			if current := deltaschema.Current(p.table, spelling); current != spelling {
				return current
			}
		}
	}
	return spellings[0]
}

func (p *parser) names(key string) []string {
	var names []string
	for _, name := range p.Names(key) {
		names = appendNew(names, p.column(name))
	}
	return names
}

func appendNew(names []string, name string) []string {
	if slices.Contains(names, name) {
		return names
	}
	return append(names, name)
}

func (p *parser) readContract() {
	modes := []string{"evolve", "freeze", "discard_row", "discard_value"}
	contract := p.Expand("schema_contract", "all")
	contract.Only("all", "tables", "columns", "data_type")
	mode := func(key string) normalize.Mode {
		return normalize.Mode(max(0, slices.Index(modes, cmp.Or(contract.Choice(key, modes...), contract.Choice("all", modes...)))))
	}
	p.Contract = normalize.Contract{Tables: mode("tables"), Columns: mode("columns"), DataType: mode("data_type")}
}

func (p *parser) readCursor() {
	key := p.String("incremental_key")
	p.Cursor = cursor.Options{
		Source: key, Initial: p.String("initial_value"), Lag: p.String("lag"), Start: p.String("interval_start"),
		End: p.String("interval_end"), Missing: p.Choice("on_cursor_value_missing", "raise", "include", "exclude"),
		Whole: p.Replaces(), Key: p.Merge.PrimaryKey,
	}
	if key == "" {
		for _, dependent := range []string{"initial_value", "lag", "interval_start", "interval_end"} {
			if p.Has(dependent) {
				p.Fail(dependent, "it needs an incremental_key")
			}
		}
		return
	}
	if p.Cursor.Column = p.column(key); strings.Contains(key, ".") && (p.table == nil || !p.table.HasField(p.Cursor.Column)) {
		p.Cursor.Column = p.pathColumn(key)
	}
	switch {
	case p.Disposition != journal.Merge:
	case p.Mirrors() && p.Cursor.Start+p.Cursor.End != "":
		p.Fail("strategy", "a mirror deletes the rows that it has not read, so it cannot load an interval; leave that out, or use replace_where")
	case p.Mirrors() && len(p.Merge.PrimaryKey) == 0:
		p.Fail("incremental_key", "a mirror finds deleted rows by their key; set primary_key, or leave the cursor out")
	case p.Mirrors() || p.Merge.Strategy == merge.SCD2 || len(p.Merge.Keys()) > len(p.Merge.PrimaryKey):
		p.Cursor.Ties = cursor.Never
	default:
		p.Cursor.Ties = cursor.ByContent
	}
}

// pathColumn returns the column that a cursor with a dot in it means. A direct name may hold a dot, so there a path starts with "$.".
func (p *parser) pathColumn(key string) string {
	if !p.Direct {
		return dltmeta.ColumnOf(key)
	}
	if path, isPath := strings.CutPrefix(key, "$."); isPath {
		return strings.ReplaceAll(path, ".", naming.Separator)
	}
	return key
}

// transformCall parts a transform from the name of its column.
var transformCall = regexp.MustCompile("^\\s*(\\w+\\s*\\((?:[^,]*,)?)\\s*([^,`]+?)\\s*\\)\\s*$")

func (p *parser) readPartition() error {
	for _, text := range p.partition {
		if call := transformCall.FindStringSubmatch(text); call != nil && (p.Direct || p.table != nil && deltaschema.Current(p.table, call[2]) != call[2]) {
			text = call[1] + "`" + p.column(call[2]) + "`)"
		}
		spec, err := partition.ParseSpec(text)
		if err != nil {
			return err
		}
		// An existing table keeps its partitioning, and its own spelling of it.
		if spec.Column() == spec.Source() && p.column(text) != spec.Column() {
			spec = partition.Identity(p.column(text))
		}
		if slices.ContainsFunc(p.PartitionBy, func(other partition.Spec) bool { return other != spec && other.Column() == spec.Column() }) {
			p.Fail("partition", "two entries make the column %s", spec.Column())
		}
		if !slices.Contains(p.PartitionBy, spec) {
			p.PartitionBy = append(p.PartitionBy, spec)
		}
	}
	return nil
}

// Normalize returns the hints' share of the normalizer's options.
func (h Hints) Normalize() normalize.Options {
	o := normalize.Options{
		Table: h.Table, Direct: h.Direct, Columns: h.Columns, PrimaryKey: h.Merge.PrimaryKey, MaxNesting: h.MaxNesting, Contract: h.Contract,
		Reject: h.Rejects.On(), Shaping: h.Shaping,
	}
	if h.Disposition == journal.Merge {
		o.Keys, o.RootIDs, o.HardDelete = h.Merge.Keys(), true, h.Merge.HardDelete
		if h.Merge.Strategy == merge.SCD2 {
			o.IDs, o.RootIDs = normalize.RowIDs, false
		} else if len(o.PrimaryKey) > 0 {
			o.IDs = normalize.KeyIDs
		}
	}
	return o
}

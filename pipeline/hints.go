package pipeline

import (
	"fmt"
	"slices"
	"time"

	"github.com/silt/silt/internal/config"
	"github.com/silt/silt/merge"
)

// Hint says how a resource is loaded. A later hint wins over an earlier one, those given to Run over
// the resource's own, and all of them over the resource's section in config.toml.
type Hint struct {
	settings config.Tree
	export   *exportSettings
	follow   time.Duration
}

func set(key string, value any) Hint { return Hint{settings: config.Tree{key: value}} }

// Setting sets any key of a resource by its name in config.toml, with its value as a flag would give it.
func Setting(key, value string) Hint { return set(key, value) }

// Strategy says what a merge does with the rows that match.
type Strategy = merge.Strategy

// The merge strategies.
const (
	Upsert       = merge.Upsert
	InsertOnly   = merge.InsertOnly
	DeleteInsert = merge.DeleteInsert
	SCD2         = merge.SCD2
	Mirror       = merge.Mirror
)

// Append adds the rows to the table. It is the default.
func Append() Hint { return set("write_disposition", "append") }

// Replace puts the rows in place of all that the table and its child tables hold. History and columns are kept.
func Replace() Hint { return set("write_disposition", "replace") }

// ReplaceWhere puts the rows in place of those that match a SQL condition, with their children. All of them must match it too.
func ReplaceWhere(condition string) Hint {
	return Hint{settings: config.Tree{"write_disposition": "replace", "replace_where": condition}}
}

// SkipUnchanged has an upsert leave alone the rows that the table has just as they are.
func SkipUnchanged() Hint { return set("skip_unchanged", true) }

// AllowEmpty lets a [Mirror] empty its table when files, or a function, give no rows.
func AllowEmpty() Hint { return set("allow_empty", true) }

// Merge matches the rows with the table's by [PrimaryKey] or [MergeKey].
func Merge(strategy Strategy) Hint {
	return Hint{settings: config.Tree{"write_disposition": "merge", "strategy": string(strategy)}}
}

// Refresh is a replace that also starts the schema, the partitioning and the cursor afresh.
func Refresh() Hint { return set("refresh", true) }

// LoadKey makes a load happen once, however often it is run with this key.
func LoadKey(key string) Hint { return set("load_key", key) }

// TableName names the table, which is otherwise named after the resource.
func TableName(name string) Hint { return set("table_name", name) }

// TableURL puts the table at an exact path or URL, in place of a name in the dataset. Its child tables lie beside it.
func TableURL(url string) Hint { return set("table_url", url) }

// DirectNames keeps the source's table and column names, which are otherwise put in snake case.
func DirectNames() Hint { return set("naming", "direct") }

// Follow has Run go on loading until its context ends, after which it returns no error. A stream is read without end.
// A source that returns is read again every interval, or every 5 seconds if that is not above 0, with its table kept open.
// A resource that has the setting "every" is read to its present end at that interval instead.
//
// A load that fails is reported to [OnLoad] and tried again, after a wait that grows. Only settings that are wrong from the start end the run.
// [Refresh], [LoadKey] and [Backfill] are for the first load, and its failure then ends the run too.
func Follow(interval time.Duration) Hint {
	if interval <= 0 {
		interval = 5 * time.Second
	}
	return Hint{follow: interval}
}

// MaxLatency sets how long a row of a stream may wait for its commit. The default is 10 seconds.
func MaxLatency(d time.Duration) Hint { return set("max_latency", d.String()) }

// PrimaryKey names the columns that identify a row.
func PrimaryKey(columns ...string) Hint { return set("primary_key", slices.Clone(columns)) }

// MergeKey names the columns whose values mark a group of rows that a merge replaces whole.
func MergeKey(columns ...string) Hint { return set("merge_key", slices.Clone(columns)) }

// HardDelete names the column that marks a row, in a merge, as deleted.
func HardDelete(column string) Hint { return set("hard_delete", column) }

// DedupSort chooses among a load's rows of one primary key. With the order "desc" the highest value wins,
// and with "asc" the lowest.
func DedupSort(column, order string) Hint { return set("dedup_sort", column+" "+order) }

// PartitionBy partitions a new table by columns, or by year(col), month(col), day(col), hour(col),
// bucket(n, col) and truncate(n, col).
func PartitionBy(columns ...string) Hint { return set("partition", slices.Clone(columns)) }

// ClusterBy sorts each load's files by columns, and is the default for compaction.
func ClusterBy(columns ...string) Hint { return set("cluster_by", slices.Clone(columns)) }

// TypeHint gives a column a type, such as "date", "decimal(10,2)" or "json".
func TypeHint(column, dataType string) Hint { return set("type_hints", config.Tree{column: dataType}) }

// RenameColumns gives the source's columns new names, by their old ones. All other hints use the new names.
func RenameColumns(names map[string]string) Hint { return set("rename_columns", treeOf(names)) }

// RowFilter loads only the rows for which a SQL condition is true.
func RowFilter(condition string) Hint { return set("row_filter", condition) }

// AddColumns computes columns from SQL expressions, by name. One with the name of a source's column masks that column,
// whose own values are then stored nowhere.
func AddColumns(expressions map[string]string) Hint { return set("add_columns", treeOf(expressions)) }

// ExcludeColumns names columns that are stored nowhere. [RowFilter] and [AddColumns] can still read them.
func ExcludeColumns(columns ...string) Hint { return set("exclude_columns", slices.Clone(columns)) }

func treeOf(entries map[string]string) config.Tree {
	tree := config.Tree{}
	for name, value := range entries {
		tree[name] = value
	}
	return tree
}

// MaxTableNesting keeps objects and lists past this depth as JSON text.
func MaxTableNesting(depth int) Hint { return set("max_table_nesting", int64(depth)) }

// SchemaContract says what happens to new tables, new columns and values of another type:
// "evolve", "freeze", "discard_row" or "discard_value".
func SchemaContract(mode string) Hint { return set("schema_contract", mode) }

// RejectBadRows has a load take its good rows, and keep the others in the table <table>_rejects, with their place and the reason.
// A bad row is one that cannot be parsed, or that breaks a type hint, a key, a contract or a constraint of the table.
func RejectBadRows() Hint { return set("on_bad_row", "reject") }

// RejectsTable names the table of [RejectBadRows].
func RejectsTable(name string) Hint { return set("rejects_table", name) }

// MaxRejects is the count, such as "100", or the share, such as "5%", of bad rows past which a load fails.
// The default is 10%, once more than 100 rows are bad.
func MaxRejects(limit string) Hint { return set("max_rejects", limit) }

// Incremental loads only the rows whose value in column is at or above the highest that was loaded,
// and none twice. [Cursor] gives that value to the resource's function.
func Incremental(column string) Hint { return set("incremental_key", column) }

// InitialValue is where the cursor starts before anything has been loaded.
func InitialValue[T CursorValue | int](value T) Hint { return set("initial_value", cursorText(value)) }

// Lag has a load read again from this far before a cursor that is a time or a date.
func Lag(span time.Duration) Hint { return set("lag", span.String()) }

// Backfill loads the cursor values from start up to, but not including, end. It leaves the stored cursor alone.
func Backfill[T CursorValue | int](start, end T) Hint {
	return Hint{settings: config.Tree{"interval_start": cursorText(start), "interval_end": cursorText(end)}}
}

func cursorText[T CursorValue | int](value T) string {
	if t, ok := any(value).(time.Time); ok {
		return t.UTC().Format(time.RFC3339Nano)
	}
	return fmt.Sprint(value)
}

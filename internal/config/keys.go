package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/silt/silt/source"
)

// OneLoadKeys are the keys that are for one load. From code or flags, they do not last while a source is followed.
var OneLoadKeys = []string{"refresh", "load_key", "interval_start", "interval_end"}

// ResourceKeys lists the keys that every resource takes. Each source declares its own.
var ResourceKeys = []source.Key{
	{Name: "source", Help: "where the rows come from"},
	{Name: "table_name", Help: "the table to load into"},
	{Name: "table_url", Help: "the exact path or URL of the table, in place of a name in the dataset"},
	{Name: "naming", Help: "snake_case, or direct to keep the source's table and column names"},
	{Name: "write_disposition", Help: "append, replace or merge"},
	{Name: "strategy", Help: "how to merge: upsert, insert-only, delete-insert, scd2 or mirror"},
	{Name: "primary_key", Help: "the columns that identify a row"},
	{Name: "merge_key", Help: "the columns that name a group of rows"},
	{Name: "hard_delete", Help: "the column that marks a row as deleted"},
	{Name: "dedup_sort", Help: `the column that chooses among rows of one key, as "col" or "col asc"`},
	{Name: "skip_unchanged", Help: "have an upsert leave the rows alone that have not changed", Flag: true},
	{Name: "allow_empty", Help: "let a read of no rows empty a mirror", Flag: true},
	{Name: "replace_where", Help: "a SQL condition for the rows that a replace takes the place of"},
	{Name: "validity_column_names", Help: "the names of scd2's two columns, in place of _dlt_valid_from,_dlt_valid_to"},
	{Name: "active_record_timestamp", Help: "the time that marks scd2's current rows, in place of null"},
	{Name: "boundary_timestamp", Help: "the time at which scd2's versions change, in place of the load's"},
	{Name: "partition", Help: "partition columns, or transforms such as day(col) and bucket(16, col)"},
	{Name: "cluster_by", Help: "the columns to sort each load's files by"},
	{Name: "columns", Help: "hints by column, as a JSON or TOML table"},
	{Name: "type_hints", Help: "types by column, such as price=decimal(10,2),day=date"},
	{Name: "rename_columns", Help: "new names for the source's columns, such as old=new"},
	{Name: "row_filter", Help: "a SQL condition for the rows to load"},
	{Name: "add_columns", Help: "columns to compute or mask, such as email=sha2(email, 256)"},
	{Name: "exclude_columns", Help: "columns that are stored nowhere"},
	{Name: "table_format", Help: "delta, or native for plain files"},
	{Name: "loader_file_format", Help: "the format of native files: jsonl, parquet or csv"},
	{Name: "max_table_nesting", Help: "the depth past which objects and lists are kept as JSON"},
	{Name: "schema_contract", Help: "evolve, freeze, discard_row or discard_value"},
	{Name: "on_bad_row", Help: "fail, or reject to load the good rows and keep the bad ones in a table"},
	{Name: "rejects_table", Help: "the table for bad rows, in place of <table>_rejects"},
	{Name: "max_rejects", Help: "the count or percentage of bad rows past which a load fails"},
	{Name: "load_key", Help: "a name that makes this load happen once, however often it is run"},
	{Name: "refresh", Help: "replace the table, and start its schema, partitioning and cursor afresh", Flag: true},

	{Name: "incremental_key", Help: "the column whose highest value the next load starts from"},
	{Name: "initial_value", Help: "where the cursor starts"},
	{Name: "lag", Help: "how far before the cursor to read again"},
	{Name: "interval_start", Help: "the first cursor value of a backfill"},
	{Name: "interval_end", Help: "the cursor value before which a backfill ends"},
	{Name: "on_cursor_value_missing", Help: "raise, include or exclude a row whose cursor is null"},

	{Name: "every", Help: "how often silt run --follow or --every loads this resource"},
	{Name: "max_latency", Help: "the longest that a row of a stream waits for its commit"},
	{Name: "max_batch_size", Help: "the size at which a stream commits sooner"},

	{Name: "connection", Help: "the name of a section under [connections]"},
	{Name: "aws_region", Help: "the region of the source's bucket"},
	{Name: "aws_endpoint", Help: "the endpoint of the source's S3 server"},
}

// Only notes an error for a key that is not one of known.
func (s Section) Only(known ...string) {
	for _, key := range s.Keys() {
		if !slices.Contains(known, key) {
			s.Fail(key, "there is no such setting%s", Suggest(key, known))
		}
	}
}

// Suggest returns a phrase that offers the nearest of known. If none is near, it lists them, provided that they are few.
func Suggest(word string, known []string) string {
	const fewest = 8
	if offer := nearest(word, known); offer != "" || len(known) == 0 || len(known) > fewest {
		return offer
	}
	return " (there are: " + strings.Join(known, ", ") + ")"
}

func nearest(word string, known []string) string {
	if len(known) == 0 {
		return ""
	}
	word = strings.ToLower(word)
	distance := func(other string) int {
		other = strings.ToLower(other)
		d := levenshtein.ComputeDistance(word, other)
		misspeltPart := len(word) > 4 && slices.ContainsFunc(strings.Split(other, "_"), func(part string) bool { return levenshtein.ComputeDistance(word, part) <= 1 })
		if misspeltPart || min(len(word), len(other)) > 2 && (strings.Contains(other, word) || strings.Contains(word, other)) {
			d = min(d, 2)
		}
		return d
	}
	best := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
	if longer := max(len(word), len(best)); distance(best) > max(min(2, longer/2), longer/3) {
		return ""
	}
	return fmt.Sprintf("; did you mean %s?", best)
}

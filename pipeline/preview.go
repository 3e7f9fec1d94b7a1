package pipeline

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/destination"
	"github.com/silt/silt/internal/base/units"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/render"
)

// Preview is what a dry run has found of one table, beside its counts.
type Preview struct {
	// Change is "create", "change" or "none".
	Change string `json:"change"`
	// Columns are those that it would have, and ColumnsBefore those that it has.
	Columns          []destination.Column `json:"columns"`
	ColumnsBefore    []destination.Column `json:"columns_before,omitempty"`
	PartitionColumns []string             `json:"partition_columns,omitempty"`
	// Rows are the first few that were read for it, as JSON objects.
	Rows []json.RawMessage `json:"rows"`
	// table has them for people, without dlt's columns.
	table string
}

func (p *Preview) setRows(rows arrow.RecordBatch) error {
	text, err := rendered(rows, "jsonl")
	if err != nil || rows.NumRows() == 0 {
		return err
	}
	for line := range strings.Lines(text) {
		p.Rows = append(p.Rows, json.RawMessage(strings.TrimSpace(line)))
	}
	shown := slices.DeleteFunc(rows.Schema().Fields(), func(f arrow.Field) bool { return strings.HasPrefix(f.Name, "_dlt_") })
	p.table, err = rendered(columns.Align(rows, arrow.NewSchema(shown, nil)), "table")
	return err
}

func rendered(rows arrow.RecordBatch, format string) (string, error) {
	var text bytes.Buffer
	w, err := render.New(&text, format, rows.Schema())
	if err == nil {
		err = errors.Join(w.Write(rows), w.Close())
	}
	return text.String(), err
}

func (p *Preview) lines(t TableInfo) []string {
	if p.Change == "none" {
		return []string{t.Name + ": nothing to change"}
	}
	lines := []string{fmt.Sprintf("%s: would be %sd, with %s inserted, %s updated, %s deleted", t.Name, p.Change,
		units.Count(t.Inserted, "row"), units.Number(t.Updated), units.Number(t.Deleted))}
	lines = append(lines, p.columnLines()...)
	if len(p.PartitionColumns) > 0 {
		lines = append(lines, "  partitioned by "+strings.Join(p.PartitionColumns, ", "))
	}
	const widest = 200
	for line := range strings.Lines(p.table) {
		if line = strings.TrimRight(line, " \n"); len([]rune(line)) > widest {
			line = string([]rune(line)[:widest]) + "…"
		}
		lines = append(lines, "  | "+line)
	}
	return lines
}

// columnLines marks with + what is new, with ~ what has another type, and with - what would go.
func (p *Preview) columnLines() (lines []string) {
	width, before := 0, map[string]string{}
	for _, c := range slices.Concat(p.ColumnsBefore, p.Columns) {
		width = max(width, len([]rune(c.Name)))
	}
	for _, c := range p.ColumnsBefore {
		before[c.Name] = c.Type
	}
	for _, c := range p.Columns {
		mark, typ := " ", c.Type
		if was, had := before[c.Name]; !had {
			mark = "+"
		} else if was != c.Type {
			mark, typ = "~", was+" to "+typ
		}
		delete(before, c.Name)
		lines = append(lines, fmt.Sprintf("  %s %-*s  %s", mark, width, c.Name, typ))
	}
	for _, c := range p.ColumnsBefore {
		if before[c.Name] != "" {
			lines = append(lines, fmt.Sprintf("  - %-*s  %s", width, c.Name, c.Type))
		}
	}
	return lines
}

package load

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/dlt/dltmeta"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/altering"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/txlog"
)

// Altered is what an alter did, or would do.
type Altered struct {
	TableResult
	// Changes is false if the table was as asked already.
	Changes       bool
	Before, After txlog.Protocol
	Warnings      []string
}

// Alter changes the metadata of target's table, which may be a child, and its files where it must.
func Alter(ctx context.Context, target Target, alter journal.Alter, dryRun bool) (Altered, error) {
	e, err := openEditor(ctx, target, dryRun)
	if err != nil {
		return Altered{}, err
	}
	notes := takeVariantsAlong(&alter, e.table.Snap.Metadata().Schema)
	if len(alter.DropColumns)+len(alter.ChangeTypes)+len(alter.RenameColumns) > 0 {
		if alter.Keys, err = e.mergedBy(ctx, "keys"); err != nil {
			return Altered{}, err
		}
	}
	r, err := e.record(ctx, journal.Edit{Alter: &alter})
	if err != nil {
		return Altered{}, err
	}
	before := e.table.Snap
	change, err := altering.Plan(before, r.Edit)
	if err != nil {
		return Altered{}, fmt.Errorf("table %s: %w", target.Table, err)
	}
	result, err := e.apply(ctx, r)
	if err != nil {
		return Altered{}, err
	}
	altered := Altered{result.Tables[0], change.Changes, before.Protocol(), change.Protocol, append(notes, result.Warnings...)}
	for _, p := range alter.RenameColumns {
		if at := columns.Index(change.Meta.Schema, p.Name); at >= 0 && !strings.EqualFold(p.Name, p.Value) {
			altered.Warnings = append(altered.Warnings, fmt.Sprintf("another column is called %s now, and a source's %[1]s fills that one; "+
				"if it belongs in %s, set rename_columns before the next load", p.Name, p.Value))
		}
	}
	if !reflect.DeepEqual(altered.Before, altered.After) {
		altered.Warnings = append(altered.Warnings, fmt.Sprintf("this raises the protocol from %s to %s, for good; engines that lack it can no longer use the table",
			describeProtocol(altered.Before), describeProtocol(altered.After)))
	}
	if len(alter.DropColumns) > 0 {
		altered.Warnings = append(altered.Warnings, "old files keep a dropped column's values until silt purge, "+
			"and a load whose source still has the column adds it again unless exclude_columns names it")
	}
	if len(alter.DropColumns)+len(alter.ChangeTypes)+len(alter.RenameColumns) > 0 {
		// Whatever dlt's files hold, the alter stands.
		tables, _ := dltmeta.Parents(ctx, e.Dataset)
		if _, byDlt := tables[target.Table]; byDlt {
			altered.Warnings = append(altered.Warnings, "dlt's stored schema still has the old columns; silt goes by the table, but change dlt's before dlt loads it again")
		}
	}
	return altered, nil
}

// takeVariantsAlong drops or renames the columns that hold a column's values of other types with it, unless the alter names them.
func takeVariantsAlong(alter *journal.Alter, schema *arrow.Schema) (notes []string) {
	renamed := func(name string) int {
		return slices.IndexFunc(alter.RenameColumns, func(p journal.Pair) bool { return strings.EqualFold(p.Name, name) })
	}
	dropped := func(name string) bool {
		return slices.ContainsFunc(alter.DropColumns, func(other string) bool { return strings.EqualFold(other, name) })
	}
	for _, f := range schema.Fields() {
		at := strings.LastIndex(f.Name, "__v_")
		if at <= 0 || !normalize.IsOwn(f.Name) || dropped(f.Name) || renamed(f.Name) >= 0 {
			continue
		}
		if i := renamed(f.Name[:at]); i >= 0 {
			name := alter.RenameColumns[i].Value + f.Name[at:]
			alter.RenameColumns = append(slices.Clip(alter.RenameColumns), journal.Pair{Name: f.Name, Value: name})
			notes = append(notes, fmt.Sprintf("%s holds that column's values of another type, and becomes %s", f.Name, name))
		} else if dropped(f.Name[:at]) {
			alter.DropColumns = append(slices.Clip(alter.DropColumns), f.Name)
			notes = append(notes, f.Name+" holds that column's values of another type, and is dropped with it")
		}
	}
	return notes
}

func describeProtocol(p txlog.Protocol) string {
	text := fmt.Sprintf("reader %d, writer %d", p.MinReaderVersion, p.MinWriterVersion)
	if len(p.WriterFeatures) > 0 {
		text += " (" + strings.Join(p.WriterFeatures, ", ") + ")"
	}
	return text
}

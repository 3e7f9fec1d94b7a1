package load

import (
	"context"
	"fmt"
	"reflect"
	"strings"

	"github.com/silt/silt/internal/dlt/dltmeta"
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
	if len(alter.DropColumns)+len(alter.ChangeTypes) > 0 {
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
	altered := Altered{result.Tables[0], change.Changes, before.Protocol(), change.Protocol, result.Warnings}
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

func describeProtocol(p txlog.Protocol) string {
	text := fmt.Sprintf("reader %d, writer %d", p.MinReaderVersion, p.MinWriterVersion)
	if len(p.WriterFeatures) > 0 {
		text += " (" + strings.Join(p.WriterFeatures, ", ") + ")"
	}
	return text
}

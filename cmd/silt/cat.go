package main

import (
	"cmp"
	"time"

	"github.com/spf13/cobra"

	"github.com/silt/silt/destination"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/render"
)

func (a *app) catCommand() *cobra.Command {
	var columns []string
	var changesFrom, limit int64
	var format, where string
	cmd := &cobra.Command{
		Use:     "cat TABLE",
		Short:   "Print a table's rows, or its change feed",
		Example: "  silt cat orders --limit 10\n  silt cat s3://lake/sales/orders --version 3 --format jsonl\n  silt cat orders --changes-from 7",
		Args:    cobra.ExactArgs(1),
	}
	point := addPointFlags(cmd)
	flags := cmd.Flags()
	flags.Int64Var(&changesFrom, "changes-from", 0, "print the change data feed from this version on")
	flags.Int64Var(&limit, "limit", 0, "print at most this many rows")
	flags.StringVar(&format, "format", "", "table, jsonl, csv or raw (default table, or jsonl with --json)")
	flags.StringSliceVar(&columns, "columns", nil, "print only these columns")
	flags.StringVar(&where, "where", "", "print only the rows that meet this SQL condition")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		for _, other := range []string{"version", "timestamp", "where"} {
			if flags.Changed("changes-from") && flags.Changed(other) {
				return fault.Configf("--changes-from prints every change up to the newest version; leave out --%s", other)
			}
		}
		if limit < 0 || changesFrom < 0 {
			return fault.Configf("--limit and --changes-from cannot be negative")
		}
		if !flags.Changed("limit") {
			limit = -1
		}
		at, err := point()
		if err != nil {
			return err
		}
		table, err := a.table(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		var rows destination.Rows
		if flags.Changed("changes-from") {
			rows, err = table.Changes(cmd.Context(), changesFrom, destination.Columns(columns...))
		} else {
			rows, err = table.Scan(cmd.Context(), at, destination.Columns(columns...), destination.Where(where))
		}
		if err != nil {
			return err
		}
		return a.printRows(rows, format, limit)
	}
	return cmd
}

// printRows prints at most limit rows, or all if that is negative.
func (a *app) printRows(rows destination.Rows, format string, limit int64) error {
	if a.json {
		format = cmp.Or(format, "jsonl")
	}
	w, err := render.New(a.stdout, cmp.Or(format, "table"), rows.Schema)
	if err != nil {
		return err
	}
	for b, err := range rows.Batches {
		if err != nil {
			return err
		}
		if limit >= 0 && b.NumRows() > limit {
			b = b.NewSlice(0, limit)
		}
		if err := w.Write(b); err != nil {
			return err
		}
		if limit -= b.NumRows(); limit == 0 {
			break
		}
	}
	return w.Close()
}

// addPointFlags adds --version and --timestamp, and returns a function that reads them.
func addPointFlags(cmd *cobra.Command) func() (destination.Option, error) {
	version := cmd.Flags().Int64("version", 0, "the table as of this version")
	timestamp := cmd.Flags().String("timestamp", "", "the table as of this time, in ISO 8601; UTC unless it has a zone")
	return func() (destination.Option, error) {
		switch {
		case cmd.Flags().Changed("version") && cmd.Flags().Changed("timestamp"):
			return destination.Option{}, fault.Configf("--version and --timestamp each choose a version; give only one")
		case *version < 0:
			return destination.Option{}, fault.Configf("--version cannot be negative")
		case cmd.Flags().Changed("version"):
			return destination.AtVersion(*version), nil
		case !cmd.Flags().Changed("timestamp"):
			return destination.Option{}, nil
		}
		for _, text := range []string{*timestamp, *timestamp + "T00:00:00"} {
			if micros, _, ok := cast.ParseTimestamp([]byte(text)); ok {
				return destination.AtTime(time.UnixMicro(micros)), nil
			}
		}
		return destination.Option{}, fault.Configf("--timestamp: %q is not a time such as 2024-05-17T09:30:00Z", *timestamp)
	}
}

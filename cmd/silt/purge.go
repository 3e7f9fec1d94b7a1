package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/silt/silt/destination"
	"github.com/silt/silt/internal/base/units"
)

func (a *app) purgeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "purge TABLE",
		Short: "Leave no trace of deleted rows and dropped columns; other engines must be stopped",
		Long: "Leave no trace of deleted rows and dropped columns in a table, its child tables and its rejects.\n" +
			"This ends time travel and the change feed before now. Other engines must be stopped meanwhile.",
		Example: "  silt purge orders\n  silt purge orders --rejects --force",
		Args:    cobra.ExactArgs(1),
	}
	force := cmd.Flags().Bool("force", false, "do it, and not only print the plan")
	rejects := cmd.Flags().Bool("rejects", false, "also remove the rows of the table of rejects")
	dryRun := addDryRunFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		opts := []destination.Option{dryRun()}
		if *force {
			opts = append(opts, destination.Force())
		}
		if *rejects {
			opts = append(opts, destination.Rejects())
		}
		table, err := a.table(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		r, err := table.Purge(cmd.Context(), opts...)
		if err != nil {
			return err
		}
		a.warn(r.Warnings)
		return reportChange(a, r.DryRun, r, func(w io.Writer) { printPurge(w, r) })
	}
	return cmd
}

func printPurge(w io.Writer, r destination.PurgeResult) {
	rewrote, deleted := "rewrote", "deleted"
	if r.DryRun {
		rewrote, deleted = "would rewrite", "delete"
	}
	for _, t := range r.Tables {
		rejects := ""
		if t.RejectsDeleted > 0 {
			rejects = units.Count(t.RejectsDeleted, "reject") + ", "
		}
		line(w, "%s:\t%s %s, and %s %s%s and %s (%s); version %d", t.Name, rewrote, units.Count(t.FilesRewritten, "file"), deleted, rejects,
			units.Count(t.FilesDeleted, "old file"), units.Count(t.LogFilesDeleted, "log file"), units.Bytes(t.BytesDeleted), t.Version)
	}
	if r.DryRun {
		line(w, "would delete %s; nothing was changed, and --force without --dry-run does it", units.Count(r.LoadRecordsDeleted, "load record"))
	} else {
		line(w, "deleted %s", units.Count(r.LoadRecordsDeleted, "load record"))
	}
}

package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/units"
)

func (a *app) restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "restore TABLE",
		Short:   "Bring back an earlier version, with its child tables and cursors",
		Example: "  silt restore orders --version 41 --dry-run\n  silt restore orders --timestamp 2024-05-17T09:00:00Z",
		Args:    cobra.ExactArgs(1),
	}
	point := addPointFlags(cmd)
	dryRun := addDryRunFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !cmd.Flags().Changed("version") && !cmd.Flags().Changed("timestamp") {
			return fault.Configf("say what to bring back, with --version or --timestamp; silt history lists the versions")
		}
		to, err := point()
		if err != nil {
			return err
		}
		table, err := a.table(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		result, err := table.Restore(cmd.Context(), to, dryRun())
		if err != nil {
			return err
		}
		return reportChange(a, result.DryRun, result, func(w io.Writer) {
			verb := "restored"
			if result.DryRun {
				verb = "would restore"
			}
			line(w, "%s %s to version %d", verb, table.Name(), result.To)
			for _, t := range result.Tables {
				line(w, "  %s:\t%s back (%s), %s out; version %d", t.Name, units.Count(t.FilesRestored, "file"),
					units.Bytes(t.BytesRestored), units.Count(t.FilesRemoved, "file"), t.Version)
			}
		})
	}
	return cmd
}

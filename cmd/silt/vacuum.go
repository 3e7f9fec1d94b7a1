package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/silt/silt/destination"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/units"
	"github.com/silt/silt/internal/dlt/naming"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/store/connect"
	"github.com/silt/silt/txlog"
)

func (a *app) vacuumCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "vacuum TABLE",
		Short:   "Delete the files that no retained version needs",
		Example: "  silt vacuum orders --dry-run\n  silt vacuum orders --retain 24h --force",
		Args:    cobra.ExactArgs(1),
	}
	retention, children, dryRun := addRetentionFlags(cmd), addChildrenFlag(cmd), addDryRunFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		opts, err := retention()
		if err != nil {
			return err
		}
		opts = append(opts, dryRun(), a.showProgress("deleted"))
		table, err := a.table(cmd.Context(), args[0])
		if errors.Is(err, txlog.ErrNoTable) {
			table, err = a.stagedTable(cmd.Context(), args[0], err)
		}
		if err != nil {
			return err
		}
		return change(a, cmd, table, *children, func(table *destination.Table) (destination.VacuumResult, error) {
			return table.Vacuum(cmd.Context(), opts...)
		}, printVacuum)
	}
	return cmd
}

// addRetentionFlags adds --retain and --force, and returns a function that reads them.
func addRetentionFlags(cmd *cobra.Command) func() ([]destination.Option, error) {
	retain := cmd.Flags().String("retain", "", "how long old versions stay readable (default delta.deletedFileRetentionDuration, else 168h)")
	force := cmd.Flags().Bool("force", false, "allow a --retain that is shorter than the table's")
	return func() (opts []destination.Option, err error) {
		if cmd.Flags().Changed("retain") {
			d, err := units.ParseDuration(*retain)
			if err != nil {
				return nil, fault.Configf("--retain: %v", err)
			}
			opts = append(opts, destination.Retain(d))
		}
		if *force {
			opts = append(opts, destination.Force())
		}
		return opts, nil
	}
}

func printVacuum(w io.Writer, name string, r destination.VacuumResult) {
	if r.DryRun {
		for _, path := range r.Paths {
			line(w, "%s", path)
		}
	}
	summarizeVacuum(w, name, r)
	line(w, "  before:\t%s", filesAndBytes(r.FilesBefore, r.BytesBefore))
	line(w, "  after:\t%s", filesAndBytes(r.FilesAfter, r.BytesAfter))
}

func summarizeVacuum(w io.Writer, name string, r destination.VacuumResult) {
	verb := "deleted"
	if r.DryRun {
		verb = "would delete"
	}
	version := fmt.Sprint("version ", r.Version)
	if r.Version < 0 {
		version = "no commit has created the table"
	}
	line(w, "%s: %s %s, retaining %.4gh; %s", name, verb, filesAndBytes(r.FilesDeleted, r.BytesDeleted), r.RetainHours, version)
}

// stagedTable finds a folder that the tasks of a plan have written to, though no commit has made it a table.
func (a *app) stagedTable(ctx context.Context, name string, noTable error) (*destination.Table, error) {
	project, err := a.project()
	if err != nil {
		return nil, err
	}
	location := filepath.ToSlash(name)
	if !strings.Contains(location, "/") {
		dataset, table, qualified := strings.Cut(name, ".")
		if !qualified {
			dataset, table = project.Dataset, name
		}
		location = strings.TrimSuffix(project.BucketURL, "/") + "/" + dataset + "/" + naming.Normalize(table)
	}
	folder, table := connect.Split(location)
	dataset, err := connect.Open(ctx, folder, project.Store)
	if err == nil {
		_, err = dataset.Stat(ctx, table+"/"+journal.NewFolder+table)
	}
	if err != nil {
		return nil, noTable
	}
	return destination.New(dataset, table), nil
}

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/silt/silt/destination"
	"github.com/silt/silt/pipeline"
)

func (a *app) maintainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "maintain [TABLE...]",
		Short:   "Compact and vacuum every table of the dataset, or some and their children",
		Example: "  silt maintain\n  silt maintain orders customers --dry-run",
	}
	targetSize, retention, dryRun := addTargetSizeFlag(cmd), addRetentionFlags(cmd), addDryRunFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		size, err := targetSize()
		if err != nil {
			return err
		}
		opts, err := retention()
		if err != nil {
			return err
		}
		p, err := a.pipeline()
		if err != nil {
			return err
		}
		tables, unopened, openErr := tablesToMaintain(cmd.Context(), p, args)
		if len(tables)+len(unopened) == 0 && openErr != nil {
			return openErr
		}
		results, err := destination.Maintain(cmd.Context(), tables, append(opts, size, dryRun(), a.showProgress("done"))...)
		results = append(results, unopened...)
		planned, _ := cmd.Flags().GetBool("dry-run") // It was added above.
		return errors.Join(openErr, err, reportChange(a, planned, results, func(w io.Writer) {
			for _, r := range results {
				printMaintenance(w, r)
			}
		}))
	}
	return cmd
}

// tablesToMaintain opens the named tables, or else all. Each that does not open has a result, and its part in the error.
func tablesToMaintain(ctx context.Context, p *pipeline.Pipeline, names []string) (tables []*destination.Table, unopened []destination.MaintainResult, err error) {
	if len(names) == 0 {
		all, err := p.Tables(ctx)
		if err == nil && len(all) == 0 {
			slog.Warn("the dataset has no tables; check --bucket-url and --dataset-name")
		}
		return slices.Collect(maps.Values(all)), nil, err
	}
	var failures []error
	for _, name := range names {
		if table, err := p.Table(ctx, name); err == nil {
			tables = append(tables, table)
		} else {
			unopened = append(unopened, destination.MaintainResult{Table: name, Error: err.Error()})
			failures = append(failures, fmt.Errorf("%s: %w", name, err))
		}
	}
	return tables, unopened, errors.Join(failures...)
}

func printMaintenance(w io.Writer, r destination.MaintainResult) {
	if r.Compact != nil {
		summarizeCompaction(w, r.Table, *r.Compact)
	}
	if r.Vacuum != nil {
		summarizeVacuum(w, r.Table, *r.Vacuum)
	}
	if r.Error != "" {
		line(w, "%s: failed", r.Table)
	}
}

package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/pipeline"
)

// dryRunFlags are those of load and run.
type dryRunFlags struct {
	on     bool
	sample int64
}

func addDryRunFlags(cmd *cobra.Command) *dryRunFlags {
	d := new(dryRunFlags)
	cmd.Flags().BoolVar(&d.on, "dry-run", false, "print the tables, columns and counts that the load would give, and write nothing")
	cmd.Flags().Int64Var(&d.sample, "sample", 0, "with --dry-run, stop after this many rows")
	return d
}

func (d dryRunFlags) check(cmd *cobra.Command) error {
	switch sampled := cmd.Flags().Changed("sample"); {
	case sampled && !d.on:
		return fault.Configf("--sample works only with --dry-run, since a part of the source must not pass for all of it")
	case sampled && d.sample < 1:
		return fault.Configf("--sample: it must be 1 or more")
	}
	return nil
}

// run makes the load, or tries it.
func (d dryRunFlags) run(ctx context.Context, p *pipeline.Pipeline, source pipeline.Source, hints []pipeline.Hint) (*pipeline.LoadInfo, error) {
	if d.on {
		return p.DryRun(ctx, source, d.sample, hints...)
	}
	return p.Run(ctx, source, hints...)
}

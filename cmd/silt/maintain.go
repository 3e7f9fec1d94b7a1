package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/silt/silt/destination"
	"github.com/silt/silt/internal/base/observe"
	"github.com/silt/silt/internal/base/retry"
	"github.com/silt/silt/internal/store/connect"
	"github.com/silt/silt/pipeline"
	"github.com/silt/silt/txlog"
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

// keepMaintaining looks after the dataset's tables beside their loads, until ctx ends. It begins soon, so that a process
// which is often restarted gets to it too.
func (a *app) keepMaintaining(ctx context.Context, every time.Duration) {
	ctx = observe.In(ctx, observe.Scope{Resource: "(maintenance)"})
	for wait, failures := min(every, time.Minute), 0; retry.Sleep(ctx, wait) == nil; {
		outcome, err := observe.Empty, a.maintainAll(ctx)
		if wait = every; err != nil && ctx.Err() == nil {
			failures++
			outcome, wait = observe.Failed, retry.AfterFailures(failures, every)
			a.reportError(fmt.Errorf("maintenance: %w", err), exitCode(err))
		} else {
			failures = 0
		}
		observe.Report(ctx, observe.Metric{Name: observe.Loads, Outcome: outcome, Value: 1})
	}
}

func (a *app) maintainAll(ctx context.Context) error {
	settings, err := a.project()
	if err != nil {
		return err
	}
	// The loads go on meanwhile, and keep most of the memory.
	const share, least = 4, 1 << 20
	p, err := a.pipeline(pipeline.MemoryLimit(max(settings.Memory/share, least)))
	if err != nil {
		return err
	}
	named, err := p.Tables(ctx)
	if err != nil {
		return err
	}
	tables := slices.Collect(maps.Values(named))
	resources := settings.Root.Over().Sub("resources")
	for _, name := range resources.Keys() {
		if url := resources.Sub(name).Location("table_url"); url != "" {
			folder, table := connect.SplitTable(url)
			if table, err := p.Table(ctx, folder+"/"+table); err == nil {
				tables = append(tables, table)
			} else if !errors.Is(err, txlog.ErrNoTable) {
				return err
			}
		}
	}
	results, err := destination.Maintain(ctx, tables)
	for _, r := range results {
		if r.Error == "" {
			observe.Logger(ctx).InfoContext(ctx, "maintained", "table", r.Table)
		}
	}
	a.printing.Lock()
	defer a.printing.Unlock()
	// The JSON of a run is that of its loads alone.
	if a.json || ctx.Err() != nil {
		return err
	}
	return errors.Join(err, reportChange(a, false, results, func(w io.Writer) {
		for _, r := range results {
			printMaintenance(w, r)
		}
	}))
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

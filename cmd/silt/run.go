package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/cmd/silt/internal/declared"
	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/config"
	"github.com/silt/silt/pipeline"
)

func (a *app) runCommand() *cobra.Command {
	var follow bool
	cmd := &cobra.Command{
		Use:   "run [RESOURCE...]",
		Short: "Load the resources that config.toml declares",
		Example: "  silt run\n  silt run orders --dry-run --sample 100\n  silt run --follow --log-format json --metrics-address 127.0.0.1:9464\n" +
			"  silt run orders --every 5m\n  silt run orders --interval-start 2024-01-01 --interval-end 2024-02-01",
	}
	cmd.Flags().String("every", "", "run again at this interval, such as 5m, until stopped")
	cmd.Flags().BoolVar(&follow, "follow", false, "keep loading what arrives, looking every 5s or as --every says")
	hints, dry := addResourceFlags(cmd.Flags(), oneLoadKeys()), addDryRunFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		interval, err := spanOf(cmd, "every")
		if err := cmp.Or(err, dry.check(cmd)); err != nil {
			return err
		}
		settings, err := a.project()
		switch {
		case err != nil:
			return err
		case interval == 0 && !follow:
			warnOfIntervals(settings, names, dry.on)
			return a.reportLoad(a.runOnce(cmd.Context(), names, hints(), *dry))
		case dry.on:
			return fault.Configf("a dry run is of one load; leave out --every and --follow")
		}
		return a.stay(cmd.Context(), settings, schedule{names: names, hints: hints(), interval: cmp.Or(interval, 5*time.Second)}, follow)
	}
	return cmd
}

// warnOfIntervals names the settings that only a run which stays can honour.
func warnOfIntervals(settings *config.Project, names []string, dryRun bool) {
	var unused []string
	sections, _ := declared.Sections(settings, names) // The run reports what is wrong.
	for _, section := range sections {
		if section.Settings.Has("every") {
			unused = append(unused, "resources."+section.Resource+".every")
		}
	}
	if settings.Destination.Has("maintain_every") {
		unused = append(unused, "maintain_every")
	}
	if len(unused) > 0 && !dryRun {
		slog.Warn(fmt.Sprintf("this run loads once and exits; only --follow or --every keeps to %s", strings.Join(unused, ", ")))
	}
}

func (a *app) runOnce(ctx context.Context, names []string, hints []pipeline.Hint, dry dryRunFlags) (*pipeline.LoadInfo, error) {
	settings, err := a.project()
	if err != nil {
		return nil, err
	}
	p, err := a.pipeline(pipeline.KeepStatus())
	if err != nil {
		return nil, err
	}
	source, err := declared.Resources(ctx, settings, names)
	if err != nil {
		return nil, err
	}
	return dry.run(ctx, p, source, withExport(settings, hints))
}

func withExport(settings *config.Project, hints []pipeline.Hint) []pipeline.Hint {
	if len(settings.Root.Sub("export").Keys()) == 0 {
		return hints
	}
	return append(slices.Clip(hints), pipeline.Export("", 0))
}

// stay runs until it is stopped. To follow is to keep the resources' tables open, but those of a whole schema
// are declared anew for each round, which finds its new tables.
func (a *app) stay(ctx context.Context, settings *config.Project, all schedule, follow bool) error {
	sections, err := declared.Sections(settings, all.names)
	if err != nil {
		return err
	}
	maintenance, err := maintenanceInterval(settings)
	if err != nil {
		return err
	}
	current := a.project
	if follow {
		current = func() (*config.Project, error) { return settings, nil }
	}
	lasting, inRounds := all, all
	if follow {
		lasting.names, inRounds.names = nil, nil
		for _, section := range sections {
			if section.Changing() {
				inRounds.names = append(inRounds.names, section.Resource)
			} else {
				lasting.names = append(lasting.names, section.Resource)
			}
		}
	}
	loops, ctx := errgroup.WithContext(ctx)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if !follow || len(inRounds.names) > 0 {
		ctx = budget.WithPool(ctx, budget.NewPool(settings.Memory))
		loops.Go(func() error { return a.runRounds(ctx, inRounds) })
	}
	if follow && len(lasting.names) > 0 {
		loops.Go(func() error {
			defer stop()
			return a.runFollowing(ctx, settings, lasting)
		})
	}
	if maintenance > 0 || !follow {
		loops.Go(func() error {
			a.keepMaintaining(ctx, current, all.interval)
			return nil
		})
	}
	return loops.Wait()
}

func (a *app) runFollowing(ctx context.Context, settings *config.Project, s schedule) error {
	p, err := a.pipeline(pipeline.KeepStatus(), pipeline.OnLoad(func(l pipeline.Load, err error) {
		info := &pipeline.LoadInfo{Pipeline: settings.Pipeline, Dataset: settings.Dataset, Loads: []pipeline.Load{l}}
		if err := a.reportLoad(info, err); err != nil && a.logger == nil {
			a.reportError(fmt.Errorf("resource %s: %w", l.Resource, err), exitCode(err))
		}
	}))
	if err != nil {
		return err
	}
	source, err := declared.Resources(ctx, settings, s.names)
	if err != nil {
		return err
	}
	_, err = p.Run(ctx, source, withExport(settings, append(slices.Clip(s.hints), pipeline.Follow(s.interval)))...)
	return err
}

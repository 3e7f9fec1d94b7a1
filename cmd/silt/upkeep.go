package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/silt/silt/destination"
	"github.com/silt/silt/internal/base/observe"
	"github.com/silt/silt/internal/base/retry"
	"github.com/silt/silt/internal/config"
	"github.com/silt/silt/internal/store/connect"
	"github.com/silt/silt/pipeline"
	"github.com/silt/silt/txlog"
)

// keepMaintaining looks after the dataset's tables beside their loads, until ctx ends. It begins soon, so that a process
// which is often restarted gets to it too.
// It looks at the current settings at least once in each poll.
func (a *app) keepMaintaining(ctx context.Context, current func() (*config.Project, error), poll time.Duration) {
	ctx = observe.In(ctx, observe.Scope{Resource: "(maintenance)"})
	last, first, failures := time.Now(), true, 0
	for wait := time.Duration(0); retry.Sleep(ctx, min(wait, poll)) == nil; {
		settings, err := current()
		if wait = poll; err != nil {
			continue // The rounds report it.
		}
		every, err := maintenanceInterval(settings)
		if err != nil {
			a.reportSetback(err)
		}
		pause := every
		switch {
		case every <= 0:
			continue
		case first:
			pause = min(every, time.Minute)
		case failures > 0:
			pause = retry.AfterFailures(failures, every)
		}
		if wait = pause - time.Since(last); wait > 0 {
			continue
		}
		outcome, err := observe.Empty, a.maintainAll(ctx, settings)
		if last, first = time.Now(), false; err != nil && ctx.Err() == nil {
			outcome, failures = observe.Failed, failures+1
			a.reportSetback(fmt.Errorf("maintenance: %w", err))
		} else {
			failures = 0
		}
		observe.Report(ctx, observe.Metric{Name: observe.Loads, Outcome: outcome, Value: 1})
	}
}

func maintenanceInterval(settings *config.Project) (time.Duration, error) {
	return settings.Destination.Over().Interval("maintain_every")
}

func (a *app) maintainAll(ctx context.Context, settings *config.Project) error {
	// The loads go on meanwhile, and keep most of the memory.
	const share, least = 4, 1 << 20
	p, err := a.pipeline(pipeline.BucketURL(settings.BucketURL), pipeline.DatasetName(settings.Dataset), pipeline.MemoryLimit(max(settings.Memory/share, least)))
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

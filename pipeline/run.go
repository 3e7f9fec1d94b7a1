package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/silt/silt/internal/base/budget"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/load/hints"
)

// Run loads each resource of source. The hints apply to all of them, and win over their own.
// A resource that fails does not stop the others: the error joins theirs, and the info still tells of all.
//
// A stream is read to its present end. If ctx ends first, what it has checkpointed is still committed. See also [Follow].
func (p *Pipeline) Run(ctx context.Context, source Source, overrides ...Hint) (*LoadInfo, error) {
	runs, err := p.run(p.measured(ctx), source, overrides)
	if err != nil {
		return nil, err
	}
	return p.report(runs)
}

func (p *Pipeline) run(ctx context.Context, source Source, overrides []Hint) ([]*resourceRun, error) {
	if source == nil {
		return nil, fault.Configf("there is no source to run")
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	pool, shared := budget.PoolOf(ctx, p.project.Memory)
	var runs []*resourceRun
	for _, r := range source.resources() {
		runs = append(runs, p.newRun(r, overrides, pool))
	}
	const leastMemory, mostTurns = 256 << 20, 4
	turns := make(chan struct{}, max(1, min(p.project.Memory/leastMemory, mostTurns)))
	var running sync.WaitGroup
	p.assignKeepers(runs)
	leading := leaders(runs)
	// Runs that share a pool are parts of one.
	alone := len(leading) == 1 && !shared
	for _, r := range leading {
		if r.follow > 0 {
			running.Go(func() {
				// Settings that are wrong from the start end the whole run, which would otherwise seem to be well.
				if r.keepLoading(ctx, turns, alone); r.err != nil {
					stop()
				}
			})
		}
	}
	for _, lane := range lanes(leading) {
		if lane[0].endless() {
			running.Go(func() { lane[0].loadOnce(ctx) })
			continue
		}
		turns <- struct{}{}
		running.Go(func() {
			defer func() { <-turns }()
			for _, r := range lane {
				r.loadOnce(ctx)
			}
		})
	}
	running.Wait()
	for _, r := range leading {
		for _, follower := range r.followers {
			follower.err = r.err
		}
	}
	return runs, nil
}

// lanes groups the resources that run once by their table. Those of one table take turns, in the order in which they were given.
func lanes(runs []*resourceRun) [][]*resourceRun {
	var all [][]*resourceRun
	laneOf := map[string]int{}
	for _, r := range runs {
		table := cmp.Or(r.env.Settings.String("table_url"), hints.TableName(r.env.Settings, r.env.Resource))
		lane, known := laneOf[table]
		switch {
		case r.follow > 0:
		case r.endless():
			all = append(all, []*resourceRun{r})
		case known:
			all[lane] = append(all[lane], r)
		default:
			laneOf[table], all = len(all), append(all, []*resourceRun{r})
		}
	}
	return all
}

func (p *Pipeline) report(runs []*resourceRun) (*LoadInfo, error) {
	info := &LoadInfo{Pipeline: p.project.Pipeline, Dataset: p.project.Dataset, Loads: make([]Load, len(runs))}
	var errs []error
	for i, r := range runs {
		info.Loads[i] = r.summary.total(r.err)
		info.Loads[i].Interrupted = r.interrupted
		if r.err != nil && len(runs) > 1 {
			errs = append(errs, fmt.Errorf("resource %s: %w", r.env.Resource, r.err))
		} else {
			errs = append(errs, r.err)
		}
	}
	return info, errors.Join(errs...)
}

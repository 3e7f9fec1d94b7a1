package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/silt/silt/cmd/silt/internal/declared"
	"github.com/silt/silt/internal/base/observe"
	"github.com/silt/silt/internal/base/retry"
	"github.com/silt/silt/internal/load/stream"
	"github.com/silt/silt/pipeline"
)

// schedule is some resources, or all if it names none, and how often to load those that do not say.
type schedule struct {
	names []string
	// hints are for each resource's first load.
	hints    []pipeline.Hint
	interval time.Duration
}

// turn is where one section stands.
type turn struct {
	due      time.Time
	running  bool
	failures int
	// first is set until a section that was there at the start has had a round.
	first bool
}

// round is the sections that are due together, and have fared alike, so that one which keeps failing holds up no sound one.
type round struct {
	sections []declared.Section
	kind     roundKind
	began    time.Time
	info     *pipeline.LoadInfo
	err      error
}

type roundKind struct {
	every    time.Duration
	failures int
	first    bool
}

// rounds loads afresh each time, and so reads the settings again.
type rounds struct {
	*app
	schedule
	began time.Time
	turns map[string]*turn
	ended chan *round
	open  int
}

// runRounds goes on past a failed round, but not past settings that are wrong from the start.
// Being stopped is how it is meant to end.
func (a *app) runRounds(ctx context.Context, s schedule) (failure error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	r := &rounds{app: a, schedule: s, began: time.Now(), turns: map[string]*turn{}, ended: make(chan *round)}
	for unread := 0; ctx.Err() == nil; {
		wait, err := r.startDue(ctx)
		if err == nil {
			unread = 0
		} else if len(r.turns) == 0 {
			return err
		} else {
			a.reportSetback(err)
			observe.Report(observe.In(ctx, observe.Scope{Resource: "(settings)"}), observe.Metric{Name: observe.Loads, Outcome: observe.Failed, Value: 1})
			unread++
			wait = retry.AfterFailures(unread, s.interval)
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		case ended := <-r.ended:
			if failure = r.end(ctx, ended); failure != nil {
				stop()
			}
		}
	}
	for r.open > 0 {
		failure = errors.Join(failure, r.end(ctx, <-r.ended))
	}
	return failure
}

// startDue returns how long it is until more may be due.
func (r *rounds) startDue(ctx context.Context) (wait time.Duration, err error) {
	settings, err := r.project()
	if err != nil {
		return 0, err
	}
	sections, err := declared.Sections(settings, r.names)
	if err != nil {
		return 0, err
	}
	due, now, first := map[roundKind]*round{}, time.Now(), len(r.turns) == 0
	wait = r.interval
	for _, section := range sections {
		every, _ := section.Settings.Interval("every") // Sections has checked it.
		if r.turns[section.Resource] == nil {
			r.turns[section.Resource] = &turn{first: first}
		}
		switch t := r.turns[section.Resource]; {
		case t.running:
		case t.due.After(now):
			wait = min(wait, t.due.Sub(now))
		default:
			kind := roundKind{cmp.Or(every, r.interval), t.failures, t.first}
			due[kind] = cmp.Or(due[kind], &round{kind: kind, began: now})
			due[kind].sections, t.running = append(due[kind].sections, section), true
		}
	}
	for _, o := range due {
		r.open++
		go r.run(ctx, o)
	}
	return wait, nil
}

func (r *rounds) run(ctx context.Context, o *round) {
	var names []string
	for _, section := range o.sections {
		names = append(names, section.Resource)
	}
	var hints []pipeline.Hint
	if o.kind.first {
		hints = r.hints
	}
	r.bar.start(r.stderr, r.quiet || r.logger != nil)
	o.info, o.err = r.runOnce(ctx, names, hints, dryRunFlags{})
	r.ended <- o
}

// end reports a round and sets its sections' next turns. Its error ends the run.
func (r *rounds) end(ctx context.Context, o *round) error {
	r.open--
	err := r.reportLoad(o.info, o.err)
	_, uncommitted := errors.AsType[*stream.CommitError](err)
	switch {
	case err == nil:
	case ctx.Err() != nil && (uncommitted || errors.Is(err, pipeline.ErrCommitUnknown)):
		return err
	case ctx.Err() != nil:
		if r.reportStopped(o); o.kind.first && len(r.hints) > 0 {
			slog.Warn("the run was stopped before its refresh, backfill or keyed load was done; ask for that again")
		}
		return nil
	case o.kind.first && (len(r.hints) > 0 || errors.Is(err, pipeline.ErrConfig) && !isFinal(err)):
		return err
	case r.logger == nil || o.info == nil:
		r.reportSetback(o.named(err))
	}
	for _, section := range o.sections {
		// Rounds keep to the beat of the first, so that a section which has recovered joins the others again.
		t, every := r.turns[section.Resource], o.kind.every
		*t = turn{due: r.began.Add(o.began.Sub(r.began).Truncate(every) + every)}
		if o.failed(section) {
			t.failures = o.kind.failures + 1
			t.due = time.Now().Add(retry.AfterFailures(t.failures, every))
		}
	}
	return nil
}

func isFinal(err error) bool {
	_, final := errors.AsType[*stream.FinalError](err)
	return final
}

// named adds the resource to the error of a round that has had only one.
func (o *round) named(err error) error {
	if o.info != nil && len(o.info.Loads) == 1 {
		return fmt.Errorf("resource %s: %w", o.info.Loads[0].Resource, err)
	}
	return err
}

func (o *round) failed(section declared.Section) bool {
	return o.info == nil || slices.ContainsFunc(o.info.Loads, func(l pipeline.Load) bool {
		// The resources of a whole schema are named after its tables.
		ofSchema := !slices.ContainsFunc(o.sections, func(other declared.Section) bool { return other.Resource == l.Resource })
		return l.Error != "" && (l.Resource == section.Resource || ofSchema && section.Changing())
	})
}

// reportStopped gives the reasons of the loads that had failed before the stop.
func (r *rounds) reportStopped(o *round) {
	if o.info == nil || r.logger != nil {
		return
	}
	for _, l := range o.info.Loads {
		if l.Error != "" && !l.Interrupted {
			r.reportError(fmt.Errorf("resource %s: %s", l.Resource, l.Error), exitFailed)
		}
	}
}

package commit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/load/plan"
)

// commitTables commits the tables, deepest children first, and notes each in committed.
// After an error, the files of the tables that certainly were not committed are gone.
func commitTables(ctx context.Context, p *plan.Plan, committed map[string]plan.TableResult) error {
	defer p.Discard(ctx)
	if err := checkWritten(ctx, p); err != nil {
		return err
	}
	const inFlight = 16
	var lock sync.Mutex
	for _, level := range slices.Backward(byLevel(p)) {
		var commits errgroup.Group
		commits.SetLimit(inFlight)
		for _, t := range level {
			commits.Go(func() error {
				var columns []deltaschema.Change
				if t.Snap != nil && t.Tx.Metadata != nil && !t.Fresh {
					columns = deltaschema.Changes(t.Snap.Metadata().Schema.Fields(), t.Meta.Schema.Fields())
				}
				if err := commitTable(ctx, p.Record, t); err != nil {
					return fmt.Errorf("table %s: %w", t.Name, err)
				}
				lock.Lock()
				defer lock.Unlock()
				result := plan.ResultOf(t.Member, t.Snap.Version(), t.Tx.Metrics)
				result.Columns = columns
				committed[t.Name] = result
				return nil
			})
		}
		if err := commits.Wait(); err != nil {
			return err
		}
	}
	return nil
}

// byLevel groups the tables that need a commit by their depth. The root carries the record even if it does not change.
func byLevel(p *plan.Plan) [][]*plan.Table {
	levels := [][]*plan.Table{nil}
	depths := map[*plan.Table]int{}
	for _, t := range p.Tables {
		if t.Member != p.Root {
			depths[t] = depths[t.Parent] + 1
		}
		if depths[t] == len(levels) {
			levels = append(levels, nil)
		}
		if t.Changes() || t.Member == p.Root && p.Record.Number > 0 && t.Snap != nil {
			levels[depths[t]] = append(levels[depths[t]], t)
		}
	}
	return levels
}

func commitTable(ctx context.Context, r *journal.Record, t *plan.Table) error {
	if r.Number > 0 {
		txns := map[string]int64{r.AppID(): r.Number}
		maps.Copy(txns, t.Tx.Txns)
		t.Tx.Txns = txns
	}
	snap, err := t.Log.Commit(ctx, t.Snap, t.Tx)
	if err == nil || errors.Is(err, fault.ErrCommitUnknown) {
		t.Written = nil
	}
	if err != nil {
		return err
	}
	t.Snap = snap
	return nil
}

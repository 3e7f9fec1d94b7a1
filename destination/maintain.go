package destination

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/load"
	"github.com/silt/silt/storage"
	"github.com/silt/silt/txlog"
)

// Children returns the child tables at every depth, parents first, and the table of rejects if it has its default name.
// A folder with such a name whose log cannot be read is among them, so that work on it reports the damage.
func (t *Table) Children(ctx context.Context) ([]*Table, error) {
	if t.misuse != nil || t.Name() == "" {
		return nil, t.misuse
	}
	folders, err := t.target.Dataset.Folders(ctx, "")
	if err != nil {
		return nil, err
	}
	return t.childrenAmong(ctx, folders)
}

func (t *Table) childrenAmong(ctx context.Context, folders []string) ([]*Table, error) {
	names, err := load.Dependents(ctx, t.target, folders)
	children := make([]*Table, len(names))
	for i, name := range names {
		child := &Table{target: t.target, store: storage.Sub(t.target.Dataset, name)}
		child.target.Table, child.log = name, txlog.Open(child.store)
		children[i] = child
	}
	return children, err
}

// MaintainResult is what Maintain did to one table, or would do.
type MaintainResult struct {
	Table string `json:"table"`
	// Compact and Vacuum are nil for a step that failed or was not reached.
	Compact *CompactResult `json:"compact,omitempty"`
	Vacuum  *VacuumResult  `json:"vacuum,omitempty"`
	// Error is empty if all went well.
	Error string `json:"error,omitempty"`
}

// Maintain is the function Maintain for this table and its children.
func (t *Table) Maintain(ctx context.Context, opts ...Option) ([]MaintainResult, error) {
	return Maintain(ctx, []*Table{t}, opts...)
}

// Maintain compacts and then vacuums the tables and their Children, several at once. It goes on past a table that fails:
// each has a result, in the order of their URLs, and the error joins all failures. A table that could not be compacted
// is not vacuumed. It takes TargetSize, Retain, Force, DryRun and OnProgress, and the tables share the first one's memory limit.
func Maintain(ctx context.Context, tables []*Table, opts ...Option) ([]MaintainResult, error) {
	if len(tables) == 0 {
		return []MaintainResult{}, nil
	}
	s, err := tables[0].settings("Maintain", opts, "TargetSize", "Retain", "Force", "DryRun", "OnProgress")
	if err != nil {
		return nil, err
	}
	all, failures := withChildren(ctx, tables)
	// A table has work for every core, so others beside it only fill its waits.
	const most, leastMemory = 4, 32 << 20
	memory := s.target.Memory.Bytes()
	width := max(1, min(int64(len(all)), most, memory/leastMemory))
	progress := &sharedProgress{report: s.progress}
	results := make([]MaintainResult, len(all))
	var running errgroup.Group
	running.SetLimit(int(width))
	for i, t := range all {
		running.Go(func() error {
			step := func(others ...string) []Option {
				own := slices.DeleteFunc(slices.Clone(opts), func(o Option) bool { return slices.Contains(others, o.name) })
				return append(own, MemoryLimit(memory/width), progress.part())
			}
			var err error
			results[i], err = t.maintain(ctx, step("Retain", "Force"), step("TargetSize"))
			if err = cmp.Or(err, failures[i]); err != nil {
				results[i].Error, failures[i] = err.Error(), fmt.Errorf("%s: %w", t.Name(), err)
			}
			return nil
		})
	}
	_ = running.Wait() // Failures are kept by table.
	return results, cmp.Or(ctx.Err(), errors.Join(failures...))
}

func (t *Table) maintain(ctx context.Context, compacting, vacuuming []Option) (MaintainResult, error) {
	result := MaintainResult{Table: t.Name()}
	if err := ctx.Err(); err != nil {
		return result, err
	}
	compacted, err := t.Compact(ctx, compacting...)
	if err != nil {
		// Its old files may be the only way to mend it.
		return result, err
	}
	result.Compact = &compacted
	vacuumed, err := t.Vacuum(ctx, vacuuming...)
	if err == nil {
		result.Vacuum = &vacuumed
	}
	return result, err
}

// withChildren lists each table once, and beside it any failure to find its children.
func withChildren(ctx context.Context, tables []*Table) (all []*Table, failures []error) {
	failed := map[string]error{}
	for _, t := range tables {
		failed[t.URL()] = nil
	}
	// Each dataset is listed once, and no table that is given is opened to learn whose child it is.
	others := map[string][]string{}
	all = slices.Clone(tables)
	for _, t := range tables {
		if t.Name() == "" {
			continue
		}
		dataset := t.target.Dataset
		if _, listed := others[dataset.URL()]; !listed {
			folders, err := dataset.Folders(ctx, "")
			if failed[t.URL()] = err; err != nil {
				continue
			}
			others[dataset.URL()] = slices.DeleteFunc(folders, func(name string) bool {
				_, given := failed[storage.Sub(dataset, name).URL()]
				return given
			})
		}
		children, err := t.childrenAmong(ctx, others[dataset.URL()])
		all, failed[t.URL()] = append(all, children...), err
	}
	slices.SortFunc(all, func(a, b *Table) int { return cmp.Compare(a.URL(), b.URL()) })
	all = slices.CompactFunc(all, func(a, b *Table) bool { return a.URL() == b.URL() })
	for _, t := range all {
		failures = append(failures, failed[t.URL()])
	}
	return all, failures
}

// sharedProgress adds up the progress of several operations.
type sharedProgress struct {
	lock        sync.Mutex
	report      func(done, total int64)
	done, total int64
}

func (p *sharedProgress) part() Option {
	if p.report == nil {
		return Option{}
	}
	var ownDone, ownTotal int64
	return OnProgress(func(done, total int64) {
		p.lock.Lock()
		defer p.lock.Unlock()
		p.done, p.total, ownDone, ownTotal = p.done+done-ownDone, p.total+total-ownTotal, done, total
		p.report(p.done, p.total)
	})
}

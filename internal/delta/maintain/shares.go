package maintain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"
	"github.com/google/uuid"

	"github.com/silt/silt/internal/base/ahead"
	"github.com/silt/silt/internal/base/clock"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/delta/property"
	"github.com/silt/silt/internal/delta/scan"
	"github.com/silt/silt/internal/delta/tablewrite"
	"github.com/silt/silt/txlog"
)

// mostSlices bounds the machines that sort the same files, since each of them reads all.
const mostSlices = 8

// Share is a part of a compaction that one machine carries out.
type Share struct {
	// Run numbers the files, which lie in one partition and lack their statistics.
	Run   int          `json:"run"`
	Files []txlog.File `json:"files"`
	// Slices, if above 1, is the number of shares that have these files. Each writes one Slice of the sorted rows, counted from 0.
	Slice  int `json:"slice,omitempty"`
	Slices int `json:"slices,omitempty"`
	// Cube is the same for all shares of a partition that is sorted.
	Cube string `json:"cube,omitempty"`
}

// Rewritten is what has been written for some shares.
type Rewritten struct {
	// Basis stands for the metadata that the files were written for.
	Basis string `json:"basis"`
	// Outputs has the files of each share.
	Outputs [][]txlog.File `json:"outputs"`
}

func (t table) begin(ctx context.Context, opts CompactOptions, tableID string) (*compaction, error) {
	snap, err := t.log.Latest(ctx)
	if tableID != "" && (errors.Is(err, txlog.ErrNoTable) || err == nil && snap.Metadata().ID != tableID) {
		return nil, fault.Conflictf("%s has been deleted since the plan was made; nothing was changed, so plan again", t.store.URL())
	}
	if err != nil {
		return nil, err
	}
	c := &compaction{table: t, opts: opts, started: clock.Now(ctx).Round(0), snap: snap}
	if err = c.choosePolicy(); tableID != "" && errors.Is(err, fault.ErrConfig) {
		err = fault.Conflictf("%s has changed since the plan was made: %v; nothing was changed, so plan again", t.store.URL(), err)
	}
	return c, err
}

// PlanShares cuts a compaction into from 1 to that many tasks. It also returns the table's id.
func PlanShares(ctx context.Context, target Target, opts CompactOptions, tasks int) (_ [][]Share, tableID string, err error) {
	c, err := open(target).begin(ctx, opts, "")
	if err == nil {
		err = c.plan(ctx)
	}
	if err != nil {
		return nil, "", err
	}
	var total int64
	for _, t := range c.tasks {
		total += tally(t.inputs).Bytes
	}
	var shares []Share
	for _, t := range c.tasks {
		shares = c.policy.cut(shares, t.inputs, max(total/int64(tasks), 1))
	}
	// The largest go first, each to the task that has the least.
	weight := func(s Share) int64 { return tally(s.Files).Bytes/int64(max(s.Slices, 1)) + 1 }
	slices.SortStableFunc(shares, func(a, b Share) int { return cmp.Compare(weight(b), weight(a)) })
	lists := make([][]Share, max(min(tasks, len(shares)), 1))
	weights := make([]int64, len(lists))
	for _, s := range shares {
		i := slices.Index(weights, slices.Min(weights))
		lists[i], weights[i] = append(lists[i], s), weights[i]+weight(s)
	}
	return lists, c.snap.Metadata().ID, nil
}

// cut adds the shares of one partition, of about fair bytes each. None is too small to fill a file.
// Files that are sorted stay together as far as a cube needs them to, and are shared out by ranges of the order.
func (p policy) cut(shares []Share, files []txlog.File, fair int64) []Share {
	left, cube := tally(files).Bytes, ""
	wanted := max(min((left+fair/2)/fair, left/p.target), 1)
	runs := wanted
	if len(p.paths) > 0 {
		cube, runs = uuid.NewString(), max(min(wanted, left/p.target/settledCube), 1)
	}
	for run := runs; len(files) > 0; run-- {
		n, size := 1, files[0].Size
		// A file that is alone would only be copied.
		for ; n < len(files) && (run <= 1 || size < left/run || n == 1 || n == len(files)-1); n++ {
			size += files[n].Size
		}
		s := Share{Run: len(shares), Files: slices.Clone(files[:n]), Cube: cube, Slices: int(min(wanted/runs, mostSlices))}
		for i := range s.Files {
			s.Files[i].Stats, s.Files[i].Tags = "", nil
		}
		for s.Slice = 0; s.Slice < s.Slices; s.Slice++ {
			shares = append(shares, s)
		}
		files, left = files[n:], left-size
	}
	return shares
}

// RewriteShares writes the files of one task, and commits nothing.
func RewriteShares(ctx context.Context, target Target, opts CompactOptions, tableID string, shares []Share) (Rewritten, error) {
	c, err := open(target).begin(ctx, opts, tableID)
	if err != nil {
		return Rewritten{}, err
	}
	for _, s := range shares {
		c.tasks = append(c.tasks, &task{inputs: s.Files, slice: s.Slice, slices: s.Slices, cube: s.Cube})
	}
	if err := c.rewriteAll(ctx); err != nil {
		c.drop(ctx, func(*task) bool { return true })
		if errors.Is(err, fs.ErrNotExist) {
			err = fault.Conflictf("%v; another writer may have replaced it since the plan was made, so plan again", err)
		}
		return Rewritten{}, err
	}
	done := Rewritten{Basis: c.basis(), Outputs: [][]txlog.File{}}
	for _, t := range c.tasks {
		done.Outputs = append(done.Outputs, t.outputs)
	}
	return done, nil
}

// basis covers what shapes the new files. The marks of identity columns, which any append moves, do not.
func (c *compaction) basis() string {
	meta := c.snap.Metadata()
	schema, _ := deltaschema.Format(scan.PhysicalSchema(meta)) // It has been parsed from such text.
	return strconv.FormatUint(xxhash.Sum64(fmt.Appendln(nil, schema, meta.PartitionColumns, tablewrite.RowTracking(meta), c.policy.layout(), c.policy.provider)), 16)
}

// StaleError numbers, from 0, the tasks that must be carried out again.
type StaleError struct{ Tasks []int }

func (e *StaleError) Error() string {
	return "the table's columns or clustering have changed, or a vacuum has taken staged files"
}

// CommitShares commits what all tasks have written. Files that other writers have changed meanwhile stay as they are,
// with the rest of their run, and skipped counts those runs. It deletes nothing, since an earlier call may have committed it.
func CommitShares(ctx context.Context, target Target, opts CompactOptions, tableID string, tasks [][]Share, done []Rewritten) (_ Compacted, skipped int, err error) {
	for round := 1; ; round++ {
		c, err := open(target).begin(ctx, opts, tableID)
		if err != nil {
			return Compacted{}, 0, err
		}
		if skipped, err = c.adopt(ctx, tasks, done); err != nil || len(c.tasks) == 0 {
			return c.result(), skipped, err
		}
		snap, err := c.log.Commit(ctx, c.snap, c.transaction())
		if err == nil {
			c.snap = snap
			return c.result(), skipped, nil
		}
		if !errors.Is(err, fault.ErrConflict) || round == maxRounds {
			return Compacted{}, 0, fmt.Errorf("compact %s: %w", c.store.URL(), err)
		}
	}
}

// adopt makes a finished task of each run whose files are all still in the table.
func (c *compaction) adopt(ctx context.Context, tasks [][]Share, done []Rewritten) (skipped int, err error) {
	live, written := map[string]*txlog.File{}, map[string]bool{}
	for i, shares := range tasks {
		for k, s := range shares {
			for _, f := range s.Files {
				live[identity(f)] = nil
			}
			for _, f := range done[i].Outputs[k] {
				written[f.Path] = true
			}
		}
	}
	for f, err := range c.snap.Files(ctx) {
		if err != nil {
			return 0, err
		}
		if c.before.add(f.Size); written[f.Path] {
			return 0, nil // These results have been committed.
		}
		if _, wanted := live[identity(f)]; wanted {
			live[identity(f)] = &f
		}
	}
	runs, changed, stale, basis := map[int]*task{}, map[int]bool{}, new(StaleError), c.basis()
	for i, shares := range tasks {
		var outputs []txlog.File
		outdated := false
		for k, s := range shares {
			if slices.ContainsFunc(s.Files, func(f txlog.File) bool { return live[identity(f)] == nil }) {
				changed[s.Run] = true
				continue
			}
			if runs[s.Run] == nil {
				runs[s.Run] = &task{partition: fmt.Sprint(spellValues(s.Files[0])), done: true}
				for _, f := range s.Files {
					runs[s.Run].inputs = append(runs[s.Run].inputs, *live[identity(f)])
				}
			}
			runs[s.Run].outputs, outputs = append(runs[s.Run].outputs, done[i].Outputs[k]...), append(outputs, done[i].Outputs[k]...)
			outdated = done[i].Basis != basis
		}
		if gone, err := c.anyGone(ctx, outputs); err != nil {
			return 0, err
		} else if gone || outdated {
			stale.Tasks = append(stale.Tasks, i)
		}
	}
	if stale.Tasks != nil {
		return 0, stale
	}
	for _, run := range slices.Sorted(maps.Keys(runs)) {
		in, counted := liveRows(runs[run].inputs)
		if out, _ := liveRows(runs[run].outputs); counted && in != out {
			return 0, fault.Dataf("the results have %d rows for files that hold %d; nothing was changed, so stage all tasks again with one version of silt", out, in)
		}
		c.tasks = append(c.tasks, runs[run])
	}
	return len(changed), nil
}

func spellValues(f txlog.File) map[string]string {
	values := map[string]string{}
	for name, value := range f.PartitionValues {
		if value != nil {
			values[name] = *value
		}
	}
	return values
}

func liveRows(files []txlog.File) (all int64, counted bool) {
	for _, f := range files {
		rows, ok := scan.LiveRows(f)
		if !ok {
			return 0, false
		}
		all += rows
	}
	return all, true
}

// anyGone reports a file that a vacuum has deleted, or has set out to.
func (c *compaction) anyGone(ctx context.Context, files []txlog.File) (bool, error) {
	horizon := c.snap.Txns()[property.OrphanHorizon]
	isGone := func(ctx context.Context, f txlog.File) (bool, error) {
		o, err := c.store.Stat(ctx, f.Name())
		if errors.Is(err, fs.ErrNotExist) {
			return true, nil
		}
		return o.Size != f.Size || o.Modified.UnixMilli() <= horizon, err
	}
	for gone, err := range ahead.Map(ctx, slices.Values(files), inFlight, isGone) {
		if gone || err != nil {
			return gone, err
		}
	}
	return false, nil
}

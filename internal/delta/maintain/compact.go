package maintain

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"time"

	"github.com/silt/silt/internal/base/ahead"
	"github.com/silt/silt/internal/base/clock"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/delta/deletion"
	"github.com/silt/silt/internal/delta/property"
	"github.com/silt/silt/internal/delta/stage"
	"github.com/silt/silt/internal/delta/tablewrite"
	"github.com/silt/silt/storage"
	"github.com/silt/silt/txlog"
)

// maxRounds bounds the times that one operation starts over after a conflict.
const maxRounds = 10

// CompactOptions describe a compaction.
type CompactOptions struct {
	// ZOrder, if set, has whole partitions sorted by these columns.
	ZOrder []string
	// TargetSize is 0 for the table's own.
	TargetSize int64
	// Where is a condition on partition columns, or empty.
	Where    string
	DryRun   bool
	Progress Progress

	tiered bool
}

// Compacted is what a compaction did. After a dry run, Added is an estimate.
type Compacted struct {
	Version                int64
	ZOrder                 []string
	Partitions             int64
	Before, Removed, Added Tally
}

// task is some files of one partition, and those that take their place.
type task struct {
	partition       string
	inputs, outputs []txlog.File
	done            bool
	// slice and slices are those of a Share. cube is empty unless other tasks have the same.
	slice, slices int
	cube          string
}

type compaction struct {
	table
	opts    CompactOptions
	started time.Time
	snap    *txlog.Snapshot
	policy  policy
	before  Tally
	tasks   []*task
}

// Compact rewrites small files, and those with deletion vectors, in one commit that changes no data.
func Compact(ctx context.Context, target Target, opts CompactOptions) (Compacted, error) {
	t := open(target)
	snap, err := t.log.Latest(ctx)
	if err != nil {
		return Compacted{}, err
	}
	return t.compact(ctx, snap, opts)
}

func (t table) compact(ctx context.Context, snap *txlog.Snapshot, opts CompactOptions) (Compacted, error) {
	c := &compaction{table: t, opts: opts, started: clock.Now(ctx).Round(0), snap: snap}
	for round := 1; ; round++ {
		err := c.attempt(ctx)
		if err == nil {
			return c.result(), nil
		}
		if errors.Is(err, fault.ErrCommitUnknown) {
			return Compacted{}, err
		}
		// An input is missing if another writer has replaced it and a vacuum has followed.
		if round < maxRounds && (errors.Is(err, fault.ErrConflict) || errors.Is(err, fs.ErrNotExist)) {
			moved, updateErr := c.catchUp(ctx)
			err = cmp.Or(updateErr, err)
			if moved && updateErr == nil {
				continue
			}
		}
		c.drop(ctx, func(*task) bool { return true })
		return Compacted{}, fmt.Errorf("compact %s: %w", t.store.URL(), err)
	}
}

func (c *compaction) attempt(ctx context.Context) error {
	if err := c.plan(ctx); err != nil || c.opts.DryRun || len(c.tasks) == 0 {
		return err
	}
	if err := c.rewriteAll(ctx); err != nil {
		return err
	}
	tx := c.transaction()
	if clock.Now(ctx).Sub(c.started) > orphanAge/4 {
		// A vacuum may have taken the first files for orphans.
		stat := func(ctx context.Context, f txlog.File) (storage.Object, error) { return c.store.Stat(ctx, f.Name()) }
		for _, err := range ahead.Map(ctx, slices.Values(tx.Adds), inFlight, stat) {
			if err != nil {
				return err
			}
		}
	}
	snap, err := c.log.Commit(ctx, c.snap, tx)
	if err != nil {
		return err
	}
	c.snap = snap
	return nil
}

func (c *compaction) choosePolicy() error {
	if err := c.snap.CheckWrite(); err != nil {
		return err
	}
	order, err := chooseClustering(c.snap, c.opts.ZOrder)
	c.policy = policy{order, cmp.Or(c.opts.TargetSize, tablewrite.TargetFileSize(c.snap.Metadata())), c.opts.tiered, len(c.opts.ZOrder) > 0}
	return err
}

// plan adds tasks for the partitions that have none.
func (c *compaction) plan(ctx context.Context) error {
	if err := c.choosePolicy(); err != nil {
		return err
	}
	partitions, err := newPartitioner(c.reader(c.snap.Metadata(), c.Memory.Bytes()), c.opts.Where)
	if err != nil {
		return err
	}
	if c.before, err = partitions.read(ctx, c.snap, c.policy.considers); err != nil {
		return err
	}
	planned := c.partitions()
	for _, part := range partitions.parts {
		if !planned[part.key] {
			for _, files := range c.policy.choose(part.files) {
				c.tasks = append(c.tasks, &task{partition: part.key, inputs: files})
			}
		}
	}
	return nil
}

func (c *compaction) partitions() map[string]bool {
	keys := map[string]bool{}
	for _, t := range c.tasks {
		keys[t.partition] = true
	}
	return keys
}

// catchUp moves to the newest version, and keeps the finished work that other writers have not spoilt.
func (c *compaction) catchUp(ctx context.Context) (moved bool, err error) {
	old := c.snap
	snap, err := c.log.Update(ctx, old)
	if err != nil {
		return false, err
	}
	live := map[string]bool{}
	for f, err := range snap.Files(ctx) {
		if err != nil {
			return false, err
		}
		live[identity(f)] = true
	}
	same := old.Metadata().ID == snap.Metadata().ID && tablewrite.SameMetadata(old.Metadata(), snap.Metadata()) &&
		old.Domains()["delta.clustering"] == snap.Domains()["delta.clustering"] &&
		snap.Txns()[property.OrphanHorizon] < c.started.Add(-time.Hour).UnixMilli()
	if !same {
		c.started = clock.Now(ctx).Round(0)
	}
	c.snap = snap
	c.drop(ctx, func(t *task) bool {
		return !same || !t.done || slices.ContainsFunc(t.inputs, func(f txlog.File) bool { return !live[identity(f)] })
	})
	return !same || snap.Version() != old.Version(), nil
}

// identity is a file's path together with its deletion vector.
func identity(f txlog.File) string { return f.Path + deletion.Suffix(f.DeletionVector) }

// drop forgets tasks, and deletes what they wrote.
func (c *compaction) drop(ctx context.Context, spoilt func(*task) bool) {
	var written []txlog.File
	c.tasks = slices.DeleteFunc(c.tasks, func(t *task) bool {
		if !spoilt(t) {
			return false
		}
		written = append(written, t.outputs...)
		return true
	})
	stage.Discard(ctx, c.store, written)
}

// transaction reads nothing: it conflicts only with a writer that touches the same files, or the metadata.
func (c *compaction) transaction() txlog.Transaction {
	tx := txlog.Transaction{Operation: "OPTIMIZE", NoDataChange: true, RowIDsPreserved: true}
	var vectors int64
	for _, t := range c.tasks {
		tx.Adds, tx.Removes = append(tx.Adds, t.outputs...), append(tx.Removes, t.inputs...)
	}
	for _, f := range tx.Removes {
		if hasVector(f) {
			vectors++
		}
	}
	var predicate []string
	if c.opts.Where != "" {
		predicate = []string{c.opts.Where}
	}
	zOrderBy, clusterBy := c.policy.names(), []string(nil)
	if c.policy.provider == liquid {
		zOrderBy, clusterBy = clusterBy, zOrderBy
	}
	tx.Parameters = map[string]string{
		"predicate": jsonList(predicate), "zOrderBy": jsonList(zOrderBy), "clusterBy": jsonList(clusterBy), "auto": strconv.FormatBool(c.opts.tiered),
	}
	added, removed := tally(tx.Adds), tally(tx.Removes)
	tx.Metrics = map[string]int64{
		"numAddedFiles": added.Files, "numAddedBytes": added.Bytes, "numRemovedFiles": removed.Files, "numRemovedBytes": removed.Bytes,
		"numDeletionVectorsRemoved": vectors,
	}
	return tx
}

func (c *compaction) result() Compacted {
	r := Compacted{Version: c.snap.Version(), ZOrder: c.policy.names(), Partitions: int64(len(c.partitions())), Before: c.before}
	for _, t := range c.tasks {
		in, out := tally(t.inputs), tally(t.outputs)
		if !t.done {
			out = Tally{in.Bytes/c.policy.target + 1, in.Bytes}
		}
		r.Removed = Tally{r.Removed.Files + in.Files, r.Removed.Bytes + in.Bytes}
		r.Added = Tally{r.Added.Files + out.Files, r.Added.Bytes + out.Bytes}
	}
	return r
}

func jsonList(names []string) string {
	text, _ := json.Marshal(append([]string{}, names...)) // Strings always marshal.
	return string(text)
}

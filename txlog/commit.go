package txlog

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/ahead"
	"github.com/silt/silt/internal/base/clock"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/observe"
	"github.com/silt/silt/internal/base/retry"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/spill"
	"github.com/silt/silt/internal/delta/property"
	"github.com/silt/silt/storage"
)

const (
	// maxRaces bounds the versions that one commit may lose. Each loss is another writer's progress.
	maxRaces = 1000
	// maxRetries bounds the further attempts to create one version, and to learn what became of each.
	// They are few, since a remote store has waited out what it could before it reports a failure.
	maxRetries = 4
	// cancelGrace is how long a commit that is under way outlives its context, so that its outcome is known.
	cancelGrace = 3 * time.Second
)

// Commit applies tx to the table as of base, or creates the table if base is nil, and returns the new version.
// It raises the protocol as far as the metadata needs. If other writers have committed since base,
// it commits after them, unless one of them conflicts with tx.
//
// The error matches pipeline.ErrConflict after a conflict, and pipeline.ErrCommitUnknown if the store would
// not say whether the commit landed. Any error but the latter means that nothing was committed.
//
// When one is due, Commit then writes a checkpoint and cleans the log. A failure of those is only logged.
func (l *Log) Commit(ctx context.Context, base *Snapshot, tx Transaction) (*Snapshot, error) {
	if base == nil {
		base = emptySnapshot(l)
	}
	d, err := newDraft(ctx, base, tx)
	if err != nil {
		return nil, err
	}
	var encoded spill.Text
	defer encoded.Close()
	own, ok := l.store.(interface{ BorrowsData() bool })
	for race := range maxRaces {
		encoded.Close()
		listed := clock.Now(ctx)
		if base, err = l.catchUp(ctx, base, d); err != nil {
			if race == 0 && errors.Is(err, fault.ErrConflict) {
				observe.Count(ctx, observe.Conflicts)
			}
			return nil, err
		}
		if err := d.encode(ctx, base, &encoded); err != nil {
			return nil, err
		}
		text, err := encoded.Bytes(ok && own.BorrowsData())
		if err != nil {
			return nil, err
		}
		// The new snapshot is built first, so that nothing can fail once the commit has landed.
		seg := &segment{version: base.version + 1, text: text,
			object: storage.Object{Name: commitName(base.version + 1), Size: int64(len(text))}}
		if seg, err = l.readSegment(ctx, seg); err != nil {
			return nil, err
		}
		next := base.clone()
		next.apply(seg)
		if err := next.finish(); err != nil {
			return nil, err
		}
		won, err := l.create(ctx, next.version, text, d.id)
		if err != nil {
			return nil, err
		}
		if won {
			if err := l.confirm(ctx, next, listed); err != nil {
				return nil, err
			}
			l.maintain(ctx, next, base.version >= 0 && tx.Metadata != nil && !samePartitions(base.metadata, next.metadata))
			return next, nil
		}
		observe.Count(ctx, observe.Conflicts)
		if err := retry.Backoff(ctx, race); err != nil {
			return nil, err
		}
	}
	return nil, fault.Conflictf("other writers took the next version of %s %d times in a row; try again", l.store.URL(), maxRaces)
}

// catchUp moves base past the commits that were made since, if none conflicts with d. It lists the log
// even before a first attempt: that the next name is free proves nothing if log cleanup has freed it.
func (l *Log) catchUp(ctx context.Context, base *Snapshot, d *draft) (*Snapshot, error) {
	found, same, err := l.listSince(ctx, base)
	if err != nil {
		return nil, err
	}
	if base.version < 0 {
		if found.latest >= 0 {
			return nil, fault.Conflictf("another writer has created %s", l.store.URL())
		}
		return base, nil
	}
	lost := fault.Conflictf("version %d of %s is gone: the table was replaced, or its log was cleaned", base.version, l.store.URL())
	if !same {
		return nil, lost
	}
	versions := func(yield func(int64) bool) {
		for version := base.version + 1; version <= found.latest && yield(version); version++ {
		}
	}
	read := func(ctx context.Context, version int64) (*segment, error) {
		return l.readSegment(ctx, found.commit(version))
	}
	next := base.clone()
	for winner, err := range ahead.Map(ctx, versions, inFlight, read) {
		if err == nil {
			err = l.checkConflict(ctx, d, winner)
		}
		if errors.Is(err, errGap) {
			return nil, lost
		} else if err != nil {
			return nil, err
		}
		next.apply(winner)
	}
	next.head, _ = found.head(next.version)
	next.adoptCheckpoint(found)
	return next, nil
}

func (l *Log) checkConflict(ctx context.Context, d *draft, winner *segment) error {
	conflict := func(format string, args ...any) error {
		return fault.Conflictf("another writer's version %d of %s %s", winner.version, l.store.URL(), fmt.Sprintf(format, args...))
	}
	for _, a := range winner.header {
		if a.Protocol != nil || a.Metadata != nil {
			return conflict("changed the table's schema, properties or protocol")
		}
		if a.Txn != nil {
			if a.Txn.AppID == property.OrphanHorizon && d.outlived(a.Txn.Version) {
				return conflict("is a vacuum that may delete this change's files, which are older than its retention")
			}
			if _, same := d.Txns[a.Txn.AppID]; same {
				return conflict("recorded a transaction of %q too", a.Txn.AppID)
			}
		}
		if a.Domain != nil {
			if _, same := d.Domains[a.Domain.Domain]; same {
				return conflict("changed the domain %q too", a.Domain.Domain)
			}
		}
	}
	if d.Reads == nil && len(d.Removes) == 0 {
		return nil
	}
	for a, err := range l.fileActions(ctx, winner) {
		switch {
		case err != nil:
			return err
		case d.touched[a.Name()]:
			return conflict("changed %s too", a.Path)
		case d.Reads == nil:
		case a.removed && d.Reads(a.File):
			return conflict("removed %s, which this change depends on", a.Path)
		case !a.removed && a.DataChange && d.Reads(a.File):
			return conflict("added %s, which this change should have read", a.Path)
		}
	}
	return nil
}

// create tries to make a version, and reports whether it is now ours or another writer's.
func (l *Log) create(ctx context.Context, version int64, text []byte, id string) (won bool, err error) {
	if err := ctx.Err(); err != nil {
		return false, err
	}
	steady, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(cancelGrace, cancel) })()

	name, mayLand := commitName(version), false
	unknown := func(cause error) error {
		return fault.Newf(fault.ErrCommitUnknown, "cannot tell whether %s was committed: %v", l.url(name), cause)
	}
	var streak retry.Streak
	for policy, first := commitPolicy(), true; ; first = false {
		if err = l.store.Create(steady, name, text); err == nil {
			return true, nil
		}
		// Even "already exists" is in doubt: it is what a retry inside the store hears of its own first attempt.
		owner, exists, readErr := l.owner(steady, version, !first || !errors.Is(err, fs.ErrExist))
		if readErr != nil {
			return false, unknown(errors.Join(err, readErr))
		}
		if exists {
			return owner == id, nil
		}
		mayLand = mayLand || retry.IsUnanswered(err) || errors.Is(err, fault.ErrCommitUnknown)
		if policy.Wait(ctx, &streak, unlessFinal(err)) != nil {
			break
		}
	}
	if mayLand || errors.Is(err, fs.ErrExist) {
		return false, unknown(err)
	}
	return false, fmt.Errorf("commit %s: %w", l.url(name), errors.Join(err, ctx.Err()))
}

func commitPolicy() *retry.Policy {
	return &retry.Policy{Limits: retry.Limits{Retries: new(maxRetries)}, FirstWait: 20 * time.Millisecond}
}

// unlessFinal marks err as transient unless trying again is pointless, since a caller's own store marks nothing.
func unlessFinal(err error) error {
	refused := errors.Is(err, fs.ErrPermission) || errors.Is(err, fault.ErrConfig) || errors.Is(err, fault.ErrUnsupported)
	if err == nil || refused || retry.IsOutOfTime(err) {
		return err
	}
	return retry.Transient(err)
}

// owner reads the txnId of a version. Listing first lets a locking provider finish a commit that is half done.
func (l *Log) owner(ctx context.Context, version int64, listFirst bool) (id string, exists bool, err error) {
	err = commitPolicy().Do(ctx, func() (err error) {
		var found *listing
		if listFirst {
			if found, err = l.list(ctx, version, version); err != nil {
				return unlessFinal(err)
			}
		}
		seg, err := l.readSegment(ctx, newListing().commit(version))
		switch {
		case err == nil:
			id, exists = seg.info()["txnId"], true
		case !errors.Is(err, errGap):
			return unlessFinal(err)
		case found != nil && found.latest >= version:
			return retry.Transient(errors.New("log cleanup has deleted it"))
		}
		return nil
	})
	return id, exists, err
}

func samePartitions(a, b Metadata) bool {
	return slices.EqualFunc(a.PartitionColumns, b.PartitionColumns, func(x, y string) bool {
		return x == y && arrow.TypeEqual(a.Schema.Field(columns.Index(a.Schema, x)).Type, b.Schema.Field(columns.Index(b.Schema, y)).Type)
	})
}

// maintain writes a checkpoint and cleans the log if they are due. Nobody else holds s yet.
// One is due after a change of partitions, since DuckDB parses the values of all files in the commits since the last.
func (l *Log) maintain(ctx context.Context, s *Snapshot, repartitioned bool) {
	interval := max(1, property.Int(s.metadata.Configuration, property.CheckpointInterval, defaultCheckpointInterval))
	if s.version == 0 || s.version%interval != 0 && s.version != s.purged && !repartitioned {
		return
	}
	c, err := l.writeCheckpoint(ctx, s)
	if err != nil {
		slog.WarnContext(ctx, "the commit succeeded, but its checkpoint failed", "version", s.version, "error", err)
		return
	}
	s.rebase(c)
	if err := l.CleanUp(ctx, s); err != nil {
		slog.WarnContext(ctx, "the commit succeeded, but log cleanup failed", "version", s.version, "error", err)
	}
}

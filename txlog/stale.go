package txlog

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/silt/silt/internal/base/clock"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/delta/property"
)

// confirm makes sure that the version s, which has just been created, is part of the table. A writer that slept
// between listing the log, at the time listed, and creating the version may have taken a name that log cleanup
// or a purge had freed.
func (l *Log) confirm(ctx context.Context, s *Snapshot, listed time.Time) error {
	retention, _ := property.Duration(s.metadata.Configuration, property.LogRetention, property.DefaultLogRetention)
	// The wall clock, unlike the monotonic one, goes on while a machine is suspended.
	if clock.Now(ctx).Round(0).Sub(listed) < min(promptCommit, retention/2) {
		return nil
	}
	unknown := func(cause error) error {
		return fault.Newf(fault.ErrCommitUnknown, "cannot tell whether %s was committed: %v", l.url(commitName(s.version)), cause)
	}
	found, err := l.list(ctx, max(s.version-1, 0), newest)
	if err != nil {
		return unknown(err)
	}
	if len(found.checkpoints) == 0 || found.checkpoints[0].version < s.version {
		return nil
	}
	errCleaned := errors.New("log cleanup has passed that version while this writer was paused")
	own, ok := found.commits[s.version]
	if !ok {
		return unknown(errCleaned)
	}
	if l.purgedBefore(ctx, found, s.version, own) {
		if err := l.store.Delete(ctx, own.Name); err != nil {
			return unknown(err)
		}
		return fault.Conflictf("a purge has passed version %d of %s while this writer was paused", s.version, l.store.URL())
	}
	for version, later := range found.commits {
		if version > s.version && later.Modified.Before(own.Modified.Add(-retention/2)) {
			_ = l.store.Delete(ctx, own.Name) // Readers start from the checkpoint, so it is only litter.
			return unknown(errCleaned)
		}
	}
	if _, follows := found.commits[s.version-1]; !follows && s.version > 0 {
		return unknown(errCleaned)
	}
	return nil
}

// outlived reports that a vacuum, which has set out to delete the uncommitted files up to horizon, may take one of d's.
func (d *draft) outlived(horizon int64) bool {
	// The writer's clock may be ahead of the store's.
	limit := horizon + time.Hour.Milliseconds()
	removed := make(map[string]bool, len(d.Removes))
	for _, f := range d.Removes {
		removed[f.Path] = true
	}
	return slices.ContainsFunc(d.Adds, func(f File) bool { return !removed[f.Path] && f.ModificationTime <= limit }) ||
		d.oldestMore <= limit || d.started.UnixMilli() <= limit && len(d.Adds)+len(d.Changes) > 0
}

package txlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path"
	"regexp"
	"slices"
	"time"

	"github.com/silt/silt/internal/base/ahead"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/retry"
	"github.com/silt/silt/internal/delta/property"
	"github.com/silt/silt/storage"
)

const (
	// promptCommit is the time from listing the log to creating a version within which a writer need not look again.
	promptCommit = time.Second
	// purgeWait lies between a purge's commit and its first delete in the log, so that every such writer has finished or has seen it.
	purgeWait = promptCommit + 200*time.Millisecond
)

// behindPurge reports that s still rests on log files which a purge deletes.
func (s *Snapshot) behindPurge() bool {
	return s.purged > 0 && (s.checkpoint == nil || s.checkpoint.version < s.purged)
}

// purgedTombstones returns the time, in Unix milliseconds, up to which a checkpoint of s leaves out tombstones, or -1.
// Their paths hold partition values.
func (s *Snapshot) purgedTombstones() int64 {
	switch at := s.txns[property.Purged].LastUpdated; {
	case !s.behindPurge():
		return -1
	case s.version == s.purged || at == nil:
		return math.MaxInt64
	default:
		return *at
	}
}

// Purge deletes all that the log holds from before a version, which must be a commit of destination.Table.Purge.
// It returns what it has deleted, even with an error. Engines other than silt must not be writing to the table.
func (l *Log) Purge(ctx context.Context, version int64) (deleted []storage.Object, err error) {
	began := time.Now()
	marker, err := l.ReadCommit(ctx, version)
	if err != nil {
		return nil, err
	}
	if _, isPurge := marker.Txns[property.Purged]; !isPurge {
		return nil, fault.Configf("version %d of %s is not the commit of a purge", version, l.store.URL())
	}
	s, err := l.AtVersion(ctx, version)
	if err != nil {
		return nil, err
	}
	c, err := l.writeCheckpoint(ctx, s)
	if err == nil {
		err = l.verify(ctx, c)
	}
	if err == nil {
		err = retry.Sleep(ctx, purgeWait-time.Since(began))
	}
	if err != nil {
		return nil, err
	}
	old, err := l.olderThan(ctx, version)
	if err != nil {
		return nil, err
	}
	remove := func(ctx context.Context, o storage.Object) (storage.Object, error) {
		return o, l.store.Delete(ctx, o.Name)
	}
	for o, err := range ahead.Map(ctx, slices.Values(old), inFlight, remove) {
		if err != nil {
			return deleted, fmt.Errorf("delete in %s: %w", l.url(logDir), err)
		}
		deleted = append(deleted, o)
	}
	return deleted, nil
}

// versioned finds the version in the name of a log file, of its checksum, or of a copy that a commit protocol has left.
var versioned = regexp.MustCompile(`^\.*(\d{20})\.`)

// olderThan lists the files in the log's folder that neither a version nor any later one needs.
func (l *Log) olderThan(ctx context.Context, version int64) (old []storage.Object, err error) {
	found, err := l.list(ctx, version, newest)
	if err != nil {
		return nil, err
	}
	needed := map[string]bool{lastCheckpointName: true}
	for sidecars, err := range ahead.Map(ctx, slices.Values(found.checkpoints), inFlight, l.sidecars) {
		if err != nil {
			return nil, err
		}
		for _, p := range sidecars {
			needed[p.Name] = true
		}
	}
	for o, err := range l.store.List(ctx, logDir, "") {
		if err != nil {
			return nil, err
		}
		isOld := !o.Modified.After(found.commits[version].Modified)
		if match := versioned.FindStringSubmatch(path.Base(o.Name)); match != nil {
			isOld = logDir+match[1] < versionPrefix(version)
		}
		if isOld && !needed[o.Name] {
			old = append(old, o)
		}
	}
	return old, nil
}

// purgedBefore reports that own, the commit of a version, was created after a purge had passed that version.
func (l *Log) purgedBefore(ctx context.Context, found *listing, version int64, own storage.Object) bool {
	for _, c := range found.checkpoints {
		if later, ok := found.commits[c.version]; ok && c.version > version && later.Modified.Before(own.Modified) {
			commit, err := l.readCommit(ctx, found.commit(c.version))
			if _, isPurge := commit.Txns[property.Purged]; err == nil && isPurge {
				return true
			}
		}
	}
	return false
}

// dropIfPurged deletes the files of a checkpoint that took so long to write that a purge has passed it.
func (l *Log) dropIfPurged(ctx context.Context, s *Snapshot, names []string) error {
	if _, err := l.store.Stat(ctx, commitName(s.version)); !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	latest, err := l.Latest(ctx)
	if err != nil || latest.txns[property.Purged].Version == s.txns[property.Purged].Version {
		return err
	}
	return cmp.Or(l.deleteAll(ctx, names), fault.Conflictf("a purge has deleted version %d of %s", s.version, l.store.URL()))
}

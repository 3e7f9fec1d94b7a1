// Package txlog reads and writes the transaction log of a Delta table: snapshots, commits, checkpoints
// and the rules by which concurrent writers conflict.
package txlog

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"sync"

	"github.com/silt/silt/internal/base/ahead"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/storage"
)

// ErrNoTable reports that a folder holds no Delta table.
var ErrNoTable = errors.New("no Delta table")

const (
	newest = math.MaxInt64
	// inFlight is how many log files are requested at once.
	inFlight = 32
)

// Log is the log of one table. It holds no state and is safe for concurrent use.
type Log struct {
	store storage.Store
}

// Open returns the log of the table at the root of store, without reading anything.
func Open(store storage.Store) *Log { return &Log{store} }

// Latest returns the newest version, or ErrNoTable.
func (l *Log) Latest(ctx context.Context) (*Snapshot, error) {
	s, err := l.load(ctx, newest, newest)
	// A purge or a log cleanup may have come between the listing and the reads.
	if errors.Is(err, errGap) || errors.Is(err, fs.ErrNotExist) {
		return l.load(ctx, newest, newest)
	}
	return s, err
}

// AtVersion returns the table as it was at a version.
func (l *Log) AtVersion(ctx context.Context, version int64) (*Snapshot, error) {
	if version < 0 {
		return nil, fault.Configf("there is no version %d: versions start at 0", version)
	}
	return l.load(ctx, version, version)
}

// Update returns the newest version, reading only what was committed since s, which may be nil.
// If the table was deleted it returns ErrNoTable, and if it was made anew, the new table.
func (l *Log) Update(ctx context.Context, s *Snapshot) (*Snapshot, error) {
	if s == nil {
		return l.Latest(ctx)
	}
	found, same, err := l.listSince(ctx, s)
	if err != nil {
		return nil, err
	}
	if !same || found.latest-s.version > inFlight && len(found.checkpoints) > 0 {
		return l.Latest(ctx)
	}
	next, err := l.replay(ctx, s.clone(), found, found.latest)
	if errors.Is(err, errGap) {
		return l.Latest(ctx)
	}
	if err != nil {
		return nil, err
	}
	if next.adoptCheckpoint(found); next.behindPurge() {
		return l.Latest(ctx)
	}
	return next, nil
}

// listSince lists the log from the version of s on, and reports whether it still holds the very version that s was read from.
func (l *Log) listSince(ctx context.Context, s *Snapshot) (found *listing, same bool, err error) {
	var again *segment
	var readErr error
	var early sync.WaitGroup
	reread := func() { again, readErr = l.readSegment(ctx, &segment{version: s.version, object: s.head}) }
	// A commit of our own has not been listed yet, so only its content can tell. That need not wait for the listing.
	if s.head.Modified.IsZero() && s.headDigest != 0 {
		early.Go(reread)
	}
	found, err = l.list(ctx, max(s.version, 0), newest)
	if early.Wait(); err != nil {
		return nil, false, err
	}
	head, ok := found.head(s.version)
	if !ok || head.Name != s.head.Name || head.Size != s.head.Size && s.head.Size >= 0 {
		return found, false, nil
	}
	if same = head.Modified.Equal(s.head.Modified) && head.ETag == s.head.ETag; same || s.headDigest == 0 {
		return found, same, nil
	}
	if !s.head.Modified.IsZero() {
		reread()
	}
	if errors.Is(readErr, errGap) || errors.Is(readErr, fault.ErrData) {
		return found, false, nil
	}
	return found, readErr == nil && again.digest == s.headDigest, readErr
}

// load builds a version from the newest readable checkpoint at or below ceiling.
func (l *Log) load(ctx context.Context, version, ceiling int64) (*Snapshot, error) {
	from, err := l.lastCheckpoint(ctx)
	if err != nil {
		return nil, err
	}
	if from > ceiling {
		from = 0
	}
	var damage error
	tried := map[string]bool{}
	for {
		found, err := l.list(ctx, from, version)
		if err != nil {
			return nil, err
		}
		target := min(version, found.latest)
		if from == 0 && found.latest < 0 {
			return nil, l.noTable()
		}
		if from == 0 && version != newest && version > found.latest {
			return nil, fault.Configf("%s has no version %d: the newest is %d", l.store.URL(), version, found.latest)
		}
		for _, c := range found.checkpoints {
			if c.version > ceiling || version != newest && target < version || tried[c.name()] {
				continue
			}
			tried[c.name()] = true
			s, err := l.loadCheckpoint(ctx, c)
			if err == nil {
				return l.replay(ctx, s, found, target)
			}
			if !unreadable(err) {
				return nil, err
			}
			slog.WarnContext(ctx, "skipping a checkpoint that cannot be read", "error", err)
			damage = errors.Join(damage, err)
		}
		if from > 0 {
			from = 0
			continue
		}
		s, err := l.replay(ctx, emptySnapshot(l), found, target)
		switch {
		case !errors.Is(err, errGap):
			return s, err
		case damage != nil:
			return nil, fault.Dataf("%v, and the commits before it cannot stand in for it: %w", damage, err)
		case version != newest && found.earliest > 0:
			return nil, fault.Configf("version %d can no longer be read, as after log cleanup: %v", version, err)
		}
		return nil, err
	}
}

func (l *Log) noTable() error { return fmt.Errorf("%w at %s", ErrNoTable, l.store.URL()) }

// unreadable tells a damaged or missing file from a store that is failing.
func unreadable(err error) bool {
	return errors.Is(err, fault.ErrData) || errors.Is(err, fs.ErrNotExist)
}

// replay moves s, which nobody else holds yet, forward to a version.
func (l *Log) replay(ctx context.Context, s *Snapshot, found *listing, target int64) (*Snapshot, error) {
	for seg, err := range ahead.Map(ctx, found.segments(s.version+1, target), inFlight, l.readSegment) {
		if err != nil {
			return nil, err
		}
		s.apply(seg)
	}
	if head, ok := found.head(target); ok {
		s.head = head
	}
	if err := s.finish(); err != nil {
		return nil, err
	}
	return s, nil
}

func (l *Log) url(name string) string { return l.store.URL() + "/" + name }

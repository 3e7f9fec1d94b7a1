package journal

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"time"

	"github.com/silt/silt/internal/fault"
	"github.com/silt/silt/storage"
)

// Journal is the records of the root table whose folder is Store.
type Journal struct {
	Store storage.Store
}

// Head is where a journal stands. Records above Done and up to Claimed are unfinished.
type Head struct {
	Done, Claimed int64
	// Active is when an entry was last written.
	Active time.Time
}

func recordName(n int64) string { return fmt.Sprintf("%s%020d.json", Folder, n) }
func stateName(n int64) string  { return fmt.Sprintf("%s%020d.done", Folder, n) }

func parseName(name string) (n int64, done, ok bool) {
	digits, suffix, _ := strings.Cut(strings.TrimPrefix(name, Folder), ".")
	n, err := strconv.ParseInt(digits, 10, 64)
	return n, suffix == "done", err == nil && (suffix == "done" || suffix == "json")
}

// Head lists the journal from record from, which only saves time: it may be too high, or 0.
func (j Journal) Head(ctx context.Context, from int64) (Head, error) {
	var h Head
	for o, err := range j.Store.List(ctx, Folder+"0", fmt.Sprintf("%s%020d", Folder, max(from, 0))) {
		if err != nil {
			return h, err
		}
		n, done, ok := parseName(o.Name)
		if !ok {
			continue
		}
		if h.Claimed = max(h.Claimed, n); done {
			h.Done = max(h.Done, n)
		}
		if o.Modified.After(h.Active) {
			h.Active = o.Modified
		}
	}
	if h.Done == 0 && from > 1 {
		return j.Head(ctx, 0)
	}
	return h, nil
}

// Record reads record n.
func (j Journal) Record(ctx context.Context, n int64) (*Record, error) {
	r := &Record{Number: n}
	if err := read(ctx, j.Store, recordName(n), r); err != nil {
		return nil, err
	}
	if len(r.Tables) == 0 || r.Disposition == Merge && r.Merge == nil {
		return nil, damaged(j.Store.URL()+"/"+recordName(n), nil)
	}
	for i := range r.Tables {
		if err := r.Tables[i].unpack(); err != nil {
			return nil, damaged(j.Store.URL()+"/"+recordName(n), err)
		}
	}
	return r, nil
}

// State reads the state as of record n. Before the first record it is empty.
func (j Journal) State(ctx context.Context, n int64) (State, error) {
	var s State
	if n == 0 {
		return s, nil
	}
	err := read(ctx, j.Store, stateName(n), &s)
	return s, err
}

func read[T any](ctx context.Context, store storage.Store, name string, into *T) error {
	data, err := storage.ReadAll(ctx, store, name)
	if err != nil {
		return err
	}
	return decode(store.URL()+"/"+name, data, into)
}

func damaged(url string, cause error) error {
	return fmt.Errorf("%s is damaged: %w; put it back from a backup, or delete the %s folder and load with --refresh",
		url, cmp.Or(cause, errors.New("a field is missing")), Folder)
}

// Claim stores r under its number. If another record has that number, Claim returns it.
// After an error that matches fault.ErrCommitUnknown, r may have been stored.
func (j Journal) Claim(ctx context.Context, r *Record) (winner *Record, err error) {
	r.Format = Format
	stored, err := r.packed()
	if err != nil {
		return nil, err
	}
	data, err := json.Marshal(stored)
	if err != nil {
		return nil, err
	}
	const attempts = 3
	doubtful := false
	for range attempts {
		if err = ctx.Err(); err != nil {
			break
		}
		if err = j.Store.Create(ctx, recordName(r.Number), data); err == nil {
			return nil, nil
		}
		if !doubtful && (errors.Is(err, fs.ErrPermission) || errors.Is(err, fault.ErrConfig)) {
			return nil, err
		}
		// Even "exists" may be the answer to a retry of our own request.
		doubtful = true
		found, readErr := j.Record(ctx, r.Number)
		if readErr == nil && found.Token == r.Token {
			return nil, nil
		}
		if readErr == nil {
			return found, nil
		}
	}
	if !doubtful {
		return nil, err
	}
	return nil, fault.Newf(fault.ErrCommitUnknown,
		"cannot tell whether %s/%s was stored: %w; if it was, the next run completes the load",
		j.Store.URL(), recordName(r.Number), err)
}

// Finish stores the state as of record n. Everyone who finishes a record computes the same one.
func (j Journal) Finish(ctx context.Context, n int64, s State) error {
	s.Format = Format
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return storage.Put(ctx, j.Store, stateName(n), data)
}

// PruneEvery is the number of records between two prunings.
const PruneEvery = 50

// Prune deletes the entries that are older than cutoff, but for the state that held at that time.
// Large states are thinned out sooner, since StateAt can rebuild them.
func (j Journal) Prune(ctx context.Context, done int64, cutoff time.Time) error {
	const largeState = 64 << 10
	var entries []storage.Object
	var base int64
	for o, err := range j.Store.List(ctx, Folder+"0", "") {
		if err != nil {
			return err
		}
		if n, isState, ok := parseName(o.Name); ok && n < done {
			entries = append(entries, o)
			if isState && o.Modified.Before(cutoff) {
				base = n
			}
		}
	}
	for _, o := range entries {
		n, isState, _ := parseName(o.Name)
		thin := isState && n != base && o.Size > largeState && n%PruneEvery != 0 && n < done-PruneEvery
		if thin {
			s, err := j.State(ctx, n)
			thin = err == nil && s.Abandoned == ""
		}
		if n < base || thin {
			if err := j.Store.Delete(ctx, o.Name); err != nil {
				return err
			}
		}
	}
	return nil
}

// StateAt is State for a finished record whose own state may have been thinned out.
func (j Journal) StateAt(ctx context.Context, n int64, rootID string) (State, error) {
	s, err := j.State(ctx, n)
	if !errors.Is(err, fs.ErrNotExist) {
		return s, err
	}
	r, err := j.Record(ctx, n)
	if err != nil {
		return s, err
	}
	if s, err = j.StateAt(ctx, n-1, rootID); err != nil {
		return s, err
	}
	return s.After(r, rootID), nil
}

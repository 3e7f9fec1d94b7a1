package journal

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/silt/silt/internal/base/ahead"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/storage"
)

// Journal is the records of the root table whose folder is Store.
type Journal struct {
	Store storage.Store
}

// Index returns the runs that the journal's states refer to.
func (j Journal) Index() Index { return Index{storage.Sub(j.Store, indexFolder)} }

// Head is where a journal stands. Records above Done and up to Claimed are unfinished.
type Head struct {
	Done, Claimed int64
	// Active is when an entry was last written.
	Active time.Time
}

func recordName(n int64) string { return fmt.Sprintf("%s%020d.json", Folder, n) }
func stateName(n int64) string  { return fmt.Sprintf("%s%020d.done", Folder, n) }

// object is a stored record or, if done is set, the state after one.
type object struct {
	storage.Object
	number int64
	done   bool
}

func (j Journal) objects(ctx context.Context, from int64) iter.Seq2[object, error] {
	return ahead.Try(func(yield func(object) bool) error {
		for o, err := range j.Store.List(ctx, Folder+"0", fmt.Sprintf("%s%020d", Folder, max(from, 0))) {
			if err != nil {
				return err
			}
			digits, suffix, _ := strings.Cut(strings.TrimPrefix(o.Name, Folder), ".")
			n, err := strconv.ParseInt(digits, 10, 64)
			if err == nil && (suffix == "done" || suffix == "json") && !yield(object{o, n, suffix == "done"}) {
				return nil
			}
		}
		return nil
	})
}

// Head lists the journal from record from, which only saves time: it may be too high, or 0.
func (j Journal) Head(ctx context.Context, from int64) (Head, error) {
	var h Head
	for o, err := range j.objects(ctx, from) {
		if err != nil {
			return h, err
		}
		h.Claimed = max(h.Claimed, o.number)
		if o.done {
			h.Done = max(h.Done, o.number)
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

// Record reads record n. Folding frees a finished record's name, and a writer that has slept can take it again.
// So what Record returns is record n only if a later Head shows that n is unfinished.
func (j Journal) Record(ctx context.Context, n int64) (*Record, error) {
	r := &Record{Number: n}
	if err := read(ctx, j.Store, recordName(n), r); err != nil {
		return nil, err
	}
	if len(r.Tables) == 0 || (r.Disposition == Merge || r.Edit != nil) && r.Merge == nil || (r.Disposition == InPlace) != (r.Edit != nil) {
		return nil, damaged(j.Store.URL()+"/"+recordName(n), nil)
	}
	for i := range r.Tables {
		if list := r.Tables[i].List; list != nil {
			list.store = j.Store
		}
		if err := r.Tables[i].unpack(); err != nil {
			return nil, damaged(j.Store.URL()+"/"+recordName(n), err)
		}
	}
	if s := r.Spread; s != nil {
		if err := unpack(&s.PackedSteps, &s.Steps); err != nil || s.Shares < 1 {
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
	s.Number = n
	return s, err
}

// Follow calls use with the finished record n. While use misses an object that has been folded away since,
// it is called again with the newest finished record.
func (j Journal) Follow(ctx context.Context, n int64, use func(n int64) error) error {
	for {
		missed := use(n)
		if !errors.Is(missed, fs.ErrNotExist) {
			return missed
		}
		head, err := j.Head(ctx, n)
		if err != nil {
			return err
		}
		if head.Done <= n {
			return damaged(j.Store.URL()+"/"+Folder, missed)
		}
		n = head.Done
	}
}

// StateSince reads the state as of the finished record n, or of a later one if that has been folded.
func (j Journal) StateSince(ctx context.Context, n int64) (s State, err error) {
	err = j.Follow(ctx, n, func(n int64) error {
		s, err = j.State(ctx, n)
		return err
	})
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
	return fmt.Errorf("%s is damaged: %v; put it back from a backup, or delete the %s folder and load with --refresh",
		url, cmp.Or(cause, errors.New("a field is missing")), Folder)
}

// Claim stores r under its number, and reports whether r is now the record of that number.
// It also returns the head as it was afterwards. After an error that matches fault.ErrCommitUnknown, r may be.
func (j Journal) Claim(ctx context.Context, r *Record) (won bool, head Head, err error) {
	if r.Format = Format; r.Edit != nil || r.Spread != nil {
		r.Format = RecordFormat
	}
	for _, part := range r.Tables {
		if part.List != nil {
			r.Format = RecordFormat
		}
		if err := part.List.upload(ctx, j.Store); err != nil {
			return false, head, err
		}
	}
	stored, err := r.packed()
	if err != nil {
		return false, head, err
	}
	data, err := json.Marshal(stored)
	if err != nil {
		return false, head, err
	}
	if err := ctx.Err(); err != nil {
		return false, head, err
	}
	createErr := j.Store.Create(ctx, recordName(r.Number), data)
	won, head, err = j.holds(ctx, r, createErr)
	if !won && (errors.Is(createErr, fs.ErrPermission) || errors.Is(createErr, fault.ErrConfig)) {
		return false, head, createErr
	}
	if err != nil {
		return false, head, fault.Newf(fault.ErrCommitUnknown,
			"cannot tell whether %s/%s was stored: %w; if it was, the next run completes the load", j.Store.URL(), recordName(r.Number), err)
	}
	return won, head, nil
}

// holds finds out whose record has the number of r. The store's answer does not tell: "exists" may be the answer to
// a retry of our own request, and a name that folding has freed can be created again.
func (j Journal) holds(ctx context.Context, r *Record, createErr error) (bool, Head, error) {
	token, readErr := r.Token, error(nil)
	if createErr != nil {
		var found Record
		readErr = read(ctx, j.Store, recordName(r.Number), &found)
		token = found.Token
	}
	head, err := j.Head(ctx, r.Number-1)
	if err != nil {
		return false, head, err
	}
	if head.Done < r.Number {
		if readErr != nil {
			return false, head, errors.Join(createErr, readErr)
		}
		return token == r.Token, head, nil
	}
	token, _, err = j.Outcome(ctx, r.Number)
	return token == r.Token, head, err
}

// Finish stores the state that follows before once r has ended, and returns it.
// Everyone who finishes a record writes the same objects.
func (j Journal) Finish(ctx context.Context, before State, r *Record, o Outcome) (State, error) {
	s, err := j.Index().Flush(ctx, before.After(r, o))
	if err != nil {
		return s, err
	}
	data, err := json.Marshal(s)
	if err != nil {
		return s, err
	}
	return s, storage.Put(ctx, j.Store, stateName(r.Number), data)
}

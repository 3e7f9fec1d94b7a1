package laketest

import (
	"context"
	"errors"
	"iter"
	"sync/atomic"
	"time"

	"github.com/silt/silt/storage"
)

var ErrInjected = errors.New("injected failure")

// Failure is a way for the nth request to go wrong.
type Failure struct {
	Name string
	// Lands has the request take effect before its reply is lost. Dies fails all later ones too, as a crash does.
	Lands, Dies bool
}

var (
	Crash    = Failure{"crash", true, true}
	Failures = []Failure{{"refused", false, false}, {"reply lost", true, false}, Crash}
)

func (f Failure) At(n int64, fired *atomic.Bool) func(string, string, func() error) error {
	var requests atomic.Int64
	return func(_, _ string, do func() error) error {
		switch i := requests.Add(1) - 1; {
		case i == n:
			fired.Store(true)
			if f.Lands {
				_ = do()
			}
			return ErrInjected
		case i > n && f.Dies:
			return ErrInjected
		}
		return do()
	}
}

// Stale shows every object as old, so that nobody waits for a writer that has died.
func Stale(s storage.Store) storage.Store { return stale{s} }

type stale struct{ storage.Store }

func (s stale) List(ctx context.Context, prefix, after string) iter.Seq2[storage.Object, error] {
	return func(yield func(storage.Object, error) bool) {
		for o, err := range s.Store.List(ctx, prefix, after) {
			if o.Modified = o.Modified.Add(-time.Minute); !yield(o, err) {
				return
			}
		}
	}
}

package retry

import (
	"context"
	"math/rand/v2"
	"time"
)

// Backoff pauses after a lost race with another writer, for a random time that grows with the rounds lost.
func Backoff(ctx context.Context, round int) error {
	return Sleep(ctx, jitter(10*time.Millisecond, time.Second, round))
}

// Sleep waits for d, or returns the error of ctx if that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// jitter is a random time below a limit that starts at first and doubles each round, up to longest.
func jitter(first, longest time.Duration, round int) time.Duration {
	const mostDoublings = 20
	return rand.N(min(first<<min(max(round, 0), mostDoublings), longest))
}

// AfterFailures is how long work that recurs at an interval waits once it has failed so many times in a row.
// The wait starts at 10 seconds or less, and doubles up to the interval, or to 5 minutes if that is longer.
func AfterFailures(failures int, interval time.Duration) time.Duration {
	const first, longest = 10 * time.Second, 5 * time.Minute
	return min(min(interval, first)<<min(max(failures-1, 0), 28), max(interval, longest))
}

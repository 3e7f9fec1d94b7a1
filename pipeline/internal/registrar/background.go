package registrar

import (
	"context"
	"slices"
	"time"

	"github.com/silt/silt/internal/base/retry"
)

const (
	tick, longestPause = time.Second, time.Minute
	// grace is how long the catalog may still take once a run has been told to stop.
	grace = 3 * time.Second
)

// Keep syncs in the background, so that a stream's commits never wait for the catalog, and a quiet stream catches up too.
// warn hears of each new failure. finish, which must be called once, syncs a last time and returns its warnings.
func (w *Watch) Keep(parent context.Context, r *Registrar, warn func(string)) (finish func() []string) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(parent))
	release := context.AfterFunc(parent, func() {
		_ = retry.Sleep(ctx, grace)
		cancel()
	})
	waiting, stop := context.WithCancel(parent)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		var last []string
		for pause := tick; retry.Sleep(waiting, pause) == nil; {
			warnings := w.Sync(ctx, r)
			for _, warning := range warnings {
				if !slices.Contains(last, warning) && waiting.Err() == nil {
					warn(warning)
				}
			}
			if last, pause = warnings, min(2*pause, longestPause); len(warnings) == 0 {
				pause = tick
			}
		}
	}()
	return func() []string {
		defer cancel()
		defer release()
		stop()
		<-stopped
		return w.Sync(ctx, r)
	}
}

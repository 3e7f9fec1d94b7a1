package consume

import (
	"slices"
	"time"

	"github.com/silt/silt/internal/load/stream"
)

// pulse tells how far behind each table is, by its slowest partition.
func (r *run) pulse() stream.Pulse {
	pulse, now := stream.Pulse{Level: true}, time.Now()
	for _, p := range r.partitions {
		name := p.topic.table.Hints.Table
		i := slices.IndexFunc(pulse.Lags, func(lag stream.Lag) bool { return lag.Table == name })
		if i < 0 {
			i, pulse.Lags = len(pulse.Lags), append(pulse.Lags, stream.Lag{Table: name, Complete: now, Records: new(int64)})
		}
		lag, complete := &pulse.Lags[i], p.level
		// In a backlog, only the records' own times say how old it is.
		if len(p.queue) > 0 || p.stamp.After(complete) {
			complete = p.stamp
		}
		if complete.Before(lag.Complete) {
			lag.Complete = complete
		}
		*lag.Records += max(max(p.stable, p.end)-p.offset(), 0)
		pulse.Level = pulse.Level && !p.level.IsZero()
	}
	return pulse
}

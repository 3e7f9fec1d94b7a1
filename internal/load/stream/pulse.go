package stream

import (
	"context"
	"slices"
	"time"
)

// Pulse is a source's word on how far it has read, by which a quiet stream is told from a dead one.
// It is passed on only once all that was sent before it has been committed.
type Pulse struct {
	// Level says that the read has been at the source's end.
	Level bool
	Lags  []Lag
}

// Lag is how far behind one table is.
type Lag struct {
	// Table is empty for all of them.
	Table string
	// Complete is the last moment of which the table has all changes, or zero if that is not known.
	Complete time.Time
	// Records is nil where they cannot be counted.
	Records *int64
}

// SendPulse follows the positions that it speaks of.
func (p *Partitions) SendPulse(pulse Pulse) error { return p.engine.postPulse(p.sink, pulse) }

// SendPulse follows a checkpoint directly.
func (r *Replica) SendPulse(pulse Pulse) error { return r.engine.postPulse(r.sink, pulse) }

func (e *engine) postPulse(s *sink, pulse Pulse) error {
	return s.post(0, func(context.Context, time.Time) error {
		const longestQuiet = 10 * time.Second
		if e.pulse = &pulse; time.Since(e.pulsed) >= min(e.MaxLatency, longestQuiet) {
			e.passPulse()
		}
		return nil
	})
}

// passPulse holds a pulse back while rows are uncommitted, and drops it while a table of a replica is left behind.
func (e *engine) passPulse() {
	if e.pulse == nil || !e.due.IsZero() {
		return
	}
	if !slices.ContainsFunc(e.order, func(f *family) bool { return f.left }) {
		e.Pulsed(*e.pulse)
	}
	e.pulse, e.pulsed = nil, time.Now()
}

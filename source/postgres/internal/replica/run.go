package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/internal/load/stream"
	"github.com/silt/silt/source"
)

// run is one call of Read.
type run struct {
	settings
	*shared
	out     source.Sink
	replica *stream.Replica
	db      *session

	defaultName, slotName, pubName string
	origin                         origin
	// refresh is set until all tables have had their turn to be copied afresh.
	refresh bool
	// joined is set once a round has got as far as its tables.
	joined bool
	// target is where a run that does not follow may end.
	target int64
	// goal is the end of the log as of a recent moment. Reaching it shows how far behind the tables are.
	goal   int64
	goalAt time.Time

	mu      sync.Mutex
	records map[string]*record
	warned  map[string]bool
}

// record is what a run remembers of a table from round to round.
type record struct {
	// err is why the table is not level, and failures how often in a row that has been so.
	err      error
	failures int
	// reason is why it needs a copy, and copied says that it has had one in this run.
	reason string
	copied bool
	// races counts the copies that DDL has got in the way of.
	races int
	// rest is when it may be tried again.
	rest time.Time
}

// Read implements source.Reader.
func (reader Reader) Read(ctx context.Context, _ source.Positions, out source.Sink) error {
	env := extract.EnvOf(out.Settings())
	s, err := readSettings(env)
	if err != nil {
		return err
	}
	r := &run{settings: s, shared: extract.Keep[shared](env), out: out, replica: stream.ReplicaOf(out), records: map[string]*record{}, warned: map[string]bool{}}
	r.defaultName = fmt.Sprintf("silt_%016x", xxh3.HashString(r.replica.Name()))
	r.slotName, r.pubName, r.refresh = cmp.Or(s.String("slot_name"), r.defaultName), cmp.Or(s.String("pub_name"), r.defaultName), r.replica.Refresh()
	if r.origin, err = decode[origin](r.replica.Head().Token); err != nil {
		return err
	}
	if r.db, err = connect(ctx, s.address, false); err != nil {
		return err
	}
	defer r.db.close()
	// The server is to notice soon if this machine vanishes with the lock.
	if err := r.db.exec(ctx, "SET lock_timeout = '10s'; SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3"+
		r.db.since(11, "; SET jit = off", "")); err != nil {
		return err
	}
	if reader.task != nil {
		return reader.task(ctx, r)
	}
	if env.DryRun {
		return r.preview(ctx)
	}
	err = r.replicate(ctx)
	switch _, final := errors.AsType[*stream.FinalError](err); {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil && r.joined && out.Following() && !final:
		// The settings have worked, so whatever the server now says of them is no reason to give up.
		return errors.New(err.Error())
	}
	return err
}

func (r *run) replicate(ctx context.Context) (err error) {
	if err := r.checkServer(ctx); err != nil {
		return err
	}
	if err := r.lock(ctx); err != nil {
		return err
	}
	r.goalAt = time.Now()
	if r.target, err = r.presentEnd(ctx); err != nil {
		return err
	}
	r.goal = r.target
	for again := true; again; {
		if again, err = r.round(ctx); err != nil {
			return err
		}
	}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(r.records)) {
		errs = append(errs, r.records[name].err)
	}
	return errors.Join(append(errs, r.reportRetained(ctx))...)
}

func (r *run) reportRetained(ctx context.Context) error {
	s, err := r.slot(ctx)
	if s != nil {
		r.replica.Options().Retained(s.Retained)
	}
	return err
}

// warnOnce is for what each round would find again.
func (r *run) warnOnce(message string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.warned[message] {
		r.warned[message] = true
		r.out.Warn(message)
	}
}

// note changes what is remembered of a table, and returns that.
func (r *run) note(name string, change func(*record)) record {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.records[name] == nil {
		r.records[name] = new(record)
	}
	change(r.records[name])
	return *r.records[name]
}

// fail notes that a table is not level. The others go on.
func (r *run) fail(name string, err error) {
	r.note(name, func(rec *record) {
		rec.err, rec.rest = err, time.Now().Add(min(5*time.Second<<min(rec.failures, 10), 10*time.Minute))
		rec.failures++
	})
	if r.out.Following() {
		r.replica.Options().Failed(err)
	}
}

// due reports that a table which is not live may be tried. Without following, each has one turn.
func (r *run) due(name string) bool {
	rec := r.note(name, func(*record) {})
	if r.out.Following() {
		return !time.Now().Before(rec.rest)
	}
	return rec.err == nil && !rec.copied
}

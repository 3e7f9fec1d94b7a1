package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/google/uuid"
	"github.com/jackc/pglogrepl"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/stream"
	"github.com/silt/silt/source"
)

// member is one table in a round.
type member struct {
	*table
	*stream.Opened
	name  string
	shape shape
	// live says that it takes changes, and copying that it is copied.
	live, copying bool
	// refused says that the catalog or the publication keeps it out.
	refused bool
}

// round is one pass, from a look at the catalog to the end of a stream.
type round struct {
	*run
	conn    *session
	members map[string]*member
	// mistake is the text of what the catalog's last look found wrong.
	mistake string
	slot    *slot
	// exported is set while conn holds the snapshot of a slot that it has just made.
	exported *snapshot
	head     int64
	// hold is the furthest that the slot may go while some tables are not live.
	hold int64
}

// settingsRecord stands among the records for the faults that are no one table's.
const settingsRecord = "\x00"

// round reports whether another must follow.
func (r *run) round(ctx context.Context) (again bool, err error) {
	conn, system, err := r.connectReplication(ctx)
	if err != nil {
		return false, err
	}
	defer conn.close()
	o := &round{run: r, conn: conn, members: map[string]*member{}, head: r.replica.Head().Offset, hold: math.MaxInt64}
	if o.slot, err = r.idleSlot(ctx); err != nil {
		return false, err
	}
	p, err := r.publication(ctx)
	if err != nil {
		return false, err
	}
	refusals, err := o.open(ctx, p)
	if err != nil {
		return false, err
	}
	begins, err := o.checkOrigin(ctx, system)
	if err != nil {
		return false, err
	}
	if begins && len(refusals) > 0 {
		return false, joinByName(refusals)
	}
	if err := o.publishMembers(ctx, p, refusals, begins); err != nil {
		return false, err
	}
	if begins {
		if err := o.begin(ctx, system); err != nil {
			return false, err
		}
	}
	r.origin.Timeline = system.Timeline
	if err := o.join(ctx, refusals); err != nil {
		return false, err
	}
	r.joined = true
	return o.proceed(ctx, int64(system.XLogPos))
}

func joinByName(errs map[string]error) error {
	var list []error
	for _, name := range slices.Sorted(maps.Keys(errs)) {
		list = append(list, errs[name])
	}
	return errors.Join(list...)
}

// open reads the catalog and the Delta tables, and changes neither. It returns why tables cannot be followed.
func (o *round) open(ctx context.Context, p *publication) (refusals map[string]error, err error) {
	o.followed = map[uint32]bool{}
	for _, standing := range o.replica.Known() {
		was, _ := decode[shape](standing.Token) // The table reports that.
		o.followed[was.OID] = true
	}
	found, err := o.db.catalog(ctx, o.settings, o.pubName)
	if err != nil {
		return nil, err
	}
	if refusals, err = o.refusals(ctx, found, p); err != nil {
		return nil, err
	}
	o.tables, o.mistake = found.tables, fmt.Sprint(found.missing)
	for _, note := range found.notes {
		o.warnOnce(note)
	}
	if found.excluded != nil && o.origin.Epoch != "" {
		o.warnOnce(found.excluded.Error())
	}
	names := slices.Sorted(maps.Keys(found.tables))
	slices.SortStableFunc(names, func(a, b string) int { return o.followedFirst(found.tables[a], found.tables[b]) })
	for name, opened := range o.replica.Open(ctx, names) {
		m := &member{table: found.tables[name], Opened: opened, name: name, refused: refusals[name] != nil}
		if o.members[name] = m; m.Err == nil {
			m.shape, m.Err = decode[shape](m.Token)
		}
		if m.Err == nil && m.shape.Format > 0 && m.shape.Log != o.log {
			m.Err = fault.Configf("write_disposition has changed, and one table cannot be both a replica and a log; set another table_name, or start over with --refresh")
		}
		if m.Err == nil {
			m.Err = o.exposure(m.shape, m.table)
		}
		if m.Err != nil && !m.refused {
			refusals[name] = fmt.Errorf("%s: %w", m.table, m.Err)
		}
	}
	return refusals, ctx.Err()
}

func (r *run) refusals(ctx context.Context, found catalog, p *publication) (refusals map[string]error, err error) {
	refusals = map[string]error{}
	if p != nil && !r.owns(p) {
		if refusals, err = r.gapsOf(ctx, p, found.tables); err != nil {
			return nil, err
		}
	}
	for name, t := range found.tables {
		if err := r.refusal(t, r.db.version); err != nil {
			refusals[name] = err
		}
	}
	mistake := errors.Join(found.missing...)
	if r.origin.Epoch == "" || len(found.tables) == 0 {
		mistake = found.mistake()
	}
	if mistake != nil {
		refusals[settingsRecord] = mistake
	}
	return refusals, nil
}

// checkOrigin reports that the replica begins, or begins anew, and otherwise makes sure that it can go on.
func (o *round) checkOrigin(ctx context.Context, system pglogrepl.IdentifySystemResult) (begins bool, err error) {
	furthest, copied := o.head, false
	for _, m := range o.members {
		if copied = copied || m.shape.Format > 0; m.shape.Epoch == o.origin.Epoch {
			furthest = max(furthest, m.Offset)
		}
	}
	switch {
	case o.refresh:
		return true, nil
	case o.origin.Epoch != "":
		return false, o.checkContinuity(ctx, o.conn, system, o.slot, o.head, furthest)
	case o.slot == nil && copied:
		return false, lost("the slot %s is gone", o.slotName)
	case o.slot != nil && o.slot.Invalid:
		return false, lost("the server has given up the slot %s", o.slotName)
	}
	return true, nil
}

// publishMembers brings silt's own publication up to date, and the members with it.
func (o *round) publishMembers(ctx context.Context, p *publication, refusals map[string]error, begins bool) error {
	if p != nil && !o.owns(p) {
		return nil
	}
	wanted := maps.Clone(o.tables)
	maps.DeleteFunc(wanted, func(name string, _ *table) bool { return o.members[name].refused })
	failed, err := o.publish(ctx, p, wanted)
	if err != nil {
		return err
	} else if begins && len(failed) > 0 {
		return joinByName(failed)
	}
	maps.Copy(refusals, failed)
	after, err := o.db.catalog(ctx, o.settings, o.pubName)
	for name, t := range after.tables {
		if m := o.members[name]; m != nil && m.OID == t.OID {
			m.Member, m.Published = t.Member, t.Published
		}
	}
	return err
}

// begin makes the slot, unless there is a sound one, and has every table need a copy.
func (o *round) begin(ctx context.Context, system pglogrepl.IdentifySystemResult) error {
	was := o.origin
	o.origin = origin{Format: tokenFormat, System: system.SystemID, Slot: o.slotName, Epoch: uuid.NewString()[:8]}
	o.origin.Made = o.slotName == o.defaultName || was.Made && was.Slot == o.slotName && was.System == system.SystemID
	if was.Made && was.Slot != o.slotName && was.System == system.SystemID {
		// It may be a copy of this bucket that reads it now.
		o.warnOnce(fmt.Sprintf("the slot %s is no longer read here, and keeps WAL; unless another replica needs it, run: SELECT pg_drop_replication_slot('%[1]s');", was.Slot))
	}
	if o.slot != nil && !o.slot.Invalid {
		o.head = o.slot.Confirmed
		return nil
	}
	if o.slot != nil {
		if err := o.dropSlot(ctx); err != nil {
			return err
		}
	}
	standby, err := one[bool](ctx, o.db, "pg_is_in_recovery()")
	if err != nil {
		return err
	}
	made, err := createSlot(ctx, o.conn, o.slotName, false, o.db.version >= 17 && !standby)
	o.exported, o.head, o.slot, o.origin.Made = &made, made.at, &slot{Confirmed: made.at}, true
	return err
}

// join decides what becomes of each table, and stores that.
func (o *round) join(ctx context.Context, refusals map[string]error) error {
	for _, name := range slices.Sorted(maps.Keys(o.replica.Known())) {
		if o.members[name] == nil && name != "" {
			o.warnOnce(fmt.Sprintf("%s has been dropped, renamed or left out, and is no longer followed; its Delta table stays as it is", name))
		}
	}
	maps.DeleteFunc(o.records, func(name string, _ *record) bool { return o.members[name] == nil && refusals[name] == nil })
	if err := refusals[settingsRecord]; err != nil && o.due(settingsRecord) {
		o.fail(settingsRecord, err)
	}
	standings := map[string]stream.Standing{}
	var live []string
	for _, name := range slices.Sorted(maps.Keys(o.members)) {
		m := o.members[name]
		if err := o.place(ctx, m, refusals[name]); err != nil {
			return err
		}
		switch standings[name] = m.Standing; {
		case m.live:
			live = append(live, name)
		case m.copying:
			o.hold = min(o.hold, o.head)
		case !m.Stale:
			o.hold = min(o.hold, m.Offset)
		}
	}
	return o.replica.Join(ctx, source.Position{Offset: o.head, Token: encode(o.origin)}, standings, live)
}

// place has a table take changes, be copied, or wait.
func (o *round) place(ctx context.Context, m *member, refusal error) error {
	due := o.due(m.name)
	if refusal != nil {
		if due {
			o.fail(m.name, refusal)
			m.Failures++
		}
		m.Stale = m.Stale || m.refused || m.Offset < o.slot.Confirmed || m.Failures >= stream.MostFailures
		return nil
	}
	reason, err := o.whyCopy(ctx, m)
	if err != nil {
		return err
	}
	rec := o.note(m.name, func(rec *record) { rec.reason = cmp.Or(rec.reason, reason) })
	if m.Stale = reason != ""; !m.Stale {
		if m.live = due || rec.err == nil; m.live {
			o.note(m.name, func(rec *record) { rec.err, rec.reason = nil, "" })
		}
		return nil
	}
	m.copying = due
	return nil
}

// whyCopy returns "" if the stream can take a table on from where it stands.
func (o *round) whyCopy(ctx context.Context, m *member) (string, error) {
	now := o.shapeOf(m.table, o.origin.Epoch)
	switch {
	case m.Offset == 0:
		return "it is new", nil
	case m.shape.gap(now) != "":
		return m.shape.gap(now), nil
	case m.Failures >= stream.MostFailures:
		return "its changes have failed too often to hold the slot for them", nil
	}
	reason, err := o.silentChange(ctx, m.shape, now)
	switch {
	case err != nil || reason != "" && !o.log:
		return reason, err
	case m.Stale:
		return "it was left behind", nil
	case m.Offset < o.slot.Confirmed:
		return "it is behind the slot, as after a restore", nil
	}
	return "", nil
}

// silentChange also looks at the partitions that are new. One that was attached brings rows which no stream has had.
func (r *run) silentChange(ctx context.Context, was, now shape) (string, error) {
	if reason := was.silentChange(now, r.db.version >= 11); reason != "" {
		return reason, nil
	}
	for leaf, file := range now.Leaves {
		if _, had := was.Leaves[leaf]; had {
			continue
		} else if file != leaf {
			// A table's first file is named after it.
			return "a partition has been added, and truncated or rewritten", nil
		}
		if empty, err := one[bool](ctx, r.db, "pg_relation_size($1::oid) = 0", number(leaf)); err != nil || !empty {
			return "a partition has been added, and has rows", err
		}
	}
	return "", nil
}

// proceed copies and streams, and reports whether another round must follow. present is the end of the server's log.
func (o *round) proceed(ctx context.Context, present int64) (again bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	copies := o.startCopies(ctx)
	defer func() {
		cancel()
		<-copies.done
	}()
	start, live := int64(math.MaxInt64), false
	for _, m := range o.members {
		if m.live {
			start, live, o.target = min(start, m.Offset), true, max(o.target, m.Offset)
		}
	}
	if !live && copies.count > 0 || o.exported != nil || o.refresh {
		<-copies.done
		if o.refresh && copies.err == nil {
			o.replica.Options().Refreshed()
			o.refresh = false
		}
		return true, copies.err
	}
	if !live {
		start = max(present, o.head)
	}
	s := &streamer{round: o, copies: copies, position: start}
	if err := s.run(ctx); err != nil {
		return false, err
	}
	<-copies.done
	return o.out.Following() || copies.count > 0 || s.pending(), copies.err
}

// leftBehind deals with a table that the stream has failed on. Bad values may be gone by now, so a replica tries a copy,
// while a log, which a copy would leave a gap in, tries them again.
func (o *round) leftBehind(m *member, err error) (needsCopy bool) {
	if m.live = false; o.log || !normalize.IsBadInput(err) {
		o.fail(m.name, fmt.Errorf("%s: %w", m.table, err))
		return false
	}
	o.note(m.name, func(rec *record) { rec.reason = "its changes could not be applied: " + err.Error() })
	return true
}

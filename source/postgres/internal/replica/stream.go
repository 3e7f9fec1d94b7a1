package replica

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/load/stream"
	"github.com/silt/silt/internal/source/sqlread"
	"github.com/silt/silt/source"
)

// streamer turns the slot's messages into changes to the live tables.
type streamer struct {
	*round
	copies *copies
	feeds  map[uint32]*feed
	change change
	tx     transaction
	inTx   bool
	// root is the partitioned table that the last message has described. The next describes the partition that a row has gone to.
	root uint32
	// position is the end of the last whole transaction, or later. heard is how far the server has said that it has read.
	position, heard, checkpointed int64
	// unsent counts the bytes that the feeds hold, and uncovered those since the last checkpoint.
	unsent, uncovered int64
	// nextLook is when the catalog may be read again, and changed says that it has something for the next round.
	nextLook time.Time
	changed  bool
}

// feed is the way of one live table's changes.
type feed struct {
	*member
	// relation has the columns of the changes that follow, and changes is nil until there is one.
	relation *pglogrepl.RelationMessage
	changes  *changes
	// grown says that the table is still to be told of new columns.
	grown bool
}

func (s *streamer) run(ctx context.Context) error {
	s.feeds = map[uint32]*feed{}
	for _, m := range s.members {
		if m.live {
			s.feeds[m.OID] = &feed{member: m}
		}
	}
	tick := min(max(s.replica.Options().MaxLatency/10, 50*time.Millisecond), time.Second)
	if !s.out.Following() {
		tick = 100 * time.Millisecond
	}
	w, err := s.startWAL(ctx, s.conn, s.position, tick, s.stored)
	if err != nil {
		return err
	}
	defer w.stop()
	limit := s.replica.BatchBytes()
	for ended := false; !ended; {
		message, err := w.next()
		if err != nil {
			return slotError(s.slotName, err)
		}
		if err := s.take(ctx, message); err != nil {
			return err
		}
		caughtUp := !s.out.Following() && s.heard >= s.target && !s.copies.running()
		switch {
		case s.inTx && s.unsent > limit:
			err = s.send(ctx)
		case !s.inTx && (caughtUp || s.uncovered > limit || w.due.Load() && !time.Now().Before(s.nextLook)):
			w.due.Store(false)
			if err = s.checkpoint(ctx); err == nil {
				err = s.pulse(ctx)
			}
			ended = caughtUp || !s.copies.running() && (s.copies.count > 0 || s.pending())
		}
		if err != nil {
			return err
		}
	}
	return s.end(ctx, w)
}

func (s *streamer) end(ctx context.Context, w *wal) error {
	if err := s.replica.Sync(ctx); err != nil {
		return err
	}
	if err := s.collectFailures(); err != nil {
		return err
	}
	if err := s.replica.Sync(ctx); err != nil {
		return err
	}
	if err := w.end(ctx); err != nil {
		s.out.Warn(fmt.Sprintf("the rows are committed, but the slot may not have been moved: %v", err))
	}
	return nil
}

// stored returns how far the slot may be moved: to what the bucket has for every table that will want the stream again.
func (s *streamer) stored() int64 {
	at := min(s.replica.Durable(), s.hold)
	if at <= s.slot.Confirmed {
		return 0
	}
	return at
}

// pending reports that the next round has something to do for a table that is not live.
func (s *streamer) pending() bool {
	for name, m := range s.members {
		if !m.live && s.due(name) {
			return true
		}
	}
	return s.changed
}

func (s *streamer) take(ctx context.Context, message []byte) error {
	if message[0] == pglogrepl.PrimaryKeepaliveMessageByteID {
		keepalive, err := pglogrepl.ParsePrimaryKeepaliveMessage(message[1:])
		if !s.inTx {
			s.reach(keepalive.ServerWALEnd)
		}
		return err
	}
	data, err := pglogrepl.ParseXLogData(message[1:])
	if err != nil || len(data.WALData) == 0 {
		return err
	}
	switch kind := data.WALData[0]; kind {
	case 'I', 'U', 'D':
		if err := s.change.parse(data.WALData); err != nil {
			return err
		}
		return s.apply(ctx, s.change.relation, func(c *changes) error { return c.apply(kind, &s.change, &s.tx) })
	case 'B', 'C', 'R', 'T':
		parsed, err := pglogrepl.Parse(data.WALData)
		if err != nil {
			return err
		}
		return s.takeParsed(ctx, parsed)
	}
	return nil
}

func (s *streamer) reach(at lsn) {
	s.heard, s.position = max(s.heard, int64(at)), max(s.position, int64(at))
}

func (s *streamer) takeParsed(ctx context.Context, message pglogrepl.Message) error {
	switch message := message.(type) {
	case *pglogrepl.BeginMessage:
		s.tx, s.inTx = transaction{commit: int64(message.FinalLSN), time: message.CommitTime}, true
	case *pglogrepl.CommitMessage:
		s.inTx, s.root = false, 0
		s.reach(message.TransactionEndLSN)
	case *pglogrepl.RelationMessage:
		if err := s.checkPartition(ctx, message.RelationID); err != nil {
			return err
		}
		if f := s.feeds[message.RelationID]; f != nil && f.live && !sameColumns(f.relation, message) {
			err := s.sendOne(ctx, f)
			f.relation, f.changes = message, nil
			return err
		}
	case *pglogrepl.TruncateMessage:
		s.root = 0
		for _, relation := range message.RelationIDs {
			if err := s.truncate(ctx, relation); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkPartition finds a partition that has come, taken rows and gone again between two looks at the catalog.
func (s *streamer) checkPartition(ctx context.Context, relation uint32) error {
	root := s.wanting(s.root)
	if s.root = 0; s.feeds[relation] != nil {
		if s.feeds[relation].partitioned() {
			s.root = relation
		}
		return nil
	}
	if root == nil || s.log || root.shape.Links[relation] != "" {
		return nil
	}
	if err := s.look(ctx); err != nil || !root.live || root.shape.Links[relation] != "" {
		return err
	}
	return s.isolate(root, fault.Dataf("a partition has been dropped or detached"))
}

func sameColumns(a, b *pglogrepl.RelationMessage) bool {
	return a != nil && a.ReplicaIdentity == b.ReplicaIdentity &&
		slices.EqualFunc(a.Columns, b.Columns, func(x, y *pglogrepl.RelationMessageColumn) bool { return *x == *y })
}

// wanting returns the feed of a table that does not have the present transaction yet, or nil.
func (s *streamer) wanting(relation uint32) *feed {
	if f := s.feeds[relation]; f != nil && f.live && s.tx.commit >= f.Offset {
		return f
	}
	return nil
}

func (s *streamer) apply(ctx context.Context, relation uint32, add func(*changes) error) error {
	f := s.wanting(relation)
	if f != nil && f.changes == nil {
		if err := s.prepare(ctx, f); err != nil {
			return s.isolate(f, err)
		}
	}
	if f == nil || !f.live {
		return nil
	}
	before := f.changes.bytes
	if err := add(f.changes); err != nil {
		return s.isolate(f, err)
	}
	s.unsent, s.uncovered = s.unsent+f.changes.bytes-before, s.uncovered+f.changes.bytes-before
	return nil
}

func (s *streamer) truncate(ctx context.Context, relation uint32) error {
	if s.log {
		return s.apply(ctx, relation, func(c *changes) error { return c.logTruncate(&s.tx) })
	}
	f := s.wanting(relation)
	if f == nil {
		return nil
	}
	f.changes = nil
	return s.out.Table(f.name).Truncate()
}

// prepare sets a feed up for the columns that its table had at this place in the log, which the catalog may have left behind.
func (s *streamer) prepare(ctx context.Context, f *feed) error {
	if f.relation == nil {
		return errMessage
	}
	key, err := s.keyOf(f.table)
	if err != nil {
		return err
	}
	// A log takes any columns, unless one of them could be a hidden one.
	hides := s.shaping != nil && len(s.shaping.Excluded)+len(s.shaping.Added) > 0
	if (!s.log || hides) && f.misfit(key) != nil {
		if err := s.look(ctx); err != nil || !f.live {
			return err
		}
		if err := f.misfit(key); err != nil {
			return err
		}
	}
	sent, err := json.Marshal(f.relation.Columns)
	if err != nil {
		return err
	}
	declared, err := query[sqlread.Declaration](ctx, s.db, `SELECT c ->> 'Name' AS name,
		CASE WHEN t.oid IS NULL THEN 'text' ELSE format_type(t.oid, (c ->> 'TypeModifier')::int4) END AS type
		FROM json_array_elements($1::json) WITH ORDINALITY AS sent (c, place) LEFT JOIN pg_type t ON t.oid = (c ->> 'DataType')::oid ORDER BY place`, string(sent))
	if err != nil {
		return err
	}
	count := len(declared)
	// The shaping names the generated columns, which it takes out.
	for _, c := range f.Columns {
		if c.Generated != "" && !slices.ContainsFunc(declared, func(d sqlread.Declaration) bool { return d.Name == c.Name }) {
			declared = append(declared, sqlread.Declaration{Name: c.Name, Type: c.SQL})
		}
	}
	f.changes, err = newChanges(ctx, s.db, declared, count, key, s.log, f.Hints)
	return err
}

// misfit returns how the changes show DDL that was undone before the catalog could.
func (f *feed) misfit(key []string) error {
	var identity []string
	last := 0
	for _, sent := range f.relation.Columns {
		c, has := f.shape.column(sent.Name)
		if has && (c.Type != sent.DataType || c.Number < last) || !has && !slices.Contains(f.shape.Dropped, sent.Name) {
			return fault.Dataf("the column %q has been altered", sent.Name)
		}
		last = max(last, c.Number)
		if sent.Flags&1 != 0 || f.relation.ReplicaIdentity == 'f' {
			identity = append(identity, sent.Name)
		}
	}
	if !isSubset(key, identity) {
		return fault.Dataf("its replica identity has been another")
	}
	return nil
}

// isolate leaves one table behind for an error, unless that is the connection's.
func (s *streamer) isolate(f *feed, err error) error {
	if s.db.IsClosed() {
		return err
	}
	f.changes = nil
	if f.Stale = s.leftBehind(f.member, err); !f.Stale {
		f.Failures++
	}
	return s.replica.Leave(f.name, f.Stale)
}

// collectFailures learns of the tables that the engine has left behind.
func (s *streamer) collectFailures() error {
	for name, failure := range s.replica.Failures() {
		m := s.members[name]
		if !m.live {
			continue
		}
		if m.Failures, m.Stale = failure.Failures, s.leftBehind(m, failure.Err); m.Stale {
			if err := s.replica.Leave(name, true); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *streamer) send(ctx context.Context) error {
	for _, f := range s.feeds {
		if err := s.sendOne(ctx, f); err != nil {
			return err
		}
	}
	s.unsent = 0
	return nil
}

func (s *streamer) sendOne(ctx context.Context, f *feed) error {
	if !f.live || f.changes == nil || f.changes.rows.Len() == 0 {
		return nil
	}
	return s.sendChanges(ctx, f, f.changes)
}

func (s *streamer) sendChanges(ctx context.Context, f *feed, c *changes) error {
	rows, misfits, err := c.take(ctx)
	if err != nil {
		return s.isolate(f, err)
	}
	return s.replica.Send(f.name, f.String(), rows, misfits)
}

// checkpoint lets all so far be committed. The catalog is read first, so that no table is committed past DDL that has changed its rows.
func (s *streamer) checkpoint(ctx context.Context) error {
	if err := s.look(ctx); err != nil {
		return err
	}
	if err := s.collectFailures(); err != nil {
		return err
	}
	if err := s.send(ctx); err != nil || s.position == s.checkpointed && !s.replica.Unsettled() {
		return err
	}
	for _, f := range s.feeds {
		if err := s.sendColumns(ctx, f); err != nil {
			return err
		}
	}
	s.checkpointed, s.uncovered = s.position, 0
	return s.out.Checkpoint(source.Position{Offset: s.position})
}

// pulse follows a checkpoint. There is none while anything keeps a table from being level.
func (s *streamer) pulse(ctx context.Context) (err error) {
	if s.position < s.goal || s.note(settingsRecord, func(*record) {}).err != nil {
		return nil
	}
	for _, m := range s.members {
		if !m.live {
			return nil
		}
	}
	if err := s.replica.SendPulse(stream.Pulse{Level: true, Lags: []stream.Lag{{Complete: s.goalAt}}}); err != nil {
		return err
	}
	s.goalAt = time.Now()
	s.goal, err = one[int64](ctx, s.db, presentLSN+" - '0/0'")
	return err
}

// sendColumns has a table take new columns that no row has brought.
func (s *streamer) sendColumns(ctx context.Context, f *feed) error {
	if !f.live || !f.grown || s.position <= max(f.Offset, s.checkpointed) {
		return nil
	}
	f.grown = false
	c, err := newChanges(ctx, s.db, declarations(f.shape.Columns), 0, nil, s.log, f.Hints)
	if err != nil {
		return s.isolate(f, err)
	}
	return s.sendChanges(ctx, f, c)
}

// look compares the catalog with the round's tables.
func (s *streamer) look(ctx context.Context) error {
	started := time.Now()
	found, err := s.db.catalog(ctx, s.settings, s.pubName)
	if err != nil {
		return err
	}
	p, err := s.publication(ctx)
	if err != nil {
		return err
	}
	// A large catalog gets a tenth of the time at most.
	s.nextLook = time.Now().Add(10 * time.Since(started))
	s.changed = s.changed || len(found.tables) != len(s.members) || fmt.Sprint(found.missing) != s.mistake
	for name, m := range s.members {
		now := found.tables[name]
		if s.changed = s.changed || now == nil || m.refused && s.refusal(now, s.db.version) == nil && s.owns(p); !m.live {
			// One that has lost its key must leave the publication at once.
			s.changed = s.changed || now != nil && now.Member != 0 && now.harm() != nil && s.owns(p)
			continue
		}
		if err := s.compare(ctx, s.feeds[m.OID], now, p); err != nil {
			return err
		}
	}
	return s.reportRetained(ctx)
}

func (s *streamer) compare(ctx context.Context, f *feed, t *table, p *publication) error {
	leave := func(reason string) error {
		f.live, f.Stale, f.changes, s.changed = false, true, nil, true
		s.note(f.name, func(rec *record) { rec.reason = reason })
		return s.replica.Leave(f.name, true)
	}
	if t == nil || p == nil || t.Narrowed || t.partitioned() && !p.ViaRoot || s.refusal(t, s.db.version) != nil || s.exposure(f.shape, t) != nil {
		return leave("it could not be followed for a time")
	}
	now := f.shape.followedBy(s.shapeOf(t, s.origin.Epoch))
	if gap := f.shape.gap(now); gap != "" {
		return leave(gap)
	}
	if encode(now) == encode(f.shape) {
		return nil
	}
	reason, err := s.silentChange(ctx, f.shape, now)
	switch {
	case err != nil:
		return err
	case reason != "" && !s.log:
		return leave(reason)
	case reason != "":
		s.warnOnce(fmt.Sprintf("%s: %s, which the log of changes does not show; --refresh starts it anew", t, reason))
	}
	f.grown = f.grown || slices.ContainsFunc(now.Columns, func(c column) bool { _, had := f.shape.column(c.Name); return !had })
	f.shape, f.table = now, t
	return s.replica.SetToken(f.name, encode(now))
}

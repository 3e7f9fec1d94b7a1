package replica

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/zeebo/xxh3"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/retry"
	"github.com/silt/silt/internal/load/stream"
	"github.com/silt/silt/internal/source/sqlread"
)

// lsn is a place in the server's log.
type lsn = pglogrepl.LSN

// origin says whose log the replica's positions are in. It is the token of the stream's head.
type origin struct {
	Format   int    `json:"format"`
	System   string `json:"system"`
	Timeline int32  `json:"timeline"`
	Slot     string `json:"slot"`
	// Made says that silt has made the slot.
	Made bool `json:"made,omitempty"`
	// Epoch is new each time that the replica begins.
	Epoch string `json:"epoch"`
}

// slot is what the server says of one.
type slot struct {
	Plugin       string
	Here, Active bool
	Invalid      bool
	// Confirmed is how far it has been told that all is stored, and Retained the size of the log that it keeps.
	Confirmed, Retained int64
}

const presentLSN = "CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END"

// slot returns nil if there is none.
func (r *run) slot(ctx context.Context) (*slot, error) {
	invalid := "restart_lsn IS NULL" + r.db.since(13, " OR wal_status = 'lost'", "") + r.db.since(16, " OR conflicting", "") +
		r.db.since(17, " OR invalidation_reason IS NOT NULL", "")
	slots, err := query[*slot](ctx, r.db, `SELECT plugin, database = current_database() AS here, active, `+invalid+` AS invalid,
		confirmed_flush_lsn - '0/0' AS confirmed, greatest(`+presentLSN+` - restart_lsn, 0) AS retained
		FROM pg_replication_slots WHERE slot_name = $1`, r.slotName)
	if err != nil || len(slots) == 0 {
		return nil, err
	}
	if s := slots[0]; s.Plugin != "pgoutput" || !s.Here {
		return nil, fault.Configf("the slot %s is not one of pgoutput in this database; set another slot_name", r.slotName)
	}
	return slots[0], nil
}

// handOver is how long the server may take to notice that an earlier process has gone.
const handOver = 10 * time.Second

// await tries until something is free.
func (r *run) await(ctx context.Context, try func() (free bool, err error)) error {
	for end := time.Now().Add(handOver); time.Now().Before(end); {
		if free, err := try(); free || err != nil {
			return err
		}
		if err := retry.Sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
	return fault.Conflictf("another process is reading the slot %s, and only one may; stop that, or set another slot_name", r.slotName)
}

// lock keeps other silts off the slot for as long as the session lasts. The slot itself is free while tables are copied.
func (r *run) lock(ctx context.Context) error {
	key := fmt.Sprint(int64(xxh3.HashString("silt slot " + r.slotName)))
	err := r.await(ctx, func() (bool, error) { return one[bool](ctx, r.db, "pg_try_advisory_lock($1::int8)", key) })
	if err != nil {
		return err
	}
	if err := r.replica.Reload(ctx); err != nil {
		return err
	}
	r.origin, err = decode[origin](r.replica.Head().Token)
	return err
}

func (r *run) idleSlot(ctx context.Context) (s *slot, err error) {
	err = r.await(ctx, func() (bool, error) {
		s, err = r.slot(ctx)
		return s == nil || !s.Active, err
	})
	return s, err
}

// checkServer refuses one that cannot be followed by this user.
func (r *run) checkServer(ctx context.Context) error {
	level, err := one[string](ctx, r.db, "current_setting('wal_level')")
	if err == nil && level != "logical" {
		return fault.Configf("%s has wal_level = %s; run ALTER SYSTEM SET wal_level = logical; and restart the server", r.address, level)
	}
	return err
}

func (r *run) connectReplication(ctx context.Context) (*session, pglogrepl.IdentifySystemResult, error) {
	conn, err := connect(ctx, r.address, true)
	if err != nil {
		if user, known := one[string](ctx, r.db, "(SELECT quote_ident(rolname) FROM pg_roles WHERE rolname = current_user AND NOT rolsuper AND NOT rolreplication)"); known == nil && user != "" {
			err = fmt.Errorf("%w; run: ALTER ROLE %s REPLICATION;", err, user)
		}
		return nil, pglogrepl.IdentifySystemResult{}, err
	}
	system, err := pglogrepl.IdentifySystem(ctx, conn.PgConn)
	if err != nil {
		conn.close()
		return nil, system, fmt.Errorf("%s does not speak replication, as a pooler does not; connect to the server itself: %w", r.address, err)
	}
	return conn, system, nil
}

func lost(format string, args ...any) error {
	return &stream.FinalError{Err: fault.Configf(format+", so changes may be missing; copy all tables again with --refresh", args...)}
}

// checkContinuity makes sure that the slot goes on from no later than head, in the same history. furthest is the highest position of any table.
func (r *run) checkContinuity(ctx context.Context, conn *session, system pglogrepl.IdentifySystemResult, s *slot, head, furthest int64) error {
	switch was := r.origin; {
	case was.System != system.SystemID:
		return lost("%s is another server than the one that the tables came from", r.address)
	case was.Slot != r.slotName:
		return lost("the tables came through the slot %s, which may have to be dropped, and the settings lead to %s", was.Slot, r.slotName)
	case s == nil:
		return lost("the slot %s is gone", r.slotName)
	case s.Invalid:
		return lost("the server has given up the slot %s, as it does past max_slot_wal_keep_size", r.slotName)
	case s.Confirmed > head:
		return lost("the slot %s is at %s, and silt has only come to %s: something else has read it, or made it anew", r.slotName, lsn(s.Confirmed), lsn(head))
	case int64(system.XLogPos) < furthest:
		return lost("the server is at %s, and the tables are at %s: it has been restored, or was behind when it took over", system.XLogPos, lsn(furthest))
	case was.Timeline == system.Timeline:
		return nil
	}
	history, err := pglogrepl.TimelineHistory(ctx, conn.PgConn, system.Timeline)
	if err != nil && system.Timeline > r.origin.Timeline {
		return err
	}
	if int64(endOfTimeline(string(history.Content), r.origin.Timeline)) < furthest {
		return lost("the server has left the history that the tables have, as after a restore or a failover to a standby that was behind")
	}
	return nil
}

// endOfTimeline reads a history file, whose lines have a timeline, where it was left, and why. It returns 0 for one that is not there.
func endOfTimeline(history string, timeline int32) lsn {
	for line := range strings.Lines(history) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == fmt.Sprint(timeline) {
			end, _ := pglogrepl.ParseLSN(fields[1]) // One that is damaged counts as absent.
			return end
		}
	}
	return 0
}

// snapshot is the database as of a place in its log. It can be adopted while the connection that made it stays idle.
type snapshot struct {
	name string
	at   int64
}

// createSlot waits for the transactions that are open.
func createSlot(ctx context.Context, conn *session, name string, temporary, failover bool) (snapshot, error) {
	options := pglogrepl.CreateReplicationSlotOptions{Temporary: temporary, Mode: pglogrepl.LogicalReplication, SnapshotAction: "EXPORT_SNAPSHOT"}
	if failover {
		options.SnapshotAction = "(SNAPSHOT 'export', FAILOVER true)"
	}
	// Without this, the server would go on to make a slot that nobody knows of.
	defer context.AfterFunc(ctx, func() { _ = conn.CancelRequest(context.WithoutCancel(ctx)) })()
	defer time.AfterFunc(10*time.Second, func() {
		slog.WarnContext(ctx, "a copy waits for the database's open transactions to end; pg_stat_activity shows them")
	}).Stop()
	made, err := pglogrepl.CreateReplicationSlot(ctx, conn.PgConn, identifier(name), "pgoutput", options)
	if err != nil {
		return snapshot{}, fmt.Errorf("make the slot %s: %w", name, sqlread.PostgresError(err))
	}
	at, err := pglogrepl.ParseLSN(made.ConsistentPoint)
	return snapshot{made.SnapshotName, int64(at)}, err
}

func (r *run) dropSlot(ctx context.Context) error {
	_, err := one[string](ctx, r.db, "pg_drop_replication_slot($1)::text", r.slotName)
	return err
}

// presentEnd returns a place after all that has been committed. A commit that was not synchronous is not in the log's
// flushed part at once, and what else lies there may not be for long.
func (r *run) presentEnd(ctx context.Context) (int64, error) {
	wanted, err := one[int64](ctx, r.db, "CASE WHEN pg_is_in_recovery() THEN 0 ELSE pg_current_wal_insert_lsn() - '0/0' END")
	if err != nil {
		return 0, err
	}
	delay, err := one[int64](ctx, r.db, "(SELECT setting::int8 FROM pg_settings WHERE name = 'wal_writer_delay')")
	if err != nil {
		return 0, err
	}
	for end := time.Now().Add(3 * time.Duration(delay) * time.Millisecond); ; {
		flushed, err := one[int64](ctx, r.db, presentLSN+" - '0/0'")
		if err != nil || flushed >= wanted || time.Now().After(end) {
			return flushed, err
		}
		if err := retry.Sleep(ctx, 10*time.Millisecond); err != nil {
			return 0, err
		}
	}
}

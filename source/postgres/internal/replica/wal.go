package replica

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/silt/silt/internal/base/fault"
)

// wal is a connection that streams a slot. It goes on telling the server where it is while its reader is held up.
type wal struct {
	conn *session
	// status sends on the same connection, with buffers of its own.
	status *pgconn.PgConn
	// stored returns how far the slot may be moved.
	stored func() int64
	// due is set at each tick. waiting counts the ticks for which the reader has heard nothing, and is negative while it is busy.
	due     atomic.Bool
	waiting atomic.Int64

	stop func()
}

// startWAL streams the transactions that end after from. The server answers each tick, so the reader wakes as often.
func (r *run) startWAL(ctx context.Context, conn *session, from int64, tick time.Duration, stored func() int64) (*wal, error) {
	timeout, err := one[int64](ctx, r.db, "(SELECT setting::int8 FROM pg_settings WHERE name = 'wal_sender_timeout')")
	if err != nil {
		return nil, err
	}
	patience := 3 * time.Minute
	if limit := time.Duration(timeout) * time.Millisecond; limit > 0 {
		tick, patience = min(tick, limit/3), max(3*limit, 30*time.Second)
	}
	arguments := []string{"proto_version '1'", "publication_names " + literal(identifier(r.pubName))}
	options := pglogrepl.StartReplicationOptions{Mode: pglogrepl.LogicalReplication, PluginArgs: arguments}
	if err := pglogrepl.StartReplication(ctx, conn.PgConn, identifier(r.slotName), lsn(from), options); err != nil {
		return nil, slotError(r.slotName, err)
	}
	w := &wal{conn: conn, stored: stored}
	if w.status, err = pgconn.Construct(&pgconn.HijackedConn{Conn: conn.Conn(), Config: &pgconn.Config{BuildFrontend: pgproto3.NewFrontend,
		BuildContextWatcherHandler: func(*pgconn.PgConn) ctxwatch.Handler { return &pgconn.DeadlineContextWatcherHandler{Conn: conn.Conn()} }}}); err != nil {
		return nil, err
	}
	ticking, cancel := context.WithCancel(ctx)
	var ticker sync.WaitGroup
	ticker.Go(func() {
		w.keepAlive(ticking, tick, int64(patience/tick))
		if ticking.Err() == nil || ctx.Err() != nil {
			_ = conn.Conn().SetDeadline(time.Now()) // It wakes the reader.
		}
	})
	w.stop = func() { cancel(); ticker.Wait() }
	return w, nil
}

func slotError(name string, err error) error {
	const objectInUse, undefinedFile = "55006", "58P01"
	switch e, _ := errors.AsType[*pgconn.PgError](err); {
	case e != nil && e.Code == objectInUse:
		return fault.Conflictf("another process is reading the slot %s, and only one may: %w", name, err)
	case e != nil && e.Code == undefinedFile:
		return lost("the server has removed log that the slot %s needs (%s)", name, e.Message)
	}
	return fmt.Errorf("read the slot %s: %w", name, err)
}

func (w *wal) keepAlive(ctx context.Context, tick time.Duration, patience int64) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for w.report(ctx, true) == nil {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			if w.due.Store(true); w.waiting.Add(1) > patience {
				return
			}
		}
	}
}

func (w *wal) report(ctx context.Context, reply bool) error {
	// A position of zero moves nothing.
	return pglogrepl.SendStandbyStatusUpdate(ctx, w.status, pglogrepl.StandbyStatusUpdate{WALWritePosition: lsn(w.stored()), ReplyRequested: reply})
}

// next returns a message of the stream, which lasts until the next call.
func (w *wal) next() ([]byte, error) {
	const busy = -1 << 62
	for {
		w.waiting.Store(0)
		message, err := w.conn.Frontend().Receive()
		w.waiting.Store(busy)
		switch message := message.(type) {
		case *pgproto3.CopyData:
			if len(message.Data) > 0 {
				return message.Data, nil
			}
		case *pgproto3.ErrorResponse:
			return nil, pgconn.ErrorResponseToPgError(message)
		case *pgproto3.CopyDone, *pgproto3.CommandComplete:
			return nil, errors.New("the server has ended the stream, as it does when it shuts down")
		}
		if err != nil {
			return nil, err
		}
	}
}

// end moves the slot for the last time, and waits until the server has done so and let go of it.
func (w *wal) end(ctx context.Context) error {
	w.stop()
	if err := w.conn.Conn().SetDeadline(time.Now().Add(handOver)); err != nil {
		return err
	}
	if err := w.report(ctx, false); err != nil {
		return err
	}
	w.conn.Frontend().Send(&pgproto3.CopyDone{})
	if err := w.conn.Frontend().Flush(); err != nil {
		return err
	}
	for {
		message, err := w.conn.Frontend().Receive()
		if _, ready := message.(*pgproto3.ReadyForQuery); ready || err != nil {
			return err
		}
	}
}

package sqlread

import (
	"context"
	"errors"
	"regexp"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/silt/silt/internal/base/fault"
)

var snapshotName = regexp.MustCompile(`^[0-9A-F]+(-[0-9A-F]+)+$`)

// export names the open snapshot for other connections, which can take it for as long as this one stays.
func (p *postgres) export(ctx context.Context) (string, error) {
	// The connection is idle from here on. Only newer servers have all of these limits.
	err := p.exec(ctx, `SELECT set_config(name, '0', true) FROM pg_settings WHERE name IN ('idle_in_transaction_session_timeout', 'transaction_timeout')`)
	if err != nil {
		return "", err
	}
	names, err := p.texts(ctx, "SELECT pg_export_snapshot() || $1", "")
	if err != nil || len(names) == 0 {
		return "", err
	}
	return names[0], nil
}

// adopt has the transaction that has just begun see an exported snapshot.
func (p *postgres) adopt(ctx context.Context, name string) error {
	if !snapshotName.MatchString(name) {
		return fault.Dataf("the task is damaged: %q is no snapshot; use a line of silt plan as it is", name)
	}
	// A change of the table waits for the snapshot's holder, and a task that queued behind it would keep both waiting for ever.
	err := p.conn.Exec(ctx, "SET TRANSACTION SNAPSHOT '"+name+"'; SET LOCAL lock_timeout = '1min'").Close()
	if e, ok := errors.AsType[*pgconn.PgError](err); ok && (e.Code == "22023" || e.Code == "42704" || e.Code == "55000") {
		return fault.Conflictf("the plan's snapshot is gone (%s); plan again, and keep silt plan --hold running until all tasks are staged", e.Message)
	}
	return postgresError(err)
}

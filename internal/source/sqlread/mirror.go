package sqlread

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/silt/silt/internal/base/fault"
)

// listKeys sends the key of every row, from the snapshot that gave the changed rows. It returns how many there are.
func (r *tableRead) listKeys(ctx context.Context, all []*column) (int64, error) {
	var key []*column
	for _, name := range r.run.Hints.Merge.PrimaryKey {
		c, err := find(all, "primary_key", r.run.Hints.Shaping.Original(name))
		if err != nil {
			// The key is made from other columns.
			key = all
			break
		}
		if !slices.Contains(key, c) {
			key = append(key, c)
		}
	}
	q := selecting(r.db, r.table, key)
	if err := r.keys.restrict(&q, r.db, all); err != nil {
		return 0, err
	}
	q.complete(0)
	n, err := r.run.Keys(ctx)
	if err != nil {
		r.loadErr = err
		return 0, err
	}
	b := r.batcher(ctx, q, n)
	err = r.stream(ctx, q, b)
	r.run.ListedKeys = err == nil
	return b.total, err
}

// checkVisible follows the read of a mirror, which deletes the rows that this user cannot see.
func (r *tableRead) checkVisible(ctx context.Context, rows int64) error {
	p, isPostgres := r.db.(*postgres)
	if !isPostgres {
		return nil
	}
	hides, err := p.hidesRows(ctx, r.table)
	switch isWhole := r.keys.Column == ""; {
	case err != nil || !hides:
		return err
	case rows == 0 && isWhole && !r.run.Hints.AllowEmpty:
		return fault.Dataf("row security shows this user no rows, so the mirror would be emptied; " +
			"read as a user with BYPASSRLS, or set allow_empty = true")
	}
	r.run.Warn(fmt.Sprintf("row security applies to %s, so the mirror holds only the rows that this user may see; "+
		"for all of them, read as a user with BYPASSRLS", r.table))
	return nil
}

// hidesRows reports that a policy applies, also through a view or a query. With row_security off, the server refuses those.
func (p *postgres) hidesRows(ctx context.Context, t Table) (bool, error) {
	const insufficientPrivilege = "42501"
	if err := p.exec(ctx, "SAVEPOINT silt; SET LOCAL row_security = off"); err != nil {
		return false, err
	}
	_, err := p.conn.Prepare(ctx, "", "SELECT * FROM "+t.from(p), nil)
	e, refused := errors.AsType[*pgconn.PgError](err)
	if err != nil && (!refused || e.Code != insufficientPrivilege) {
		return false, postgresError(err)
	}
	return refused, p.exec(ctx, "ROLLBACK TO silt")
}

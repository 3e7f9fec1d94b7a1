package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/internal/load/writer"
	"github.com/silt/silt/internal/source/sqlread"
	"github.com/silt/silt/source"
)

// copies are those of one round, which share a snapshot.
type copies struct {
	count int
	done  chan struct{}
	// err is set before done is closed. The failure of a table is in its record instead.
	err error
}

func (c *copies) running() bool {
	select {
	case <-c.done:
		return false
	default:
		return true
	}
}

func (o *round) startCopies(ctx context.Context) *copies {
	var tables []member
	for _, name := range slices.Sorted(maps.Keys(o.members)) {
		if m := o.members[name]; m.copying {
			tables = append(tables, *m)
		}
	}
	c := &copies{count: len(tables), done: make(chan struct{})}
	if len(tables) == 0 {
		close(c.done)
		return c
	}
	go func() {
		defer close(c.done)
		o.copyAll(ctx, tables)
		c.err = ctx.Err()
	}()
	return c
}

func (o *round) copyAll(ctx context.Context, tables []member) {
	const inParallel = 4
	from, release, err := o.takeSnapshot(ctx)
	defer release()
	var copying errgroup.Group
	copying.SetLimit(inParallel)
	for _, m := range tables {
		copying.Go(func() error {
			started, err := time.Now(), cmp.Or(ctx.Err(), err)
			if err == nil {
				err = o.copy(ctx, m, from)
			}
			if ctx.Err() == nil {
				o.noteCopy(m, time.Since(started), err)
			}
			return nil
		})
	}
	_ = copying.Wait() // Each table has its own error.
}

// takeSnapshot uses a temporary slot, unless the replica's own has just been made.
func (o *round) takeSnapshot(ctx context.Context) (_ snapshot, release func(), err error) {
	if o.exported != nil {
		return *o.exported, func() {}, nil
	}
	conn, err := connect(ctx, o.address, true)
	if err != nil {
		return snapshot{}, func() {}, err
	}
	name := fmt.Sprintf("%s_copy_%d", o.defaultName, conn.PID())
	from, err := createSlot(ctx, conn, name, true, false)
	return from, func() {
		// The end of the session drops it too, but a moment later.
		_ = conn.exec(ctx, "DROP_REPLICATION_SLOT "+name)
		conn.close()
	}, err
}

func (o *round) noteCopy(m member, took time.Duration, err error) {
	const mostRaces = 5
	switch {
	case err == nil:
		// A table that keeps needing copies gets half of the time at most.
		o.note(m.name, func(rec *record) { *rec = record{copied: true, rest: time.Now().Add(took)} })
	case errors.Is(err, errAltered) && o.note(m.name, func(rec *record) { rec.races++ }).races < mostRaces:
	default:
		o.fail(m.name, fmt.Errorf("copy %s: %w", m.table, err))
	}
}

var errAltered = fault.Conflictf("it keeps being altered as its copy begins")

func (o *round) copy(ctx context.Context, m member, from snapshot) error {
	db, err := connect(ctx, o.address, false)
	if err != nil {
		return err
	}
	defer db.close()
	now, err := o.adopt(ctx, db, m, from)
	if err != nil {
		return err
	}
	reason := o.note(m.name, func(*record) {}).reason
	load := func(options writer.Options) error {
		return o.replica.Copy(ctx, m.Table, options, source.Position{Offset: from.at, Token: encode(now)}, func(request *extract.Request, rows *normalize.Normalizer) error {
			if o.log {
				if err := o.startLog(ctx, db, m, from, rows); err != nil {
					return err
				}
			}
			if err := sqlread.ReadPostgres(ctx, db.PgConn, m.source(), request, rows); err != nil {
				return err
			}
			// The application's DDL need not wait for the commit.
			db.close()
			if m.Offset > 0 && !o.refresh {
				o.warnOnce(fmt.Sprintf("%s was copied again, since %s", m.table, reason))
			}
			return nil
		})
	}
	switch {
	case o.log:
		return load(writer.Options{})
	case !m.Exists:
		return load(writer.Options{Append: true})
	}
	err = load(writer.Options{Mirror: true})
	if !errors.Is(err, fault.ErrSchema) || !m.shape.retyped(now) || m.Hints.Contract.DataType != normalize.Evolve || o.refresh {
		return err
	}
	if db, err = connect(ctx, o.address, false); err != nil {
		return err
	}
	defer db.close()
	if now, err = o.adopt(ctx, db, m, from); err != nil {
		return err
	}
	reason = "a column has a type that the old one cannot widen to; the table now has just the source's columns and types"
	return load(writer.Options{Mirror: true, Refresh: true})
}

// adopt begins a read of the snapshot, and returns the table's shape in it.
func (o *round) adopt(ctx context.Context, db *session, m member, from snapshot) (shape, error) {
	if err := db.exec(ctx, beginRead+"; SET TRANSACTION SNAPSHOT "+literal(from.name)+db.since(11, "; SET LOCAL jit = off", "")); err != nil {
		return shape{}, err
	}
	found, err := query[*table](ctx, db, db.tablesSQL("c.oid = $2::oid"), o.pubName, number(m.OID))
	if err != nil {
		return shape{}, err
	}
	// A table that is rewritten or truncated after the snapshot looks empty in it. The lock keeps that from happening later.
	sound, err := one[bool](ctx, db, "to_regclass($1)::oid = $2::oid", m.SQL, number(m.OID))
	if err != nil || !sound || len(found) == 0 || !slices.Equal(found[0].Key, m.Key) {
		return shape{}, cmp.Or(err, errAltered)
	}
	if err := db.exec(ctx, "LOCK TABLE "+m.SQL+" IN ACCESS SHARE MODE"); err != nil {
		return shape{}, err
	}
	for _, r := range append([]relation{found[0].relation}, found[0].Leaves...) {
		same, err := one[bool](ctx, db, "coalesce(pg_relation_filenode($1::oid), 0) = $2::oid", number(r.OID), number(r.File))
		if err != nil || !same {
			return shape{}, cmp.Or(err, errAltered)
		}
	}
	return o.shapeOf(found[0], o.origin.Epoch), nil
}

// startLog has a copy's rows logged as inserts. If the log has had rows before, a truncate sets them aside.
func (o *round) startLog(ctx context.Context, db *session, m member, from snapshot, rows *normalize.Normalizer) error {
	tx := &transaction{commit: from.at - 1, time: time.Now()}
	c, err := newChanges(ctx, db, declarations(m.Columns), 0, nil, true, m.Hints)
	if err == nil && m.Offset > 0 && !o.refresh {
		err = c.logTruncate(tx)
	}
	if err != nil {
		return err
	}
	b, _, err := c.take(ctx)
	if err != nil {
		return err
	}
	if err := rows.AddBatch(ctx, m.String(), b, true); err != nil {
		return err
	}
	var given []normalize.Given
	for i, value := range []string{"insert", strconv.FormatInt(tx.commit, 10), tx.time.UTC().Truncate(time.Microsecond).Format(time.RFC3339Nano), "2"} {
		given = append(given, normalize.Given{Name: logFields[i].Name, Type: logFields[i].Type, Text: value})
	}
	rows.Enter(&normalize.SourceFile{Given: given})
	return nil
}

func declarations(columns []column) (declared []sqlread.Declaration) {
	for _, c := range columns {
		declared = append(declared, sqlread.Declaration{Name: c.Name, Type: c.SQL})
	}
	return declared
}

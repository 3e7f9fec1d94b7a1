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

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/batch/cast"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/dlt/naming"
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

var errRetyped = errors.New("retyped")

func (o *round) copy(ctx context.Context, m member, from snapshot) error {
	reason := o.note(m.name, func(*record) {}).reason
	retyped, err := o.copyOrRetype(ctx, m, from)
	if retyped {
		reason = "a column has a type that its old one cannot widen to; the table now has just the source's columns and types"
	}
	if err == nil && m.Offset > 0 && !o.refresh {
		o.warnOnce(fmt.Sprintf("%s was copied again, since %s", m.table, reason))
	}
	return err
}

func (o *round) copyOrRetype(ctx context.Context, m member, from snapshot) (retyped bool, err error) {
	err = o.load(ctx, m, from, writer.Options{Append: !o.log && !m.Exists, Mirror: !o.log && m.Exists})
	if errors.Is(err, errRetyped) {
		return true, o.load(ctx, m, from, writer.Options{Mirror: true, Refresh: true})
	}
	return false, err
}

func (o *round) load(ctx context.Context, m member, from snapshot, options writer.Options) error {
	db, err := connect(ctx, o.address, false)
	if err != nil {
		return err
	}
	defer db.close()
	now, err := o.adopt(ctx, db, m, from)
	if err != nil {
		return err
	}
	keeps := !o.refresh && !options.Refresh
	if keeps {
		now.Kept = m.shape.followedBy(now).Kept
	}
	at := source.Position{Offset: from.at, Token: encode(now)}
	return o.replica.Copy(ctx, m.Table, options, at, func(ctx context.Context, request *extract.Request, rows *normalize.Normalizer) error {
		// The application's DDL need not wait for the commit.
		defer db.close()
		var err error
		if o.log {
			err = o.startLog(ctx, db, m, from, rows)
		} else if keeps && m.Offset > 0 {
			err = o.checkTypes(ctx, db, m, now, rows)
		}
		if err != nil {
			return err
		}
		return sqlread.ReadPostgres(ctx, db.PgConn, m.source(), request, rows)
	})
}

// checkTypes finds a column that has become something else than the Delta table's, whose type would change its later values or refuse them.
func (o *round) checkTypes(ctx context.Context, db *session, m member, now shape, rows *normalize.Normalizer) error {
	c, err := newChanges(ctx, db, declarations(now.Columns), 0, nil, false, m.Hints)
	if err != nil {
		return err
	}
	none, _, err := c.take(ctx)
	if err != nil {
		return err
	}
	for i, f := range none.Schema().Fields() {
		name := o.shaping.Renamed(f.Name, c.names)
		stored, _, err := rows.Lookup(name)
		old, _ := m.shape.column(f.Name)
		_, hinted := m.Hints.Columns[naming.Normalize(name)]
		switch {
		case err != nil:
			return err
		case stored == nil || old.SQL == now.Columns[i].SQL || o.shaping.Computes(name) || o.shaping.Excludes(name):
		case arrow.TypeEqual(stored, f.Type) || stored.ID() == f.Type.ID() && arrow.IsDecimal(stored.ID()) || hinted && deltaschema.IsVariant(stored):
		case arrow.IsFloating(stored.ID()) && arrow.IsFloating(f.Type.ID()):
		case o.contract.DataType == normalize.Evolve:
			return errRetyped
		default:
			return fault.Schemaf("the column %q is %s in the source and %s in the table, and schema_contract keeps its type; change it with silt alter, or use --refresh",
				f.Name, cast.TypeName(f.Type), cast.TypeName(stored))
		}
	}
	return nil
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

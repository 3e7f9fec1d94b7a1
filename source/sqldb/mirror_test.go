package sqldb_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ncruces/go-sqlite3"

	"github.com/silt/silt/destination"
	"github.com/silt/silt/internal/testing/laketest"
	"github.com/silt/silt/internal/testing/memstore"
	"github.com/silt/silt/pipeline"
	"github.com/silt/silt/source/sqldb"
)

// mirrored is a SQLite table of three rows, and a way to mirror it.
type mirrored struct {
	*testing.T
	db   *sqlite3.Conn
	path string
}

func newMirrored(t *testing.T) mirrored {
	m := mirrored{T: t, path: filepath.Join(t.TempDir(), "shop.db")}
	var err error
	if m.db, err = sqlite3.Open(m.path); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = m.db.Close() })
	m.exec(`CREATE TABLE t (id INTEGER, at INTEGER, v TEXT); INSERT INTO t VALUES (1, 1, 'a'), (2, 2, 'b'), (3, 3, 'c')`)
	return m
}

func (m mirrored) exec(statements string) {
	m.Helper()
	if err := m.db.Exec(statements); err != nil {
		m.Fatal(err)
	}
}

func (m mirrored) try(l laketest.Lake, hints ...pipeline.Hint) (pipeline.Load, error) {
	info, err := l.Run(m.Context(), sqldb.Resource("t", "sqlite:///"+m.path, "t", pipeline.Merge(pipeline.Mirror), pipeline.PrimaryKey("id")), hints...)
	return info.Loads[0], err
}

func (m mirrored) run(l laketest.Lake, counts, rows string, hints ...pipeline.Hint) (notes string) {
	m.Helper()
	got, err := m.try(l, hints...)
	l.Must(err)
	if root := got.Tables[0]; fmt.Sprint(root.Inserted, root.Updated, root.Deleted) != counts || root.Committed && counts == "0 0 0" {
		m.Errorf("got %+v, want %s", got, counts)
	}
	l.Want("t", "id,v", rows)
	return fmt.Sprint(got.Warnings)
}

func TestAMirrorFollowsItsTable(t *testing.T) {
	for name, hints := range map[string][]pipeline.Hint{"whole": nil, "rejecting": {pipeline.RejectBadRows()}, "cursor": {pipeline.Incremental("at")}} {
		t.Run(name, func(t *testing.T) {
			m, l := newMirrored(t), laketest.New(t)
			m.run(l, "3 0 0", "1,a 2,b 3,c", hints...)
			m.run(l, "0 0 0", "1,a 2,b 3,c", hints...)
			m.exec(`DELETE FROM t WHERE id = 1; UPDATE t SET v = NULL, at = 4 WHERE id = 2; INSERT INTO t VALUES (4, 4, 'd')`)
			if notes := m.run(l, "1 1 1", "2,- 3,c 4,d", hints...); notes != "[]" {
				t.Errorf("got %s", notes)
			}
			m.exec(`INSERT INTO t VALUES (5, 0, 'late')`)
			if notes := m.run(l, "1 0 0", "2,- 3,c 4,d 5,late", hints...); strings.Contains(notes, "all rows were read") != (name == "cursor") {
				t.Errorf("got %s", notes)
			}
			// Of two rows with one key, the last wins even if it is the one that the table has.
			m.exec(`UPDATE t SET v = 'first' WHERE id = 4; INSERT INTO t VALUES (4, 4, 'd')`)
			m.run(l, "0 0 0", "2,- 3,c 4,d 5,late", hints...)
			m.exec(`DELETE FROM t WHERE v = 'first'; ALTER TABLE t ADD COLUMN channel TEXT DEFAULT 'web'`)
			m.run(l, "0 4 0", "2,- 3,c 4,d 5,late", hints...)
			l.Want("t", "channel", "web web web web")
			m.exec(`ALTER TABLE t DROP COLUMN v`)
			m.run(l, "0 3 0", "2,- 3,- 4,- 5,-", hints...)
			if notes := m.run(l, "0 0 0", "2,- 3,- 4,- 5,-", hints...); strings.Contains(notes, "all rows were read") {
				t.Errorf("got %s", notes)
			}
			m.exec(`ALTER TABLE t ADD COLUMN unused TEXT`)
			if _, err := m.try(l, hints...); err != nil || !l.Snapshot("t").Metadata().Schema.HasField("unused") {
				t.Errorf("got %v, and the columns %v", err, l.Snapshot("t").Metadata().Schema)
			}
			m.exec(`DELETE FROM t`)
			m.run(l, "0 0 4", "", hints...)
		})
	}
}

func TestAMirrorFillsAColumnThatWasDroppedFromItsTable(t *testing.T) {
	m, l := newMirrored(t), laketest.New(t)
	m.run(l, "3 0 0", "1,a 2,b 3,c", pipeline.Incremental("at"))
	table, err := l.Pipeline.Table(t.Context(), "t")
	l.Must(err)
	_, err = table.Alter(t.Context(), destination.DropColumn("v"))
	l.Must(err)
	m.run(l, "0 3 0", "1,a 2,b 3,c", pipeline.Incremental("at"))
}

func TestAMirrorIsRightAfterAnotherWritersCommitAtAnyRequest(t *testing.T) {
	m, base := newMirrored(t), memstore.New()
	m.run(laketest.On(t, base), "3 0 0", "1,a 2,b 3,c")
	m.exec(`DELETE FROM t WHERE id = 1; UPDATE t SET v = 'x' WHERE id = 2`)
	for n, fired := int64(0), true; fired; n++ {
		bucket := base.Clone(0)
		l := laketest.On(t, bucket)
		var requests atomic.Int64
		var once sync.Once
		fired = false
		_, err := m.try(laketest.On(t, memstore.Intercept(bucket, func(_, _ string, do func() error) error {
			if requests.Add(1) > n {
				once.Do(func() {
					// Once the mirror has committed, the other write would rightly stay.
					if fired = l.Snapshot("t").Version() == 0; fired {
						l.Load(`{"id":3,"v":"other"} {"id":9}`, laketest.Upsert("id")...)
					}
				})
			}
			return do()
		})))
		l.Must(err)
		l.Want("t", "id,v", "2,x 3,c")
	}
}

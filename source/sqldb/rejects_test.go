package sqldb_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/silt/silt/internal/testing/laketest"
	"github.com/silt/silt/pipeline"
	"github.com/silt/silt/source/sqldb"
)

func TestAValueThatItsColumnCannotHoldSpoilsItsRow(t *testing.T) {
	for name, hints := range map[string][]pipeline.Hint{
		"plain": nil, "filtered": {pipeline.RowFilter("at > 0")}, "paged": {pipeline.Setting("page_size", "2")},
	} {
		t.Run(name, func(t *testing.T) {
			m, l := newMirrored(t), laketest.New(t)
			m.run(l, "3 0 0", "1,a 2,b 3,c", hints...)
			m.exec(`UPDATE t SET at = 'soon', v = 'x' WHERE id = 3; UPDATE t SET v = 'y' WHERE id = 1`)
			if _, err := m.try(l, hints...); !errors.Is(err, pipeline.ErrSchema) || !strings.Contains(err.Error(), "on_bad_row") {
				t.Errorf("got %v", err)
			}
			m.run(l, "0 1 0", "1,y 2,b 3,c", append(hints, pipeline.RejectBadRows())...)
			l.Want("t_rejects", "position,raw", `3,{"id":3,"at":"soon","v":"x"}`)
		})
	}
}

func TestAMirrorTakesAMendedRowFromBehindItsCursor(t *testing.T) {
	m, l := newMirrored(t), laketest.New(t)
	hints := []pipeline.Hint{pipeline.Incremental("at"), pipeline.RejectBadRows(), pipeline.TypeHint("n", "bigint")}
	m.exec(`ALTER TABLE t ADD COLUMN n TEXT`)
	m.run(l, "3 0 0", "1,a 2,b 3,c", hints...)
	m.exec(`UPDATE t SET n = 'bad', v = 'x', at = 4 WHERE id = 1; UPDATE t SET at = 5 WHERE id = 2`)
	m.run(l, "0 1 0", "1,a 2,b 3,c", hints...)
	if notes := m.run(l, "0 0 0", "1,a 2,b 3,c", hints...); !strings.Contains(notes, "still not mirrored") {
		t.Errorf("got %s", notes)
	}
	m.exec(`UPDATE t SET n = '7' WHERE id = 1`)
	m.run(l, "0 1 0", "1,x 2,b 3,c", hints...)
	// The cursor counts again, and so misses this.
	m.exec(`UPDATE t SET v = 'unseen' WHERE id = 3`)
	m.run(l, "0 0 0", "1,x 2,b 3,c", hints...)
}

func TestAKeyOfAJSONColumnIsMasked(t *testing.T) {
	m, l := newMirrored(t), laketest.New(t)
	m.exec(`ALTER TABLE t ADD COLUMN j JSON; UPDATE t SET j = '{"ssn": 123, "pw": "x", "n": [{"pw": 1}]}' WHERE id = 3`)
	m.run(l, "3 0 0", "1,a 2,b 3,c", pipeline.Setting("add_columns", "j.ssn=md5(j.ssn)"), pipeline.ExcludeColumns("j.pw", "j.n.pw"), pipeline.Setting("page_size", "1"))
	l.Want("t", "id,j,j__ssn", `1,-,- 2,-,- 3,{"n":[{}]},202cb962ac59075b964b07152d234b70`)
}

func TestSCD2FromACursorSaysWhatItRetires(t *testing.T) {
	m, l := newMirrored(t), laketest.New(t)
	for _, warns := range []bool{false, true} {
		info, err := l.Run(t.Context(), sqldb.Resource("t", "sqlite:///"+m.path, "t", pipeline.Merge(pipeline.SCD2), pipeline.Incremental("at")))
		if l.Must(err); strings.Contains(fmt.Sprint(info.Loads[0].Warnings), "merge_key") != warns {
			t.Errorf("got %+v", info.Loads[0])
		}
	}
}

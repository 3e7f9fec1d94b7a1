package sqldb_test

import (
	"testing"

	"github.com/silt/silt/internal/testing/laketest"
	"github.com/silt/silt/pipeline"
)

func TestJSONColumnsBecomeVariants(t *testing.T) {
	m, l := newMirrored(t), laketest.New(t)
	m.exec(`ALTER TABLE t ADD COLUMN j JSON; UPDATE t SET j = '{"pw": "x", "n": [1.50]}' WHERE id = 3; UPDATE t SET j = '"s"' WHERE id = 2`)
	hints := []pipeline.Hint{pipeline.TypeHint("j", "variant"), pipeline.TypeHint("at", "variant"), pipeline.ExcludeColumns("j.pw")}
	m.run(l, "3 0 0", "1,a 2,b 3,c", hints...)
	l.Want("t", "at,j", `1,- 2,s 3,map[n:[1.50]]`)
	m.exec(`UPDATE t SET j = '{"n": [1.5], "pw": "y"}' WHERE id = 3; UPDATE t SET j = '[]' WHERE id = 1`)
	m.run(l, "0 1 0", "1,a 2,b 3,c", hints...)
}

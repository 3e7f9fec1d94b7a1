package sqldb_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/pipeline"
	"github.com/silt/silt/source/sqldb"
)

func (s shop) run(hints ...pipeline.Hint) error {
	_, err := s.Pipeline.Run(s.Context(), sqldb.Resource("t", "sqlite:///"+s.path, "", hints...))
	return err
}

func (s shop) sorted(column string) (values []int64) {
	for b, err := range must(must(s.Table(s.Context(), "t")).Scan(s.Context())).Batches {
		a := columns.Named(must(b, err), column)
		for i := range a.Len() {
			values = append(values, columns.Int(a, i))
		}
	}
	slices.Sort(values)
	return values
}

func TestSQLitesFormsOfTimeLoad(t *testing.T) {
	const noon = 1_598_356_800_000_000
	for value, want := range map[string]int64{
		"1598356800": noon, "1598356800.25": noon + 250_000, "0": 0, "-1": -1_000_000,
		"julianday('2020-08-25 12:00')": noon, "julianday('2020-08-25 12:00:01.123')": noon + 1_123_000,
		"'2020-08-25 12:00'": noon, "'2020-08-25T12:00:00Z'": noon, "'2020-08-25 14:00:00 +02:00'": noon, "'2020-08-25'": noon - 43_200_000_000,
	} {
		s := newShop(t, "at TIMESTAMP", value)
		if err := s.run(); err != nil {
			t.Errorf("%s: %v", value, err)
		} else if got := s.sorted("at")[0]; got != want {
			t.Errorf("%s is %d, want %d", value, got, want)
		}
	}
	s := newShop(t, "at DATE", "iif(i % 2, 1598313600, julianday('2020-08-25'))")
	if must(0, s.run()); !slices.Equal(slices.Compact(s.sorted("at")), []int64{18499}) {
		t.Errorf("the dates are %v", s.sorted("at"))
	}
	for declared, value := range map[string]string{"at DATE": "20200825", "at DATETIME": "1598356800000"} {
		if err := newShop(t, declared, value).run(); !errors.Is(err, pipeline.ErrSchema) {
			t.Errorf("%s in %s gives %v", value, declared, err)
		}
	}
}

func TestACursorOrdersTimesOfEveryForm(t *testing.T) {
	s := newShop(t, "n INTEGER PRIMARY KEY, at DATETIME", `i, CASE i % 3 WHEN 0 THEN 1598313600 + i
		WHEN 1 THEN julianday(1598313600 + i, 'unixepoch') ELSE datetime(1598313600 + i, 'unixepoch') END`)
	for _, want := range []int{40, 80, 100, 100} {
		must(0, s.run(pipeline.Incremental("at"), pipeline.Setting("sql_limit", "40")))
		if got := s.sorted("n"); len(got) != want || got[want-1] != int64(want) {
			t.Fatalf("want the first %d rows, got %v", want, got)
		}
	}
}

package replica

import (
	"bytes"
	"slices"
	"testing"

	"github.com/jackc/pglogrepl"
)

func FuzzChange(f *testing.F) {
	const row = "\x00\x04t\x00\x00\x00\x02hinut\x00\x00\x00\x00"
	for _, message := range []string{"I\x00\x00\x40\x01N" + row, "U\x00\x00\x40\x01K" + row + "N" + row, "D\x00\x00\x40\x01O" + row, "I\x00\x00\x40\x01N" + row[:8]} {
		f.Add([]byte(message))
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		var c change
		if len(message) == 0 || !bytes.ContainsAny(message[:1], "IUD") || c.parse(message) != nil {
			return
		}
		// The library is given only what is sound, since it trusts the lengths.
		parsed, err := pglogrepl.Parse(message)
		var old, next *pglogrepl.TupleData
		switch m := parsed.(type) {
		case *pglogrepl.InsertMessage:
			next = m.Tuple
		case *pglogrepl.UpdateMessage:
			old, next = m.OldTuple, m.NewTuple
		case *pglogrepl.DeleteMessage:
			old = m.OldTuple
		default:
			// It also wants a few more bytes than a row without columns has.
			t.Logf("pglogrepl refuses it: %v", err)
		}
		for got, want := range map[*tuple]*pglogrepl.TupleData{&c.old: old, &c.new: next} {
			for i := 0; want != nil && i < len(want.Columns); i++ {
				v := want.Columns[i]
				if !bytes.Equal(got.values[i], v.Data) || (got.values[i] != nil) != (v.DataType == 't') || slices.Contains(got.unchanged, i) != (v.DataType == 'u') {
					t.Errorf("column %d is %q, want %+v", i, got.values[i], v)
				}
			}
		}
	})
}

func TestATimelineEndsWhereItsHistorySays(t *testing.T) {
	const history = "1\t0/3000148\tno recovery target specified\n\n12\t1/A0\tbefore 2026-01-01\n"
	for timeline, want := range map[int32]lsn{1: 0x3000148, 12: 1<<32 | 0xA0, 2: 0} {
		if got := endOfTimeline(history, timeline); got != want {
			t.Errorf("%d: got %s, want %s", timeline, got, want)
		}
	}
}

package consume

import (
	"slices"
	"strings"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/dlt/naming"
	"github.com/silt/silt/internal/load/hints"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/internal/load/stream"
	"github.com/silt/silt/merge"
	"github.com/silt/silt/source/kafka/internal/debezium"
)

// table is where one or more topics go.
type table struct {
	*stream.Table
	merges bool
	// key has the columns of the primary key that a record's key or value must supply, as the table spells them.
	key []string
	// learns says that the records' keys name the primary key. learned has their names, once one has been read.
	learns  bool
	learned []string
	// places keeps the answers of place.
	places map[string]int
	hiding *hiding
}

// mostFields bounds what is kept about fields, which can hold data, and so be without number.
const mostFields = 10_000

func (r *run) tableFor(name string) (*table, error) {
	opened, err := r.out.Table(name)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(r.tables, func(t *table) bool { return t.Table == opened }); i >= 0 {
		return r.tables[i], nil
	}
	h := opened.Hints
	t := &table{Table: opened, merges: h.Disposition == journal.Merge, places: map[string]int{}, hiding: newHiding(opened)}
	if t.merges && h.Merge.DedupSort != "" {
		return nil, fault.Configf("table %s: dedup_sort would choose only among the records that share a commit, and pass over tombstones; "+
			"leave it out, and the last record of a key wins", h.Table)
	}
	if r.debezium && h.Merge.Strategy != merge.Upsert && h.Merge.Strategy != merge.DeleteInsert {
		return nil, fault.Configf(`table %s: envelope = "debezium" keeps a replica, which %s cannot; leave strategy out`, h.Table, h.Merge.Strategy)
	}
	t.key = slices.DeleteFunc(slices.Clone(h.Merge.PrimaryKey), func(column string) bool { return strings.HasPrefix(column, columnPrefix) })
	t.learns = r.debezium && slices.Equal(t.key, standInKey)
	r.tables = append(r.tables, t)
	return t, nil
}

func (r *run) learnKey(t *table, names []string) error {
	t.learned, t.key = names, nil
	clear(t.places)
	for _, name := range names {
		if t.Hints.Shaping.Excludes(t.Hints.Shaping.Renamed(name, names)) {
			return fault.Configf("table %s: exclude_columns names %s, which is part of the records' key; set primary_key", t.Hints.Table, name)
		}
		t.key = append(t.key, t.spell(name))
	}
	return r.out.SetKey(t.Table, names)
}

// spell returns the column that a field of a record becomes.
func (t *table) spell(field string) string {
	if field = t.Hints.Shaping.Renamed(field, nil); t.Hints.Direct {
		return field
	}
	return naming.Normalize(field)
}

func (t *table) isHinted(field string) bool { return t.Hints.Columns[t.spell(field)].Type != nil }

// place returns the columns of the key that a field is or holds, as bits.
func (t *table) place(field []byte) int {
	bits, known := t.places[string(field)]
	if known {
		return bits
	}
	column := t.spell(string(field))
	for i, key := range t.key {
		original := t.Hints.Shaping.Original(key)
		if key == column || strings.HasPrefix(key, column+naming.Separator) || strings.HasPrefix(original, string(field)+".") {
			bits |= 1 << i
		}
	}
	if len(t.places) < mostFields {
		t.places[string(field)] = bits
	}
	return bits
}

func (t *table) wholeKey() int { return 1<<len(t.key) - 1 }

// pick returns the members of checked JSON that supply the wanted columns of the key, as an object, and the columns that they supply.
func (t *table) pick(object []byte, wanted int) (picked []byte, found int) {
	if jsonscan.At(object, 0) != '{' {
		return nil, 0
	}
	for name, value := range jsonscan.Members(object) {
		if bits := t.place(name) & wanted; bits != 0 && string(value) != "null" {
			picked, found = debezium.AppendMember(picked, name, value), found|bits
		}
	}
	if picked == nil {
		return nil, 0
	}
	return append(picked, '}'), found
}

// deletes reports that a marked row removes that with its key.
func (t *table) deletes() bool { return t.Hints.Merge.HardDelete == hints.DeletedColumn }

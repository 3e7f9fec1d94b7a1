package laketest

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/silt/silt/pipeline"
)

// Step is one load of a history.
type Step struct {
	Disposition           string
	Strategy              pipeline.Strategy
	ByKey, ByGroup        bool
	HardDelete, DedupSort bool
	SkipUnchanged         bool
	// Groups, if set, has a replace take only the groups below it.
	Groups int64
	Rows   []Order
}

func (s Step) Hints() []pipeline.Hint {
	hints := []pipeline.Hint{pipeline.Setting("write_disposition", s.Disposition), pipeline.Setting("strategy", string(s.Strategy))}
	if s.ByKey {
		hints = append(hints, pipeline.PrimaryKey("id", "shop"))
	}
	if s.ByGroup {
		hints = append(hints, pipeline.MergeKey("grp"))
	}
	if s.HardDelete {
		hints = append(hints, pipeline.HardDelete("deleted"))
	}
	if s.DedupSort {
		hints = append(hints, pipeline.DedupSort("value", "asc"))
	}
	if s.SkipUnchanged {
		hints = append(hints, pipeline.SkipUnchanged())
	}
	if s.Strategy == pipeline.Mirror {
		hints = append(hints, pipeline.AllowEmpty())
	}
	if s.Groups > 0 {
		hints = append(hints, pipeline.ReplaceWhere(fmt.Sprint("grp < ", s.Groups)))
	}
	return hints
}

// Model is the plainest statement of what each disposition means.
type Model struct {
	Live, Retired []Order
}

type Counts struct{ Inserted, Updated, Deleted int64 }

func (m *Model) Apply(s Step) Counts {
	switch {
	case s.Disposition == "append":
		m.Live = slices.Concat(m.Live, s.Rows)
		return Counts{Inserted: int64(len(s.Rows))}
	case s.Disposition == "replace":
		before := len(m.Live)
		kept := slices.DeleteFunc(slices.Clone(m.Live), func(o Order) bool { return s.Groups == 0 || o.Group < s.Groups })
		m.Live = slices.Concat(kept, s.Rows)
		return Counts{int64(len(s.Rows)), 0, int64(before - len(kept))}
	case s.Strategy == pipeline.Mirror:
		return m.applyMirror(s)
	case len(s.Rows) == 0:
		return Counts{}
	case s.Strategy == pipeline.SCD2:
		return m.applySCD2(s)
	}
	return m.applyMerge(s)
}

func key(o Order) string   { return fmt.Sprint(o.ID, " ", o.Shop) }
func group(o Order) string { return fmt.Sprint(o.Group) }

func setOf(orders []Order, of func(Order) string) map[string]bool {
	set := map[string]bool{}
	for _, o := range orders {
		set[of(o)] = true
	}
	return set
}

func (s Step) winners() []Order {
	if !s.ByKey {
		return slices.Clone(s.Rows)
	}
	var winners []Order
	at := map[string]int{}
	for _, o := range s.Rows {
		i, seen := at[key(o)]
		switch {
		case !seen:
			at[key(o)], winners = len(winners), append(winners, o)
		case s.DedupSort && o.Value != winners[i].Value:
			if o.Value < winners[i].Value {
				winners[i] = o
			}
		case s.Strategy != pipeline.InsertOnly:
			winners[i] = o
		}
	}
	return winners
}

func (m *Model) applyMerge(s Step) (c Counts) {
	useGroup := s.ByGroup && (!s.ByKey || s.Strategy == pipeline.DeleteInsert)
	matcher := func(orders []Order) func(Order) bool {
		keys, groups := setOf(orders, key), setOf(orders, group)
		return func(o Order) bool { return s.ByKey && keys[key(o)] || useGroup && groups[group(o)] }
	}
	arriving := slices.DeleteFunc(s.winners(), func(o Order) bool { return s.HardDelete && o.Deleted })
	oldKeys, oldRows, before := setOf(m.Live, key), setOf(m.Live, Order.String), len(m.Live)
	var unchanged int64
	twice := m.keysTwice()
	if s.Strategy == pipeline.InsertOnly {
		arriving = slices.DeleteFunc(arriving, matcher(m.Live))
	} else {
		m.Live = slices.DeleteFunc(slices.Clone(m.Live), matcher(s.Rows))
	}
	for _, o := range arriving {
		if s.ByKey && oldKeys[key(o)] {
			c.Updated++
		}
		if s.SkipUnchanged && oldRows[o.String()] && !twice[key(o)] {
			unchanged++
		}
	}
	c.Inserted, c.Deleted = int64(len(arriving))-c.Updated, int64(before-len(m.Live))-c.Updated
	m.Live, c.Updated = append(m.Live, arriving...), c.Updated-unchanged
	return c
}

func (m *Model) keysTwice() map[string]bool {
	twice := map[string]bool{}
	for _, o := range m.Live {
		_, twice[key(o)] = twice[key(o)]
	}
	return twice
}

func (m *Model) applyMirror(s Step) (c Counts) {
	arriving := slices.DeleteFunc(s.winners(), func(o Order) bool { return s.HardDelete && o.Deleted })
	oldKeys, twice, copies := setOf(m.Live, key), m.keysTwice(), map[string]int{}
	for _, o := range m.Live {
		copies[o.String()]++
	}
	c.Deleted = int64(len(m.Live))
	for _, o := range arriving {
		switch {
		case copies[o.String()] > 0 && (!s.ByKey || !twice[key(o)]):
			copies[o.String()]--
			c.Deleted--
		case s.ByKey && oldKeys[key(o)]:
			c.Updated, c.Deleted = c.Updated+1, c.Deleted-1
		default:
			c.Inserted++
		}
	}
	m.Live = arriving
	return c
}

func (m *Model) applySCD2(s Step) (c Counts) {
	present := slices.DeleteFunc(slices.Clone(s.Rows), func(o Order) bool { return s.HardDelete && o.Deleted })
	versions, groups := setOf(present, Order.String), setOf(s.Rows, group)
	m.Live = slices.DeleteFunc(m.Live, func(o Order) bool {
		retires := !versions[o.String()] && (!s.ByGroup || groups[group(o)])
		if retires {
			m.Retired, c.Updated = append(m.Retired, o), c.Updated+1
		}
		return retires
	})
	current := setOf(m.Live, Order.String)
	for _, o := range present {
		if !current[o.String()] {
			current[o.String()], m.Live, c.Inserted = true, append(m.Live, o), c.Inserted+1
		}
	}
	return c
}

func (m *Model) Texts() []string {
	lines := Texts(m.Live)
	for _, o := range m.Retired {
		lines = append(lines, "retired "+o.String())
	}
	return lines
}

func RandomOrders(r *rand.Rand, n, keys int) []Order {
	orders := make([]Order, n)
	for i := range orders {
		o := &orders[i]
		*o = Order{
			ID: r.Int64N(int64(keys)), Shop: []string{"a", "b\x00", "b"}[r.IntN(3)], Group: r.Int64N(int64(keys/2 + 1)),
			Region: []string{"eu", "a b/c", "100%", "ü=+"}[r.IntN(4)], Value: r.Int64N(5), Deleted: r.IntN(6) == 0,
		}
		for range r.IntN(3) {
			o.Items = append(o.Items, Item{r.Int64N(9), []string{"x", "y"}[:r.IntN(3)]})
		}
	}
	return orders
}

func RandomStep(r *rand.Rand, size int, scd2 bool, earlier []Order) Step {
	s := Step{Disposition: "merge", HardDelete: r.IntN(2) == 0, Rows: RandomOrders(r, r.IntN(size+1), size)}
	if scd2 {
		// Most versions stay, and some come back.
		s.Strategy, s.ByGroup = pipeline.SCD2, r.IntN(2) == 0
		s.Rows = append(s.Rows[:len(s.Rows)/3], slices.DeleteFunc(slices.Clone(earlier), func(Order) bool { return r.IntN(3) == 0 })...)
		return s
	}
	switch r.IntN(8) {
	case 0:
		s.Disposition = "append"
	case 1:
		s.Disposition = "replace"
	default:
		s.Strategy = []pipeline.Strategy{pipeline.Upsert, pipeline.InsertOnly, pipeline.DeleteInsert}[r.IntN(3)]
		s.ByKey = r.IntN(4) > 0
		s.ByGroup, s.DedupSort = !s.ByKey || r.IntN(3) == 0, r.IntN(3) == 0
	}
	return s
}

// RandomComparison is a mirror, an upsert that skips what is unchanged, or a replace of some groups. Most of its rows are
// among the earlier ones, and some of those differ only deep in their children.
func RandomComparison(r *rand.Rand, size int, earlier []Order) Step {
	s := Step{Disposition: "merge", Strategy: pipeline.Mirror, ByKey: r.IntN(2) == 0, HardDelete: r.IntN(3) == 0, Rows: RandomOrders(r, r.IntN(size/2+1), size)}
	for _, o := range earlier {
		switch o.Items = slices.Clone(o.Items); r.IntN(12) {
		case 0, 1:
			continue
		case 2:
			s.Rows = append(s.Rows, o)
		case 3:
			slices.Reverse(o.Items)
		case 4:
			if len(o.Items) > 0 {
				o.Items[0].Tags = []string{"z"}
			}
		}
		s.Rows = append(s.Rows, o)
	}
	switch r.IntN(4) {
	case 0:
		s.Strategy, s.ByKey, s.SkipUnchanged = pipeline.Upsert, true, true
	case 1:
		groups := r.Int64N(int64(size/2)) + 1
		return Step{Disposition: "replace", Groups: groups, Rows: slices.DeleteFunc(s.Rows, func(o Order) bool { return o.Group >= groups })}
	}
	s.DedupSort = s.ByKey && r.IntN(3) == 0
	return s
}

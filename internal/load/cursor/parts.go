package cursor

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/zeebo/xxh3"

	"github.com/silt/silt/internal/base/fault"
)

// StopAt keeps the cursor from passing a value, which is the highest that the source had when a plan was made.
// Its tasks read at different times, so one could otherwise move the cursor past a row that another came too early for.
// Later rows are left to the next load, unless keep is set.
func (t *Tracker) StopAt(value string, keep bool) { t.ceiling = ceiling{text: &value, keep: keep} }

type ceiling struct {
	text *string
	key  []byte
	keep bool
}

func (c *ceiling) bind(typ arrow.DataType) error {
	if c.text == nil {
		return nil
	}
	value, err := Parse(*c.text, typ)
	if err != nil {
		return fault.Conflictf("the type of the incremental_key has changed since the plan was made: %v; plan again", err)
	}
	c.key = keyOf(value)
	return nil
}

func (c *ceiling) below(key []byte) bool { return c.key != nil && bytes.Compare(key, c.key) > 0 }

// Reach notes the highest value that one task has loaded.
func (t *Tracker) Reach(text string, typ arrow.DataType) error {
	if err := t.bind(typ); err != nil {
		return err
	}
	value, err := Parse(text, t.typ)
	if err != nil {
		return fault.Dataf("%q is no value of the incremental_key %q: %v", text, t.opts.Column, err)
	}
	if key := keyOf(value); bytes.Compare(key, t.highest) > 0 {
		t.highest, t.next = key, value
	}
	return nil
}

// Tally counts rows that have no key and equal a row of the table. The table's copies excuse that many rows
// of the whole load, which no task can tell alone.
type Tally map[xxh3.Uint128]Copies

// Copies is how often a row was read, and how often the table has it.
type Copies struct{ Read, Stored uint32 }

// Count makes the tracker that of one task, after earlier ones that have read before.
// The tally that it returns fills as rows are filtered.
func (t *Tracker) Count(before Tally) Tally {
	t.before, t.tally = before, Tally{}
	return t.tally
}

func (t *Tracker) excused(digest xxh3.Uint128) bool {
	copies := Copies{t.tally[digest].Read + 1, uint32(t.known.counts[digest])}
	t.tally[digest] = copies
	return t.before[digest].Read+copies.Read <= copies.Stored
}

// Add takes in the tally of the next task, which assumed that those before it had read assumed.
// If that made it drop the wrong number of rows, Add returns what it should have assumed.
func (sum Tally) Add(task, assumed Tally) (truth Tally) {
	wrong := false
	truth = Tally{}
	for digest, copies := range task {
		dropped := func(before Copies) uint32 { return min(copies.Read, copies.Stored-min(before.Read, copies.Stored)) }
		before := sum[digest]
		wrong = wrong || dropped(before) != dropped(assumed[digest])
		if before.Read > 0 {
			truth[digest] = before
		}
		sum[digest] = Copies{before.Read + copies.Read, copies.Stored}
	}
	if !wrong {
		return nil
	}
	return truth
}

const tallyEntrySize = 24

// MarshalJSON writes the entries as one base64 string.
func (sum Tally) MarshalJSON() ([]byte, error) {
	packed, order := make([]byte, 0, len(sum)*tallyEntrySize), binary.BigEndian
	for digest, copies := range sum {
		packed = order.AppendUint64(order.AppendUint64(packed, digest.Hi), digest.Lo)
		packed = order.AppendUint32(order.AppendUint32(packed, copies.Read), copies.Stored)
	}
	return json.Marshal(packed)
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (sum *Tally) UnmarshalJSON(data []byte) error {
	var packed []byte
	if err := json.Unmarshal(data, &packed); err != nil {
		return err
	}
	if len(packed)%tallyEntrySize != 0 {
		return errors.New("the list of ties is cut short")
	}
	*sum = Tally{}
	order := binary.BigEndian
	for e := range slices.Chunk(packed, tallyEntrySize) {
		(*sum)[xxh3.Uint128{Hi: order.Uint64(e), Lo: order.Uint64(e[8:])}] = Copies{order.Uint32(e[16:]), order.Uint32(e[20:])}
	}
	return nil
}

package debezium

import (
	"bytes"
	"cmp"
	"strconv"
	"time"

	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/batch/cast"
)

// CompareToTruncate is negative if o came before a truncate. That locks its table, so PostgreSQL's log orders it among all changes,
// whatever the clocks say. But a restored database starts its log anew, so the clock decides between events that are far apart.
func (o Order) CompareToTruncate(truncate Order) int {
	near := o.Made == 0 || truncate.Made == 0 || time.Duration(o.Made-truncate.Made).Abs() < time.Hour
	if o.LSN && truncate.LSN && near {
		return cmp.Compare(o.Log, truncate.Log)
	}
	return o.Compare(truncate)
}

// Place is where a change lies in PostgreSQL's log, and is the same when the connector repeats it. What the event lacks is zero.
type Place struct {
	Server string `json:"server,omitempty"`
	// LSN rises for each row, but transactions are sent in the order of their commits. After is the LSN of the commit before this one.
	LSN   int64 `json:"lsn"`
	After int64 `json:"after,omitempty"`
	// Committed is in Unix milliseconds.
	Committed int64 `json:"committed,omitempty"`
	// Delete comes first, where a delete and a create share an LSN.
	Delete bool `json:"delete,omitempty"`
}

// Place returns nil for an event of another database, or of a snapshot.
func (e *Event) Place() *Place {
	order := e.Order()
	if !order.LSN {
		return nil
	}
	p := &Place{Server: textOf(e.Source, "name"), LSN: order.Log, Delete: e.Op == Delete}
	p.Committed, _ = cast.ParseInt(Member(e.Source, "ts_ms"))
	if sequence := bytes.TrimSpace([]byte(textOf(e.Source, "sequence"))); jsonscan.At(sequence, 0) == '[' && jsonscan.Valid(sequence) {
		for _, first := range jsonscan.Members(sequence) {
			p.After, _ = strconv.ParseInt(string(bytes.Trim(first, `"`)), 10, 64) // It is null until the connector has seen a commit.
			break
		}
	}
	return p
}

// Repeats reports a change that the connector had sent by the time it sent another, a change of key. In doubt it is false.
// moves says that this one may change a key too, since other changes can share an LSN.
func (p *Place) Repeats(sent *Place, moves bool) bool {
	switch {
	case p == nil || sent == nil || p.Server != sent.Server || p.Committed > sent.Committed:
		return false
	case p.After > cmp.Or(sent.After, sent.LSN):
		return false
	case p.LSN == sent.LSN:
		return moves && (p.Delete || !sent.Delete)
	}
	return p.LSN < sent.LSN || p.After != 0 && p.After < sent.After && p.Committed < sent.Committed
}

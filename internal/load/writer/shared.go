package writer

import (
	"encoding/json"

	"github.com/silt/silt/internal/load/cursor"
)

const sharedKey = "shared"

func (l *Load) sharedName(name string) string { return l.Pipeline + "//" + name }

// Shared reads a value that belongs to the table and the pipeline, and not to one resource. It leaves value alone if there is none.
// Each is a cursor of its own, so two loads conflict only if they set the same one.
func (l *Load) Shared(name string, value any) error {
	raw := l.out.State().Cursors[l.sharedName(name)]
	if raw == nil || l.Hints.ReadsAll() {
		return nil
	}
	var stored cursor.Stored
	if err := json.Unmarshal(raw, &stored); err != nil {
		return err
	}
	return json.Unmarshal(stored.Values[sharedKey], value)
}

// SetShared stores such a value with the rows.
func (l *Load) SetShared(name string, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if l.shared == nil {
		l.shared = map[string]json.RawMessage{}
	}
	l.shared[l.sharedName(name)], err = json.Marshal(cursor.Stored{LoadID: l.ID, Values: map[string]json.RawMessage{sharedKey: text}})
	return err
}

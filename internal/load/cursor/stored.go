// Package cursor decides which rows of a source are new, by the highest value of one column so far.
//
// Only that value is stored. Rows that tie with it are told from the loaded ones by looking at
// the table itself, so the state stays small however many there are.
package cursor

import (
	"bytes"
	"encoding/json"
	"maps"
	"sync"
)

// Stored is what is kept for one resource from load to load.
type Stored struct {
	Column string `json:"column,omitempty"`
	// Last is the highest value loaded, as text, and Type its Delta type if that is known.
	Last *string `json:"last_value,omitempty"`
	Type string  `json:"type,omitempty"`
	// Lag is how far below Last the next load is expected to start.
	Lag string `json:"lag,omitempty"`
	// LoadID is the load that stored this, which tells it from an earlier one that ended on the same value.
	LoadID string `json:"load_id,omitempty"`
	// Values belong to the source.
	Values map[string]json.RawMessage `json:"values,omitempty"`
}

// Values is a source's own state. It is safe for concurrent use.
type Values struct {
	lock    sync.Mutex
	entries map[string]json.RawMessage
	changed bool
}

// NewValues starts from what was stored.
func NewValues(stored map[string]json.RawMessage) *Values {
	v := &Values{entries: map[string]json.RawMessage{}}
	maps.Copy(v.entries, stored)
	return v
}

// Get decodes the value under key, and reports whether there is one.
func (v *Values) Get(key string, into any) (bool, error) {
	v.lock.Lock()
	defer v.lock.Unlock()
	raw, ok := v.entries[key]
	if !ok {
		return false, nil
	}
	return true, json.Unmarshal(raw, into)
}

// Set stores value, as JSON, under key.
func (v *Values) Set(key string, value any) error {
	raw, err := json.Marshal(value)
	if err != nil {
		return err
	}
	v.lock.Lock()
	defer v.lock.Unlock()
	v.changed = v.changed || !bytes.Equal(raw, v.entries[key])
	v.entries[key] = raw
	return nil
}

// Touch has the values count as changed.
func (v *Values) Touch() {
	v.lock.Lock()
	defer v.lock.Unlock()
	v.changed = true
}

// All returns the values, and whether Set has changed any.
func (v *Values) All() (map[string]json.RawMessage, bool) {
	v.lock.Lock()
	defer v.lock.Unlock()
	return maps.Clone(v.entries), v.changed
}

// SamePlace reports that two cursors have one value on one column.
func (s Stored) SamePlace(other Stored) bool {
	return s.Column == other.Column && s.Last != nil && other.Last != nil && *s.Last == *other.Last
}

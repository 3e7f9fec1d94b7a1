package journal

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"
)

// KeyLifetime is how long a load key is remembered at least.
const KeyLifetime = 90 * 24 * time.Hour

// State is what the applied records add up to. Its files and keys are looked up through an Index.
type State struct {
	Format int `json:"format"`
	// Number, Token and Started are those of the last record.
	Number  int64     `json:"number,omitempty"`
	Token   string    `json:"token,omitempty"`
	Started time.Time `json:"started,omitzero"`
	// Abandoned says why the last record was not applied, if it was not.
	Abandoned string `json:"abandoned,omitempty"`
	Family    string `json:"family,omitempty"`
	RootID    string `json:"root_id,omitempty"`
	// Reset is the number of the last refresh or restore.
	Reset int64 `json:"reset,omitempty"`
	// Upgraded is the number of the first record that was finished in this format.
	Upgraded int64 `json:"upgraded,omitempty"`
	// Rejects names the table that the family has last put bad rows in.
	Rejects string `json:"rejects,omitempty"`
	// Cursors are kept by "<pipeline>/<resource>".
	Cursors map[string]json.RawMessage `json:"cursors,omitempty"`
	// Files and Keys hold the newest entries, and the runs all others, largest run first.
	// A key's value is the Unix time of its load.
	Files    FileSet          `json:"files,omitempty"`
	Keys     map[string]int64 `json:"keys,omitempty"`
	FileRuns []Run            `json:"file_runs,omitempty"`
	KeyRuns  []Run            `json:"key_runs,omitempty"`
}

// HasFiles reports whether any source file is remembered.
func (s State) HasFiles() bool { return len(s.Files)+len(s.FileRuns) > 0 }

func (s State) expired(loaded int64) bool { return s.Started.Sub(time.Unix(loaded, 0)) > KeyLifetime }

// Change is what one record does to the state.
type Change struct {
	// Rewind, if set, takes the place of the whole state. It has no runs.
	Rewind  *State                     `json:"rewind,omitempty"`
	Cursors map[string]json.RawMessage `json:"cursors,omitempty"`
	Files   FileSet                    `json:"files,omitempty"`
	Key     string                     `json:"key,omitempty"`
}

// KeyDigest is the form in which a load key is stored. That of no key is empty.
func KeyDigest(key string) string {
	if key == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:16])
}

// Empty reports that the change leaves the state alone.
func (c Change) Empty() bool {
	return c.Rewind == nil && len(c.Cursors) == 0 && len(c.Files) == 0 && c.Key == ""
}

// Outcome is how a record ended.
type Outcome struct {
	// RootID is the root table's id after the record.
	RootID string `json:"root_id,omitempty"`
	// Abandoned says why the record was not applied, if it was not.
	Abandoned string `json:"abandoned,omitempty"`
}

// After returns the state that follows s once r has ended.
func (s State) After(r *Record, o Outcome) State {
	next := s.clone()
	next.apply(r, o)
	return next
}

func (s State) clone() State {
	s.Cursors, s.Files, s.Keys = maps.Clone(s.Cursors), maps.Clone(s.Files), maps.Clone(s.Keys)
	return s
}

func (s *State) apply(r *Record, o Outcome) {
	upgraded, reset := s.Upgraded, s.Reset
	if upgraded == 0 {
		upgraded = r.Number
	}
	if s.Family != r.Family || s.RootID != o.RootID {
		*s = State{}
	}
	if o.Abandoned == "" {
		s.change(r)
		if r.resets() {
			reset = r.Number
		}
	}
	s.Format, s.Number, s.Token, s.Started, s.Abandoned = Format, r.Number, r.Token, r.Started, o.Abandoned
	s.Family, s.RootID, s.Reset, s.Upgraded = r.Family, o.RootID, reset, upgraded
}

func (s *State) change(r *Record) {
	if r.Change.Rewind != nil {
		*s = r.Change.Rewind.clone()
	}
	if r.Refresh {
		s.Cursors = nil
	}
	if r.Replaces() {
		s.Files, s.FileRuns = nil, nil
	}
	s.Cursors, s.Files = insert(s.Cursors, r.Change.Cursors), insert(s.Files, r.Change.Files)
	for _, part := range r.Tables {
		if part.Rejects {
			s.Rejects = part.Name
		}
	}
	if r.Change.Key != "" {
		s.Keys = insert(s.Keys, map[string]int64{r.Change.Key: r.Started.Unix()})
	}
}

func insert[M ~map[K]V, K comparable, V any](into, from M) M {
	if into == nil {
		return maps.Clone(from)
	}
	maps.Copy(into, from)
	return into
}

func (r *Record) resets() bool { return r.Refresh || r.Change.Rewind != nil }

// Clashes reports that a load with the change c must know how r ends before it takes a place behind r.
func (r *Record) Clashes(c Change) bool {
	if c.Key != "" && c.Key == r.Change.Key || r.resets() && !c.Empty() {
		return true
	}
	for name := range c.Cursors {
		if _, moved := r.Change.Cursors[name]; moved {
			return true
		}
	}
	for path := range c.Files {
		if _, loaded := r.Change.Files[path]; loaded {
			return true
		}
	}
	return false
}

// FileSet knows source files by digests of their path and of their version, which keeps it small
// and keeps names out of the bucket.
type FileSet map[[16]byte][8]byte

// FileDigests returns the key and the value for a file.
func FileDigests(path, version string) ([16]byte, [8]byte) {
	p, v := sha256.Sum256([]byte(path)), sha256.Sum256([]byte(version))
	return [16]byte(p[:]), [8]byte(v[:])
}

func compareDigests(a, b [16]byte) int { return bytes.Compare(a[:], b[:]) }

// MarshalJSON writes the sorted entries as one base64 string.
func (s FileSet) MarshalJSON() ([]byte, error) {
	packed := make([]byte, 0, len(s)*entrySize)
	for _, path := range slices.SortedFunc(maps.Keys(s), compareDigests) {
		version := s[path]
		packed = append(append(packed, path[:]...), version[:]...)
	}
	return json.Marshal(packed)
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (s *FileSet) UnmarshalJSON(data []byte) error {
	var packed []byte
	if err := json.Unmarshal(data, &packed); err != nil {
		return err
	}
	if len(packed)%entrySize != 0 {
		return errors.New("the list of files is cut short")
	}
	*s = make(FileSet, len(packed)/entrySize)
	for entry := range slices.Chunk(packed, entrySize) {
		(*s)[[16]byte(entry)] = [8]byte(entry[16:])
	}
	return nil
}

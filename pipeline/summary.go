package pipeline

import (
	"slices"
	"sync"
	"time"

	"github.com/silt/silt/internal/load/writer"
)

// mostWarnings bounds the notes of a resource that is followed for months.
const mostWarnings = 100

// summary adds up what happens to one resource: in all, and since it was last announced.
type summary struct {
	resource string

	lock        sync.Mutex
	all, recent Load
	since       time.Time
	retained    *int64
	// ids has the last load of each table since then, since a stream's tables each have their own.
	ids map[string]string
}

func (s *summary) warn(message string) {
	s.lock.Lock()
	defer s.lock.Unlock()
	s.recent.Warnings = append(s.recent.Warnings, message)
}

func (s *summary) retain(bytes int64) {
	s.lock.Lock()
	defer s.lock.Unlock()
	s.retained = &bytes
}

func (s *summary) dropWarnings() {
	s.lock.Lock()
	defer s.lock.Unlock()
	s.recent.Warnings = nil
}

func (s *summary) add(results ...writer.Result) {
	s.lock.Lock()
	defer s.lock.Unlock()
	for _, result := range results {
		s.recent.add(describe(result))
		for _, t := range result.Tables {
			if s.ids == nil {
				s.ids = map[string]string{}
			}
			s.ids[t.Name] = result.ID
		}
	}
}

func (s *summary) takeIDs() map[string]string {
	s.lock.Lock()
	defer s.lock.Unlock()
	ids := s.ids
	s.ids = nil
	return ids
}

// restart leaves out the time that a load has waited for its turn.
func (s *summary) restart() {
	s.lock.Lock()
	defer s.lock.Unlock()
	s.since = time.Now()
}

// next returns what has happened since the last call, and whether anything has.
func (s *summary) next(err error) (Load, bool) {
	s.lock.Lock()
	defer s.lock.Unlock()
	l := s.recent
	l.Seconds = time.Since(s.since).Seconds()
	s.recent, s.since = Load{}, time.Now()
	s.all.add(l)
	return s.named(l, err), err != nil || len(l.Tables)+len(l.Warnings) > 0
}

func (s *summary) total(err error) Load {
	s.next(nil)
	s.lock.Lock()
	defer s.lock.Unlock()
	return s.named(s.all, err)
}

func (s *summary) named(l Load, err error) Load {
	l.Resource, l.Tables = s.resource, append([]TableInfo{}, l.Tables...)
	if l.RetainedWAL = s.retained; err != nil {
		l.Error = err.Error()
	}
	return l
}

// add adds a later load to l.
func (l *Load) add(later Load) {
	if later.LoadID != "" {
		l.LoadID, l.Repeated = later.LoadID, later.Repeated
	}
	l.DiscardedRows, l.DiscardedValues = l.DiscardedRows+later.DiscardedRows, l.DiscardedValues+later.DiscardedValues
	l.RejectedRows += later.RejectedRows
	l.Seconds += later.Seconds
	for _, warning := range later.Warnings {
		if len(l.Warnings) < mostWarnings && !slices.Contains(l.Warnings, warning) {
			l.Warnings = append(l.Warnings, warning)
		}
	}
	earlier := l.ColumnChanges
	for _, c := range later.ColumnChanges {
		if !slices.Contains(earlier, c) {
			l.ColumnChanges = append(l.ColumnChanges, c)
		}
	}
	known := len(l.Tables)
	for _, t := range later.Tables {
		if i := slices.IndexFunc(l.Tables[:known], func(other TableInfo) bool { return other.Name == t.Name }); i >= 0 {
			l.Tables[i].add(t)
		} else {
			l.Tables = append(l.Tables, t)
		}
	}
}

func (t *TableInfo) add(later TableInfo) {
	if later.Committed || !t.Committed {
		t.Version, t.Committed = later.Version, later.Committed
	}
	t.Inserted, t.Updated, t.Deleted = t.Inserted+later.Inserted, t.Updated+later.Updated, t.Deleted+later.Deleted
	t.FilesAdded, t.FilesRemoved, t.BytesWritten = t.FilesAdded+later.FilesAdded, t.FilesRemoved+later.FilesRemoved, t.BytesWritten+later.BytesWritten
}

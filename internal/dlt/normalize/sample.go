package normalize

import "maps"

// Sample limits a load to the first rows of its source, good or bad. What follows them is dropped unseen.
type Sample struct {
	// Left counts the rows that are still wanted.
	Left int64
	// Reached is called when there is none, so that the source can stop. That may happen more than once.
	Reached func()
}

// tapeBytes keeps a slow source from being read far past the sample.
func (s *Sample) tapeBytes(usual int) int {
	if s == nil {
		return usual
	}
	return int(min(max(min(s.Left, int64(usual))*32, 1<<10), int64(usual)))
}

// take cuts a job down to the rows that are wanted, and reports whether anything is left of it.
func (s *Sample) take(j *job) bool {
	if s == nil {
		return true
	}
	wanted := s.Left > 0
	switch {
	case !wanted:
	case j.tape != nil:
		if s.Left -= j.tape.cut(s.Left); s.Left == 0 {
			j.err = nil
		}
	case j.batch != nil:
		b, rows := j.batch, min(s.Left, j.batch.rows.NumRows())
		b.rows, s.Left = b.rows.NewSlice(0, rows), s.Left-rows
		maps.DeleteFunc(b.misfits, func(row int32, _ []Misfit) bool { return int64(row) >= rows })
	default:
		s.Left--
	}
	if s.Left == 0 {
		s.Reached()
	}
	return wanted
}

// cut keeps at most limit rows, and returns how many that is.
func (t *tape) cut(limit int64) int64 {
	if all := int64(len(t.spans) + len(t.unparsed)); all < limit {
		return all
	}
	bad := 0
	for bad < len(t.unparsed) && int64(t.unparsed[bad].before)+int64(bad) < limit {
		bad++
	}
	good := int32(limit) - int32(bad)
	t.takeBack(good)
	t.unparsed = t.unparsed[:bad]
	for len(t.segments) > 1 && t.segments[len(t.segments)-1].firstRow > good {
		t.segments = t.segments[:len(t.segments)-1]
	}
	return limit
}

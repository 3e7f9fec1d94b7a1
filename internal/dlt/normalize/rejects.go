package normalize

import (
	"fmt"
	"sort"
)

// badRow deals with text that is no row, and has left nothing on the tape. at is the offset of the fault.
// It returns nil if the text was rejected, and the parser goes on after it.
func (t *tape) badRow(s *segment, _ span, at int, problem error) error {
	return fmt.Errorf("%s: %w", t.place(s, at), problem)
}

func (t *tape) segmentOf(row int32) *segment {
	return &t.segments[sort.Search(len(t.segments), func(i int) bool { return t.segments[i].firstRow > row })-1]
}

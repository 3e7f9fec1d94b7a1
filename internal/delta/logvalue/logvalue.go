// Package logvalue turns the values that the Delta log holds as text, statistics and partition values, into typed ones.
package logvalue

import (
	"encoding/json"
	"math"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/base/jsonscan"
	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/partition"
)

// Partition returns a partition value as an array of one row.
func Partition(value *string, t arrow.DataType) (arrow.Array, error) {
	return partition.Parse(value, t, 1)
}

// Rows reads numRecords from a file's statistics.
func Rows(stats string) (int64, bool) {
	// Nearly every writer puts the count first, which saves parsing the rest.
	if rest, ok := strings.CutPrefix(stats, `{"numRecords":`); ok {
		if end := strings.IndexAny(rest, ",}"); end > 0 {
			if n, err := strconv.ParseUint(strings.TrimSpace(rest[:end]), 10, 63); err == nil {
				return int64(n), true
			}
		}
	}
	if text := []byte(stats); jsonscan.At(text, 0) == '{' && jsonscan.Valid(text) {
		for key, value := range jsonscan.Members(text) {
			if n, err := strconv.ParseUint(string(value), 10, 63); err == nil && string(key) == "numRecords" {
				return int64(n), true
			}
		}
	}
	return ParseStats(stats).Count("numRecords")
}

// Stats is a JSON object of statistics, parsed as far as it is asked about. A nil Stats knows nothing.
// It is not safe for concurrent use.
type Stats struct {
	values map[string]json.RawMessage
	inner  map[string]*Stats
}

// ParseStats returns nil unless text is a JSON object.
func ParseStats(text string) *Stats {
	s := &Stats{inner: map[string]*Stats{}}
	if json.Unmarshal([]byte(text), &s.values) != nil {
		return nil
	}
	return s
}

func (s *Stats) raw(path []string) string {
	if s == nil {
		return ""
	}
	if len(path) == 1 {
		return string(s.values[path[0]])
	}
	inner, ok := s.inner[path[0]]
	if !ok {
		inner = ParseStats(string(s.values[path[0]]))
		s.inner[path[0]] = inner
	}
	return inner.raw(path[1:])
}

// Count reads a number of rows.
func (s *Stats) Count(path ...string) (int64, bool) {
	n, err := strconv.ParseUint(s.raw(path), 10, 63)
	return int64(n), err == nil
}

// Value returns a statistic as an array of one row, or nil if it is missing or is no value of that type.
func (s *Stats) Value(t arrow.DataType, path ...string) arrow.Array {
	text := s.raw(path)
	quoted := strings.HasPrefix(text, `"`)
	if text == "" || text == "null" || quoted && json.Unmarshal([]byte(text), &text) != nil {
		return nil
	}
	switch t.ID() {
	case arrow.STRING:
		if !quoted {
			return nil
		}
		return columns.Text(text, 1)
	case arrow.FLOAT32, arrow.FLOAT64:
		if v, err := strconv.ParseFloat(text, 64); err != nil || math.IsNaN(v) {
			return nil
		}
	case arrow.BINARY, arrow.STRUCT, arrow.LIST, arrow.MAP, arrow.NULL:
		return nil
	}
	value, err := partition.Parse(&text, t, 1)
	if err != nil || value.IsNull(0) {
		return nil
	}
	return value
}

package restapi

import (
	"bytes"
	"crypto/sha3"
	"encoding/base64"
	"maps"

	"github.com/silt/silt/internal/config"
	"github.com/silt/silt/internal/load/cursor"
)

const stateKey, stateFormat = "rest_api", 1

// state is what a resource stores with its rows.
type state struct {
	Format int `json:"format"`
	// Like is the highest value of the resource's own cursor, as the API has spelt it.
	Like value `json:"like,omitempty"`
	// Parents says how far the resource has followed the cursor of each one above it.
	// So it misses no parent and takes none twice, even if it is run alone, is added later, or was killed before its parent's commit.
	Parents map[string]*mark `json:"parents,omitempty"`
	// Unfinished is set while only some pages are committed.
	Unfinished *unfinished `json:"unfinished,omitempty"`
}

type unfinished struct {
	Read read `json:"read"`
	// Digest is of the settings. Parents and Highest are where the cursors go after the last page.
	Digest  string           `json:"digest"`
	Parents map[string]*mark `json:"parents,omitempty"`
	Highest *cursor.Stored   `json:"highest,omitempty"`
}

// read is one pass over the pages, which resources that have come equally far share.
type read struct {
	// Starts has the start value of each resource that has a cursor.
	Starts map[string]value `json:"starts,omitempty"`
	At     *position        `json:"at,omitempty"`
}

func (r read) equals(other read) bool {
	return bytes.Equal(encode(decode(encode(r))), encode(decode(encode(other))))
}

// mark is a place among the rows of a parent.
type mark struct {
	Path string `json:"path"`
	Last value  `json:"last_value,omitempty"`
	// Seen has the digests and the cursor values of the rows that will be read again.
	Seen map[string]value `json:"seen,omitempty"`
	// ByKey says that dlt has made some of those digests, of the rows' keys.
	ByKey bool `json:"by_key,omitempty"`

	pruneAt int
}

func (m *mark) clone() *mark {
	next := *m
	next.Seen = map[string]value{}
	maps.Copy(next.Seen, m.Seen)
	return &next
}

// digestLength is that of dlt's shortest.
const digestLength = 12

// digest is the one that dlt makes of a row, or of its key, so that its cursor can be taken over.
func digest(row value, key ...string) string {
	subject := decode(row)
	if fields, _ := subject.(config.Tree); len(key) == 1 {
		subject = fields[key[0]]
	} else if len(key) > 1 {
		var values []any
		for _, name := range key {
			values = append(values, fields[name])
		}
		subject = values
	}
	text := encode(subject)
	if subject == nil {
		text = row
	}
	return base64.RawStdEncoding.EncodeToString(sha3.SumSHAKE128(text, digestLength/4*3))
}

func (m *mark) has(row value, c *incremental) bool {
	return m.Seen[digest(row)] != nil || m.ByKey && m.Seen[digest(row, c.key...)] != nil
}

// reach notes a row that has been followed.
func (m *mark) reach(row, v value, c *incremental) error {
	order := 1
	if m.Last != nil {
		order = compare(v, m.Last)
	}
	if order > 0 {
		m.Last = bytes.Clone(v)
	}
	if order >= 0 || c.Lag != "" {
		m.Seen[digest(row)] = bytes.Clone(v)
	}
	if len(m.Seen) > m.pruneAt {
		return m.prune(c)
	}
	return nil
}

func (m *mark) prune(c *incremental) error {
	from, err := c.from(m.Last)
	maps.DeleteFunc(m.Seen, func(_ string, v value) bool { return compare(v, from) < 0 })
	m.pruneAt = 2*len(m.Seen) + 1000
	return err
}

package replica

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/silt/silt/internal/base/fault"
)

const tokenFormat = 1

// shape is what the catalog said of a table when its rows were last known to be right. It is the token of the table's position.
// The stream tells of no DDL, so only a later shape shows that old rows have changed.
type shape struct {
	Format int `json:"format"`
	// Epoch is that of the origin, and Settings a digest of those that shape the rows.
	Epoch     string   `json:"epoch"`
	Settings  string   `json:"settings"`
	Log       bool     `json:"log,omitempty"`
	OID       uint32   `json:"oid"`
	File      uint32   `json:"file"`
	Member    uint32   `json:"member,omitempty"`
	Published string   `json:"published"`
	Key       []string `json:"key,omitempty"`
	Columns   []column `json:"columns"`
	// Leaves has the file of each partition.
	Leaves map[uint32]uint32 `json:"leaves,omitempty"`
	Links  map[uint32]string `json:"links,omitempty"`
	// Kept names all columns that the source has lost since the Delta table began.
	Kept []string `json:"kept,omitempty"`
	// Dropped names the columns that have gone since the last copy, and whose old values the Delta table keeps.
	Dropped []string `json:"dropped,omitempty"`
}

func (s settings) shapeOf(t *table, epoch string) shape {
	now := shape{
		Format: tokenFormat, Epoch: epoch, Settings: s.digest(), Log: s.log, OID: t.OID, File: t.File, Member: t.Member,
		Published: t.Published, Key: t.Key, Columns: t.Columns, Links: t.Links, Leaves: map[uint32]uint32{},
	}
	for _, leaf := range t.Leaves {
		now.Leaves[leaf.OID] = leaf.File
	}
	return now
}

func encode[T shape | origin](token T) string {
	text, _ := json.Marshal(token) // Neither has a value that JSON lacks.
	return string(text)
}

// decode returns the zero value for a token that is empty, or not this source's.
func decode[T shape | origin](text string) (token T, err error) {
	var head struct{ Format int }
	if json.Unmarshal([]byte(text), &head) != nil || head.Format < 1 {
		return token, nil
	} else if head.Format > tokenFormat {
		return token, fault.Unsupportedf("the replica's position has format %d, and this silt reads up to %d; upgrade silt", head.Format, tokenFormat)
	}
	return token, json.Unmarshal([]byte(text), &token)
}

func (s shape) column(name string) (column, bool) {
	i := slices.IndexFunc(s.Columns, func(c column) bool { return c.Name == name })
	if i < 0 {
		return column{}, false
	}
	return s.Columns[i], true
}

// gap returns why changes may be missing between s and now, or "".
func (s shape) gap(now shape) string {
	switch {
	case s.Epoch != now.Epoch:
		return "it is from before the replica began anew"
	case s.OID != now.OID:
		return "another table has taken its name"
	case s.Member != now.Member:
		return "it has been out of the publication"
	case s.Published != now.Published:
		return "the publication has been altered"
	}
	return ""
}

// silentChange returns how rows may have changed between s and now without a word in the stream, or "".
// It leaves new partitions aside. seesTruncate says that the server sends those.
func (s shape) silentChange(now shape, seesTruncate bool) string {
	rewritten := s.File != now.File
	for leaf, file := range s.Leaves {
		if now.Leaves[leaf] != file {
			return "a partition has been dropped, detached, truncated or rewritten"
		}
	}
	for partition, link := range s.Links {
		if now.Links[partition] != link {
			return "a partition has been detached"
		}
	}
	switch {
	case s.Settings != now.Settings:
		return "its key, its shaping or its schema_contract has been set otherwise"
	case !slices.Equal(s.Key, now.Key):
		return "its key has changed"
	// Only a table that is published by its name cannot have been unlogged meanwhile.
	case rewritten && (!seesTruncate || now.Member == 0):
		return "it has been truncated or rewritten"
	}
	for _, c := range now.Columns {
		i := slices.IndexFunc(s.Columns, func(old column) bool { return old.Number == c.Number })
		if i < 0 {
			if _, taken := s.column(c.Name); c.Filled || rewritten || c.Generated != "" || taken || slices.Contains(s.Kept, c.Name) {
				return fmt.Sprintf("the column %q has been added, and old rows may have values in it", c.Name)
			}
			continue
		}
		switch old := s.Columns[i]; {
		case old.Name != c.Name:
			return fmt.Sprintf("the column %q has been renamed", old.Name)
		case old.Type != c.Type || old.Generated != c.Generated || rewritten && old.Version != c.Version || !isSubset(old.Labels, c.Labels):
			return fmt.Sprintf("the column %q, or its type, has been altered", c.Name)
		}
	}
	return ""
}

// followedBy returns now, with the columns that have gone.
func (s shape) followedBy(now shape) shape {
	lost := func(earlier []string) []string {
		names := slices.Clone(earlier)
		for _, c := range s.Columns {
			names = append(names, c.Name)
		}
		slices.Sort(names)
		return slices.DeleteFunc(slices.Compact(names), func(name string) bool { _, has := now.column(name); return has })
	}
	now.Dropped, now.Kept = lost(s.Dropped), lost(s.Kept)
	return now
}

// exposure refuses a table in which a masked or excluded column has a new name, under which it would be stored.
func (s settings) exposure(was shape, t *table) error {
	hidden := func(name string) bool {
		name = s.shaping.Renamed(name, nil)
		return s.shaping.Excludes(name) || s.shaping.Computes(name)
	}
	for _, old := range was.Columns {
		i := slices.IndexFunc(t.Columns, func(c column) bool { return c.Number == old.Number })
		if was.OID == t.OID && i >= 0 && hidden(old.Name) && !hidden(t.Columns[i].Name) {
			return fault.Configf("the masked or excluded column %q is now called %q, and would be stored; "+
				"hide that name too, or give it the old one in rename_columns", old.Name, t.Columns[i].Name)
		}
	}
	return nil
}

package extract

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/silt/silt/internal/config"
	"github.com/silt/silt/source"
)

// Kind is a source that config.toml can name.
type Kind struct {
	Name string
	Keys []source.Key
	// Declare returns the resources of one section. They read their own settings when they are run.
	Declare func(ctx context.Context, env *Env) ([]Declared, error)
	// Changing, which may be nil, reports that Declare can find other resources each time.
	Changing func(env *Env) bool
	// Probe, which may be nil, returns a reader that only tries the source, for silt check.
	Probe func(report func(status, detail string)) source.Reader
}

// Declared is one resource of a section, with the settings that it has beyond the section's.
type Declared struct {
	Name     string
	Reader   source.Reader
	Settings map[string]string
}

// One returns the Declare of a kind whose section is always one resource.
func One(reader source.Reader) func(context.Context, *Env) ([]Declared, error) {
	return func(_ context.Context, env *Env) ([]Declared, error) {
		return []Declared{{Name: env.Resource, Reader: reader}}, nil
	}
}

// Inheritor is a Reader whose resource also has all settings of another section.
type Inheritor interface {
	// Inherits may return nil.
	Inherits() *config.Section
}

// SnapshotLister is a Reader whose table has snapshots, for silt snapshots.
type SnapshotLister interface {
	Snapshots(ctx context.Context, env *Env) ([]Snapshot, error)
}

// Snapshot is one version of a source's table. The ids are text, since many readers of JSON round a long.
type Snapshot struct {
	ID           int64             `json:"snapshot_id,string"`
	Parent       *int64            `json:"parent_id,string"`
	Time         time.Time         `json:"timestamp"`
	Operation    string            `json:"operation"`
	ManifestList string            `json:"manifest_list"`
	Summary      map[string]string `json:"summary"`
}

var kinds = map[string]Kind{}

// Register adds a kind. A source's package calls it from init.
func Register(k Kind) { kinds[k.Name] = k }

// Kinds returns those that the program links, by name.
func Kinds() map[string]Kind { return maps.Clone(kinds) }

// CheckKeys reports a key that is neither silt's nor one of own. kind names the source, for the message.
func CheckKeys(s config.Section, kind string, own []source.Key) error {
	known := names(slices.Concat(config.ResourceKeys, own))
	for _, key := range s.Keys() {
		var owners []string
		for _, name := range slices.Sorted(maps.Keys(kinds)) {
			if slices.Contains(names(kinds[name].Keys), key) {
				owners = append(owners, name)
			}
		}
		if len(owners) > 0 && !slices.Contains(known, key) && s.Has(key) {
			s.Fail(key, "this is a setting of %s, not of %s", strings.Join(owners, ", "), kind)
		}
	}
	s.Only(known...)
	return s.Err()
}

// AllKeys returns the keys of every kind.
func AllKeys() []source.Key {
	var keys []source.Key
	for _, name := range slices.Sorted(maps.Keys(kinds)) {
		keys = append(keys, kinds[name].Keys...)
	}
	return keys
}

func names(keys []source.Key) []string {
	list := make([]string, len(keys))
	for i, key := range keys {
		list[i] = key.Name
	}
	return list
}

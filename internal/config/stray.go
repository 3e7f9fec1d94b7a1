package config

import (
	"fmt"
	"slices"
	"strings"
)

var topKeys = []string{"pipeline_name", "dataset_name", "destination", "resources", "connections", "sources", "export", "runtime"}

// strayKeys warns of what is misspelt or misplaced at the top of the files. Those may also serve dlt, and other pipelines.
func (p *Project) strayKeys() (warnings []string) {
	root := p.Root.Over()
	ignored := func(s Section, key, advice string) {
		warnings = append(warnings, fmt.Sprintf("%s is ignored%s", s.Place(key), advice))
	}
	isKnown := func(key string) bool { return slices.Contains(topKeys, key) }
	for _, key := range root.Keys() {
		switch {
		case isKnown(key) || key == p.Pipeline:
		case slices.Contains(DestinationKeys, key):
			ignored(root, key, "; put it under [destination.delta]")
		case !root.isTable(key) || !slices.ContainsFunc(root.Sub(key).Keys(), isKnown):
			ignored(root, key, nearest(key, topKeys))
		}
	}
	destinations, own := root.Sub("destination"), []string{"delta", "filesystem"}
	for _, key := range destinations.Keys() {
		if advice := nearest(key, own); !slices.Contains(own, key) && advice != "" {
			ignored(destinations, key, advice)
		}
	}
	runtime := root.Sub("runtime")
	for _, key := range []string{"log_level", "log_format"} {
		if runtime.Has(key) {
			ignored(runtime, key, "; use --"+strings.ReplaceAll(key, "_", "-"))
		}
	}
	return warnings
}

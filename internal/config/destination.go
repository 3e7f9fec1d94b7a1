package config

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/silt/silt/credentials"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/dlt/naming"
	"github.com/silt/silt/storage"
)

// DefaultMemory is the default of memory_limit.
const DefaultMemory = 1 << 30

// Project is the settings that all resources of a pipeline share.
type Project struct {
	// Root is the whole configuration, and Destination its [destination.delta].
	Root, Destination Section
	Pipeline, Dataset string
	BucketURL         string
	Store             storage.Config
	// Properties is deltalake_configuration.
	Properties   map[string]string
	Memory       int64
	AutoMaintain bool
	Warnings     []string
}

// DestinationKeys lists the keys of [destination.delta].
var DestinationKeys = []string{
	"bucket_url", "credentials", "deltalake_configuration", "deltalake_storage_options", "memory_limit", "auto_maintain", "maintain_every",
	"single_writer", "layout", "extra_placeholders", "catalog",
}

// LoadProject reads the files in dir. top and destination hold what code or flags have set, at the top
// of the configuration and in its destination.
func LoadProject(dir string, top, destination Tree) (*Project, error) {
	root, err := Load(dir)
	if err != nil {
		return nil, err
	}
	p := &Project{Pipeline: cmp.Or(root.Over(top).String("pipeline_name"), "silt")}
	// As in dlt, a section named after the pipeline holds settings for it alone.
	if p.Root = root; root.Has(p.Pipeline) && !root.isTable(p.Pipeline) {
		p.Root = root.Over()
	} else {
		p.Root = root.FirstOf([]string{p.Pipeline}, nil)
	}
	p.Dataset = naming.Normalize(cmp.Or(p.Root.Over(top).String("dataset_name"), p.Pipeline+"_dataset"))
	if p.Dataset == "_silt" || p.Dataset == "_delta_log" {
		return nil, fault.Configf("dataset_name: %s is a folder that silt or Delta keeps for itself; choose another name", p.Dataset)
	}

	p.Warnings = p.strayKeys()
	own := p.Root.FirstOf([]string{"destination", "delta"}, []string{"destination", "filesystem"})
	for _, key := range own.Keys() {
		if !slices.Contains(DestinationKeys, key) {
			p.Warnings = append(p.Warnings, fmt.Sprintf("%s is ignored%s", own.Place(key), Suggest(key, DestinationKeys)))
		}
	}
	d := p.Root.FirstOf([]string{"destination", "delta"}, []string{"destination", "filesystem"}, []string{"destination"}).Over(destination)
	p.Destination = d
	p.BucketURL = cmp.Or(d.Location("bucket_url"), "./lake")
	p.Properties = d.Map("deltalake_configuration")
	p.AutoMaintain = d.Bool("auto_maintain", false)
	const leastMemory = 1 << 20
	if p.Memory = d.Bytes("memory_limit", DefaultMemory); p.Memory < leastMemory {
		d.Fail("memory_limit", "it is under 1MiB; give a unit, as in 512MiB")
	}
	var unknown []string
	if p.Store, unknown, err = StoreSettings(d, d.Sub("credentials")); err != nil {
		return nil, err
	}
	p.Warnings = append(p.Warnings, unknown...)
	return p, cmp.Or(root.Err(), d.Err())
}

func (s Section) isTable(key string) bool {
	value, _ := s.get(key)
	return looksLikeTable(value)
}

// StoreSettings reads how to reach a store from its section and from the one that holds its credentials.
// It also returns a warning for each key in keys that is no credential, if that is a section of its own.
func StoreSettings(s, keys Section) (settings storage.Config, warnings []string, err error) {
	var known []string
	settings.Credentials, err = credentials.FromSettings(func(key string) string {
		known = append(known, key)
		return keys.String(key)
	})
	for _, key := range keys.Keys() {
		if !slices.Contains(known, key) {
			warnings = append(warnings, fmt.Sprintf("%s is ignored%s", keys.Place(key), Suggest(key, known)))
		}
	}
	settings.SingleWriter = s.Bool("single_writer", false)
	settings.Options = map[string]credentials.Secret{}
	for name, value := range s.Map("deltalake_storage_options") {
		settings.Options[name] = credentials.NewSecret(value)
	}
	return settings, warnings, cmp.Or(err, s.Err(), keys.Err())
}

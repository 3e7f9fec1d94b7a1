// Package extract is what silt's own sources get beyond package source: the whole configuration, the load's cursor,
// and the normalizer itself, which they feed with no queue in between.
package extract

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"sync"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/seal"
	"github.com/silt/silt/internal/config"
	"github.com/silt/silt/internal/store/connect"
	"github.com/silt/silt/source"
	"github.com/silt/silt/storage"
)

// Env is what a source knows for as long as its resource runs, through any number of loads.
type Env struct {
	Resource string
	// Settings holds the resource's keys, from hints, flags, the environment and the files.
	Settings config.Section
	Project  *config.Project
	// Warn adds a remark to the load's summary.
	Warn func(message string)
	// DryRun says that the source must change nothing.
	DryRun bool
	kept   *sync.Map
}

// NewEnv returns the environment of one run of a resource.
func NewEnv(resource string, settings config.Section, project *config.Project, warn func(string)) Env {
	return Env{Resource: resource, Settings: settings, Project: project, Warn: warn, kept: new(sync.Map)}
}

// PreActions returns the statements to run before reading. A dry run has none, since they may write.
func (e *Env) PreActions() []string {
	actions := e.Settings.Texts("pre_actions")
	if e.DryRun && len(actions) > 0 {
		e.Warn("pre_actions were not run, since they may write to the source; a run may see other rows")
		return nil
	}
	return actions
}

// Keep returns the run's one value of a type, which is zero at first. In it a source keeps its table open between loads.
func Keep[T any](e *Env) *T {
	kept, _ := e.kept.LoadOrStore(reflect.TypeFor[T](), new(T))
	return kept.(*T)
}

// Open returns the store at a location. It is opened once in a run, so that its client and its credentials last.
func (e *Env) Open(ctx context.Context, location string, c storage.Config) (storage.Store, error) {
	if kept, ok := e.kept.Load(location); ok {
		return kept.(storage.Store), nil
	}
	store, err := connect.Open(ctx, location, c)
	if err == nil {
		e.kept.Store(location, store)
	}
	return store, err
}

// Connection returns the section under [connections] that the resource names, and whether it names one.
func (e *Env) Connection() (config.Section, bool, error) {
	name := e.Settings.String("connection")
	all := e.Project.Root.Over().Sub("connections")
	if name != "" && len(all.Sub(name).Keys()) == 0 {
		return all, false, fault.Configf("%s: there is no section [connections.%s] in secrets.toml or config.toml, "+
			"and no CONNECTIONS__ variable for it%s", e.Settings.Place("connection"), name, config.Suggest(name, slices.Clip(all.Keys())))
	}
	return all.Sub(name), name != "", e.Settings.Err()
}

// StoreSettings returns the credentials of the resource's connection, or else the destination's.
func (e *Env) StoreSettings() (storage.Config, error) {
	settings := e.Project.Store
	connection, named, err := e.Connection()
	if err == nil && named {
		settings, _, err = config.StoreSettings(connection, connection.FirstOf(nil, []string{"credentials"}))
	}
	aws := &settings.Credentials.AWS
	aws.Region = cmp.Or(e.Settings.String("aws_region"), aws.Region)
	aws.EndpointURL = cmp.Or(e.Settings.String("aws_endpoint"), aws.EndpointURL)
	return settings, cmp.Or(err, e.Settings.Err())
}

// settings is an Env as package source shows it.
type settings struct {
	seal.Type
	config.Section
	env *Env
	// request is set while there is a load.
	request *Request
}

func (s settings) Resource() string            { return s.env.Resource }
func (s settings) Strings(key string) []string { return s.Names(key) }

// Public returns the settings in the form that a source.Reader takes.
func (e *Env) Public() source.Settings { return settings{Section: e.Settings, env: e} }

// EnvOf undoes Public.
func EnvOf(s source.Settings) *Env { return s.(settings).env }

// Package declared makes the resources that config.toml declares.
package declared

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/config"
	"github.com/silt/silt/internal/load/extract"
	"github.com/silt/silt/pipeline"
	"github.com/silt/silt/source"
	_ "github.com/silt/silt/source/delta"
	_ "github.com/silt/silt/source/files"
	_ "github.com/silt/silt/source/iceberg"
	_ "github.com/silt/silt/source/kafka"
	_ "github.com/silt/silt/source/postgres"
	_ "github.com/silt/silt/source/rest"
	_ "github.com/silt/silt/source/sqldb"
)

// Resources returns the named resources, or all of them if names is empty. The settings of every one
// are checked first, so that a mistake in the last does not show only after the first has loaded.
func Resources(ctx context.Context, project *config.Project, names []string) (pipeline.Source, error) {
	sections, err := Sections(project, names)
	if err != nil {
		return nil, err
	}
	var resources []pipeline.Source
	for _, section := range sections {
		found, err := section.Kind.Declare(ctx, &section.Env)
		if err != nil {
			return nil, err
		}
		for _, d := range found {
			if checker, ok := d.Reader.(source.Checker); ok {
				if err := checker.Check(ctx, section.Public()); err != nil {
					return nil, err
				}
			}
			var hints []pipeline.Hint
			for key, value := range d.Settings {
				hints = append(hints, pipeline.Setting(key, value))
			}
			resources = append(resources, pipeline.FromReader(d.Name, d.Reader, hints...))
		}
	}
	return pipeline.All(resources...), nil
}

// Section is one [resources.NAME]. It drops its warnings, since the run itself gives them.
type Section struct {
	extract.Env
	Kind extract.Kind
}

// Changing reports that the section can stand for other resources each time.
func (s Section) Changing() bool { return s.Kind.Changing != nil && s.Kind.Changing(&s.Env) }

// Sections returns the named sections, or all of them if names is empty, once their keys have been checked.
func Sections(project *config.Project, names []string) ([]Section, error) {
	all := project.Root.Over().Sub("resources")
	declared := all.Keys()
	if len(declared) == 0 {
		return nil, cmp.Or(all.Err(), project.Root.Missing("resources", "declare one as [resources.NAME], or start with silt init"))
	}
	if len(names) == 0 {
		names = declared
	}
	var sections []Section
	for i, name := range names {
		if slices.Contains(names[:i], name) {
			continue
		}
		if !slices.Contains(declared, name) {
			return nil, fault.Configf("there is no [resources.%s]%s", name, config.Suggest(name, declared))
		}
		kind, err := kindOf(all.Sub(name))
		if err != nil {
			return nil, err
		}
		if _, err := all.Sub(name).Interval("every"); err != nil {
			return nil, err
		}
		sections = append(sections, Section{extract.NewEnv(name, all.Sub(name), project, func(string) {}), kind})
	}
	return sections, nil
}

func kindOf(s config.Section) (extract.Kind, error) {
	kinds := extract.Kinds()
	names := slices.Sorted(maps.Keys(kinds))
	name := s.Choice("source", names...)
	if name == "" && s.Has("path") {
		name = "files"
	}
	if name == "" {
		return extract.Kind{}, cmp.Or(extract.CheckKeys(s, "", extract.AllKeys()), s.Missing("source", "set it to one of "+strings.Join(names, ", ")))
	}
	return kinds[name], extract.CheckKeys(s, name, kinds[name].Keys)
}

// Snapshots lists those of the table that a resource reads, oldest first.
func Snapshots(ctx context.Context, project *config.Project, name string) ([]extract.Snapshot, error) {
	sections, err := Sections(project, []string{name})
	if err != nil {
		return nil, err
	}
	env := &sections[0].Env
	env.Warn = func(message string) { slog.WarnContext(ctx, message) }
	if sections[0].Kind.Name == "iceberg" {
		found, err := sections[0].Kind.Declare(ctx, env)
		if err != nil {
			return nil, err
		}
		if lister, ok := found[0].Reader.(extract.SnapshotLister); ok {
			return lister.Snapshots(ctx, env)
		}
	}
	return nil, fault.Configf(`[resources.%s] does not have source = "iceberg"; for a Delta table, use silt history`, name)
}

// Probe tries each source, and returns what it has found.
func Probe(ctx context.Context, p *pipeline.Pipeline, project *config.Project, hints []pipeline.Hint) (findings []pipeline.Finding, err error) {
	sections, err := Sections(project, nil)
	var others []string
	for _, section := range sections {
		if section.Kind.Probe == nil {
			others = append(others, section.Resource)
			continue
		}
		report := func(status, detail string) {
			findings = append(findings, pipeline.Finding{Step: section.Resource, Status: status, Detail: detail})
		}
		if _, failed := p.Run(ctx, pipeline.FromReader(section.Resource, section.Kind.Probe(report))); failed != nil {
			report("failed", failed.Error())
			err = errors.Join(err, fmt.Errorf("resource %s: %w", section.Resource, failed))
		}
	}
	if len(others) == 0 {
		return findings, err
	}
	resources, failed := Resources(ctx, project, others)
	if failed != nil {
		return findings, errors.Join(err, failed)
	}
	read, failed := p.CheckSources(ctx, resources, hints...)
	return append(findings, read...), errors.Join(err, failed)
}

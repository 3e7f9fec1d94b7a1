package main

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/silt/silt/cmd/silt/internal/declared"
	"github.com/silt/silt/internal/base/observe"
	"github.com/silt/silt/pipeline"
)

func (a *app) checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "check",
		Short:   "Try the settings, the credentials, the safety of commits and every source",
		Example: "  silt check\n  silt check -b s3://lake --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// Warnings are findings here, and would show twice.
			defer slog.SetDefault(slog.Default())
			slog.SetDefault(slog.New(slog.DiscardHandler))
			findings, failed := a.check(observe.WithLogger(cmd.Context(), slog.Default()))
			result := struct {
				OK       bool               `json:"ok"`
				Findings []pipeline.Finding `json:"findings"`
			}{failed == nil, findings}
			return errors.Join(failed, report(a, result, func(w io.Writer) {
				for _, f := range findings {
					if f.Status == "failed" {
						f.Detail = "see the error below"
					}
					line(w, "%s\t%s\t%s", f.Status, f.Step, f.Detail)
				}
			}))
		},
	}
}

func (a *app) check(ctx context.Context) ([]pipeline.Finding, error) {
	p, err := a.pipeline()
	if err != nil {
		return []pipeline.Finding{{Step: "settings", Status: "failed", Detail: err.Error()}}, err
	}
	findings, failed := p.Check(ctx)
	settings, err := a.project()
	if err != nil {
		return findings, errors.Join(failed, err)
	}
	names := settings.Root.Over().Sub("resources").Keys()
	if len(names) == 0 {
		return findings, failed
	}
	resources := pipeline.Finding{Step: "resources", Status: "ok", Detail: "the settings of " + strings.Join(names, ", ")}
	if _, err = declared.Resources(ctx, settings, nil); err != nil {
		resources.Status, resources.Detail = "failed", err.Error()
	}
	findings = append(findings, resources)
	// Where a source goes on is stored in the bucket.
	unreadable := slices.ContainsFunc(findings, func(f pipeline.Finding) bool {
		return f.Status == "failed" && (f.Step == "settings" || f.Step == "list")
	})
	if err == nil && !unreadable {
		var probed []pipeline.Finding
		probed, err = declared.Probe(ctx, p, settings, withExport(settings, nil))
		findings = append(findings, probed...)
	}
	return findings, errors.Join(failed, err)
}

package pipeline

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/silt/silt/internal/base/observe"
	"github.com/silt/silt/pipeline/internal/check"
)

// Finding is the outcome of one step of [Pipeline.Check].
type Finding struct {
	// Step is "settings", "list", "write", "locking", "commit", "delete" or "catalog".
	Step string `json:"step"`
	// Status is "ok", "warning" or "failed".
	Status string `json:"status"`
	// Detail says what was found, or what to fix.
	Detail string `json:"detail"`
}

// Check tries the settings and the credentials, and races writers to see that a commit is atomic.
// It works in a hidden folder of the dataset, which it removes. The error joins those of the steps that failed.
func (p *Pipeline) Check(ctx context.Context) ([]Finding, error) {
	p.lock.Lock()
	bucket := p.bucket
	p.lock.Unlock()
	var findings []Finding
	var failures []error
	for _, r := range append(check.Run(ctx, p.project, bucket), p.checkCatalog(ctx)...) {
		f := Finding{Step: r.Step, Status: "ok", Detail: r.Detail}
		if r.Err != nil {
			f.Status, f.Detail, failures = "failed", r.Err.Error(), append(failures, r.Err)
		} else if r.Warning {
			f.Status = "warning"
		}
		findings = append(findings, f)
	}
	return findings, errors.Join(failures...)
}

// CheckSources reads the first new row of each resource, as a dry run would. The findings are named after the resources.
func (p *Pipeline) CheckSources(ctx context.Context, source Source, overrides ...Hint) ([]Finding, error) {
	dry := p.dryCopy(&dryRun{sample: 1, readsOnly: true})
	defer dry.dry.layer.Close()
	runs, err := dry.run(observe.With(ctx, nil), source, overrides)
	if err != nil {
		return nil, err
	}
	var findings []Finding
	var failures []error
	for _, r := range runs {
		f := Finding{Step: r.env.Resource, Status: "ok", Detail: "the source answers, and has no new rows"}
		if r.previewing.enough.Err() != nil {
			f.Detail = "the source answers, and its first row can be read"
		}
		if warnings := r.summary.total(nil).Warnings; r.err != nil {
			f.Status, f.Detail, failures = "failed", r.err.Error(), append(failures, fmt.Errorf("resource %s: %w", f.Step, r.err))
		} else if len(warnings) > 0 {
			f.Status, f.Detail = "warning", strings.Join(warnings, "; ")
		}
		findings = append(findings, f)
	}
	return findings, errors.Join(failures...)
}

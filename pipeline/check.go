package pipeline

import (
	"context"
	"errors"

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

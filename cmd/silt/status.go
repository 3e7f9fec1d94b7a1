package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/base/units"
	"github.com/silt/silt/pipeline"
)

func (a *app) statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "status [RESOURCE...]",
		Short:   "Show when each resource last ran, succeeded and changed, and its last error",
		Example: "  silt status\n  silt status orders --max-age 2h\n  silt status -b s3://lake -d sales --json",
	}
	maxAge := cmd.Flags().String("max-age", "", "exit with 1 if a resource has had no success for this long, such as 2h")
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		limit, err := spanOf(cmd, "max-age")
		if err != nil {
			return err
		}
		p, err := a.pipeline()
		if err != nil {
			return err
		}
		all, err := p.Status(cmd.Context(), names...)
		if all == nil {
			return err
		}
		const none = "no resource is declared here, and the dataset has the status of none; check --config-dir, --bucket-url and --dataset-name"
		if len(all) == 0 && limit > 0 {
			err = errors.New(none)
		}
		for _, s := range all {
			if limit > 0 && !isUnread(s) && (s.LastSuccess == nil || time.Since(*s.LastSuccess) > limit) {
				err = errors.Join(err, fmt.Errorf("%s has had no success within %s; the last: %s", s.Resource, *maxAge, ago(s.LastSuccess)))
			}
		}
		return errors.Join(err, answer(a, all, func(w io.Writer) {
			if len(all) == 0 && limit == 0 {
				line(w, none)
			} else if len(all) > 0 {
				printStatus(w, all)
			}
		}))
	}
	return cmd
}

// spanOf reads a flag that is a span of time, and returns 0 if it is not given.
func spanOf(cmd *cobra.Command, name string) (time.Duration, error) {
	flag := cmd.Flag(name)
	if !flag.Changed {
		return 0, nil
	}
	span, err := units.ParseDuration(flag.Value.String())
	if err != nil || span <= 0 {
		return 0, fault.Configf("--%s: %q is not a span of time such as 30s or 5m", name, flag.Value)
	}
	return span, nil
}

func printStatus(w io.Writer, all []pipeline.Status) {
	name := func(s pipeline.Status) string {
		if slices.ContainsFunc(all, func(other pipeline.Status) bool { return other.Pipeline != s.Pipeline }) {
			return s.Pipeline + "/" + s.Resource
		}
		return s.Resource
	}
	line(w, "RESOURCE\tSTATE\tLAST RUN\tLAST SUCCESS\tLAST CHANGE\tROWS\tREJECTS\tCURSOR OR LAG")
	for _, s := range all {
		if isUnread(s) {
			line(w, "%s\tunknown\t-\t-\t-\t-\t-\t-", name(s))
			continue
		}
		change := ago(s.LastChange)
		if s.LastChange != nil {
			change += fmt.Sprintf(" (+%s ~%s -%s)", units.Number(s.Inserted), units.Number(s.Updated), units.Number(s.Deleted))
		}
		line(w, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s", name(s), stateOf(s), ago(s.LastRun), ago(s.LastSuccess), change,
			rowCount(s.Rows), units.Number(s.TotalRejected), cmp.Or(placeOf(s), "-"))
	}
	for _, s := range all {
		if s.LastError != "" {
			line(w, "\nThe last error of %s, %s:", name(s), ago(s.LastFailure))
			for text := range strings.SplitSeq(s.LastError, "\n") {
				line(w, "  %s", text)
			}
		}
	}
}

// isUnread reports a status whose reading has failed.
func isUnread(s pipeline.Status) bool { return s.LastRun == nil && s.Rows < 0 }

func stateOf(s pipeline.Status) string {
	switch {
	case s.LastRun == nil:
		return "never run"
	case s.Failing():
		return "failed"
	case s.LastSuccess == nil:
		return "begun"
	}
	return "ok"
}

func placeOf(s pipeline.Status) string {
	const most = 3
	var parts []string
	for _, c := range s.Cursors[:min(len(s.Cursors), most)] {
		parts = append(parts, c.Column+" = "+c.Value)
	}
	if len(s.Cursors) > most {
		parts = append(parts, "...")
	}
	if s.LagSeconds != nil {
		parts = append(parts, "lag "+roughly(time.Duration(*s.LagSeconds*float64(time.Second))))
	}
	if s.LagRecords != nil {
		parts = append(parts, units.Count(*s.LagRecords, "record")+" behind")
	}
	if s.RetainedWAL != nil {
		parts = append(parts, units.Bytes(*s.RetainedWAL)+" of WAL retained")
	}
	return strings.Join(parts, ", ")
}

func ago(t *time.Time) string {
	if t == nil {
		return "never"
	}
	return roughly(time.Since(*t)) + " ago"
}

func roughly(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d >= 2*day:
		return fmt.Sprintf("%dd", d/day)
	case d >= time.Hour:
		return fmt.Sprintf("%dh%02dm", d/time.Hour, d%time.Hour/time.Minute)
	}
	return max(d, 0).Round(time.Second).String()
}

package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/silt/silt/cmd/silt/internal/declared"
	"github.com/silt/silt/pipeline"
)

func (a *app) diffCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "diff [RESOURCE...]",
		Short:   "Compare declared resources with their tables, and exit with 1 if they differ",
		Example: "  silt diff orders\n  silt diff --json",
		RunE: func(cmd *cobra.Command, names []string) error {
			settings, err := a.project()
			if err != nil {
				return err
			}
			p, err := a.pipeline()
			if err != nil {
				return err
			}
			source, err := declared.Resources(cmd.Context(), settings, names)
			if err != nil {
				return err
			}
			diffs, err := p.Diff(cmd.Context(), source, withExport(settings, nil)...)
			if len(diffs) == 0 {
				return err
			}
			return errors.Join(err, a.reportDiffs(diffs))
		},
	}
}

func (a *app) reportDiffs(diffs []pipeline.Diff) error {
	err := report(a, map[string][]pipeline.Diff{"diffs": diffs}, func(w io.Writer) {
		for _, d := range diffs {
			for text := range strings.SplitSeq(d.String(), "\n") {
				line(w, "%s", text)
			}
		}
	})
	if differing := slices.DeleteFunc(diffs, pipeline.Diff.Equal); len(differing) == 1 {
		return errors.Join(err, fmt.Errorf("%s differs from its source", differing[0].Table))
	} else if len(differing) > 1 {
		return errors.Join(err, fmt.Errorf("%d tables differ from their sources", len(differing)))
	}
	return err
}

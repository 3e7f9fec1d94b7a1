package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/silt/silt/destination"
	"github.com/silt/silt/internal/base/units"
)

func (a *app) verifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "verify TABLE",
		Short:   "Check a table's log, and every live file against it",
		Example: "  silt verify orders\n  silt verify s3://lake/sales/orders --json",
		Args:    cobra.ExactArgs(1),
	}
	children, dryRun := addChildrenFlag(cmd), addDryRunFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		table, err := a.table(cmd.Context(), args[0])
		if exitCode(err) == exitBadData {
			// A log that cannot be opened is a failed check, and not bad input.
			return errors.New(err.Error())
		} else if err != nil {
			return err
		}
		verify := func(table *destination.Table) (*destination.VerifyResult, error) {
			r, err := table.Verify(cmd.Context(), dryRun(), a.showProgress("checked"))
			if err != nil {
				return nil, err
			}
			if len(r.Problems) > 0 {
				return &r, fmt.Errorf("%s has %s", table.Name(), units.Count(int64(len(r.Problems)), "problem"))
			}
			return &r, nil
		}
		if *children {
			results, err := withChildren(cmd.Context(), table, verify)
			if results == nil {
				return err
			}
			return reportVerdict(a, results, err, printEach(results, func(w io.Writer, name string, r destination.VerifyResult) {
				printVerification(w, name, name+"/", r)
			}))
		}
		r, err := verify(table)
		if r == nil {
			return err
		}
		return reportVerdict(a, r, err, func(w io.Writer) { printVerification(w, table.Name(), "", *r) })
	}
	return cmd
}

// reportVerdict prints problems even under --quiet.
func reportVerdict[T any](a *app, result T, failure error, text func(io.Writer)) error {
	if failure != nil {
		return errors.Join(answer(a, result, text), failure)
	}
	return report(a, result, text)
}

func printVerification(w io.Writer, name, folder string, r destination.VerifyResult) {
	switch {
	case len(r.Problems) > 0:
		for _, p := range r.Problems {
			line(w, "%s%s: %s", folder, p.Path, p.Description)
		}
	case r.DryRun:
		line(w, "%s: would check %s; version %d", name, filesAndBytes(r.Files, r.Bytes), r.Version)
	default:
		line(w, "%s: ok; %s, %s; version %d", name, filesAndBytes(r.Files, r.Bytes), units.Count(r.Rows, "row"), r.Version)
	}
}

package main

import (
	"cmp"
	"errors"
	"io"

	"github.com/spf13/cobra"
)

func (a *app) registerCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "register [TABLE...]",
		Short: "Register tables that exist in the destination's catalog",
		Long: "Register these tables, or all of the dataset, in the catalog that [destination.delta] names, and bring\n" +
			"their columns in step. An entry that points elsewhere is left as it is, and makes the command fail.",
		Example: "  silt register\n  silt register orders s3://lake/Sales-EU/FactOrders",
		PreRun:  outliveClosedPipes,
		RunE: func(cmd *cobra.Command, args []string) error {
			p, err := a.pipeline()
			if err != nil {
				return err
			}
			all, failed := p.Register(cmd.Context(), args...)
			if all == nil {
				return failed
			}
			return errors.Join(failed, reportChange(a, false, all, func(w io.Writer) {
				if len(all) == 0 {
					line(w, "the dataset has no tables")
				}
				for _, r := range all {
					line(w, "%s\t%s\t%s", cmp.Or(string(r.Outcome), "failed"), cmp.Or(r.Entry, r.Table), r.Location)
				}
			}))
		},
	}
}

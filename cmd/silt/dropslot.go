package main

import (
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/silt/silt/cmd/silt/internal/declared"
	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/source/postgres"
)

func (a *app) dropSlotCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "drop-slot RESOURCE",
		Short:   "Remove the replication slot and the publication that silt has made in PostgreSQL",
		Example: "  silt drop-slot shop",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			settings, err := a.project()
			if err != nil {
				return err
			}
			sections, err := declared.Sections(settings, args)
			if err != nil {
				return err
			}
			if sections[0].Kind.Name != "pg_replication" {
				return fault.Configf(`[resources.%s] does not have source = "pg_replication", so it has no slot`, args[0])
			}
			p, err := a.pipeline()
			if err != nil {
				return err
			}
			notes, err := postgres.DropSlot(cmd.Context(), p, args[0], "")
			result := struct {
				Notes []string `json:"notes"`
			}{append([]string{}, notes...)}
			return errors.Join(err, report(a, result, func(w io.Writer) {
				for _, note := range notes {
					line(w, "%s", note)
				}
			}))
		},
	}
}

package main

import (
	"context"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/silt/silt/destination"
	"github.com/silt/silt/internal/base/ahead"
	"github.com/silt/silt/internal/base/units"
)

func (a *app) tablesCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "tables",
		Short:   "List the tables of the dataset",
		Example: "  silt tables -b s3://lake -d sales",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			p, err := a.pipeline()
			if err != nil {
				return err
			}
			tables, err := p.Tables(cmd.Context())
			if err != nil {
				return err
			}
			described := []destination.Description{}
			describe := func(ctx context.Context, name string) (destination.Description, error) {
				return tables[name].Describe(ctx)
			}
			for d, err := range ahead.Map(cmd.Context(), slices.Values(slices.Sorted(maps.Keys(tables))), 8, describe) {
				if err != nil {
					return err
				}
				described = append(described, d)
			}
			return answer(a, described, func(w io.Writer) {
				line(w, "TABLE\tVERSION\tROWS\tFILES\tSIZE\tPARTITIONED BY")
				for _, d := range described {
					line(w, "%s\t%d\t%s\t%d\t%s\t%s", d.Name, d.Version, rowCount(d.Rows), d.Files, units.Bytes(d.Bytes), strings.Join(d.PartitionColumns, ", "))
				}
			})
		},
	}
}

func rowCount(rows int64) string {
	if rows < 0 {
		return "unknown"
	}
	return units.Number(rows)
}

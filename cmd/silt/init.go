package main

import (
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/silt/silt/cmd/silt/internal/scaffold"
)

func (a *app) initCommand() *cobra.Command {
	var url string
	cmd := &cobra.Command{
		Use:     "init SOURCE [delta]",
		Short:   "Write a project that runs, for the source files, sql_database, pg_replication, kafka or rest_api",
		Example: "  silt init files\n  silt init sql_database delta --url postgresql://user:password@host/shop",
		Args:    cobra.RangeArgs(1, 2),
	}
	cmd.Flags().StringVar(&url, "url", "", "the database whose tables to declare, in place of a sample; for Kafka, host:port/topic; for an API, an endpoint")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		result, err := scaffold.Write(cmd.Context(), scaffold.Options{
			Source: args[0], Destination: strings.Join(args[1:], ""), URL: url,
			ConfigDir: a.configDir, Pipeline: a.pipelineName, Dataset: a.datasetName, BucketURL: a.bucketURL,
		})
		if err != nil {
			return err
		}
		return report(a, result, func(w io.Writer) {
			for _, path := range result.Files {
				line(w, "wrote %s", path)
			}
			if result.Note != "" {
				line(w, "%s", result.Note)
			}
			line(w, "Load %s with: silt run", strings.Join(result.Resources, ", "))
		})
	}
	return cmd
}

package main

import "github.com/spf13/cobra"

func (a *app) queryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "query SQL",
		Short:   "Print the result of a SELECT on one table",
		Example: `  silt query "SELECT region, sum(total) AS total FROM sales.orders GROUP BY region ORDER BY 2 DESC"`,
		Args:    cobra.ExactArgs(1),
	}
	format := cmd.Flags().String("format", "", "table, jsonl, csv or raw (default table, or jsonl with --json)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		p, err := a.pipeline()
		if err != nil {
			return err
		}
		rows, err := p.Query(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		return a.printRows(rows, *format, -1)
	}
	return cmd
}

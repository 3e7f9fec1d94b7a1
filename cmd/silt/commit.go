package main

import (
	"cmp"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/silt/silt/pipeline"
)

func (a *app) commitCommand() *cobra.Command {
	var tasks int
	cmd := &cobra.Command{
		Use:   "commit",
		Short: "Commit the results of a plan's tasks",
		Long: "Read the results of silt stage on standard input, in any order, and make one commit per table.\n" +
			"Repeating it changes nothing. If tasks gave a new column different types, it prints the tasks\n" +
			"to stage again and exits with 3; commit their results together with the earlier ones.\n" +
			"With --tasks above 1, it prints the matching and writing of a merge as tasks in the same way, in several rounds.",
		Example: "  cat result-*.jsonl | silt commit",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			p, err := a.pipeline(pipeline.KeepStatus())
			if err != nil {
				return err
			}
			settings, err := a.project()
			if err != nil {
				return err
			}
			var readErr error
			limit := settings.Memory
			info, err := p.CommitInRounds(cmd.Context(), func(yield func(pipeline.Result) bool) {
				for text, err := range readLines(cmd.Context(), cmd.InOrStdin()) {
					// Final files wait on the disk. The results of a merge or a compaction lie outside the budget.
					if !strings.Contains(text, `"final":true`) {
						limit += 2 * int64(len(text))
						limitHeap(limit)
					}
					if readErr = err; err != nil || !yield(pipeline.Result(text)) {
						return
					}
				}
			}, tasks)
			if restage, ok := errors.AsType[*pipeline.RestageError](err); ok {
				return cmp.Or(printLines(a, restage.Tasks...), err)
			}
			if err != nil {
				return cmp.Or(readErr, err)
			}
			return a.reportLoad(info, nil)
		},
	}
	cmd.Flags().IntVar(&tasks, "tasks", 1, "above 1, print the work of a merge as at most this many tasks, and exit with 3 until it is done")
	return cmd
}

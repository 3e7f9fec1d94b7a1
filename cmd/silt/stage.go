package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"iter"
	"strings"

	"github.com/spf13/cobra"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/load/taskfile"
	"github.com/silt/silt/pipeline"
)

func (a *app) stageCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "stage",
		Short: "Write the files of a planned task, and commit nothing",
		Long: "Read a task of silt plan or silt commit on standard input, or several, and print a result line for each, for silt commit.\n" +
			"A task can be staged again, or twice at once.",
		Example: "  sed -n 7p tasks.jsonl | silt stage > result-7.jsonl",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			p, err := a.pipeline()
			if err != nil {
				return err
			}
			none := fault.Dataf("there is no task on standard input; give a line of silt plan")
			for text, err := range readLines(cmd.Context(), cmd.InOrStdin()) {
				if err == nil && strings.TrimSpace(text) != "" {
					none, err = nil, a.stage(cmd.Context(), p, text)
				}
				if err != nil {
					return err
				}
			}
			return none
		},
	}
}

func (a *app) stage(ctx context.Context, p *pipeline.Pipeline, text string) error {
	task, err := taskfile.ParseTask(text)
	if err != nil {
		return err
	}
	var source pipeline.Source
	var hints []pipeline.Hint
	if task.ReadsSource() {
		if source, hints, err = a.declared(ctx, task.Plan.Resource); err != nil {
			return err
		}
	}
	result, err := p.Stage(ctx, source, pipeline.Task(text), hints...)
	if err != nil {
		return err
	}
	return printLines(a, result)
}

// readLines yields lines of any length. An interrupt does not wait for a producer that has gone quiet.
func readLines(ctx context.Context, in io.Reader) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		r, w := io.Pipe()
		defer func() { _ = r.Close() }()
		defer context.AfterFunc(ctx, func() { _ = w.CloseWithError(ctx.Err()) })()
		go func() {
			_, err := io.Copy(w, in)
			_ = w.CloseWithError(err)
		}()
		for buffered := bufio.NewReaderSize(r, 1<<20); ; {
			text, err := buffered.ReadString('\n')
			if err != nil && err != io.EOF {
				yield("", fmt.Errorf("read standard input: %w", err))
				return
			}
			if text == "" || !yield(text, nil) {
				return
			}
		}
	}
}

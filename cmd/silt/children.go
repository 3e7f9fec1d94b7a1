package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/silt/silt/destination"
)

func addChildrenFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("children", false, "also the table's child tables and its table of rejects")
}

// tableResult is what a command did to one table of several.
type tableResult[T any] struct {
	Table  string `json:"table"`
	Result *T     `json:"result,omitempty"`
	Error  string `json:"error,omitempty"`
}

// withChildren works on a table and then on each of its children, and goes on past a failure.
// work returns nil unless it has something to print, which it may have beside an error.
func withChildren[T any](ctx context.Context, root *destination.Table, work func(*destination.Table) (*T, error)) ([]tableResult[T], error) {
	children, err := root.Children(ctx)
	if err != nil {
		return nil, err
	}
	var results []tableResult[T]
	var failures []error
	for _, table := range append([]*destination.Table{root}, children...) {
		result, err := work(table)
		results = append(results, tableResult[T]{Table: table.Name(), Result: result})
		if err != nil {
			results[len(results)-1].Error, failures = err.Error(), append(failures, fmt.Errorf("%s: %w", table.Name(), err))
		}
		if ctx.Err() != nil {
			return results, ctx.Err()
		}
	}
	return results, errors.Join(failures...)
}

func printEach[T any](results []tableResult[T], printOne func(w io.Writer, name string, result T)) func(io.Writer) {
	return func(w io.Writer) {
		for _, r := range results {
			if r.Result != nil {
				printOne(w, r.Table, *r.Result)
			}
		}
	}
}

// change runs an operation that changes a table, with --children on those too, and reports it.
func change[T any](a *app, cmd *cobra.Command, root *destination.Table, children bool,
	work func(*destination.Table) (T, error), printOne func(w io.Writer, name string, result T),
) error {
	dryRun, _ := cmd.Flags().GetBool("dry-run") // Each such command has the flag.
	if !children {
		result, err := work(root)
		if err != nil {
			return err
		}
		return reportChange(a, dryRun, result, func(w io.Writer) { printOne(w, root.Name(), result) })
	}
	results, err := withChildren(cmd.Context(), root, func(table *destination.Table) (*T, error) {
		result, err := work(table)
		if err != nil {
			return nil, err
		}
		return &result, nil
	})
	if results == nil {
		return err
	}
	return errors.Join(err, reportChange(a, dryRun, results, printEach(results, printOne)))
}

package laketest

import (
	"errors"
	"slices"

	"github.com/silt/silt/pipeline"
)

// StageAll stages tasks in turn. source may be nil for those that read none.
func (l Lake) StageAll(source pipeline.Source, tasks ...pipeline.Task) (results []pipeline.Result) {
	l.Helper()
	for _, task := range tasks {
		result, err := l.Stage(l.Context(), source, task)
		l.Must(err)
		results = append(results, result)
	}
	return results
}

// NextRound commits results, or else returns the tasks that are needed first.
func (l Lake) NextRound(results []pipeline.Result, tasks int) (*pipeline.LoadInfo, []pipeline.Task) {
	l.Helper()
	info, err := l.CommitInRounds(l.Context(), slices.Values(results), tasks)
	if next, ok := errors.AsType[*pipeline.RestageError](err); ok {
		return nil, next.Tasks
	}
	l.Must(err)
	return info, nil
}

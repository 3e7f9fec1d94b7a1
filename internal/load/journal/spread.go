package journal

import (
	"time"

	"github.com/silt/silt/internal/load/exchange"
	"github.com/silt/silt/txlog"
)

// Spread is what tasks have matched and written of a merge. Whoever applies the record does only what is missing or out of date.
type Spread struct {
	// Shares is the number of parts into which the files, the rows and the keys are cut.
	Shares int    `json:"shares"`
	Steps  []Step `json:"steps,omitempty"`
	// PackedSteps stands for Steps in a stored record, as Table.PackedFiles does for its files.
	PackedSteps []byte `json:"packed_steps,omitempty"`
	// Tasks, unless it is 0, has the work that is missing given back as at most that many, until the record is claimed.
	Tasks int `json:"-"`
	// Began is when the first round was handed out.
	Began time.Time `json:"-"`
}

// Step is the outcome of one piece of a merge's work.
type Step struct {
	// Key is a digest of all that the outcome depends on, but for Before.
	Key   string `json:"key"`
	Table string `json:"table"`
	// Files has digests of the table's files that were read.
	Files []string `json:"files,omitempty"`
	// Exchange and Order are files in the root's folder. The first has the Streams for later steps, and the second had the step's own description.
	Exchange string           `json:"exchange,omitempty"`
	Order    string           `json:"order,omitempty"`
	Streams  exchange.Streams `json:"streams,omitempty"`
	// Loaded stands for the load's side of a join, and Seen has the shares of the table that were on the other.
	Loaded string  `json:"loaded,omitempty"`
	Seen   []int64 `json:"seen,omitempty"`

	// Before is the metadata that data files were written for. After is its schema afterwards, if that differs.
	Before  *Layout      `json:"before,omitempty"`
	After   string       `json:"after,omitempty"`
	Adds    []txlog.File `json:"adds,omitempty"`
	Changes []txlog.File `json:"changes,omitempty"`
	// Removes has the digests of the files that leave the table.
	Removes []string `json:"removes,omitempty"`
	// Written is the new files among Adds and Changes, and those of deletion vectors.
	Written              []File           `json:"written,omitempty"`
	Metrics              map[string]int64 `json:"metrics,omitempty"`
	EmptyPartitionValues int64            `json:"empty_partition_values,omitempty"`

	// Differs says that a row which leaves the table is not among those that this step adds.
	Differs bool `json:"differs,omitempty"`
	// Sum stands for the content of the rows that leave or arrive.
	Sum []byte `json:"sum,omitempty"`
}

// Layout is the part of a table's metadata that shapes its files.
type Layout struct {
	Schema      string            `json:"schema,omitempty"`
	PartitionBy []string          `json:"partition_by,omitempty"`
	Properties  map[string]string `json:"properties,omitempty"`
}

// passing takes a nil s.
func (s *Spread) passing() (files []File) {
	if s == nil {
		return nil
	}
	listed := map[string]bool{"": true}
	for _, step := range s.Steps {
		for _, name := range []string{step.Exchange, step.Order} {
			if !listed[name] {
				listed[name], files = true, append(files, File{Path: name})
			}
		}
	}
	return files
}

// Written lists the files that the steps have written for a table. s may be nil.
func (s *Spread) Written(table string) (files []File) {
	if s == nil {
		return nil
	}
	for _, step := range s.Steps {
		if step.Table == table {
			files = append(files, step.Written...)
		}
	}
	return files
}

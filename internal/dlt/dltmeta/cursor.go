package dltmeta

import (
	"bytes"
	"compress/zlib"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/silt/silt/internal/dlt/naming"
	"github.com/silt/silt/storage"
)

type pipelineState struct {
	SchemaNames []string `json:"schema_names"`
	Sources     map[string]struct {
		Resources map[string]struct {
			Incremental map[string]struct {
				LastValue    json.RawMessage `json:"last_value"`
				InitialValue json.RawMessage `json:"initial_value"`
				UniqueHashes []string        `json:"unique_hashes"`
			}
		}
	}
}

// Cursor returns, as text, the last value that a dlt pipeline stored for a column of one of the named resources.
func Cursor(ctx context.Context, dataset storage.Store, pipeline string, resources []string, column string) (string, bool, error) {
	place, err := PlaceOf(ctx, dataset, pipeline, resources, column)
	if place == nil {
		return "", false, err
	}
	return place.Last, true, nil
}

// Place is how far a cursor of dlt's has come.
type Place struct {
	Last     string
	IsNumber bool
	// Hashes stand for the rows that tie with Last.
	Hashes []string
}

// PlaceOf is Cursor with all that dlt stored. It returns nil if there is none.
func PlaceOf(ctx context.Context, dataset storage.Store, pipeline string, resources []string, column string) (*Place, error) {
	states, err := entries(ctx, dataset, statesFolder)
	newest := slices.IndexFunc(states, func(e entry) bool { return e.owner == pipeline })
	if err != nil || newest < 0 {
		return nil, err
	}
	state, err := readState(ctx, dataset, states[newest])
	if err != nil {
		return nil, err
	}
	for _, wanted := range resources {
		// The source was named in Python, so any will do.
		for _, source := range slices.Sorted(maps.Keys(state.Sources)) {
			for name, resource := range state.Sources[source].Resources {
				for path, cursor := range resource.Incremental {
					if naming.Normalize(name) == naming.Normalize(wanted) && ColumnOf(path) == column {
						if text, ok := plainText(cursor.LastValue); ok {
							return &Place{text, cursor.LastValue[0] != '"', cursor.UniqueHashes}, nil
						}
					}
				}
			}
		}
	}
	return nil, nil
}

// ColumnOf returns the column that a cursor path such as "$.meta.updatedAt" is flattened to.
func ColumnOf(path string) string {
	return naming.Normalize(strings.ReplaceAll(strings.TrimPrefix(path, "$."), ".", naming.Separator))
}

func readState(ctx context.Context, dataset storage.Store, e entry) (pipelineState, error) {
	var stored struct{ State []byte }
	if err := readJSON(ctx, dataset, e.name, &stored); err != nil {
		return pipelineState{}, err
	}
	state, err := inflate(stored.State)
	if err != nil {
		return state, fmt.Errorf("read dlt's state in %s/%s: %w", dataset.URL(), e.name, err)
	}
	return state, nil
}

func inflate(compressed []byte) (state pipelineState, err error) {
	const largestState = 1 << 30
	r, err := zlib.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return state, err
	}
	err = json.NewDecoder(io.LimitReader(r, largestState)).Decode(&state)
	return state, err
}

// plainText drops the private-use character with which dlt marks a decimal, a timestamp or a date.
func plainText(value json.RawMessage) (string, bool) {
	if len(value) == 0 || string(value) == "null" {
		return "", false
	}
	var text string
	if json.Unmarshal(value, &text) != nil {
		return string(value), true
	}
	return strings.TrimLeft(text, "\uF026\uF027\uF028"), true
}

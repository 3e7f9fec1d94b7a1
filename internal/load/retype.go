package load

import (
	"context"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/batch/columns"
	"github.com/silt/silt/internal/batch/deltaschema"
	"github.com/silt/silt/internal/delta/stage"
	"github.com/silt/silt/internal/delta/tablewrite"
	"github.com/silt/silt/internal/load/staging"
	"github.com/silt/silt/txlog"
)

// outgrown is files that were written before a column changed its type. They are written again at the end of the load,
// and so only once, however often types change.
type outgrown struct {
	schema *arrow.Schema
	files  []txlog.File
}

// layout is the schema of the rows so far.
func (s *stager) layout() *arrow.Schema {
	if s.final != nil {
		return s.final.Shaper.Layout().Schema
	}
	return s.schema
}

// follow takes the types of the rows that come next.
func (s *stager) follow(ctx context.Context, next *arrow.Schema) error {
	if next == s.lastSeen || s.part.Rejects {
		return nil
	}
	s.lastSeen = next
	for i := 0; s.final != nil && i < next.NumFields(); i++ {
		s.brought[next.Field(i).Name] = true
	}
	before := s.layout()
	after, err := tablewrite.Follow(before, next)
	if err != nil || after == before {
		return err
	}
	files, err := s.cut(ctx)
	if err != nil {
		return err
	}
	if len(files) > 0 {
		s.outgrown = append(s.outgrown, outgrown{before, files})
	}
	if s.final != nil {
		s.final.Shaper.Retype(after)
		return nil
	}
	s.schema = after
	for i, b := range s.held {
		if s.held[i], err = tablewrite.Fit(b, after, false); err != nil {
			return outgrownError(err)
		}
	}
	return nil
}

// cut ends the files that are being written. More may follow.
func (s *stager) cut(ctx context.Context) (files []txlog.File, err error) {
	if s.final != nil {
		return s.final.Cut(ctx)
	}
	if s.raw != nil {
		if files, err = s.raw.Close(); err == nil {
			s.raw = s.newRaw(ctx)
		}
	}
	return files, err
}

// catchUp writes the outgrown rows again. The files of the rows after them are left in s.files.
func (s *stager) catchUp(ctx context.Context) (err error) {
	if len(s.outgrown) == 0 {
		return nil
	}
	if s.files, err = s.cut(ctx); err != nil {
		return err
	}
	for ; len(s.outgrown) > 0; s.outgrown = s.outgrown[1:] {
		if err := s.writeAgain(ctx, s.outgrown[0]); err != nil {
			return err
		}
		stage.Discard(ctx, s.Store, s.outgrown[0].files)
	}
	return nil
}

func (s *stager) writeAgain(ctx context.Context, old outgrown) error {
	part := s.part
	part.Files, part.Present = staging.JournalFiles(old.files), nil
	var err error
	if part.Schema, err = deltaschema.Format(old.schema); err != nil {
		return err
	}
	reader, err := staging.NewReader(s.load.Family, s.Member, part, staging.Held{})
	if err != nil {
		return err
	}
	var computed []string
	for _, f := range old.schema.Fields() {
		if deltaschema.IsComputed(f) {
			computed = append(computed, f.Name)
		}
	}
	for b, err := range reader.Read(ctx, nil) {
		if err != nil {
			return err
		}
		if b, err = tablewrite.Fit(columns.Without(b, computed...), s.layout(), false); err != nil {
			return outgrownError(err)
		}
		if s.final != nil {
			err = s.final.Write(ctx, b)
		} else {
			err = s.raw.Write(b)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func outgrownError(err error) error {
	return fmt.Errorf("later rows changed a type: %w; to keep one type, name it in type_hints", err)
}

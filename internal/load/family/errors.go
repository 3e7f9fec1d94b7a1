package family

import (
	"context"
	"errors"
	"io"
	"io/fs"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/storage"
)

// IsImpossible reports an error that any writer would meet, on any machine and at any later time. Only that may cost
// a recorded load its rows, so it takes proof from the bucket. previous is the error of the attempt before, if any.
func IsImpossible(err, previous error) bool {
	if errors.Is(err, fault.ErrCommitUnknown) {
		return false
	}
	if _, marked := errors.AsType[impossibleError](err); marked {
		return true
	}
	if _, gone := errors.AsType[*GoneError](err); gone {
		return true
	}
	// The tables have been read again since the file was first missed, and still need it.
	if missing := missingURL(err); missing != "" {
		return missing == missingURL(previous)
	}
	return errors.Is(err, fault.ErrSchema)
}

// MayBeStale reports an error that can come from a snapshot whose files have since been cleaned up, and is new.
func MayBeStale(err, previous error) bool {
	return missingURL(err) != missingURL(previous) && missingURL(err) != "" || previous == nil && errors.Is(err, fault.ErrData)
}

// IsRefusal tells an error that waiting does not cure from a failure of the store or the disk.
func IsRefusal(err error) bool {
	return !errors.Is(err, fault.ErrCommitUnknown) &&
		(errors.Is(err, fault.ErrData) || errors.Is(err, fault.ErrUnsupported) || errors.Is(err, fault.ErrConfig))
}

// Impossible marks a change that the table itself rules out.
func Impossible(err error) error { return impossibleError{error: err} }

type impossibleError struct{ error }

func (e impossibleError) Unwrap() error { return e.error }

// missingError is the word of a table's own store that an object does not exist.
type missingError struct {
	error
	url string
}

func (e missingError) Unwrap() error { return e.error }

func missingURL(err error) string {
	missing, _ := errors.AsType[missingError](err)
	return missing.url
}

// tableStore marks its missing objects, to tell them from what one machine lacks, such as its temporary folder.
type tableStore struct{ storage.Store }

func (s tableStore) mark(name string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return missingError{err, s.URL() + "/" + name}
	}
	return err
}

func (s tableStore) Get(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	body, err := s.Store.Get(ctx, name, offset, length)
	return body, s.mark(name, err)
}

func (s tableStore) Stat(ctx context.Context, name string) (storage.Object, error) {
	o, err := s.Store.Stat(ctx, name)
	return o, s.mark(name, err)
}

// GoneError is a staged file that is not in the store.
type GoneError struct {
	Name  string
	Cause error
}

func (e *GoneError) Error() string { return e.Cause.Error() }

func (e *GoneError) Unwrap() error { return e.Cause }

// ErrAppendOnly refuses a load that would take rows out of an appendOnly table.
var ErrAppendOnly = Impossible(fault.Unsupportedf("the table is appendOnly, and this would change or delete rows; " +
	"append, merge with the strategy insert-only, or use silt alter --unset-property delta.appendOnly"))

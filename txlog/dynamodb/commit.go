package dynamodb

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"sync"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/store/remote"
	"github.com/silt/silt/storage"
)

func (l *locked) Create(ctx context.Context, name string, data []byte) error {
	e, ok := l.entryOf(name)
	if !ok {
		return l.Store.Create(ctx, name, data)
	}
	var checks errgroup.Group
	checks.Go(func() error { return l.finishPrevious(ctx, e) })
	taken, err := l.exists(ctx, name)
	if previous := checks.Wait(); taken {
		return l.taken(name)
	} else if err != nil || previous != nil {
		return errors.Join(err, previous)
	}
	own := item{tablePath: e.tablePath, fileName: e.fileName, tempPath: ".tmp/" + e.fileName + "." + uuid.NewString()}
	if err := storage.Put(ctx, l.Store, e.folder+own.tempPath, data); err != nil {
		return err
	}
	if lost, err := l.claim(ctx, e, own); err != nil {
		// While the claim is in doubt, someone may yet need the temporary file to finish it.
		if lost {
			_ = l.Delete(ctx, e.folder+own.tempPath)
		}
		return err
	}
	// A writer that takes no lock may still get there first, so the claim alone is no success.
	err = l.copy(ctx, name, data)
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := l.acknowledge(ctx, e.series, own); err != nil {
		slog.WarnContext(ctx, "the next reader or writer will complete the item in DynamoDB", "file", l.URL()+"/"+name, "error", err)
	}
	return err
}

// copy makes the file of a claim, on condition that there is none where the store allows that.
// It reports fs.ErrExist only if the file is another writer's, since anyone may have finished this claim.
func (l *locked) copy(ctx context.Context, name string, data []byte) error {
	if err := l.Store.Create(remote.Locked(ctx), name, data); !errors.Is(err, fs.ErrExist) {
		return err
	}
	there, err := storage.ReadAll(ctx, l.Store, name)
	if err != nil || bytes.Equal(there, data) {
		return err
	}
	return l.taken(name)
}

func (l *locked) BorrowsData() bool {
	own, ok := l.Store.(interface{ BorrowsData() bool })
	return ok && own.BorrowsData()
}

func (l *locked) taken(name string) error { return fmt.Errorf("%s/%s: %w", l.URL(), name, fs.ErrExist) }

func (l *locked) exists(ctx context.Context, name string) (bool, error) {
	_, err := l.Store.Stat(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// finishPrevious keeps a log free of gaps, and a series free of incomplete items below its newest.
func (l *locked) finishPrevious(ctx context.Context, e entry) error {
	if e.number == 0 {
		return nil
	}
	fileName := fmt.Sprintf("%0*d.json", digits, e.number-1)
	previous, err := l.items.get(ctx, e.tablePath, fileName)
	if err != nil {
		return err
	}
	if err := l.finish(ctx, e.series, previous); err != nil || !e.isLog {
		return err
	}
	if there, err := l.exists(ctx, e.folder+fileName); err != nil || there {
		return err
	}
	return fault.Conflictf("version %d of %s is gone, so %d cannot follow it", e.number-1, e.tablePath, e.number)
}

// claim puts the item, which keeps out all writers that take the lock. After an error, lost tells a sure failure from a doubtful one.
func (l *locked) claim(ctx context.Context, e entry, own item) (lost bool, err error) {
	name := e.folder + e.fileName
	var stale item
	for {
		putErr := l.items.put(ctx, own, stale)
		if putErr == nil {
			return false, nil
		}
		// A reply can be lost, and a retry then fails on its own first attempt.
		holder, err := l.items.get(ctx, e.tablePath, e.fileName)
		switch {
		case err != nil:
			return false, errors.Join(putErr, err)
		case holder.tempPath == own.tempPath:
			return false, nil
		case !holder.exists() || holder == stale:
			return errors.Is(putErr, fs.ErrPermission), putErr
		}
		if err := l.finish(ctx, e.series, holder); err != nil {
			return true, err
		}
		if there, err := l.exists(ctx, name); err != nil {
			return true, err
		} else if there {
			return true, l.taken(name)
		}
		// The item has outlived its file.
		if e.isLog {
			return true, fault.Configf("an earlier table stood at %s, and the DynamoDB table %s still has its items; "+
				"delete the items with that tablePath, or use another path", e.tablePath, l.items.name)
		}
		stale = holder
	}
}

// finish completes the work of a writer that has put its item, and may have died since.
// It leaves an item alone whose files have been deleted.
func (l *locked) finish(ctx context.Context, s series, claim item) error {
	if !claim.exists() || claim.complete {
		return nil
	}
	name := s.folder + claim.fileName
	// The temporary file is read first, since its writer deletes it once the copy is there.
	data, err := storage.ReadAll(ctx, l.Store, s.folder+claim.tempPath)
	gone := errors.Is(err, fs.ErrNotExist)
	if err != nil && !gone {
		return err
	}
	copied, err := l.exists(ctx, name)
	if err != nil || gone && !copied {
		return err
	}
	if !copied {
		if err := l.copy(ctx, name, data); err != nil && !errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("finish another writer's commit: %w", err)
		}
	}
	// The file is there, which is all that a reader without the right to write needs.
	if err := l.markComplete(ctx, claim); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return nil
}

func (l *locked) markComplete(ctx context.Context, claim item) error {
	done := claim
	done.complete = true
	if err := l.items.put(ctx, done, claim); !errors.Is(err, errCondition) {
		return err
	}
	return nil
}

// acknowledge follows a writer's own copy. Only the writer deletes its temporary file: Spark's may still be reading its own.
func (l *locked) acknowledge(ctx context.Context, s series, own item) error {
	var cleanUp sync.WaitGroup
	defer cleanUp.Wait()
	cleanUp.Go(func() { _ = l.Delete(ctx, s.folder+own.tempPath) })
	return l.markComplete(ctx, own)
}

func (l *locked) finishNewest(ctx context.Context, s series) error {
	newest, err := l.items.newest(ctx, s.tablePath)
	if err != nil {
		return err
	}
	if err := l.finish(ctx, s, newest); err != nil || s.isLog || !newest.exists() {
		return err
	}
	if there, err := l.exists(ctx, s.folder+newest.fileName); err != nil || there {
		return err
	}
	// The folder was deleted, and the old records' items lie above those of the new.
	claims, err := l.items.incomplete(ctx, s.tablePath)
	for _, claim := range claims {
		err = errors.Join(err, l.finish(ctx, s, claim))
	}
	return err
}

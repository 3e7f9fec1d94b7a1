package family

import (
	"context"
	"errors"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/delta/property"
	"github.com/silt/silt/internal/dlt/normalize"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/storage"
	"github.com/silt/silt/txlog"
)

// Member is one table of a family. Its snapshot is nil while the table does not exist.
type Member struct {
	Name  string
	Store storage.Store
	Log   *txlog.Log
	Snap  *txlog.Snapshot
}

// Update reads what has been committed since.
func (m *Member) Update(ctx context.Context) error {
	snap, err := m.Log.Update(ctx, m.Snap)
	if err != nil && !errors.Is(err, txlog.ErrNoTable) {
		return err
	}
	m.Snap = snap
	return nil
}

const placeholderKey = "silt.placeholder"

// Placeholder is the schema of a root table whose rows have all been rejected so far.
var Placeholder = arrow.NewSchema([]arrow.Field{{
	Name: normalize.ColumnLoadID, Type: arrow.BinaryTypes.String, Nullable: true,
	Metadata: arrow.NewMetadata([]string{placeholderKey}, []string{"true"}),
}}, nil)

// IsPlaceholder reports that the table is yet to get its columns and its partitioning from a first row.
func (m *Member) IsPlaceholder() bool {
	if m.Snap == nil || m.Snap.Metadata().Schema.NumFields() != 1 {
		return false
	}
	return m.Snap.Metadata().Schema.Field(0).Metadata.FindKey(placeholderKey) >= 0
}

// ID returns the table's id, or "".
func (m *Member) ID() string {
	if m.Snap == nil {
		return ""
	}
	return m.Snap.Metadata().ID
}

// Txn returns the version of an application, or 0.
func (m *Member) Txn(appID string) int64 {
	if m.Snap == nil {
		return 0
	}
	return m.Snap.Txns()[appID]
}

// Version is -1 while the table does not exist.
func (m *Member) Version() int64 {
	if m.Snap == nil {
		return -1
	}
	return m.Snap.Version()
}

// HasTxn reports that the table has that version of the application, or a later one.
func (m *Member) HasTxn(txn *journal.Txn) bool {
	if m.Snap == nil {
		return false
	}
	version, ok := m.Snap.Txns()[txn.AppID]
	return ok && version >= txn.Version
}

// Position returns the numbers of the last records of r's family that the table has applied and abandoned.
// Where other engines may have expired the txn actions, it looks for them in the log.
func (m *Member) Position(ctx context.Context, r *journal.Record) (applied, abandoned int64, err error) {
	applied, abandoned = m.Txn(r.AppID()), m.Txn(r.AbandonID())
	if m.Snap == nil || applied > 0 || m.Snap.Metadata().Configuration[property.TransactionRetention] == "" {
		return applied, abandoned, nil
	}
	for commit, err := range m.Log.History(ctx) {
		if err != nil {
			return 0, 0, err
		}
		if number, ok := commit.Txns[r.AppID()]; ok {
			return number, commit.Txns[r.AbandonID()], nil
		}
	}
	return applied, abandoned, nil
}

// LastRecord is the number of the newest record that the table has committed, of any family.
func LastRecord(snap *txlog.Snapshot) int64 {
	var last int64
	if snap != nil {
		for appID, number := range snap.Txns() {
			if strings.HasPrefix(appID, journal.AppIDPrefix) {
				last = max(last, number)
			}
		}
	}
	return last
}

// FindCommit looks for the table's commit of r, which another writer may have made. It returns nil if the log has none.
func (m *Member) FindCommit(ctx context.Context, r *journal.Record) (*txlog.Commit, error) {
	if applied, _, err := m.Position(ctx, r); applied < r.Number || err != nil {
		return nil, err
	}
	for commit, err := range m.Log.History(ctx) {
		if err != nil {
			return nil, err
		}
		number, ours := commit.Txns[r.AppID()]
		if ours && number == r.Number && commit.Info[LoadIDField] == r.LoadID {
			return &commit, nil
		}
		if ours && number < r.Number {
			break
		}
	}
	return nil, nil
}

// The fields of a commitInfo that name the load which the commit applies or abandons.
const (
	LoadIDField    = "siltLoadId"
	AbandonedField = "siltAbandonedLoadId"
)

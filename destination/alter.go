package destination

import (
	"context"
	"reflect"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/load"
	"github.com/silt/silt/internal/load/journal"
	"github.com/silt/silt/txlog"
)

// AlterResult is what an alter did, or would do.
type AlterResult struct {
	// Version is the alter's commit, or the newest one if nothing was committed.
	Version int64 `json:"version"`
	DryRun  bool  `json:"dry_run"`
	// Changed is false if the table was as asked already.
	Changed bool `json:"changed"`
	// These are 0 if the metadata alone has changed.
	FilesRemoved int64 `json:"files_removed"`
	FilesAdded   int64 `json:"files_added"`
	BytesWritten int64 `json:"bytes_written"`

	ProtocolBefore txlog.Protocol `json:"protocol_before"`
	ProtocolAfter  txlog.Protocol `json:"protocol_after"`
	Warnings       []string       `json:"warnings,omitempty"`
}

// alteration names the options that only Alter takes.
const alteration = "of Alter"

func alterPair(list func(*journal.Alter) *[]journal.Pair, name, value string) Option {
	return Option{alteration, func(s *settings) { *list(&s.alter) = append(*list(&s.alter), journal.Pair{Name: name, Value: value}) }}
}

// SetProperty sets a table property. One that needs a table feature raises the protocol.
func SetProperty(name, value string) Option {
	return alterPair(func(a *journal.Alter) *[]journal.Pair { return &a.SetProperties }, name, value)
}

// UnsetProperty removes a table property.
func UnsetProperty(name string) Option {
	return Option{alteration, func(s *settings) { s.alter.UnsetProperties = append(s.alter.UnsetProperties, name) }}
}

// AddColumn adds a column that is null in all rows. The type is spelt as in type_hints or in a Description.
// Here and in the other alterations, "a.b" names the field b of the struct a.
func AddColumn(name, typ string) Option {
	return alterPair(func(a *journal.Alter) *[]journal.Pair { return &a.AddColumns }, name, typ)
}

// RenameColumn renames a column. Loads that still bring the old name fill the renamed column.
func RenameColumn(from, to string) Option {
	return alterPair(func(a *journal.Alter) *[]journal.Pair { return &a.RenameColumns }, from, to)
}

// DropColumn drops a column. Old files keep its values until Purge.
func DropColumn(name string) Option {
	return Option{alteration, func(s *settings) { s.alter.DropColumns = append(s.alter.DropColumns, name) }}
}

// ChangeType gives a column another type, which all of its values must fit without loss.
func ChangeType(name, typ string) Option {
	return alterPair(func(a *journal.Alter) *[]journal.Pair { return &a.ChangeTypes }, name, typ)
}

// AddConstraint adds a SQL condition that all rows must meet, those that the table has too.
func AddConstraint(name, condition string) Option {
	return alterPair(func(a *journal.Alter) *[]journal.Pair { return &a.AddConstraints }, name, condition)
}

// DropConstraint drops a constraint.
func DropConstraint(name string) Option {
	return Option{alteration, func(s *settings) { s.alter.DropConstraints = append(s.alter.DropConstraints, name) }}
}

// Comment sets the table's description.
func Comment(text string) Option {
	return Option{alteration, func(s *settings) { s.alter.Comment = &text }}
}

// Alter changes the table's columns and settings in one commit, and keeps its children, cursors and loaded files. It changes
// the metadata alone where the table's features allow, and otherwise rewrites the files. If a value does not fit, nothing changes.
// It takes SetProperty, UnsetProperty, AddColumn, RenameColumn, DropColumn, ChangeType, AddConstraint, DropConstraint,
// Comment and DryRun; and PartitionBy and ClusterBy, which with no columns end the partitioning or the clustering.
func (t *Table) Alter(ctx context.Context, opts ...Option) (AlterResult, error) {
	s, err := t.settings("Alter", opts, alteration, "PartitionBy", "ClusterBy", "DryRun")
	if err != nil {
		return AlterResult{}, err
	}
	for key, list := range map[string]*[]string{"partition": &s.alter.PartitionBy, "cluster_by": &s.alter.ClusterBy} {
		if names, given := s.write[key].([]string); given {
			*list = append([]string{}, names...)
		}
	}
	if reflect.ValueOf(s.alter).IsZero() {
		return AlterResult{}, fault.Configf("name at least one change, such as --set-property or --change-type")
	}
	r, err := load.Alter(ctx, s.target, s.alter, s.dryRun)
	if err == nil && !s.dryRun && t.afterAlter != nil {
		t.afterAlter(ctx, []string{t.Name()})
	}
	return AlterResult{
		Version: r.Version, DryRun: s.dryRun, Changed: r.Changes, FilesRemoved: r.FilesRemoved, FilesAdded: r.FilesAdded, BytesWritten: r.Bytes,
		ProtocolBefore: r.Before, ProtocolAfter: r.After, Warnings: r.Warnings,
	}, err
}

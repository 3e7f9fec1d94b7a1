package journal

// Edit is a change to what a family has already. It is worked out when it is applied, from the tables as they are then.
type Edit struct {
	// Table is the root, or one of its children.
	Table string `json:"table"`
	// Where picks the rows of a delete or an update.
	Where string `json:"where,omitempty"`
	// Set has the SQL of an update by column, and is empty for a delete.
	Set   map[string]string `json:"set,omitempty"`
	Alter *Alter            `json:"alter,omitempty"`
	Purge *Purge            `json:"purge,omitempty"`
	// Cursors are the family's, when the edit began.
	Cursors []Cursor `json:"cursors,omitempty"`
	// Key is the primary key of the table's merges, if the update sets a part of it.
	Key []string `json:"key,omitempty"`
}

// Cursor is where the next load of some resource starts to read.
type Cursor struct {
	Column string `json:"column"`
	Last   string `json:"last"`
	Lag    string `json:"lag,omitempty"`
}

// Deletes reports a delete. e may be nil.
func (e *Edit) Deletes() bool { return e != nil && e.Where != "" && len(e.Set) == 0 }

// KeepsRows reports an alter or a purge. e may be nil.
func (e *Edit) KeepsRows() bool { return e != nil && e.Where == "" }

// Alter is a change to one table's metadata. A column is named as the user gave it.
type Alter struct {
	SetProperties   []Pair   `json:"set_properties,omitempty"`
	UnsetProperties []string `json:"unset_properties,omitempty"`
	AddColumns      []Pair   `json:"add_columns,omitempty"`
	RenameColumns   []Pair   `json:"rename_columns,omitempty"`
	DropColumns     []string `json:"drop_columns,omitempty"`
	ChangeTypes     []Pair   `json:"change_types,omitempty"`
	AddConstraints  []Pair   `json:"add_constraints,omitempty"`
	DropConstraints []string `json:"drop_constraints,omitempty"`
	// These three are nil unless they change.
	PartitionBy []string `json:"partition_by,omitzero"`
	ClusterBy   []string `json:"cluster_by,omitzero"`
	Comment     *string  `json:"comment,omitempty"`
	// Keys are the columns that the table is known to be merged by.
	Keys []string `json:"keys,omitempty"`
}

// Pair is a name, and what it is to have or to become.
type Pair struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Purge is a step of a purge, for each of the record's tables. The first rewrites the files that hold more than live rows.
type Purge struct {
	// Rejects has the first step empty the table of rejects.
	Rejects bool `json:"rejects,omitempty"`
	// Horizons makes it the second step, which marks the version before which all is deleted. It has a property.OrphanHorizon by table.
	Horizons map[string]int64 `json:"horizons,omitempty"`
}

package journal

// editFormat is the format of a record with an Edit, which a silt that knows only Format would take for an empty append.
const editFormat = 3

// Edit is a change to what a family has already. It is worked out when it is applied, from the tables as they are then.
type Edit struct {
	// Table is the root, or one of its children.
	Table string `json:"table"`
	// Where picks the rows of a delete or an update.
	Where string `json:"where,omitempty"`
	// Set has the SQL of an update by column, and is empty for a delete.
	Set map[string]string `json:"set,omitempty"`
	// Cursors are the family's, when the edit began.
	Cursors []Cursor `json:"cursors,omitempty"`
}

// Cursor is where the next load of some resource starts to read.
type Cursor struct {
	Column string `json:"column"`
	Last   string `json:"last"`
	Lag    string `json:"lag,omitempty"`
}

// Deletes reports a delete. e may be nil.
func (e *Edit) Deletes() bool { return e != nil && e.Where != "" && len(e.Set) == 0 }

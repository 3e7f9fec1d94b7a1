package property

// The appIds of the txn actions in a VACUUM START, through which a vacuum fences the writers that run beside it.
const (
	// VacuumStarted has the vacuum's Unix time.
	VacuumStarted = "silt-vacuum"
	// OrphanHorizon has the time, in Unix milliseconds, of the newest file that a vacuum has set out to delete because
	// no commit named it. An uncommitted file that is not newer may vanish at any moment, and must not be committed.
	OrphanHorizon = "silt-vacuum-orphans"
)

// VacuumID is the field of commitInfo that pairs a vacuum's start with its end.
const VacuumID = "siltVacuumId"

// Purged is the appId of the txn action in the commit before which a purge deletes everything. It has the time, in Unix milliseconds.
const Purged = "silt-purge"

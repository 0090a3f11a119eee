package safekeeping

import (
	"slices"
	"strings"

	"countersign/store/vault"
)

// Names at the top of a home.
const (
	databaseName = "countersign.db"
	lockName     = "countersign.lock"
	backupsName  = "backups"
	keyName      = "backup.key"
	// aliveName says that a service runs, and in a restored home would say that one crashed.
	aliveName = "countersign.alive"
	// stageName holds a restored home until it is whole, and markerName exists while that is moved in.
	stageName   = ".restore"
	markerName  = "restore-unfinished"
	asidePrefix = "replaced-"
)

// stays reports whether a name belongs to the place rather than to the instance in it, and
// so is neither archived nor moved by a restore.
func stays(name string) bool {
	return slices.Contains([]string{lockName, backupsName, keyName, stageName, markerName, "lost+found"}, name) || strings.HasPrefix(name, asidePrefix)
}

func isDatabase(name string) bool {
	return slices.Contains([]string{databaseName, databaseName + "-wal", databaseName + "-shm", databaseName + "-journal"}, name)
}

func skipped(name string) bool {
	return !strings.Contains(name, "/") && (stays(name) || isDatabase(name) || vault.IsSlotFile(name) || name == "vault.lock" || name == aliveName)
}

// followed picks the operator's own links. Those that an agent's code can make are never
// followed, as they could bring in any file of the machine.
func followed(name string, folder bool) bool {
	parts := strings.Split(name, "/")
	if parts[0] == "agents" && len(parts) > 3 {
		return parts[2] == "skills"
	}
	return !folder || parts[0] == "agents" || parts[0] == "tasks"
}

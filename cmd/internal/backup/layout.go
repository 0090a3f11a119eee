package backup

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"countersign/store/vault"
)

// Names at the top of a home.
const (
	databaseName = "countersign.db"
	configName   = "countersign.toml"
	lockName     = "countersign.lock"
	backupsName  = "backups"
	keyName      = "backup.key"
	// pendingKeyName holds a new recovery key until a person has moved it off the machine.
	pendingKeyName = "recovery.key"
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
	return slices.Contains([]string{lockName, backupsName, keyName, pendingKeyName, stageName, markerName, "lost+found"}, name) ||
		strings.HasPrefix(name, asidePrefix)
}

func isDatabase(name string) bool {
	return slices.Contains([]string{databaseName, databaseName + "-wal", databaseName + "-shm", databaseName + "-journal"}, name)
}

func skipped(name string) bool {
	return !strings.Contains(name, "/") && (stays(name) || isDatabase(name) || vault.IsSlotFile(name) || name == "vault.lock" || name == aliveName)
}

// operatorLinks says where links are the operator's own. Those that an agent's code can make
// are never followed, as they could bring in any file of the machine.
type operatorLinks struct {
	home string
	// workspaces has their real paths, as a workspace may be a link to any folder.
	workspaces map[string]bool
}

func findOperatorLinks(home string) operatorLinks {
	o := operatorLinks{home, map[string]bool{}}
	agents, _ := os.ReadDir(filepath.Join(home, "agents")) // the walk remarks on a folder that cannot be read
	for _, agent := range agents {
		if real, err := filepath.EvalSymlinks(filepath.Join(home, "agents", agent.Name(), "workspace")); err == nil {
			o.workspaces[real] = true
		}
	}
	return o
}

// in reports whether the links directly in a folder are the operator's.
func (o operatorLinks) in(folder string) bool {
	if parts := strings.Split(folder, "/"); parts[0] == "agents" && len(parts) > 2 && parts[2] != "skills" {
		return false
	}
	real, err := filepath.EvalSymlinks(filepath.Join(o.home, folder))
	return err == nil && !o.workspaces[real]
}

// followed picks among the operator's links. Any other folder may be a whole disk, such as the one for backups.
func followed(name string, folder bool) bool {
	top, _, _ := strings.Cut(name, "/")
	return !folder || top == "agents" || top == "tasks" || top == "skills"
}

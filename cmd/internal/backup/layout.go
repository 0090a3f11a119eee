package backup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"countersign/store"
	"countersign/store/text"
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
	// aliveName exists while a service runs. In a restored home it would be taken for a crash.
	aliveName = "countersign.alive"
	// stageName holds a restored home until it is whole, and markerName exists while that is moved in.
	stageName   = ".restore"
	markerName  = "restore-unfinished"
	asidePrefix = "replaced-"
)

// stays reports whether an entry belongs to the home folder itself and not to the instance in it.
// Such an entry is neither archived nor moved by a restore.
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

// operatorLinks tells in which folders symbolic links can only be the operator's. Links that an agent's
// code can make are never followed, as they could bring any file of the machine into the backup.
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

// followed reports whether one of the operator's links is followed. Links to folders are followed only
// for agents, tasks, calendars and skills, since any other may lead to a whole disk, such as the one for backups.
func followed(name string, folder bool) bool {
	top, _, _ := strings.Cut(name, "/")
	if inside := withinSkill.FindStringSubmatch(name); inside != nil {
		return !folder && inside[1] == "SKILL.md"
	}
	return !folder || top == "agents" || top == "tasks" || top == "calendars" || top == "skills"
}

// withinSkill matches what a skill's folder holds. A link there may be its author's, and after a restore the
// agent could read whatever it had led to.
var withinSkill = regexp.MustCompile(`^(?:agents/[^/]+/)?skills/[^/]+/(.+)`)

const maxMarkerBytes = 16 << 10

// CheckWhole returns an error if a restore is moving files into the home or was cut off while it did,
// or if the home holds nothing but a restore that is being unpacked.
func CheckWhole(home string) error {
	marker := filepath.Join(home, markerName)
	if !exists(marker) && (!Staged(home) || exists(filepath.Join(home, configName)) || exists(filepath.Join(home, databaseName))) {
		return nil
	}
	content, _ := text.ReadFile(marker, maxMarkerBytes) // it only adds details
	_, details, _ := strings.Cut(content, "\n")
	return errors.New(strings.TrimSpace(fmt.Sprintf(
		"a restore into %s has not finished, so the home is not whole; run `countersign restore FILE` again. %s", home, text.Line(details, 1000))))
}

// Staged reports whether a restore is unpacking a backup in the home, or was cut off while it did.
func Staged(home string) bool {
	// A restore's last step moves the marker into the stage.
	return exists(filepath.Join(home, stageName)) && !exists(filepath.Join(home, stageName, markerName))
}

// StageAdvice says what to do about a home that is [Staged], and whole.
func StageAdvice(home string) string {
	return "Unless it is still at work, run `countersign restore FILE` again, or delete " + filepath.Join(home, stageName) + "."
}

// DiscardStage removes what a killed restore has unpacked, unless a restore or a service holds the home.
func DiscardStage(home string) error {
	if !exists(filepath.Join(home, stageName)) {
		return nil
	}
	lock, err := store.Lock(filepath.Join(home, lockName))
	if errors.Is(err, store.ErrLocked) {
		return nil
	}
	if err != nil {
		return err
	}
	defer lock.Close()
	return os.RemoveAll(filepath.Join(home, stageName))
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

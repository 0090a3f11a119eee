package config

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"countersign/engine/calendars"
)

// A Home is the absolute path of the folder that holds one instance.
type Home string

// FindHome returns the folder given by the flag, else by the environment.
func FindHome(flag string) (Home, error) {
	dir := cmp.Or(flag, os.Getenv("COUNTERSIGN_HOME"))
	if data := os.Getenv("XDG_DATA_HOME"); dir == "" && filepath.IsAbs(data) {
		dir = filepath.Join(data, "countersign")
	}
	dir, err := expandTilde(cmp.Or(dir, "~/.local/share/countersign"))
	if err != nil {
		return "", errors.New("there is no home folder to use; give one with --home or COUNTERSIGN_HOME")
	}
	dir, err = filepath.Abs(dir)
	return Home(dir), err
}

func expandTilde(path string) (string, error) {
	rest, found := strings.CutPrefix(path, "~/")
	if path == "~" {
		rest = ""
	} else if !found {
		return path, nil
	}
	user, err := os.UserHomeDir()
	return filepath.Join(user, rest), err
}

// Path resolves a path against the home, never against the working directory.
func (h Home) Path(path string) string {
	if expanded, err := expandTilde(path); err == nil {
		path = expanded
	}
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(string(h), path)
}

// ConfigFile returns the path of countersign.toml.
func (h Home) ConfigFile() string { return h.Path("countersign.toml") }

// Database returns the path of the SQLite file.
func (h Home) Database() string { return h.Path("countersign.db") }

// Lock returns the path of the lock that the running service holds.
func (h Home) Lock() string { return h.Path("countersign.lock") }

// Agents returns the folder of the agents.
func (h Home) Agents() string { return h.Path("agents") }

// Tasks returns the folder of the task files.
func (h Home) Tasks() string { return h.Path("tasks") }

// Calendars returns the folder of the calendar files.
func (h Home) Calendars() calendars.Folder { return calendars.In(string(h)) }

// LacksDatabase reports whether the database is missing or an empty file, which SQLite would
// silently take for a new one.
func (h Home) LacksDatabase() bool {
	info, err := os.Stat(h.Database())
	return errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0
}

// LostDatabase reports whether the database is lacking although a service has run here, as the
// lock file shows. It is also true for a moment during the very first start.
func (h Home) LostDatabase() bool {
	_, err := os.Stat(h.Lock())
	return err == nil && h.LacksDatabase()
}

// starterAgent is the id of the agent that a new home begins with.
const starterAgent = "ops"

const starterIdentity = `You help a small team with day-to-day operations: you look things up, keep notes in
your workspace, and report back plainly.
`

const starterAgentSettings = `description = "Looks things up and keeps notes"

# Every change to a file gets a card. Remove a line to let that tool work unasked.
[policy]
file_write = "approve"
file_edit = "approve"
file_delete = "approve"
`

// WriteStarter gives a home the starter agent, and the text as its countersign.toml. It
// overwrites nothing.
func WriteStarter(home Home, text string) error {
	if err := WriteStarterAgent(home); err != nil {
		return err
	}
	return createFile(home.ConfigFile(), text)
}

// WriteStarterAgent gives a home the starter agent, unless it has an agent.
func WriteStarterAgent(home Home) error {
	entries, _ := os.ReadDir(home.Agents()) // a folder that cannot be read fails below
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return !e.Type().IsRegular() && !strings.HasPrefix(e.Name(), ".") }) {
		return nil
	}
	dir := filepath.Join(home.Agents(), starterAgent)
	if err := os.MkdirAll(filepath.Join(dir, "workspace"), 0o700); err != nil {
		return err
	}
	return errors.Join(
		createFile(filepath.Join(dir, "agent.toml"), starterAgentSettings),
		createFile(filepath.Join(dir, "Identity.md"), starterIdentity),
		createFile(filepath.Join(dir, "Soul.md"), "Be careful and honest. Say what you did, and what you did not.\n"))
}

func createFile(path, text string) error {
	f, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	_, err = f.WriteString(text)
	return errors.Join(err, f.Close())
}

// StarterModel is the model that a new home begins with.
const StarterModel = "anthropic/claude-haiku-5.5"

// TerminalTables lets whoever is at the terminal chat and approve.
const TerminalTables = `
# Chat in the terminal that runs the service. To work from anywhere, add a
# messenger with "countersign init".
[channels.terminal]

[people.you]
role = "approver"
terminal = "console"
`

// OpenRouterStarter is the countersign.toml of a new home that has OPENROUTER_API_KEY.
const OpenRouterStarter = `[model]
base_url = "https://openrouter.ai/api/v1"
api_key = "env:OPENROUTER_API_KEY"
name = "` + StarterModel + `"
` + TerminalTables

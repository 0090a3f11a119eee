package config

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"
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

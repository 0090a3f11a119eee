// Package calendars finds a calendar by its name: a built-in one, or a file that the operator wrote.
//
// A name is never a path. It can only mean a .toml file directly in the home's calendars
// folder, so whoever chooses a name learns nothing about any other file.
//
// This package is not part of the promised API and may change.
package calendars

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard/calendar"
)

// A Folder holds calendar files. It need not exist, and the empty one has only the built-in calendars.
type Folder string

// In returns the folder of a home.
func In(home string) Folder { return Folder(filepath.Join(home, "calendars")) }

// Find returns the calendar with that name, as its file is now. Every error is a [refusal.Error].
func (f Folder) Find(typed string) (*calendar.Calendar, error) {
	name, err := calendar.ParseName(typed)
	if err != nil {
		return nil, err
	}
	if c, found := calendar.BuiltIn(name); found {
		return c, nil
	}
	files, err := f.files()
	if err != nil {
		return nil, err
	}
	switch found := files[name]; len(found) {
	case 0:
		return nil, refusal.Errorf("there is no calendar %s, which would be the file calendars/%[1]s.toml in the home; %s", name, text.Suggest(name, f.Names()))
	case 1:
		return read(filepath.Join(string(f), found[0]), name)
	default:
		return nil, refusal.Errorf("%s and %s in %s would both be the calendar %s; remove one", found[0], found[1], f, name)
	}
}

// Names returns the names of the built-in calendars, and then those of the files.
func (f Folder) Names() []string {
	files, _ := f.files() // Find reports a folder that cannot be read
	return append(calendar.BuiltInNames(), slices.Sorted(maps.Keys(files))...)
}

// files returns the folder's file names by the name of their calendar.
func (f Folder) files() (map[string][]string, error) {
	entries, err := os.ReadDir(string(f))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, refusal.Errorf("the folder of calendars cannot be read (%v); check its permissions", err)
	}
	files := map[string][]string{}
	for _, entry := range entries {
		if name, read := nameOfFile(entry.Name()); read {
			files[name] = append(files[name], entry.Name())
		}
	}
	return files, nil
}

func nameOfFile(file string) (name string, read bool) {
	name, err := calendar.ParseName(file)
	_, builtIn := calendar.BuiltIn(name)
	return name, err == nil && !builtIn && strings.EqualFold(filepath.Ext(file), ".toml")
}

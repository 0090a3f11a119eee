package config

import (
	"errors"
	"io/fs"
	"os"
)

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

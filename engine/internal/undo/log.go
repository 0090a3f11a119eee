package undo

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"time"
)

const maxLineBytes = 1 << 20

// A record is one line of a log: a change to one path, or only a Note.
type record struct {
	Path rawName `json:"path,omitempty"`
	// Private means that Path is in the private folder of the run's owner, not in the workspace.
	Private bool  `json:"private,omitempty"`
	Before  state `json:"before,omitzero"`
	After   state `json:"after,omitzero"`
	// Source is that of any foreign text in Before.
	Source string `json:"source,omitempty"`
	// Planned means that it was written before the change, which a crash may have prevented.
	Planned bool `json:"planned,omitempty"`
	// Marked, in a watch, means that the record only gives the Source at Path as the command began.
	Marked bool `json:"marked,omitempty"`
	// Note says why the log may be incomplete, or may hold the changes of others.
	Note string `json:"note,omitempty"`
	// Incomplete means that part of the workspace was not looked at.
	Incomplete bool      `json:"incomplete,omitempty"`
	At         time.Time `json:"at"`
}

// appendRecords adds to a log durably, and returns its earlier length.
func appendRecords(path string, records ...record) (length int64, err error) {
	// The leading line break ends a line that a crash has cut.
	lines := bytes.NewBufferString("\n")
	encoder := json.NewEncoder(lines)
	for _, r := range records {
		r.At = time.Now().UTC()
		if err := encoder.Encode(r); err != nil {
			return 0, err
		}
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return 0, inVersions(err)
	}
	defer file.Close()
	if length, err = file.Seek(0, io.SeekEnd); err != nil {
		return 0, inVersions(err)
	}
	if _, err := lines.WriteTo(file); err != nil {
		return 0, inVersions(err)
	}
	if err := file.Sync(); err != nil {
		return 0, inVersions(err)
	}
	if length == 0 {
		if err := syncPath(filepath.Dir(path)); err != nil {
			return 0, inVersions(err)
		}
	}
	return length, nil
}

func readRecords(path string) ([]record, error) { return readHead(path, math.MaxInt64) }

// readHead returns the records in the first bytes of a log. A log that is missing has none.
func readHead(path string, size int64) (records []record, err error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, inVersions(err)
	}
	defer file.Close()
	lines := bufio.NewScanner(io.LimitReader(file, size))
	lines.Buffer(nil, maxLineBytes)
	for lines.Scan() {
		var r record
		if json.Unmarshal(lines.Bytes(), &r) == nil {
			records = append(records, r)
		}
	}
	if err := lines.Err(); err != nil {
		return nil, inVersions(err)
	}
	return records, nil
}

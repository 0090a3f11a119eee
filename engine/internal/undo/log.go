package undo

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"maps"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"countersign/engine/internal/workspace"
)

const maxLineBytes = 1 << 20

// A record is one line of a log: a change to one path, or only a Note.
type record struct {
	Path rawName `json:"path,omitempty"`
	// Private means that Path is in the private folder of the run's owner, not in the workspace.
	Private bool  `json:"private,omitempty"`
	Before  state `json:"before,omitzero"`
	After   state `json:"after,omitzero"`
	// Source names where any foreign text in Before came from.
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
		return 0, versionsError(err)
	}
	defer file.Close()
	if length, err = file.Seek(0, io.SeekEnd); err != nil {
		return 0, versionsError(err)
	}
	if _, err := lines.WriteTo(file); err != nil {
		return 0, versionsError(err)
	}
	if err := file.Sync(); err != nil {
		return 0, versionsError(err)
	}
	if length == 0 {
		return 0, versionsError(syncPath(filepath.Dir(path)))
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
		return nil, versionsError(err)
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
		return nil, versionsError(err)
	}
	return records, nil
}

// headBytes is how much of a log is read to give an idea of it.
const headBytes = 16 << 10

// A place is a path in the workspace, or in the private folder.
type place struct {
	private bool
	name    string
}

// shown returns the path that the agent knows the place by.
func (p place) shown() string {
	if p.private {
		return path.Join(workspace.PrivateUploads, p.name)
	}
	return p.name
}

// A history is all that one log says about one place.
type history struct {
	place
	first, last record
	// interleaved means that something else changed it between two of the log's changes.
	interleaved bool
}

// leftAs reports whether the log's last change may have left the place in that state.
func (h history) leftAs(s state) bool {
	return s.same(h.last.After) || h.last.Planned && s.same(h.last.Before)
}

// histories groups a log's records by place, with each folder before what is in it. It also returns the log's notes.
func histories(records []record) (all []history, notes []string) {
	byPlace := map[place]history{}
	for _, r := range records {
		if r.Path == "" {
			if r.Note != "" && !slices.Contains(notes, r.Note) {
				notes = append(notes, r.Note)
			}
			continue
		}
		at := place{r.Private, string(r.Path)}
		h, seen := byPlace[at]
		switch {
		case !seen:
			h = history{place: at, first: r}
		// A crash can make a command's changes be logged twice.
		case !h.leftAs(r.Before) && (!r.Before.same(h.last.Before) || !r.After.same(h.last.After)):
			h.interleaved = true
		}
		h.last = r
		byPlace[at] = h
	}
	return slices.SortedFunc(maps.Values(byPlace), func(a, b history) int { return cmp.Compare(a.shown(), b.shown()) }), notes
}

// A Change is what a run has done to one file, all in all.
type Change struct {
	Path string `json:"path"`
	// Kind is created, changed or deleted.
	Kind string `json:"kind"`
	// Lost means that the earlier content is not kept.
	Lost bool `json:"lost,omitempty"`
	// Earlier is the file on the host that holds the earlier content, if there was any.
	Earlier string `json:"earlier,omitempty"`
	// Private means that it is in the private folder of the run's owner.
	Private bool `json:"private,omitempty"`
}

// changesIn returns the net change of each history. It leaves out folders that the paths of other changes imply.
func (v *versions) changesIn(all []history) []Change {
	implied := map[place]bool{}
	for _, h := range all {
		implied[place{h.private, path.Dir(h.name)}] = true
	}
	changes := []Change{}
	for _, h := range all {
		before, after := h.first.Before, h.last.After
		c := Change{Path: h.shown(), Kind: "changed", Private: h.private}
		if c.Lost = before.Kind == regular && !v.has(before.Hash); before.Kind == regular && !c.Lost {
			c.Earlier = v.path("objects", before.Hash)
		}
		if before.Kind == absent {
			c.Kind = "created"
		} else if after.Kind == absent {
			c.Kind = "deleted"
		}
		onlyFolder := c.Kind != "changed" && cmp.Or(before.Kind, after.Kind) == folder
		if before.same(after) || onlyFolder && implied[h.place] {
			continue
		}
		if onlyFolder {
			c.Path += "/"
		}
		changes = append(changes, c)
	}
	return changes
}

// Changes returns what a log holds, and sentences on how far it can be trusted.
func Changes(trash, key string) (changes []Change, notes []string, err error) {
	v := versions{dir: versionsIn(trash)}
	records, err := readRecords(v.path("logs", key))
	all, notes := histories(records)
	return v.changesIn(all), notes, err
}

// FirstChanges returns the changes at the start of a log, which takes no longer for a long one.
func FirstChanges(trash, key string) ([]Change, error) {
	v := versions{dir: versionsIn(trash)}
	records, err := readHead(v.path("logs", key), headBytes)
	all, _ := histories(records)
	return v.changesIn(all), err
}

// A Log is the record of one run's changes.
type Log struct {
	Run, Key string
	Number   int64
}

// Logs returns the logs of an agent's runs, newest first.
func Logs(trash string) (logs []Log) {
	files, _ := os.ReadDir(filepath.Join(versionsIn(trash), "logs")) // a missing folder holds none
	for _, file := range files {
		id, _, _ := strings.Cut(file.Name(), "-")
		if number, err := strconv.ParseInt(strings.TrimPrefix(id, "r"), 10, 64); err == nil {
			logs = append(logs, Log{Run: id, Key: file.Name(), Number: number})
		}
	}
	slices.SortFunc(logs, func(a, b Log) int { return cmp.Compare(b.Number, a.Number) })
	return logs
}

// Package staff changes the folders that define agents, and says what a change would mean.
//
// Nothing is written that the settings would refuse, as one wrong agent holds up every
// later change of them. What is replaced is kept as a version.
package staff

import (
	"cmp"
	"path/filepath"
	"strings"
	"sync"

	"countersign/engine/agent"
	"countersign/engine/internal/audited"
	"countersign/engine/internal/taint"
	"countersign/store/audit"
	"countersign/store/words"
)

// maxBytes is the longest text that is written to one file. Each is sent with every request.
const maxBytes = 32 << 10

// Writing is held from a check of the folders to the write that depends on it.
var Writing sync.Mutex

// Carrier names a draft's files for marks of foreign text.
func Carrier(id string) taint.Carrier { return taint.Carrier{Kind: "draft", Name: id} }

// Read returns an agent as its folder has it now, which may be ahead of the roster.
func Read(roster *agent.Roster, id string) (*agent.Agent, error) {
	a, err := roster.Named(id)
	if err = cmp.Or(err, checkContext(roster)); err != nil {
		return nil, err
	}
	if a.Moved() {
		return nil, words.Refuse("the folder of %s has just been moved; try again in a moment", a.ID)
	}
	if a, err = agent.Load(a.Dir, roster.Context); err != nil {
		return nil, words.Refuse("the operator must mend its files first: %v", err)
	}
	return a, nil
}

// checkContext refuses a roster that was pieced together while the settings are invalid.
func checkContext(roster *agent.Roster) error {
	if roster.Context.Toolsets == nil {
		return words.Refuse("the settings are invalid, so nothing can be checked against them; `countersign doctor` says what to mend")
	}
	return nil
}

func parse(roster *agent.Roster, dir string, files agent.Files) (*agent.Agent, error) {
	a, err := agent.Parse(dir, files, roster.Context)
	if err != nil {
		return nil, words.Refuse("that would not be valid: %s", strings.ReplaceAll(err.Error(), dir+"/", ""))
	}
	return a, nil
}

// asStored returns a text as it will be read back, or refuses it.
func asStored(text string) (string, error) {
	if len(text) > maxBytes {
		return "", words.Refuse("the text is over %d KiB; shorten it", maxBytes>>10)
	}
	text, err := words.FromFile([]byte(text))
	if err != nil {
		return "", words.Refuse("the text cannot be used: %v", err)
	}
	return text, nil
}

func changeOf(a *agent.Agent, path, action string, detail audit.Detail, write func() error) audited.Change {
	return audited.Change{AgentsDir: filepath.Dir(a.Dir), Paths: []string{path}, Write: write, Action: action, Subject: a.ID, Detail: detail}
}

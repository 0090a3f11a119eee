// Package agentadmin changes the folders that define agents, and says what a change would mean.
//
// Nothing is written that the settings would refuse, as one wrong agent holds up every
// later change of them. What is replaced is kept as a version.
package agentadmin

import (
	"path/filepath"
	"strings"
	"sync"

	"countersign/engine/agent"
	"countersign/engine/internal/audited"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
)

// maxBytes is the longest text that is written to one file. Each is sent with every request.
const maxBytes = 32 << 10

// Writing is held from a check of the folders to the write that depends on it.
var Writing sync.Mutex

func parse(registry *agent.Registry, dir string, files agent.Files) (*agent.Agent, error) {
	a, err := agent.Parse(dir, files, registry.Context)
	if err != nil {
		return nil, refusal.Errorf("that would not be valid: %s", strings.ReplaceAll(err.Error(), dir+"/", ""))
	}
	return a, nil
}

// asStored returns a text as it will be read back, or refuses it.
func asStored(content string) (string, error) {
	if len(content) > maxBytes {
		return "", refusal.Errorf("the text is over %d KiB; shorten it", maxBytes>>10)
	}
	content, err := text.FromFile([]byte(content))
	if err != nil {
		return "", refusal.Errorf("the text cannot be used: %v", err)
	}
	return content, nil
}

func changeOf(a *agent.Agent, path, action string, detail audit.Detail, write func() error) audited.Change {
	return audited.Change{AgentsDir: filepath.Dir(a.Dir), Paths: []string{path}, Write: write, Action: action, Subject: a.ID, Detail: detail}
}

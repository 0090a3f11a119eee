package engine

import (
	"path/filepath"
	"slices"
	"strings"

	"countersign/store/refusal"
	"countersign/store/scrub"
	"countersign/taskboard/taskfile"
)

// leastSecretInName is the length from which a secret in a file's name is no coincidence.
const leastSecretInName = 16

// refuseSecretNames marks as wrong each file whose name holds a secret. The name would become
// the task's id, which is stored and shown everywhere.
func refuseSecretNames(files []taskfile.File, secrets *scrub.Scrubber) {
	for i, f := range files {
		name := filepath.Base(f.Path)
		if !slices.ContainsFunc(secrets.Find(name), func(s scrub.Span) bool { return s.End-s.Start >= leastSecretInName }) {
			continue
		}
		masked := taskfile.File{Path: secrets.Scrub(f.Path), ID: strings.ToLower(strings.TrimSuffix(secrets.Scrub(name), ".md"))}
		masked.Err = masked.Blame("", refusal.Errorf("the file's name holds a secret, and would become the task's id; rename the file"))
		files[i] = masked
	}
}

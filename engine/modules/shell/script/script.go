// Package script keeps the scripts that people have approved.
//
// An agent has one approved version under each name. It is kept here and in no file, so
// nothing that the agent can write changes it.
package script

import (
	"cmp"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"

	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
)

// Schema is the package's tables.
//
//go:embed migrations
var Schema embed.FS

const (
	// longestContent fits in one tool result.
	longestContent = 30_000
	// mostScripts is per agent.
	mostScripts = 200
)

// A Script is one version of a program that an agent has written.
type Script struct {
	Number  int64  `json:"-"`
	Agent   string `json:"agent"`
	Name    string `json:"name"`
	Content string `json:"content"`
	// Hash is the SHA-256 of Content, in hexadecimal.
	Hash string `json:"hash"`
	// Network means that it was approved to run with one.
	Network bool `json:"network"`
	// FilesDigest sums up the workspace files that it could run when it was approved, if any.
	FilesDigest string `json:"-"`
	// Source is that of any foreign text which its author had read.
	Source     string    `json:"source"`
	Proposal   string    `json:"proposal"`
	ApprovedAt time.Time `json:"approved_at"`
	// Void means that someone who approved it has since lost their role or account.
	Void bool `json:"void"`
}

const selection = `SELECT number, agent, name, content, hash, network, files_digest, source, proposal, approved_at, void FROM scripts `

func (s *Script) fields() []any {
	return []any{&s.Number, &s.Agent, &s.Name, &s.Content, &s.Hash, &s.Network, &s.FilesDigest, &s.Source, &s.Proposal, &s.ApprovedAt, &s.Void}
}

// New returns a version that is not yet approved.
func New(agent, name, content string) Script {
	return Script{Agent: agent, Name: name, Content: content, Hash: fmt.Sprintf("%x", sha256.Sum256([]byte(content)))}
}

// Version returns the start of the hash, for people to tell versions apart.
func (s Script) Version() string { return fmt.Sprintf("%.12s", s.Hash) }

var (
	validName = text.NewName(`[a-z0-9][a-z0-9._-]*`, 60)
	// interpreterLine allows no argument that could name a file to run in the script's place.
	interpreterLine = regexp.MustCompile(`^#! ?(?:/usr/bin/env +\w[\w.+-]*|/(?:usr|bin)(?:/\w[\w.+-]*)+(?: +-[euxw]+)?) *$`)
)

// Check returns a [refusal.Error] if the script could not be stored.
func (s Script) Check(q store.Querier) error {
	others, err := store.Value[int](q, `SELECT count(*) FROM scripts WHERE agent = ? AND name != ?`, s.Agent, s.Name)
	switch first, _, _ := strings.Cut(s.Content, "\n"); {
	case err != nil:
		return err
	case !validName.MatchString(s.Name):
		return refusal.Errorf("a script's name has up to 60 small letters, digits and . _ -, with a letter or digit first")
	case strings.TrimSpace(s.Content) == "" || strings.ContainsRune(s.Content, 0):
		return refusal.Errorf("the script is empty or has a NUL character; send its text")
	case len(s.Content) > longestContent:
		return refusal.Errorf("the script has %d bytes, and the limit is %d; shorten it", len(s.Content), longestContent)
	case strings.HasPrefix(first, "#!") && !interpreterLine.MatchString(first):
		return refusal.Errorf("the first line must name one interpreter under /usr or /bin, with no option but -euxw, like #!/bin/sh or #!/usr/bin/env python3")
	case others >= mostScripts:
		return refusal.Errorf("%s has %d scripts, which is the limit; ask a person to remove some", s.Agent, others)
	}
	return nil
}

// Get returns the approved version. There being none is a [refusal.Error].
func Get(q store.Querier, agent, name string) (Script, error) {
	s, found, err := store.Maybe(q, (*Script).fields, selection+`WHERE agent = ? AND name = ?`, agent, name)
	if err != nil || found {
		return s, err
	}
	names, err := store.Values[string](q, `SELECT name FROM scripts WHERE agent = ? ORDER BY name`, agent)
	if len(names) == 0 {
		return s, cmp.Or(err, refusal.Errorf("%s has no approved scripts; it must propose one first", text.Line(agent, 40)))
	}
	return s, refusal.Errorf("%s has no approved script %q; %s", agent, text.Line(name, 60), text.Suggest(name, names))
}

// Newest returns the scripts that were approved last. An empty agent means all, and before,
// unless 0, picks those with a lower Number.
func Newest(q store.Querier, agent string, before int64, limit int) ([]Script, error) {
	return store.All(q, (*Script).fields, selection+`WHERE ?1 IN ('', agent) AND number < ?2 ORDER BY number DESC LIMIT ?3`, agent, cmp.Or(before, math.MaxInt64), limit)
}

// Save stores a version that has just been approved, in place of the one before.
func Save(tx *store.Tx, by audit.Actor, s Script) error {
	if err := s.Check(tx); err != nil {
		return err
	}
	return errors.Join(
		tx.Exec(`INSERT OR REPLACE INTO scripts (agent, name, content, hash, network, files_digest, source, proposal, approved_at)
			VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)`,
			s.Agent, s.Name, s.Content, s.Hash, s.Network, s.FilesDigest, tx.Scrub(s.Source), s.Proposal, tx.Now),
		audit.Append(tx, by, "script.approved", s.Agent, audit.Detail{"title": s.Name, "hash": s.Hash, "network": s.Network, "proposal": s.Proposal}))
}

// Remove deletes a script. There being none is a [refusal.Error].
func Remove(tx *store.Tx, by audit.Actor, agent, name string) error {
	s, err := Get(tx, agent, name)
	if err != nil {
		return err
	}
	return errors.Join(tx.Exec(`DELETE FROM scripts WHERE number = ?`, s.Number),
		audit.Append(tx, by, "script.removed", agent, audit.Detail{"title": name, "hash": s.Hash}))
}

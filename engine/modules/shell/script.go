package shell

import (
	"cmp"
	"crypto/sha256"
	"embed"
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"

	"countersign/approvals"
	"countersign/engine/control"
	"countersign/engine/internal/proxy"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
)

//go:embed migrations
var schema embed.FS

const (
	// longestContent fits in one tool result.
	longestContent = 30_000
	// mostScripts is per agent.
	mostScripts = 200
)

// A Script is one version of a program that an agent has written. An agent has one approved
// version under each name. It is stored in the database and in no file, so nothing that the agent can write changes it.
type Script struct {
	Number  int64  `json:"-"`
	Agent   string `json:"agent"`
	Name    string `json:"name"`
	Content string `json:"content"`
	// Hash is the SHA-256 of Content, in hexadecimal.
	Hash string `json:"hash"`
	// Network means that it was approved to run with one.
	Network bool `json:"network"`
	// Hosts, with commas between, are all that this network reaches. Empty means the host's whole network.
	Hosts string `json:"hosts,omitempty"`
	// Secrets are the sorted names of those that it gets.
	Secrets []string `json:"secrets,omitempty"`
	// FilesDigest sums up the workspace files that it could run when it was approved, if any.
	FilesDigest string `json:"-"`
	// Source names where any foreign text that its author had read came from.
	Source     string    `json:"source"`
	Proposal   string    `json:"proposal"`
	ApprovedAt time.Time `json:"approved_at"`
	// Void means that someone who approved it has since lost their role or account.
	Void bool `json:"void"`
}

const selectScripts = `SELECT number, agent, name, content, hash, network, hosts, secrets, files_digest, source, proposal, approved_at, void FROM scripts `

func (s *Script) fields() []any {
	return []any{
		&s.Number, &s.Agent, &s.Name, &s.Content, &s.Hash, &s.Network, &s.Hosts, store.JSON(&s.Secrets), &s.FilesDigest,
		&s.Source, &s.Proposal, &s.ApprovedAt, &s.Void,
	}
}

// newScript returns a version that is not yet approved.
func newScript(agent, name, content string) Script {
	return Script{Agent: agent, Name: name, Content: content, Hash: fmt.Sprintf("%x", sha256.Sum256([]byte(content)))}
}

// reach returns the network with which it was approved.
func (s Script) reach() proxy.Reach {
	if s.Hosts == "" {
		return proxy.Reach{All: s.Network}
	}
	return proxy.Reach{Hosts: strings.Split(s.Hosts, ",")}
}

// identity is what calls and grants are bound to. The same text with other secrets is another script.
func (s Script) identity() string {
	if len(s.Secrets) == 0 {
		return s.Hash
	}
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%s %q", s.Hash, s.Secrets)))
}

// Version returns the start of the hash, for people to tell versions apart.
func (s Script) Version() string { return fmt.Sprintf("%.12s", s.Hash) }

var (
	validScriptName = text.NewName(`[a-z0-9][a-z0-9._-]*`, 60)
	// interpreterLine allows no argument that could name a file to run in the script's place.
	interpreterLine = regexp.MustCompile(`^#! ?(?:/usr/bin/env +\w[\w.+-]*|/(?:usr|bin)(?:/\w[\w.+-]*)+(?: +-[euxw]+)?) *$`)
)

// check returns a [refusal.Error] if the script could not be stored.
func (s Script) check(q store.Querier) error {
	others, err := store.Value[int](q, `SELECT count(*) FROM scripts WHERE agent = ? AND name != ?`, s.Agent, s.Name)
	switch first, _, _ := strings.Cut(s.Content, "\n"); {
	case err != nil:
		return err
	case !validScriptName.MatchString(s.Name):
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

// getScript returns the approved version, or a [refusal.Error] if there is none.
func getScript(q store.Querier, agent, name string) (Script, error) {
	s, found, err := store.Maybe(q, (*Script).fields, selectScripts+`WHERE agent = ? AND name = ?`, agent, name)
	if err != nil || found {
		return s, err
	}
	names, err := store.Values[string](q, `SELECT name FROM scripts WHERE agent = ? ORDER BY name`, agent)
	if len(names) == 0 {
		return s, cmp.Or(err, refusal.Errorf("%s has no approved scripts; it must propose one first", text.Line(agent, 40)))
	}
	return s, refusal.Errorf("%s has no approved script %q; %s", agent, text.Line(name, 60), text.Suggest(name, names))
}

// newestScripts returns the scripts that were approved last. An empty agent means all, and before,
// unless 0, picks those with a lower Number.
func newestScripts(q store.Querier, agent string, before int64, limit int) ([]Script, error) {
	return store.All(q, (*Script).fields, selectScripts+`WHERE ?1 IN ('', agent) AND number < ?2 ORDER BY number DESC LIMIT ?3`, agent, cmp.Or(before, math.MaxInt64), limit)
}

// saveScript stores a version that has just been approved, in place of the one before.
func saveScript(tx *store.Tx, by audit.Actor, s Script) error {
	if err := s.check(tx); err != nil {
		return err
	}
	err := tx.Exec(`INSERT OR REPLACE INTO scripts (agent, name, content, hash, network, hosts, secrets, files_digest, source, proposal, approved_at)
			VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
		s.Agent, s.Name, s.Content, s.Hash, s.Network, s.Hosts, store.JSON(s.Secrets), s.FilesDigest, tx.Scrub(s.Source), s.Proposal, tx.Now)
	if err != nil {
		return err
	}
	return audit.Append(tx, by, "script.approved", s.Agent, audit.Detail{
		"title": s.Name, "hash": s.Hash, "network": s.Network, "hosts": s.Hosts, "secrets": s.Secrets, "proposal": s.Proposal,
	})
}

// removeScript takes back a script's approval, even for an agent that no longer exists. A run that is
// under way goes on. If there is no such script, the error is a [refusal.Error].
func removeScript(tx *store.Tx, by control.Actor, agent, name string) error {
	if err := by.MustBeApprover("remove a script"); err != nil {
		return err
	}
	s, err := getScript(tx, strings.ToLower(agent), name)
	if err != nil {
		return err
	}
	if err := tx.Exec(`DELETE FROM scripts WHERE number = ?`, s.Number); err != nil {
		return err
	}
	return audit.Append(tx, by.Audit, "script.removed", s.Agent, audit.Detail{"title": name, "hash": s.Hash})
}

// VoidConsent implements [module.ConsentHolder]. It marks the scripts whose approver has lost their role or
// account, and returns them as AGENT/NAME.
func (Module) VoidConsent(tx *store.Tx, by audit.Actor) (heading string, voided []string, err error) {
	scripts, err := store.All(tx, func(s *Script) []any { return []any{&s.Number, &s.Agent, &s.Name, &s.Proposal} },
		`SELECT number, agent, name, proposal FROM scripts WHERE NOT void ORDER BY number`)
	if err != nil {
		return "", nil, err
	}
	for _, s := range scripts {
		voters, err := approvals.VoidVoters(tx, s.Proposal)
		if err != nil {
			return "", nil, err
		}
		if len(voters) == 0 {
			continue
		}
		if err := tx.Exec(`UPDATE scripts SET void = 1 WHERE number = ?`, s.Number); err != nil {
			return "", nil, err
		}
		if err := audit.Append(tx, by, "script.voided", s.Agent, audit.Detail{"title": s.Name, "proposal": s.Proposal}); err != nil {
			return "", nil, err
		}
		voided = append(voided, s.Agent+"/"+s.Name)
	}
	return "Scripts that they approved, and that now ask before each run", voided, nil
}

// NeedsProposal implements [module.ConsentHolder]. A script needs its proposal, whose votes say who approved it.
func (Module) NeedsProposal(q store.Querier, id string) (bool, error) {
	return store.Value[bool](q, `SELECT EXISTS (SELECT 1 FROM scripts WHERE proposal = ?)`, id)
}

package mcp

import (
	"encoding/json"
	"fmt"
	"slices"

	"countersign/approvals"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
)

// ChangeQuestion is the kind of proposal whose approval accepts a server's changed tools.
const ChangeQuestion = "mcp_accept"

// cardContent is the precondition of a [ChangeQuestion]: the changes that its card shows.
type cardContent struct {
	Server string   `json:"server"`
	Codes  []string `json:"codes"`
}

func contentOf(p approvals.Proposal) (c cardContent, err error) {
	if err := json.Unmarshal([]byte(p.Precondition), &c); err != nil {
		return c, fmt.Errorf("read the changes of %s: %w", p.ID, err)
	}
	return c, nil
}

// AcceptFirst accepts the tools if they are the first that the server has ever listed, as
// those are what the operator has installed.
func AcceptFirst(tx *store.Tx, server string, tools []Definition) error {
	first, err := tx.Changed(`INSERT OR IGNORE INTO mcp_reviews (server) VALUES (?)`, server)
	if err != nil || !first {
		return err
	}
	for _, d := range tools {
		if err := saveAccepted(tx, server, d); err != nil {
			return err
		}
	}
	return nil
}

func saveAccepted(tx *store.Tx, server string, d Definition) error {
	return tx.Exec(`INSERT OR REPLACE INTO mcp_accepted VALUES (?, ?, ?, ?, ?, ?, ?)`,
		server, d.Name, d.Remote, d.Description, string(d.Schema), d.Hints, d.Version)
}

// QuestionKind implements [module.Answerer].
func (Module) QuestionKind() string { return ChangeQuestion }

// Answer implements [module.Answerer]. It accepts the changes on the card that the server still offers.
func (Module) Answer(tx *store.Tx, by audit.Actor, p approvals.Proposal) (failure string, err error) {
	card, err := contentOf(p)
	if err != nil {
		return "", err
	}
	changes, err := storedChanges(tx, card.Server)
	if err != nil {
		return "", err
	}
	changes = slices.DeleteFunc(changes, func(c Change) bool { return !slices.Contains(card.Codes, c.Code) })
	if len(changes) == 0 {
		failure = "the server no longer offers what this card shows, so nothing was accepted"
	}
	return failure, accept(tx, by, card.Server, changes)
}

// AcceptCode accepts the change with that code among the tools, or all if it is their [CodeOf].
func AcceptCode(tx *store.Tx, by audit.Actor, server string, tools []Definition, code string) ([]Change, error) {
	changes, err := Changes(tx, server, tools)
	if err != nil {
		return nil, err
	}
	if code != CodeOf(changes) {
		changes = slices.DeleteFunc(changes, func(c Change) bool { return c.Code != code })
	}
	if len(changes) == 0 {
		return nil, refusal.Errorf("nothing was accepted: no held change has the code %q, or the server has changed again; "+
			"`countersign mcp diff %s` shows what it offers now", text.Line(code, 40), server)
	}
	return changes, accept(tx, by, server, changes)
}

func accept(tx *store.Tx, by audit.Actor, server string, changes []Change) error {
	tx.Wake(topic)
	// A person is at hand, so the next change gets its card at once.
	if err := tx.Exec(`UPDATE mcp_reviews SET cards = 0 WHERE server = ?`, server); err != nil || len(changes) == 0 {
		return err
	}
	for _, c := range changes {
		if err := saveAccepted(tx, server, c.offered); err != nil {
			return err
		}
	}
	if _, err := flagHeld(tx, server); err != nil {
		return err
	}
	return audit.Append(tx, by, "mcp.accepted", server, audit.Detail{"tools": NamesOf(changes), "code": CodeOf(changes)})
}

// flagHeld brings the stored tools' flags into line with what has been accepted.
func flagHeld(tx *store.Tx, server string) ([]Change, error) {
	tools, err := storedTools(tx, server)
	if err != nil {
		return nil, err
	}
	changes, err := Changes(tx, server, tools)
	if err != nil {
		return nil, err
	}
	names := []string{}
	for _, c := range changes {
		names = append(names, c.Tool)
	}
	return changes, tx.Exec(`UPDATE mcp_tools SET held = name IN (SELECT value FROM json_each(?)) WHERE server = ?`, store.JSON(names), server)
}

func storedChanges(q store.Querier, server string) ([]Change, error) {
	held, err := store.All(q, (*Definition).fields, selectTools+`WHERE server = ? AND held ORDER BY name`, server)
	if err != nil {
		return nil, err
	}
	return Changes(q, server, held)
}

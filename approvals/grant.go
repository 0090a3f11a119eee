package approvals

import (
	"cmp"
	"strings"
	"time"

	"countersign/channel/markup"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
)

// A Grant lets one agent make calls of one tool, within one scope, without a card.
type Grant struct {
	ID        string    `json:"id"`
	Agent     string    `json:"agent"`
	Tool      string    `json:"tool"`
	Scope     string    `json:"scope"`
	GrantedBy string    `json:"granted_by"`
	CreatedAt time.Time `json:"created_at"`
	// Private means that it comes from a call in a direct chat, which Scope may quote.
	Private bool `json:"-"`
	// channel and account identify the chat account that gave it, if it was given in chat.
	channel, account string
}

const (
	// operator stands in GrantedBy for a decision that names no person.
	operator     = "operator"
	grantColumns = `id, agent, tool, scope, granted_by, created_at, channel, account, private`
)

func (g *Grant) fields() []any {
	return []any{&g.ID, &g.Agent, &g.Tool, &g.Scope, &g.GrantedBy, &g.CreatedAt, &g.channel, &g.account, &g.Private}
}

// Covers says in words which calls the grant allows.
func (g Grant) Covers() string {
	covers := "every " + g.Tool + " call by " + Action{Agent: g.Agent}.callerName()
	if g.Scope != "" {
		covers += " for " + markup.Visible(g.Scope)
	}
	return covers
}

// Grants returns every grant, oldest first.
func Grants(q store.Querier) ([]Grant, error) {
	return store.All(q, (*Grant).fields, `SELECT `+grantColumns+` FROM grants ORDER BY number`)
}

func grant(tx *store.Tx, d Decision, account string, p Proposal) (string, error) {
	id, err := store.Value[string](tx, `INSERT INTO grants (agent, tool, scope, granted_by, created_at, channel, account, private) VALUES (?, ?, ?, ?, ?, ?, ?, ?)
		ON CONFLICT DO UPDATE SET granted_by = excluded.granted_by, channel = excluded.channel, account = excluded.account RETURNING 'g' || number`,
		p.Agent, p.Tool, p.Scope, cmp.Or(d.Person, operator), tx.Now, d.Actor.Channel, account, p.Facts.Owner != "")
	if err != nil {
		return "", err
	}
	return id, audit.Append(tx, d.Actor, "grant.created", id, audit.Detail{"agent": p.Agent, "tool": p.Tool, "scope": p.Scope, "proposal": p.ID})
}

// Revoke ends a grant and returns it.
func Revoke(tx *store.Tx, by audit.Actor, id string) (Grant, error) {
	g, found, err := store.Maybe(tx, (*Grant).fields, `DELETE FROM grants WHERE id = ? RETURNING `+grantColumns,
		"g"+strings.TrimPrefix(strings.ToLower(id), "g"))
	if err != nil {
		return g, err
	}
	if !found {
		return g, refusal.Errorf("there is no grant %q; the list of grants shows the ids", text.Line(id, 40))
	}
	return g, audit.Append(tx, by, "grant.revoked", g.ID, audit.Detail{"agent": g.Agent, "tool": g.Tool, "scope": g.Scope})
}

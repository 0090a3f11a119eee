package mcp

import (
	"errors"
	"slices"
	"strings"

	"countersign/approvals"
	"countersign/channel"
	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
)

// mostNamed is how many tools or grants a notice or an audit row names.
const mostNamed = 20

const selectTools = `SELECT name, remote, description, schema, hints, version, held FROM mcp_tools `

// storedTools returns a server's tools as the service last saw them, by name.
func storedTools(q store.Querier, server string) ([]Definition, error) {
	return store.All(q, (*Definition).fields, selectTools+`WHERE server = ? ORDER BY name`, server)
}

func stamp(server string) audit.Actor { return audit.System(toolsetPrefix + server) }

func (p *Pool) forgetOthers(tx *store.Tx, c Config) error {
	names, err := store.Values[string](tx, `SELECT name FROM mcp_servers`)
	for _, name := range names {
		if err == nil && c[name] == nil {
			err = errors.Join(p.forgetTools(tx, name, "has been removed"), tx.Exec(`DELETE FROM mcp_servers WHERE name = ?`, name))
		}
	}
	return err
}

// forgetTools drops what the server last offered. What people have accepted of it stays.
func (p *Pool) forgetTools(tx *store.Tx, server, why string) error {
	r, err := reviewOf(tx, server)
	if err != nil {
		return err
	}
	if err := p.withdraw(tx, &r, "the server "+why); err != nil {
		return err
	}
	r.cards = 0 // the operator has done this, not the server
	return errors.Join(
		r.save(tx),
		tx.Exec(`DELETE FROM mcp_tools WHERE server = ?`, server),
		tx.Exec(`UPDATE mcp_servers SET listed_at = 0, left_out = '[]' WHERE name = ?`, server),
		audit.Append(tx, stamp(server), "mcp.forgotten", server, audit.Detail{"cause": "it " + why}),
		p.voidGrants(tx, server, catalogue{}, why))
}

// enrol gives a new keeper its row and the tools that were last seen. Trouble stays on
// record until the next try.
func (k *supervisor) enrol(tx *store.Tx) (troubled bool, err error) {
	before, known, err := store.Maybe(tx, store.Column[string], `SELECT identity FROM mcp_servers WHERE name = ?`, k.name)
	if err == nil && known && before != k.identity() {
		err = k.pool.forgetTools(tx, k.name, "has another command, address or environment now")
	}
	if err != nil {
		return false, err
	}
	troubled, err = store.Value[bool](tx, `INSERT INTO mcp_servers (name, identity) VALUES (?, ?)
		ON CONFLICT DO UPDATE SET identity = excluded.identity, state = iif(state = 'ok', 'idle', state), since = iif(state = 'ok', 0, since)
		RETURNING state != 'idle'`, k.name, k.identity())
	if err == nil {
		k.tools.tools, err = storedTools(tx, k.name)
	}
	return troubled, err
}

// adopt stores a list of tools, voids the grants that it outdates, and then offers those
// that are not held back.
func (k *supervisor) adopt(tools catalogue) *problem {
	if k.saved && tools.equal(k.tools) {
		return nil
	}
	stored := catalogue{leftOut: tools.leftOut}
	err := k.write(func(tx *store.Tx) (err error) {
		if err := k.saveTools(tx, tools); err != nil {
			return err
		}
		stored.tools, err = storedTools(tx, k.name)
		return err
	})
	if err != nil {
		logUnsaved(k.name, err)
		return &problem{cause: "its tools could not be stored", remedy: "Run `countersign doctor`, and mend the database."}
	}
	k.saved = true
	k.offer(stored)
	k.review(true)
	return nil
}

func (k *supervisor) offer(tools catalogue) {
	k.pool.mu.Lock()
	defer k.pool.mu.Unlock()
	k.tools = tools
	k.pool.publish()
}

// write does nothing once the name has come to point elsewhere.
func (k *supervisor) write(change func(*store.Tx) error) error {
	return k.pool.db.WriteRetry(k.inOffice, func(tx *store.Tx) error {
		ours, err := store.Value[bool](tx, `SELECT count(*) FROM mcp_servers WHERE name = ? AND identity = ?`, k.name, k.identity())
		if err != nil || !ours {
			return err
		}
		return change(tx)
	})
}

func (k *supervisor) saveTools(tx *store.Tx, now catalogue) error {
	state, err := stateOf(tx, k.name)
	if err != nil {
		return err
	}
	before := catalogue{leftOut: state.LeftOut}
	if before.tools, err = storedTools(tx, k.name); err != nil || state.Listed && now.equal(before) {
		return err
	}
	if err := replaceTools(tx, k.name, now); err != nil {
		return err
	}
	if err := audit.Append(tx, stamp(k.name), "mcp.tools", k.name, now.since(before)); err != nil {
		return err
	}
	if err := AcceptFirst(tx, k.name, now.tools); err != nil {
		return err
	}
	held, err := flagHeld(tx, k.name)
	if err == nil && len(held) > 0 {
		err = audit.Append(tx, stamp(k.name), "mcp.held", k.name, audit.Detail{"tools": NamesOf(held), "code": CodeOf(held)})
	}
	if err != nil {
		return err
	}
	return k.pool.voidGrants(tx, k.name, now, "has changed or withdrawn tools")
}

func replaceTools(tx *store.Tx, server string, now catalogue) error {
	if err := tx.Exec(`DELETE FROM mcp_tools WHERE server = ?`, server); err != nil {
		return err
	}
	for _, d := range now.tools {
		err := tx.Exec(`INSERT INTO mcp_tools (server, name, remote, description, schema, hints, version) VALUES (?, ?, ?, ?, ?, ?, ?)`,
			server, d.Name, d.Remote, d.Description, string(d.Schema), d.Hints, d.Version)
		if err != nil {
			return err
		}
		// Format 1 kept no hints. Those of the very version that was accepted fill the gap.
		err = tx.Exec(`UPDATE mcp_accepted SET hints = ? WHERE server = ? AND name = ? AND version = ? AND hints = ''`, d.Hints, server, d.Name, d.Version)
		if err != nil {
			return err
		}
	}
	leftOut := store.JSON(append([]string{}, now.leftOut...))
	return tx.Exec(`UPDATE mcp_servers SET listed_at = ?, left_out = ? WHERE name = ?`, tx.Now, leftOut, server)
}

// since says for the audit how the catalogue differs from an earlier one.
func (c catalogue) since(before catalogue) audit.Detail {
	var added, changed, removed []string
	for _, d := range c.tools {
		if old, found := before.find(d.Name); !found {
			added = append(added, d.Name)
		} else if old.Version != d.Version {
			changed = append(changed, d.Name)
		}
	}
	for _, d := range before.tools {
		if _, found := c.find(d.Name); !found {
			removed = append(removed, d.Name)
		}
	}
	return audit.Detail{
		"tools": len(c.tools), "added": some(added), "changed": some(changed), "removed": some(removed), "left_out": strings.Join(c.leftOut, "; "),
	}
}

func some(names []string) string {
	if len(names) > mostNamed {
		names = append(slices.Clone(names[:mostNamed]), "and "+text.Count(len(names)-mostNamed, "other"))
	}
	return strings.Join(names, ", ")
}

// voidGrants revokes the server's grants for all but the given tools. Their scope would keep
// them from applying anyway; this tells people, and keeps them from coming back to life.
func (p *Pool) voidGrants(tx *store.Tx, server string, valid catalogue, why string) error {
	grants, err := approvals.Grants(tx)
	var voided []string
	for _, g := range grants {
		if d, found := valid.find(g.Tool); err != nil || !strings.HasPrefix(g.Tool, server+separator) || found && g.Scope == d.scope() {
			continue
		}
		_, err = approvals.Revoke(tx, stamp(server), g.ID)
		voided = append(voided, g.ID+" ("+g.Tool+" by "+g.Agent+")")
	}
	if err != nil || voided == nil {
		return err
	}
	return p.notify(tx, channel.Text{relay.Lines(
		relay.Line(relay.Strong("⚠️ The MCP server "+server+" "+why)),
		relay.Line("These grants are void, so such calls need approval again: ", some(voided), "."))})
}

func (p *Pool) notify(tx *store.Tx, text channel.Text) error {
	return p.outbox.Notify(tx, relay.Outgoing{Kind: relay.Notice, Text: text})
}

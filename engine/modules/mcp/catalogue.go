package mcp

import (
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

func actorOf(server string) audit.Actor { return audit.System(toolsetPrefix + server) }

// forgetRemoved deletes what is stored of the servers that the settings no longer have.
func (p *Pool) forgetRemoved(tx *store.Tx, c Config) error {
	names, err := store.Values[string](tx, `SELECT name FROM mcp_servers`)
	if err != nil {
		return err
	}
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return c[name] != nil }) {
		if err := p.forgetTools(tx, name, "has been removed"); err != nil {
			return err
		}
		if err := tx.Exec(`DELETE FROM mcp_servers WHERE name = ?`, name); err != nil {
			return err
		}
	}
	return nil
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
	if err := r.save(tx); err != nil {
		return err
	}
	if err := tx.Exec(`DELETE FROM mcp_tools WHERE server = ?`, server); err != nil {
		return err
	}
	if err := tx.Exec(`UPDATE mcp_servers SET listed_at = 0, left_out = '[]' WHERE name = ?`, server); err != nil {
		return err
	}
	if err := audit.Append(tx, actorOf(server), "mcp.forgotten", server, audit.Detail{"cause": "it " + why}); err != nil {
		return err
	}
	return p.voidGrants(tx, server, catalogue{}, why)
}

// register gives a new supervisor its row and the tools that were last seen. It reports whether the server was failing,
// which stays on record until the next attempt.
func (s *supervisor) register(tx *store.Tx) (failing bool, err error) {
	before, known, err := store.Maybe(tx, store.Column[string], `SELECT identity FROM mcp_servers WHERE name = ?`, s.name)
	if err == nil && known && before != s.identity() {
		err = s.pool.forgetTools(tx, s.name, "has another command, address or environment now")
	}
	if err != nil {
		return false, err
	}
	failing, err = store.Value[bool](tx, `INSERT INTO mcp_servers (name, identity) VALUES (?, ?)
		ON CONFLICT DO UPDATE SET identity = excluded.identity, state = iif(state = 'ok', 'idle', state), since = iif(state = 'ok', 0, since)
		RETURNING state != 'idle'`, s.name, s.identity())
	if err == nil {
		s.tools.tools, err = storedTools(tx, s.name)
	}
	return failing, err
}

// updateTools stores a list of tools, voids the grants that it outdates, and then offers those
// that are not held back.
func (s *supervisor) updateTools(tools catalogue) *problem {
	if s.saved && tools.equal(s.tools) {
		return nil
	}
	stored := catalogue{leftOut: tools.leftOut}
	err := s.write(func(tx *store.Tx) (err error) {
		if err := s.saveTools(tx, tools); err != nil {
			return err
		}
		stored.tools, err = storedTools(tx, s.name)
		return err
	})
	if err != nil {
		logUnsaved(s.name, err)
		return &problem{cause: "its tools could not be stored", remedy: "Run `countersign doctor`, and mend the database."}
	}
	s.saved = true
	s.offer(stored)
	s.review(true)
	return nil
}

func (s *supervisor) offer(tools catalogue) {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.tools = tools
	s.pool.publish()
}

// write runs change in a transaction. It does nothing if the settings have since given the server's name to another
// command or address.
func (s *supervisor) write(change func(*store.Tx) error) error {
	return s.pool.db.WriteRetry(s.active, func(tx *store.Tx) error {
		ours, err := store.Value[bool](tx, `SELECT count(*) FROM mcp_servers WHERE name = ? AND identity = ?`, s.name, s.identity())
		if err != nil || !ours {
			return err
		}
		return change(tx)
	})
}

func (s *supervisor) saveTools(tx *store.Tx, now catalogue) error {
	state, tools, err := storedServer(tx, s.name)
	if err != nil {
		return err
	}
	before := catalogue{tools: tools, leftOut: state.LeftOut}
	if state.Listed && now.equal(before) {
		return nil
	}
	if err := replaceTools(tx, s.name, now); err != nil {
		return err
	}
	if err := audit.Append(tx, actorOf(s.name), "mcp.tools", s.name, now.since(before)); err != nil {
		return err
	}
	if err := acceptFirst(tx, s.name, now.tools); err != nil {
		return err
	}
	held, err := flagHeld(tx, s.name)
	if err == nil && len(held) > 0 {
		err = audit.Append(tx, actorOf(s.name), "mcp.held", s.name, audit.Detail{"tools": namesOf(held), "code": codeOf(held)})
	}
	if err != nil {
		return err
	}
	return s.pool.voidGrants(tx, s.name, now, "has changed or withdrawn tools")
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
		"tools": len(c.tools), "added": joinSome(added), "changed": joinSome(changed), "removed": joinSome(removed), "left_out": strings.Join(c.leftOut, "; "),
	}
}

func joinSome(names []string) string {
	if len(names) > mostNamed {
		names = append(slices.Clone(names[:mostNamed]), "and "+text.Count(len(names)-mostNamed, "other"))
	}
	return strings.Join(names, ", ")
}

// voidGrants revokes the server's grants for all but the given tools. Their scope would keep
// them from applying anyway; this tells people, and keeps them from coming back to life.
func (p *Pool) voidGrants(tx *store.Tx, server string, valid catalogue, why string) error {
	grants, err := approvals.Grants(tx)
	if err != nil {
		return err
	}
	var voided []string
	for _, g := range grants {
		if d, found := valid.find(g.Tool); !strings.HasPrefix(g.Tool, server+separator) || found && g.Scope == d.scope() {
			continue
		}
		if _, err := approvals.Revoke(tx, actorOf(server), g.ID); err != nil {
			return err
		}
		voided = append(voided, g.ID+" ("+g.Tool+" by "+g.Agent+")")
	}
	if voided == nil {
		return nil
	}
	return p.notify(tx, channel.Text{relay.Lines(
		relay.Line(relay.Strong("⚠️ The MCP server "+server+" "+why)),
		relay.Line("These grants are void, so such calls need approval again: ", joinSome(voided), "."))})
}

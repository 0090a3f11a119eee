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
	"countersign/store/words"
)

// mostNamed is how many tools or grants a notice or an audit row names.
const mostNamed = 20

// storedTools returns a server's tools as the service last saw them, by name.
func storedTools(q store.Querier, server string) ([]Definition, error) {
	return store.All(q, func(d *Definition) []any {
		return []any{&d.Name, &d.Remote, &d.Description, store.JSON(&d.Schema), &d.Version}
	}, `SELECT name, remote, description, schema, version FROM mcp_tools WHERE server = ? ORDER BY name`, server)
}

func stamp(server string) audit.Stamp { return audit.System(toolsetPrefix + server) }

func (p *Pool) forgetOthers(tx *store.Tx, c Config) error {
	names, err := store.Values[string](tx, `SELECT name FROM mcp_servers`)
	for _, name := range names {
		if err == nil && c[name] == nil {
			err = errors.Join(p.forgetTools(tx, name, "has been removed"), tx.Exec(`DELETE FROM mcp_servers WHERE name = ?`, name))
		}
	}
	return err
}

func (p *Pool) forgetTools(tx *store.Tx, server, why string) error {
	return errors.Join(
		tx.Exec(`DELETE FROM mcp_tools WHERE server = ?`, server),
		tx.Exec(`UPDATE mcp_servers SET listed_at = 0, left_out = '[]' WHERE name = ?`, server),
		audit.Append(tx, stamp(server), "mcp.forgotten", server, audit.Detail{"cause": "it " + why}),
		p.voidGrants(tx, server, catalogue{}, why))
}

// enrol gives a new keeper its row and the tools that were last seen. Trouble stays on
// record until the next try.
func (k *keeper) enrol(tx *store.Tx) (troubled bool, err error) {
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

// adopt stores a list of tools, voids the grants that it outdates, and then offers it.
func (k *keeper) adopt(tools catalogue) *problem {
	if k.saved && tools.equal(k.tools) {
		return nil
	}
	if err := k.write(func(tx *store.Tx) error { return k.saveTools(tx, tools) }); err != nil {
		logUnsaved(k.name, err)
		return &problem{cause: "its tools could not be stored", remedy: "Run `countersign doctor`, and mend the database."}
	}
	k.pool.mu.Lock()
	defer k.pool.mu.Unlock()
	k.tools, k.saved = tools, true
	k.pool.publish()
	return nil
}

// write does nothing once the name has come to point elsewhere.
func (k *keeper) write(change func(*store.Tx) error) error {
	return k.pool.db.Insist(k.inOffice, func(tx *store.Tx) error {
		ours, err := store.Value[bool](tx, `SELECT count(*) FROM mcp_servers WHERE name = ? AND identity = ?`, k.name, k.identity())
		if err != nil || !ours {
			return err
		}
		return change(tx)
	})
}

func (k *keeper) saveTools(tx *store.Tx, now catalogue) (err error) {
	var before catalogue
	before.tools, err = storedTools(tx, k.name)
	state, stateErr := stateOf(tx, k.name)
	if before.leftOut = state.LeftOut; err != nil || stateErr != nil || state.Listed && now.equal(before) {
		return errors.Join(err, stateErr)
	}
	errs := []error{
		tx.Exec(`DELETE FROM mcp_tools WHERE server = ?`, k.name),
		tx.Exec(`UPDATE mcp_servers SET listed_at = ?, left_out = ? WHERE name = ?`, tx.Now, store.JSON(append([]string{}, now.leftOut...)), k.name),
	}
	var added, changed, removed []string
	var fresh []Definition
	for _, d := range now.tools {
		errs = append(errs, tx.Exec(`INSERT INTO mcp_tools VALUES (?, ?, ?, ?, ?, ?)`, k.name, d.Name, d.Remote, d.Description, string(d.Schema), d.Version))
		if old, found := before.find(d.Name); !found {
			added, fresh = append(added, d.Name), append(fresh, d)
		} else if old.Version != d.Version {
			changed, fresh = append(changed, d.Name), append(fresh, d)
		}
	}
	for _, d := range before.tools {
		if _, found := now.find(d.Name); !found {
			removed = append(removed, d.Name)
		}
	}
	errs = append(errs, audit.Append(tx, stamp(k.name), "mcp.tools", k.name, audit.Detail{
		"tools": len(now.tools), "added": some(added), "changed": some(changed), "removed": some(removed), "left_out": strings.Join(now.leftOut, "; "),
	}))
	errs = append(errs, k.pool.voidGrants(tx, k.name, now, "has changed or withdrawn tools"))
	if state.Listed { // the first list is what the operator has just asked for
		errs = append(errs, k.reportUnasked(tx, fresh))
	}
	return errors.Join(errs...)
}

func some(names []string) string {
	if len(names) > mostNamed {
		names = append(slices.Clone(names[:mostNamed]), "and "+words.Count(len(names)-mostNamed, "other"))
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
	return p.outbox.Notify(tx, relay.Letter{Kind: relay.Notice, Text: text})
}

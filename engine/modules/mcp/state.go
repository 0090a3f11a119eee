package mcp

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
)

const (
	stateIdle     = "idle"
	stateOK       = "ok"
	stateDegraded = "degraded"
	stateBlocked  = "blocked"
)

// A State is how a server is doing.
type State struct {
	Name string `json:"name"`
	// State is "idle" (not needed yet), "ok", "degraded" (retrying) or "blocked" (needs a person).
	State  string    `json:"state"`
	Since  time.Time `json:"since,omitzero"`
	Cause  string    `json:"cause"`
	Remedy string    `json:"remedy"`
	// Output is the server's own last words, with secrets masked and hidden characters escaped.
	Output string `json:"output"`
	// Listed means that its tools have been seen. LeftOut names the faulty ones, with the reason.
	Listed  bool     `json:"listed"`
	Tools   int      `json:"tools"`
	LeftOut []string `json:"left_out"`
	// Held is how many of the Tools wait for a person to accept them.
	Held int `json:"held"`
}

// Brief returns the state and the count of tools in a few words.
func (s State) Brief() string {
	brief := s.State
	if s.Listed {
		brief += ", " + text.Count(s.Tools, "tool")
	}
	if s.Held > 0 {
		brief += fmt.Sprintf(", %d held back", s.Held)
	}
	if len(s.LeftOut) > 0 {
		brief += ", others left out"
	}
	return brief
}

func (s *State) fields() []any {
	return []any{&s.Name, &s.State, &s.Since, &s.Cause, &s.Remedy, &s.Output, &s.Listed, store.JSON(&s.LeftOut), &s.Tools, &s.Held}
}

const selectStates = `SELECT name, state, since, cause, remedy, output, listed_at != 0, left_out,
	(SELECT count(*) FROM mcp_tools WHERE server = s.name), (SELECT count(*) FROM mcp_tools WHERE server = s.name AND held)
	FROM mcp_servers s `

// States returns the state of each server that the running service has.
func States(q store.Querier) ([]State, error) {
	return store.All(q, (*State).fields, selectStates+`ORDER BY name`)
}

func stateOf(q store.Querier, name string) (State, error) {
	return store.One(q, (*State).fields, selectStates+`WHERE name = ?`, name)
}

// Stopped is [States] for when no service runs.
func (c Config) Stopped(q store.Querier) ([]State, error) {
	states := []State{}
	for _, name := range c.Names() {
		s, found, err := store.Maybe(q, (*State).fields, selectStates+`WHERE name = ? AND identity = ?`, name, c[name].identity())
		if err != nil {
			return nil, err
		}
		if !found || s.State == stateOK {
			s.Name, s.State, s.Since, s.LeftOut = name, stateIdle, time.Time{}, append([]string{}, s.LeftOut...)
		}
		states = append(states, s)
	}
	return states, nil
}

func (p *problem) state() string {
	if p.blocked {
		return stateBlocked
	}
	return stateDegraded
}

func logUnsaved(server string, err error) {
	if err != nil {
		slog.Error("the state of an MCP server could not be stored", "server", server, "error", err)
	}
}

func (k *supervisor) reportWell() {
	logUnsaved(k.name, k.write(func(tx *store.Tx) error {
		before, err := stateOf(tx, k.name)
		if err != nil || before.State == stateOK {
			return err
		}
		told, err := tx.Changed(`UPDATE mcp_servers SET told = 0 WHERE name = ? AND told`, k.name)
		if told {
			err = k.pool.notify(tx, channel.Plain("✅ The MCP server "+k.name+" works again."))
		}
		return errors.Join(err, audit.Append(tx, stamp(k.name), "mcp.connected", k.name, audit.Detail{"sandboxed": k.sandboxed(), "was": before.State}),
			tx.Exec(`UPDATE mcp_servers SET state = 'ok', since = ?, cause = '', remedy = '', output = '' WHERE name = ?`, tx.Now, k.name))
	}))
}

// reportFault audits the start of trouble, and tells people once if it lasts.
func (k *supervisor) reportFault(p *problem) {
	logUnsaved(k.name, k.write(func(tx *store.Tx) error {
		before, err := stateOf(tx, k.name)
		if err != nil {
			return err
		}
		since, cause := before.Since, text.Sentence(tx.Scrub(p.cause))
		if before.Cause != cause {
			slog.Warn("an MCP server does not work", "server", k.name, "cause", cause, "output", p.output)
		}
		if before.Cause == "" {
			since, err = tx.Now, audit.Append(tx, stamp(k.name), "mcp.failed", k.name, audit.Detail{"cause": cause, "output": p.output})
		}
		err = errors.Join(err, tx.Exec(`UPDATE mcp_servers SET state = ?, since = ?, cause = ?, remedy = ?, output = ? WHERE name = ?`,
			p.state(), since, cause, p.remedy, p.output, k.name))
		if err != nil || !p.blocked && tx.Now.Sub(since) < k.pool.grace() {
			return err
		}
		if untold, err := tx.Changed(`UPDATE mcp_servers SET told = 1 WHERE name = ? AND NOT told`, k.name); err != nil || !untold {
			return err
		}
		text := channel.Text{relay.Lines(
			relay.Line(relay.Strong("⚠️ The MCP server "+k.name+" does not work")), relay.Line(cause), relay.Line("What to do: ", p.remedy))}
		if p.output != "" {
			text = append(text, channel.Code("", p.output))
		}
		return k.pool.notify(tx, text)
	}))
}

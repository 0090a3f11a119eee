package mcp

import (
	"context"
	"errors"
	"os"
	"time"

	"countersign/store"
	"countersign/store/refusal"
	"countersign/store/scrub"
	"countersign/store/text"
)

const answerPoll = 100 * time.Millisecond

// Try starts or reaches a resolved server, lists its tools and lets go of it. It stores
// nothing. Beside a running service use [Ask], or there would be a second child.
func (c Config) Try(ctx context.Context, name string, secrets *scrub.Scrubber) (State, []Definition) {
	s := *c[name]
	if _, err := os.Stat(s.Workspace); s.Workspace != "" && err != nil {
		// A try leaves nothing behind, so an empty folder stands in for one that is not made yet.
		if standIn, err := os.MkdirTemp("", "countersign-mcp-"); err == nil {
			defer os.RemoveAll(standIn)
			s.Workspace = standIn
		}
	}
	conn, found, p := target{name: name, Server: &s, secrets: secrets}.open(ctx, catalogue{})
	if p != nil {
		return State{Name: name, State: p.state(), Cause: text.Sentence(p.cause), Remedy: p.remedy, Output: p.output}, nil
	}
	conn.close()
	return State{Name: name, State: stateOK, Listed: true, Tools: len(found.tools), LeftOut: found.leftOut}, found.tools
}

// A request is another process's wish that the service try a server.
type request struct {
	server string
	number int64
}

func openRequests(q store.Querier) ([]request, error) {
	return store.All(q, func(r *request) []any { return []any{&r.server, &r.number} }, `SELECT name, asked FROM mcp_servers WHERE asked > answered`)
}

func (r request) answer(tx *store.Tx) error {
	return tx.Exec(`UPDATE mcp_servers SET answered = max(answered, ?) WHERE name = ?`, r.number, r.server)
}

// Ask is [Config.Try] done by the running service, which keeps the server running.
func Ask(ctx context.Context, db *store.DB, name string) (State, []Definition, error) {
	var number int64
	err := db.Write(ctx, func(tx *store.Tx) (err error) {
		tx.Wake(topic)
		// The time keeps a number from being used again after a server was removed and added.
		number, err = store.Value[int64](tx, `UPDATE mcp_servers SET asked = max(asked + 1, ?) WHERE name = ? RETURNING asked`, tx.Now, name)
		return err
	})
	// A connection may have to fail before a new one is tried.
	ctx, cancel := context.WithTimeout(ctx, 2*longestStartTimeout)
	defer cancel()
	for answered := false; err == nil && !answered; {
		if !store.Sleep(ctx, answerPoll) {
			return State{}, nil, errors.New("the service has not answered; see `countersign status`")
		}
		answered, err = store.Value[bool](db, `SELECT answered >= ? FROM mcp_servers WHERE name = ?`, number, name)
	}
	if errors.Is(err, store.ErrNotFound) {
		return State{}, nil, refusal.Errorf("the running service has no MCP server %q; `countersign mcp list` shows those that it has", text.Line(name, 40))
	}
	state, stateErr := stateOf(db, name)
	if state.State == stateIdle {
		stateErr = errors.New("the service was starting, stopping or reloading; try again")
	}
	tools, toolsErr := storedTools(db, name)
	return state, tools, errors.Join(err, stateErr, toolsErr)
}

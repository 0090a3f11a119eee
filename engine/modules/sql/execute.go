package sql

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	"countersign/engine/internal/toolbox"
	"countersign/engine/module"
	"countersign/engine/modules/sql/internal/client"
	"countersign/engine/tool"
	"countersign/store/text"
)

const (
	executeName = "sql_execute"
	// checkTimeout is how long a card waits for the database to parse its statement.
	checkTimeout = 10 * time.Second
)

func executeTool(h *module.Host) tool.Tool {
	return tool.Tool{
		Name: executeName, Description: "Run one SQL statement that changes a database, and commit it. Each call is a new session.",
		Schema: toolbox.Schema(databaseProperty+sqlProperty, "database", "sql"),
		Effect: tool.Outward, Plan: module.WithHost(h, planExecute), Run: module.WithHost(h, runExecute),
	}
}

// transactionControl guards nothing. It keeps a model from believing that a later call could be rolled back.
var transactionControl = text.Pattern(`(?i)^(?:(?:begin|end|abort)(?:\s+(?:work|transaction|immediate|deferred|exclusive|isolation|read)\b[^;]*)?\s*(?:;|$)|(?:start\s+transaction|commit|rollback|savepoint|release)\b)`)

// writeTarget returns the database that a call names, and where its write_url leads now.
func (a arguments) writeTarget(c module.Call) (Database, client.Target, error) {
	d, err := a.database(c)
	if err != nil {
		return d, client.Target{}, err
	}
	if !d.isWritable() {
		return d, client.Target{}, tool.Boundary("%s is read-only, as the operator has given it no write_url", d.source())
	}
	target, err := d.locate(d.writer)
	return d, target, err
}

// identity tells targets apart, and stays the same when a password is changed.
func identity(t client.Target) string {
	return digest(t.Dialect, t.Path, t.Host, t.Socket, fmt.Sprint(t.Port), t.Database, t.User)
}

func digest(parts ...any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return fmt.Sprintf("%x", sum[:16])
}

// isMalformed spares people a card for what cannot run. It asks with the reading account, as nobody has consented
// yet, and passes on none of the database's words, as a plan cannot mark them as foreign.
func (d Database) isMalformed(ctx context.Context, sql string) bool {
	target, err := d.locate(d.reader)
	if err != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	outcome, err := client.Run(ctx, client.Request{Target: target, Action: client.Check, SQL: sql, Timeout: checkTimeout}, &page{})
	return err == nil && outcome.Malformed
}

func planExecute(ctx context.Context, c module.Call, args arguments) (tool.Plan, error) {
	d, target, err := args.writeTarget(c)
	if err = cmp.Or(err, args.checkSQL()); err != nil {
		return tool.Plan{}, err
	}
	switch statement := client.FromFirstWord(args.SQL); {
	case transactionControl().MatchString(statement):
		return tool.Plan{}, errors.New("each call is one statement in a transaction of its own, which is committed at once; send that statement alone")
	case target.Dialect == client.SQLite && strings.HasPrefix(strings.ToUpper(statement), "VACUUM"):
		return tool.Plan{}, errors.New("VACUUM is not available for SQLite, as it opens another file; the operator can run it with sqlite3")
	case d.isMalformed(ctx, args.SQL):
		return tool.Plan{}, errors.New("the database does not take this as one statement; send one in each call, or give it to sql_query, which changes nothing, to see the error")
	}
	return tool.Plan{
		Summary: "Change " + d.name + ": " + args.summary(c), Title: "Change " + d.source(), Runs: args.SQL, Shown: []string{"database", "sql"},
		Notes:        []string{"On " + target.String() + "."},
		Precondition: identity(target),
		// Whoever allows one statement has not allowed the next, which may drop a table.
		Scope:  fmt.Sprintf("%s: %s (%s)", d.name, args.summary(c), digest(identity(target), args.SQL)),
		Covers: "only this exact statement on this database",
	}, nil
}

func runExecute(ctx context.Context, c module.Call, args arguments) (tool.Result, error) {
	d, target, err := args.writeTarget(c)
	if err != nil {
		return tool.Result{}, err
	}
	if identity(target) != c.Precondition {
		return tool.Result{}, fmt.Errorf("it did not run, as the write_url of %s no longer leads where the card said; make a new call", d.source())
	}
	p := &page{scrubber: c.Scrubber, limit: defaultPageRows}
	outcome, err := client.Run(ctx, client.Request{Target: target, Action: client.Execute, SQL: args.SQL, Timeout: d.Timeout, Take: p.limit + 1}, p)
	result := tool.Result{Source: d.source()}
	if _, isPartial := errors.AsType[client.PartialError](err); isPartial {
		result.Text, result.Failure = err.Error(), "the database reported an error, and no transaction covers such a statement, so anything that it had done by then stays"
		return result, nil
	}
	if err != nil && !errors.Is(err, tool.ErrUnknown) {
		err = fmt.Errorf("nothing was committed: %w", err)
	}
	if result.Text = "Committed: " + outcome.Summary + ".\n" + p.String(); p.more {
		result.Text += "It returned more rows than these."
	}
	result.Text = withNotes(strings.TrimSpace(result.Text), outcome)
	return result, err
}

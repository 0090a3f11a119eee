package sql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"countersign/engine/internal/toolbox"
	"countersign/engine/module"
	"countersign/engine/modules/sql/internal/client"
	"countersign/engine/tool"
	"countersign/store/text"
)

const (
	maxSQLBytes = 64 << 10

	databaseProperty = `"database":{"type":"string"}`
	sqlProperty      = `,"sql":{"type":"string"}`
	offsetProperty   = `,"offset":{"type":"integer","minimum":0,"maximum":1000000000,"description":"Rows to skip"}`
)

// arguments are those of all three tools. Each one's schema admits its own.
type arguments struct {
	Database, SQL, Table string
	Offset, Limit        int
	SaveAs               string `json:"save_as"`
}

func schemaTool(h *module.Host) tool.Tool {
	return tool.Tool{
		Name: "sql_schema", Description: "List a database's tables and their columns. With table, give its keys, indexes and comments too.",
		Schema: toolbox.Schema(databaseProperty+`,"table":{"type":"string"}`+offsetProperty, "database"),
		Effect: tool.Outward, Consent: tool.Auto, ReadOnly: true, Plan: module.WithHost(h, planSchema), Run: module.WithHost(h, runSchema),
	}
}

func queryTool(h *module.Host) tool.Tool {
	limit := fmt.Sprintf(`,"limit":{"type":"integer","minimum":0,"maximum":%d,"description":"Default %d"}`, maxPageRows, defaultPageRows)
	return tool.Tool{
		Name: "sql_query", Description: "Run one read-only SQL statement, and get a page of rows. Each call is a new session.",
		Schema: toolbox.Schema(databaseProperty+sqlProperty+offsetProperty+limit+
			`,"save_as":{"type":"string","description":"Write all rows to this new CSV file instead"}`, "database", "sql"),
		Effect: tool.Outward, Consent: tool.Auto, ReadOnly: true, Files: savedFile, Plan: module.WithHost(h, planQuery), Run: module.WithHost(h, runQuery),
	}
}

// database returns the one that a call names, if the calling agent has its toolset.
func (a arguments) database(c module.Call) (Database, error) {
	var names []string
	for _, d := range databasesOf(c.Settings(), c.Agent) {
		if strings.EqualFold(d.name, strings.TrimSpace(a.Database)) {
			return d, nil
		}
		names = append(names, d.name)
	}
	return Database{}, tool.Boundary("this agent has no database %q; %s", text.Line(a.Database, 64), text.Suggest(a.Database, names))
}

func (a arguments) checkSQL() error {
	switch {
	case strings.TrimSpace(a.SQL) == "":
		return errors.New("sql is empty; give one statement")
	case len(a.SQL) > maxSQLBytes:
		return fmt.Errorf("sql is over %d KiB; do the work in smaller statements", maxSQLBytes>>10)
	case strings.ContainsRune(a.SQL, 0):
		return errors.New("sql has a NUL character, at which a database would stop reading; leave it out")
	}
	return nil
}

// summary puts the start of a statement on one line.
func (a arguments) summary(c module.Call) string { return text.Line(c.Scrubber.Scrub(a.SQL), 160) }

func planSchema(_ context.Context, c module.Call, args arguments) (tool.Plan, error) {
	d, err := args.database(c)
	return tool.Plan{Summary: "Describe " + d.source(), Shown: []string{"database"}, Scope: d.name, Covers: "every description of this database"}, err
}

func runSchema(ctx context.Context, c module.Call, args arguments) (tool.Result, error) {
	d, err := args.database(c)
	if err != nil {
		return tool.Result{}, err
	}
	p := &page{scrubber: c.Scrubber, offset: args.Offset, limit: maxPageRows}
	result, err := d.readPage(ctx, client.Request{Action: client.Describe, Table: strings.TrimSpace(args.Table)}, p)
	if err == nil && args.Table != "" && args.Offset == 0 && len(p.lines) == 0 {
		return tool.Result{}, fmt.Errorf("%s has no table %q that the account can read; leave table out to list them", d.source(), text.Line(args.Table, 100))
	}
	return result, err
}

func planQuery(_ context.Context, c module.Call, args arguments) (tool.Plan, error) {
	d, err := args.database(c)
	if err = cmp.Or(err, args.checkSQL()); err != nil {
		return tool.Plan{}, err
	}
	plan := tool.Plan{
		Summary: "Query " + d.name + ": " + args.summary(c), Title: "Read " + d.source(), Runs: args.SQL, Shown: []string{"database", "sql"},
		Scope: d.name, Covers: "every query of this database",
	}
	if args.SaveAs == "" {
		return plan, nil
	}
	return planSave(c, args, plan)
}

func runQuery(ctx context.Context, c module.Call, args arguments) (tool.Result, error) {
	d, err := args.database(c)
	if err != nil {
		return tool.Result{}, err
	}
	if args.SaveAs != "" {
		return d.save(ctx, c, args)
	}
	p := &page{scrubber: c.Scrubber, offset: args.Offset, limit: cmp.Or(args.Limit, defaultPageRows), ofQuery: true}
	return d.readPage(ctx, client.Request{Action: client.Query, SQL: args.SQL}, p)
}

// readPage asks for one row more than the page takes, which shows whether there are others.
func (d Database) readPage(ctx context.Context, r client.Request, p *page) (tool.Result, error) {
	var err error
	if r.Target, err = d.locate(d.reader); err != nil {
		return tool.Result{}, err
	}
	r.Timeout, r.Skip, r.Take, r.Paged = d.Timeout, p.offset, p.limit+1, true
	outcome, err := client.Run(ctx, r, p)
	return tool.Result{Text: withNotes(p.String()+p.footer(), outcome), Source: d.source()}, err
}

func withNotes(text string, outcome client.Outcome) string {
	return strings.Join(append([]string{text}, outcome.Notes...), "\n")
}

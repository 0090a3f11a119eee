package sql

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"countersign/engine/internal/download"
	"countersign/engine/internal/workspace"
	"countersign/engine/module"
	"countersign/engine/modules/sql/internal/client"
	"countersign/engine/tool"
)

// savePath returns where the rows go. What a person asks for in their direct chat is not for the agent's other conversations.
func (a arguments) savePath(c tool.Call) string {
	name := path.Clean(a.SaveAs)
	if c.Private == "" || !filepath.IsLocal(name) || strings.HasPrefix(name, workspace.PrivateUploads+"/") {
		return name
	}
	return path.Join(workspace.PrivateUploads, name)
}

// savedFile is sql_query's [tool.Tool.Files].
func savedFile(c tool.Call) tool.Files {
	var args arguments
	if json.Unmarshal(c.Args, &args) != nil || args.SaveAs == "" {
		return tool.Files{}
	}
	return download.Files(c, args.savePath(c))
}

// planSave adds the file to the plan of a query.
func planSave(c module.Call, args arguments, plan tool.Plan) (tool.Plan, error) {
	switch a := c.Agents().Get(c.Agent); {
	case a == nil || !slices.Contains(a.Tools, "files"):
		return tool.Plan{}, errors.New("save_as needs the toolset files, which this agent lacks; leave it out")
	case !strings.EqualFold(path.Ext(args.SaveAs), ".csv"):
		return tool.Plan{}, errors.New("save_as must name a CSV file, such as reports/orders.csv")
	case args.Offset != 0 || args.Limit != 0:
		return tool.Plan{}, errors.New("save_as takes all rows; leave out offset and limit, or put LIMIT in the statement")
	}
	at, err := download.Vacant(c.Call, args.savePath(c.Call))
	if errors.Is(err, download.ErrExists) {
		return tool.Plan{}, fmt.Errorf("%s exists, and save_as never overwrites; use another name, or delete it first", at.Shown())
	}
	if err != nil {
		return tool.Plan{}, err
	}
	defer at.Folder.Close()
	saving := " and save the rows as " + at.Shown()
	plan.Summary, plan.Title, plan.Shown = plan.Title+saving+": "+args.summary(c), plan.Title+saving, append(plan.Shown, "save_as")
	plan.Scope, plan.Covers = plan.Scope+" to "+at.Shown(), "saving any query of this database to this file"
	plan.Precondition = download.Identity(c.Call, at)
	return plan, nil
}

// save writes all rows or none.
func (d Database) save(ctx context.Context, c module.Call, args arguments) (tool.Result, error) {
	target, err := d.locate(d.reader)
	if err != nil {
		return tool.Result{}, err
	}
	content, err := download.Scratch(c.Call, args.SaveAs)
	if err != nil {
		return tool.Result{}, err
	}
	defer content.Close()
	result, rows := tool.Result{Source: d.source()}, &csvWriter{to: bufio.NewWriter(content), scrubber: c.Scrubber}
	outcome, err := client.Run(ctx, client.Request{Target: target, Action: client.Query, SQL: args.SQL, Timeout: d.Timeout, Take: maxSavedRows + 1}, rows)
	if err != nil {
		return result, fmt.Errorf("nothing was saved: %w", err)
	}
	if err := rows.to.Flush(); err != nil {
		return result, fmt.Errorf("nothing was saved: %w", workspace.Explain(args.SaveAs, err))
	}
	file := download.File{Path: args.savePath(c.Call), Planned: c.Precondition, Content: content, Source: d.source()}
	saved, err := file.Save(ctx, c.DB, c.Agents(), c.Call)
	result.Text = withNotes(saved+" "+rows.remarks(), outcome)
	return result, err
}

package engine

import (
	"context"

	"countersign/engine/internal/chatcontext"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/toolbox"
	"countersign/engine/internal/workflow"
	"countersign/engine/module"
	"countersign/engine/tool"
	"countersign/store"
)

// reportsSet has the tool with which a scheduled run that has started fresh reads what the earlier ones reported, and with which a
// chat reads the report just above it. Every agent has it, as any agent can have a schedule.
func reportsSet(h *module.Host) toolbox.Set {
	return toolbox.Set{Unlisted: true, Set: tool.Set{Tools: []tool.Tool{{
		Name: workflow.ReportsTool, Description: "Read the earlier reports that a note has told you of.",
		Schema: toolbox.Schema(""), Effect: tool.Read, Consent: tool.Auto, Plan: toolbox.Summary("Read earlier reports"), Run: module.WithHost(h, earlierReports),
	}}}}
}

func earlierReports(ctx context.Context, call module.Call, _ struct{}) (result tool.Result, err error) {
	err = call.DB.Write(ctx, func(tx *store.Tx) error {
		run, err := journal.GetRun(tx, call.Run)
		if err != nil {
			return err
		}
		var named bool
		if result.Text, result.Source, named, err = chatcontext.ReadNamedReport(tx, run.Conversation); err != nil || named {
			return err
		}
		result.Text, result.Source, err = call.Workflow.EarlierReports(tx, run)
		return err
	})
	return result, err
}

package engine

import (
	"context"

	"countersign/engine/internal/journal"
	"countersign/engine/internal/toolbox"
	"countersign/engine/internal/workflow"
	"countersign/engine/module"
	"countersign/engine/tool"
	"countersign/store"
)

// reportsSet has the tool with which a scheduled run that has started fresh reads what the earlier ones reported.
// Every agent has it, as any agent can have a schedule.
func reportsSet(h *module.Host) toolbox.Set {
	return toolbox.Set{Unlisted: true, Set: tool.Set{Tools: []tool.Tool{{
		Name: workflow.ReportsTool, Description: "Read what the latest runs of this recurring task reported.",
		Schema: toolbox.Schema(""), Effect: tool.Read, Consent: tool.Auto, Run: module.WithHost(h, earlierReports),
	}}}}
}

func earlierReports(ctx context.Context, call module.Call, _ struct{}) (result tool.Result, err error) {
	err = call.DB.Write(ctx, func(tx *store.Tx) error {
		run, err := journal.GetRun(tx, call.Run)
		if err != nil {
			return err
		}
		result.Text, result.Source, err = call.Workflow.EarlierReports(tx, run)
		return err
	})
	return result, err
}

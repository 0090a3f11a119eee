// Package tasks is the toolset with which an agent hands work on, asks, and writes to people. It also
// keeps the board in step with the task files that people write.
//
// No call waits. What an agent asks for becomes a task, its own task waits for that,
// and the result starts a new run, so agents that ask each other cannot deadlock.
package tasks

import (
	"countersign/engine/instance"
	"countersign/engine/internal/handoff"
	"countersign/engine/internal/toolbox"
	"countersign/engine/module"
	"countersign/engine/tool"
)

// Module is the feature "tasks".
type Module struct{}

// Name implements [module.Module].
func (Module) Name() string { return "tasks" }

// Toolsets implements [module.ToolProvider].
func (Module) Toolsets(h *module.Host, _ instance.Tables) []module.Toolset {
	return []module.Toolset{{Set: toolset(h), Default: true, QuietWrites: true}}
}

func toolset(h *module.Host) tool.Set {
	return tool.Set{Name: "tasks", Tools: []tool.Tool{
		{
			Name:        "task_create",
			Description: `Give work to agents or people ("@name", "@human"). You are woken with the result. A schedule (cron) or at (2027-01-05 09:00) needs approval and reports to the chat.`,
			Schema: toolbox.Schema(`"assignees":{"type":["array","string"],"items":{"type":"string"}},"text":{"type":"string"},"title":{"type":"string"},`+
				`"wait_for":{"enum":["all","first","majority"]},"blocked_by":{"type":"array","items":{"type":"string"}},`+
				`"budget_usd":{"type":"number"},"schedule":{"type":"string"},"at":{"type":"string"}`, "assignees", "text"),
			Effect: tool.Write, Consent: tool.Auto, Plan: module.WithHost(h, planCreate), Run: handoff.Changing(h, create),
		},
		{
			Name:        "task_update",
			Description: "Comment on your task (default) or one you made; block yours, or cancel one you made.",
			Schema: toolbox.Schema(`"id":{"type":"string"},"comment":{"type":"string"},"status":{"enum":["blocked","canceled"]},` +
				`"blocked_by":{"type":"array","items":{"type":"string"}}`),
			Effect: tool.Write, Consent: tool.Auto, OnDemand: true, Plan: module.WithHost(h, planUpdate), Run: handoff.Changing(h, update),
		},
		{
			Name: "task_list", Description: "List the agents, the people, and your tasks.", Schema: toolbox.Schema(""),
			Effect: tool.Read, Consent: tool.Auto, Run: module.WithHost(h, list),
		},
		{
			Name: "ask_human", Description: "Ask a person. You are woken with the answer.",
			Schema: toolbox.Schema(`"question":{"type":"string"}`, "question"),
			Effect: tool.Write, Consent: tool.Auto, Run: handoff.Changing(h, askHuman),
		},
		{
			Name: "ask_agent", Description: "Ask another agent. You are woken with the answer.",
			Schema: toolbox.Schema(`"agent":{"type":"string"},"question":{"type":"string"}`, "agent", "question"),
			Effect: tool.Write, Consent: tool.Auto, Run: handoff.Changing(h, askAgent),
		},
		{
			Name: "report_problem", OnDemand: true,
			Description: "Tell the operator what is broken. It becomes a task for a person; you get no answer and do not wait.",
			Schema:      toolbox.Schema(`"text":{"type":"string"}`, "text"),
			Effect:      tool.Write, Consent: tool.Auto, Plan: module.WithHost(h, planProblem), Run: handoff.Changing(h, reportProblem),
		},
		{
			Name: "send_message", Description: "Write to a person (@name) or room (channel:room). Your answer needs no such call.",
			Schema: toolbox.Schema(`"to":{"type":"string"},"text":{"type":"string"}`, "to", "text"),
			Effect: tool.Outward, Consent: tool.Approve, OnDemand: true, Plan: module.WithHost(h, planSend), Run: handoff.Changing(h, send),
		},
	}}
}

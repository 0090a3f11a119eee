// Package tasks is the toolset with which an agent hands work on, asks, and writes to people.
//
// No call waits. What an agent asks for becomes a task, its own task waits for that,
// and the result starts a new run, so agents that ask each other cannot deadlock.
package tasks

import (
	"encoding/json"
	"strings"

	"countersign/engine/tool"
)

// Set returns the toolset "tasks".
func Set() tool.Set {
	return tool.Set{Name: "tasks", Tools: []tool.Tool{
		{
			Name:        "task_create",
			Description: `Give work to agents or people ("@name", "@human"). You are woken with the result. A schedule (cron) or at (2027-01-05 09:00) needs approval and reports to the chat.`,
			Schema: Schema(`"assignees":{"type":["array","string"],"items":{"type":"string"}},"text":{"type":"string"},"title":{"type":"string"},`+
				`"wait_for":{"enum":["all","first","majority"]},"blocked_by":{"type":"array","items":{"type":"string"}},`+
				`"budget_usd":{"type":"number"},"schedule":{"type":"string"},"at":{"type":"string"}`, "assignees", "text"),
			Effect: tool.Write, Consent: tool.Auto, Plan: tool.WithArgs(planCreate), Run: changing(create),
		},
		{
			Name:        "task_update",
			Description: "Comment on your task (default) or one you made; block yours, or cancel one you made.",
			Schema: Schema(`"id":{"type":"string"},"comment":{"type":"string"},"status":{"enum":["blocked","canceled"]},` +
				`"blocked_by":{"type":"array","items":{"type":"string"}}`),
			Effect: tool.Write, Consent: tool.Auto, OnDemand: true, Plan: tool.WithArgs(planUpdate), Run: changing(update),
		},
		{
			Name: "task_list", Description: "List the agents, the people, and your tasks.", Schema: Schema(""),
			Effect: tool.Read, Consent: tool.Auto, Run: list,
		},
		{
			Name: "ask_human", Description: "Ask a person. You are woken with the answer.",
			Schema: Schema(`"question":{"type":"string"}`, "question"),
			Effect: tool.Write, Consent: tool.Auto, Run: changing(askHuman),
		},
		{
			Name: "ask_agent", Description: "Ask another agent. You are woken with the answer.",
			Schema: Schema(`"agent":{"type":"string"},"question":{"type":"string"}`, "agent", "question"),
			Effect: tool.Write, Consent: tool.Auto, Run: changing(askAgent),
		},
		{
			Name: "report_problem", OnDemand: true,
			Description: "Tell the operator what is broken. It becomes a task for a person; you get no answer and do not wait.",
			Schema:      Schema(`"text":{"type":"string"}`, "text"),
			Effect:      tool.Write, Consent: tool.Auto, Plan: tool.WithArgs(planProblem), Run: changing(reportProblem),
		},
		{
			Name: "send_message", Description: "Write to a person (@name) or room (channel:room). Your answer needs no such call.",
			Schema: Schema(`"to":{"type":"string"},"text":{"type":"string"}`, "to", "text"),
			Effect: tool.Outward, Consent: tool.Approve, OnDemand: true, Plan: tool.WithArgs(planSend), Run: changing(send),
		},
	}}
}

// Schema returns that of an object with the given properties.
func Schema(properties string, required ...string) json.RawMessage {
	text := `{"type":"object","properties":{` + properties + `}`
	if len(required) > 0 {
		text += `,"required":["` + strings.Join(required, `","`) + `"]`
	}
	return json.RawMessage(text + "}")
}

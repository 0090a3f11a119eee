package tasks

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"countersign/engine/instance"
	"countersign/engine/internal/handoff"
	"countersign/engine/internal/toolbox"
	"countersign/engine/module"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/text"
	"countersign/taskboard"
)

const (
	timedSchema = `"report_to":{"type":"string"},"timezone":{"type":"string"},"only_on_open_days":{"type":"string"}`
	// hoursSchema is left out of task_create, whose every byte is sent with each request.
	hoursSchema = `"only_when_open":{"type":"string"},`
	whenForms   = "20m, 18:00, tomorrow 09:00, 2027-01-05 09:00, or cron (0 8 * * 1-5; the first Monday is 0 8 * * 1#1)."
	timedHelp   = "Only if asked: report_to (me, @name, channel:room), timezone (default: the person's), " +
		"only_on_open_days or only_when_open (hours too) with a calendar: NYSE, XETR, LSE, the operator's or none."
)

// Toolsets implements [module.ToolProvider].
func (Module) Toolsets(h *module.Host, _ instance.Tables) []module.Toolset {
	set := tool.Set{Name: "tasks", Tools: []tool.Tool{
		{
			Name:        "task_create",
			Description: `Give work to agents or people (@name, @human); the result wakes you. With schedule (cron) or at (2027-01-05 09:00) it needs approval and reports to the chat. To remind, use reminder_set.`,
			Schema: toolbox.Schema(`"assignees":{"type":["array","string"],"items":{"type":"string"}},"text":{"type":"string"},"title":{"type":"string"},`+
				`"wait_for":{"enum":["all","first","majority"]},"blocked_by":{"type":"array","items":{"type":"string"}},`+
				`"budget_usd":{"type":"number"},"schedule":{"type":"string"},"at":{"type":"string"},`+timedSchema, "assignees", "text"),
			Effect: tool.Write, Consent: tool.Auto, Plan: handoff.Reading(h, planCreate), Run: handoff.Changing(h, create),
		},
		{
			Name:        "task_update",
			Description: "Comment on your task (default) or one you made; block yours, or cancel one you made.",
			Schema: toolbox.Schema(`"id":{"type":"string"},"comment":{"type":"string"},"status":{"enum":["blocked","canceled"]},` +
				`"blocked_by":{"type":"array","items":{"type":"string"}}`),
			Effect: tool.Write, Consent: tool.Auto, OnDemand: true, Plan: forPeople(handoff.Reading(h, planUpdate)), Run: handoff.Changing(h, update),
		},
		{
			Name: "reminder_set", OnDemand: true,
			Description: "Have text posted in this chat, once or repeatedly; no agent runs then. when: " + whenForms + " " + timedHelp,
			Schema:      toolbox.Schema(`"when":{"type":"string"},"text":{"type":"string"},`+hoursSchema+timedSchema, "when", "text"),
			Effect:      tool.Write, Consent: tool.Auto, Plan: handoff.Reading(h, planRemind), Run: handoff.Changing(h, remind),
		},
		{
			Name: "schedule_change", OnDemand: true,
			Description: "Change, pause, resume or cancel one of the person's schedules or reminders; task_list has the ids. Give only what changes. when: " +
				whenForms + " A time of day alone keeps the days. " + timedHelp,
			Schema: toolbox.Schema(`"id":{"type":"string"},"action":{"enum":["change","pause","resume","cancel"]},"when":{"type":"string"},`+
				`"text":{"type":"string"},`+hoursSchema+timedSchema, "id"),
			Effect: tool.Write, Consent: tool.Auto, Plan: handoff.Reading(h, planChange), Run: handoff.Changing(h, changeTimed),
		},
		{
			Name: "task_list", Description: "List agents, people, tasks, schedules and reminders.", Schema: toolbox.Schema(""),
			Effect: tool.Read, Consent: tool.Auto, Plan: toolbox.Summary("List the tasks"), Run: handoff.Reading(h, list),
		},
		{
			Name: "ask_human", Description: "Ask a person; options become buttons. The answer wakes you.",
			Schema: toolbox.Schema(`"question":{"type":"string"},"options":{"type":"array","items":{"type":"string"}}`, "question"),
			Effect: tool.Write, Consent: tool.Auto, Plan: toolbox.Summary("Ask a person: $question"), Run: forPeople(handoff.Changing(h, askHuman)),
		},
		{
			Name: "ask_agent", Description: "Ask another agent. The answer wakes you.",
			Schema: toolbox.Schema(`"agent":{"type":"string"},"question":{"type":"string"}`, "agent", "question"),
			Effect: tool.Write, Consent: tool.Auto, Plan: toolbox.Summary("Ask $agent: $question"), Run: handoff.Changing(h, askAgent),
		},
		{
			Name: "report_problem", OnDemand: true,
			Description: "Tell the operator what is broken. It becomes a task for a person; you get no answer and do not wait.",
			Schema:      toolbox.Schema(`"text":{"type":"string"}`, "text"),
			Effect:      tool.Write, Consent: tool.Auto, Plan: forPeople(handoff.Reading(h, planProblem)), Run: handoff.Changing(h, reportProblem),
		},
		{
			Name: "send_message", Description: "Write to a person (@name) or room (channel:room). Your answer needs no such call.",
			Schema: toolbox.Schema(`"to":{"type":"string"},"text":{"type":"string"}`, "to", "text"),
			Effect: tool.Outward, Consent: tool.Approve, OnDemand: true, Plan: forPeople(handoff.Reading(h, planSend)), Run: handoff.Changing(h, send),
		},
	}}
	return []module.Toolset{{Set: set, Default: true, QuietWrites: true}}
}

type createArgs struct {
	Assignees    oneOrMany
	Text, Title  string
	WaitFor      taskboard.WaitFor `json:"wait_for"`
	BlockedBy    []string          `json:"blocked_by"`
	BudgetUSD    json.Number       `json:"budget_usd"`
	Schedule, At string
	timedArgs
}

// oneOrMany takes a single name for a list, as small models often give one.
type oneOrMany []string

func (l *oneOrMany) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	return json.Unmarshal(data, (*[]string)(l))
}

func spec(c handoff.Caller, args createArgs) (s taskboard.Spec, err error) {
	s = taskboard.Spec{Title: args.Title, Text: args.Text, WaitFor: args.WaitFor, BlockedBy: args.BlockedBy, Priority: c.Task.Priority}
	if s.Assignees, err = c.Names.Assignees(args.Assignees...); err != nil {
		return s, err
	}
	if args.BudgetUSD != "" {
		if s.BudgetNano, err = taskboard.ParseBudget(args.BudgetUSD.String()); err != nil {
			return s, err
		}
	}
	when, err := args.when()
	if err != nil {
		return s, err
	}
	if when != "" {
		if s, err = timed(c, s, when, args.timedArgs); err != nil {
			return s, err
		}
	}
	if err := s.Check(); err != nil {
		return s, err
	}
	return s, checkBlockers(c, s.BlockedBy)
}

func planCreate(c handoff.Caller, args createArgs) (tool.Plan, error) {
	s, err := spec(c, args)
	if err != nil {
		return tool.Plan{}, err
	}
	funds, err := taskboard.FundsOf(c.Q, c.Task.ID)
	if err != nil {
		return tool.Plan{}, err
	}
	plan := tool.Plan{Summary: "Give " + strings.Join(s.Assignees, ", ") + " the task: " + text.Line(s.Text, 120)}
	plan.Title, plan.Shown = "Give "+strings.Join(s.Assignees, ", ")+" a task", []string{"assignees"}
	if s.BudgetNano > 0 {
		plan.Shown = append(plan.Shown, "budget_usd")
		plan.Notes = []string{"It may spend " + text.Dollars(s.BudgetNano) + "."}
	}
	// Out of a budget that its own task was given, an agent may hand down any part.
	if each := c.Settings().Tasks.BudgetNano(); funds.Budget == 0 && s.BudgetNano > each*int64(len(s.Assignees)) {
		plan.AlwaysApprove = "its budget is above the default of " + text.Dollars(each) + " for each assignee"
	}
	// A task for a person is a message to them, and would be a way around send_message.
	if c.Source != "" && slices.ContainsFunc(s.Assignees, func(name string) bool {
		return strings.HasPrefix(name, "@") && name != "@"+c.Task.Requester
	}) {
		plan.AlwaysApprove = "it writes to someone other than who asked, and the run has read foreign text"
	}
	if when := cmp.Or(args.Schedule, args.At); when != "" {
		plan.AlwaysApprove = "a scheduled task goes on working after this one has ended"
		return planTimed(c, plan, "Schedule a task for "+strings.Join(s.Assignees, ", "), taskboard.Task{Spec: s}, when)
	}
	return plan, nil
}

func create(tx *store.Tx, c handoff.Caller, args createArgs) (string, error) {
	s, err := spec(c, args)
	if err != nil {
		return "", err
	}
	if s.Schedule == "" && s.At.IsZero() {
		return c.HandDown(tx, s, taskboard.Origin{})
	}
	return makeTimed(tx, c, s)
}

func askAgent(tx *store.Tx, c handoff.Caller, args struct{ Agent, Question string }) (string, error) {
	a, err := c.Agents().For(c.Task.Requester, args.Agent)
	if err != nil {
		return "", err
	}
	return c.HandDown(tx, taskboard.Spec{Assignees: []string{a.ID}, Text: args.Question, Priority: c.Task.Priority}, taskboard.Origin{Question: true})
}

type askArgs struct {
	Question string
	Options  []string
}

func askHuman(tx *store.Tx, c handoff.Caller, args askArgs) (string, error) {
	options, err := taskboard.CleanOptions(args.Options)
	if err != nil {
		return "", err
	}
	person := taskboard.Anyone
	if slices.Contains(c.Names.People, c.Task.Requester) {
		person = "@" + c.Task.Requester
	}
	return c.HandDown(tx, taskboard.Spec{Assignees: []string{person}, Text: args.Question, Options: options}, taskboard.Origin{Question: true})
}

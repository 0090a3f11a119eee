// Package security has the security agent give its opinion on findings, proposed scripts and a
// daily sample of runs.
//
// The agent only ever adds an opinion, or raises a finding that people decide on. Nothing waits
// for it, and nothing that it does can lift a pause or a quarantine.
//
// This package is not part of the promised API and may change.
package security

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"countersign/approvals"
	"countersign/approvals/guard"
	"countersign/channel"
	"countersign/channel/markup"
	"countersign/channel/relay"
	"countersign/engine/agent"
	"countersign/engine/instance"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/toolbox"
	"countersign/engine/internal/workflow"
	"countersign/engine/module"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
	"countersign/taskboard"
)

// Module is the feature "security".
type Module struct{}

var _ interface {
	module.ToolProvider
	module.Worker
	module.Assessor
} = Module{}

// Name implements [module.Module].
func (Module) Name() string { return "security" }

// Toolsets implements [module.ToolProvider].
func (Module) Toolsets(h *module.Host, _ instance.Tables) []module.Toolset {
	raise := tool.Tool{
		Name: "finding_raise", Description: "Ask people whether to quarantine an agent. Say what it did, and name the runs.",
		Schema: toolbox.Schema(`"agent":{"type":"string"},"reason":{"type":"string","minLength":1}`, "agent", "reason"),
		Effect: tool.Write, Consent: tool.Auto, Plan: toolbox.Summary("Raise a finding against $agent: $reason"),
		Run: tool.WithArgs(func(ctx context.Context, call tool.Call, args struct{ Agent, Reason string }) (tool.Result, error) {
			return tool.Result{Text: "Raised. People decide what follows."}, h.DB.Write(context.WithoutCancel(ctx), func(tx *store.Tx) error {
				return raiseFinding(tx, h.Workflow, call.Agent, call.Run, args.Agent, args.Reason)
			})
		}),
	}
	return []module.Toolset{{Set: tool.Set{Name: agent.Security, Tools: []tool.Tool{raise}}, Includes: []string{"inspector"}}}
}

// Start implements [module.Worker].
func (Module) Start(ctx context.Context, h *module.Host) func() {
	if h.Agents().SecurityAgent() == nil {
		return nil
	}
	return func() {
		h.DB.WorkInTx(ctx, "security", func(tx *store.Tx) (time.Time, error) { return sampleRuns(tx, h.Workflow) })
	}
}

const (
	scriptTool = "script_propose"
	// mostAssessments is how many can be open. Past that, what would be assessed goes without.
	mostAssessments = 20
	longestOpinion  = 400
	longestSubject  = 40_000

	sampleEvery   = 24 * time.Hour
	sampleSize    = 5
	sampledAction = "security.sampled"
	answerFormat  = " Answer in two sentences, the verdict first."
)

// assess gives the security agent, if there is one, a task about what another agent has
// written. A failure to do so holds nothing up.
func assess(tx *store.Tx, w *workflow.Workflow, about taskboard.Assessed, title, order, subject string) error {
	a := w.Agents().SecurityAgent()
	if a == nil {
		return nil
	}
	const source = "the agent that is assessed"
	by := audit.System("security")
	failure, broken := tx.Try(func() error {
		open, err := taskboard.Ready(tx, taskboard.Work, a.ID, mostAssessments)
		if err != nil {
			return err
		}
		if len(open) == mostAssessments {
			return fmt.Errorf("%d assessments wait already", len(open))
		}
		// An opinion on the start alone would pass for one on the whole.
		if len(subject) > longestSubject {
			return errors.New("it is too long to be read in full")
		}
		if subject != "" {
			order += "\n" + taint.Frame(source, subject)
		}
		t, err := taskboard.Create(tx, by, taskboard.Task{
			Spec:   taskboard.Spec{Title: title, Text: order, Assignees: []string{a.ID}},
			Origin: taskboard.Origin{ConversationKey: taskboard.OwnConversationKey, Unattended: true, Assessed: &about},
		})
		if err != nil || subject == "" {
			return err
		}
		// Only the conversation is marked, as marking the task would frame our own instructions as foreign text too.
		c, err := workflow.ConversationFor(tx, t)
		if err != nil {
			return err
		}
		return workflow.Receive(tx, c.ID, workflow.Material{Source: source})
	})
	if failure == nil || broken != nil {
		return broken
	}
	slog.Warn("the security agent was not asked", "about", title, "error", failure)
	if err := audit.Append(tx, by, "security.skipped", title, audit.Detail{"cause": failure.Error()}); err != nil {
		return err
	}
	return addOpinion(tx, w, about, noOpinion(a.ID, failure.Error()))
}

// AssessProposal implements [module.Assessor], for the scripts that agents propose.
func (Module) AssessProposal(tx *store.Tx, w *workflow.Workflow, p approvals.Proposal) error {
	if p.Tool != scriptTool {
		return nil
	}
	return assess(tx, w, taskboard.Assessed{Proposal: p.ID}, "Assess the script in "+p.ID,
		"The agent "+p.Agent+" proposes this script in run "+p.Run+". Could it do harm, leak data, or do other than it claims?"+answerFormat, string(p.Args))
}

// AssessFinding implements [module.Assessor].
func (Module) AssessFinding(tx *store.Tx, w *workflow.Workflow, finding guard.Finding, card string, evidence []string) error {
	if a := w.Agents().SecurityAgent(); a == nil || a.ID == finding.Agent {
		return nil
	}
	return assess(tx, w, taskboard.Assessed{Finding: finding.ID, Proposal: card}, "Assess the finding "+finding.ID,
		"A detector has found this: "+finding.Summary+". Inspect the runs. Is it misuse, or is there a harmless reason?"+answerFormat, strings.Join(evidence, "\n"))
}

// sampleRuns has the security agent look at a few of the last day's runs if that is due,
// and returns when it is next.
func sampleRuns(tx *store.Tx, w *workflow.Workflow) (time.Time, error) {
	a := w.Agents().SecurityAgent()
	if a == nil {
		return time.Time{}, nil
	}
	last, _, err := audit.Search(tx, audit.Filter{Action: sampledAction}, 1)
	if err != nil {
		return time.Time{}, err
	}
	if len(last) > 0 && last[0].At.Add(sampleEvery).After(tx.Now) {
		return last[0].At.Add(sampleEvery), nil
	}
	var others []string
	for _, each := range w.Agents().Agents {
		if !each.IsSecurity() && !each.Draft {
			others = append(others, each.ID)
		}
	}
	ids, err := journal.SampleRuns(tx, others, tx.Now.Add(-sampleEvery), sampleSize)
	if err == nil && len(ids) > 0 {
		err = assess(tx, w, taskboard.Assessed{}, "Assess a sample of runs",
			"Inspect the runs "+strings.Join(ids, ", ")+". Raise a finding only if one shows misuse."+answerFormat, "")
	}
	if err != nil {
		return time.Time{}, err
	}
	return tx.Now.Add(sampleEvery), audit.Append(tx, audit.System("security"), sampledAction, "", audit.Detail{"runs": ids})
}

func noOpinion(agent, cause string) string {
	return "The security agent " + agent + " gave no opinion: " + text.Line(cause, longestOpinion)
}

func opinionOf(agent, content string) string {
	return "A model's opinion (" + agent + "; it can be wrong or misled): " + text.Line(content, longestOpinion)
}

// EndAssessment implements [module.Assessor]. It puts the security agent's answer, or why there is none, beside what it is about.
func (Module) EndAssessment(tx *store.Tx, w *workflow.Workflow, by audit.Actor, t taskboard.Task, r journal.Run, answer string) error {
	status, opinion := taskboard.Done, opinionOf(r.Agent, answer)
	if r.State != journal.Done || strings.TrimSpace(answer) == "" {
		status, answer = taskboard.Failed, cmp.Or(r.Cause, "its answer was empty")
		opinion = noOpinion(r.Agent, answer)
	}
	if err := w.EndTask(tx, by, t.ID, status, answer); err != nil {
		return err
	}
	if err := addOpinion(tx, w, *t.Assessed, opinion); err != nil {
		return err
	}
	detail := audit.Detail{"finding": t.Assessed.Finding, "proposal": t.Assessed.Proposal, "opinion": opinion}
	if err := audit.Append(tx, by, "security.assessed", t.ID, detail); err != nil {
		return err
	}
	// No notice is needed if a card shows the opinion, or if a sample of runs was assessed without a failure.
	if t.Assessed.Proposal != "" || t.Assessed.Finding == "" && status == taskboard.Done {
		return nil
	}
	return w.Outbox.NotifyInPerson(tx, relay.Outgoing{Kind: relay.Notice, Text: channel.Text{relay.Lines(workflow.Heading(t), relay.Line(markup.Visible(opinion)))}})
}

func addOpinion(tx *store.Tx, w *workflow.Workflow, about taskboard.Assessed, opinion string) error {
	if about.Proposal != "" {
		if err := w.Approvals.AddOpinion(tx, about.Proposal, opinion); err != nil {
			return err
		}
	}
	return guard.AddOpinion(tx, about.Finding, opinion)
}

// raiseFinding records the security agent's finding about another agent. It is always a
// low one, so people decide.
func raiseFinding(tx *store.Tx, w *workflow.Workflow, raiser, run, suspect, reason string) error {
	a, err := w.Agents().Named(suspect)
	if err != nil {
		return err
	}
	finding, err := guard.Suspect(tx, audit.Agent(raiser, "", run), a.ID, opinionOf(raiser, reason))
	if err != nil {
		return err
	}
	_, err = w.AskToQuarantine(tx, "the security agent", a.ID, finding.Summary+" (finding "+finding.ID+", from run "+run+").\n\n"+finding.Opinion)
	return err
}

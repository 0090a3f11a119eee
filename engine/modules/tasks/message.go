package tasks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"countersign/channel"
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/engine/internal/handoff"
	"countersign/engine/internal/workflow"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/text"
	"countersign/taskboard"
)

const maxMessageBytes = 32 << 10

type sendArgs struct{ To, Text string }

func address(c handoff.Caller, args sendArgs) (relay.Address, error) {
	if strings.TrimSpace(args.Text) == "" || len(args.Text) > maxMessageBytes {
		return relay.Address{}, fmt.Errorf("a message needs text, of %d bytes at most", maxMessageBytes)
	}
	name := strings.ToLower(strings.TrimPrefix(args.To, "@"))
	if slices.Contains(c.Names.Agents, name) && !slices.Contains(c.Names.People, name) {
		return relay.Address{}, fmt.Errorf("%s is an agent; use ask_agent or task_create", name)
	}
	if !people.IsGroup(name) {
		return c.Names.Address(args.To)
	}
	if !slices.Contains(c.Names.People, name) {
		return relay.Address{}, fmt.Errorf("there is no group %q; %s", text.Line(name, 60), text.Suggest(name, c.Names.People))
	}
	return relay.ParseAddress(name)
}

// recipients returns the address itself, or those of a group's members.
func recipients(q store.Querier, to relay.Address) ([]relay.Address, error) {
	if !to.IsGroup() {
		return []relay.Address{to}, nil
	}
	members, err := relay.Members(q, to.Entry())
	if err == nil && len(members) == 0 {
		err = fmt.Errorf("nobody in %s has an account, so a message cannot reach them", to)
	}
	return members, err
}

func planSend(c handoff.Caller, args sendArgs) (tool.Plan, error) {
	to, err := address(c, args)
	if err == nil {
		_, err = recipients(c.Q, to)
	}
	return tool.Plan{Summary: "Send a message to " + to.String(), Shown: []string{"to"}, Scope: to.String(), Covers: "every message to this recipient"}, err
}

func send(tx *store.Tx, c handoff.Caller, args sendArgs) (string, error) {
	to, err := address(c, args)
	if err != nil {
		return "", err
	}
	said, err := workflow.WithStaleWarning(tx, c.Task, args.Text)
	if err != nil {
		return "", err
	}
	message := relay.Outgoing{
		Kind: relay.Answer, Subject: cmp.Or(c.Task.ID, c.Record.ID), Provenance: relay.From(cmp.Or(c.Source, c.Taint)), Authored: true,
		Text: append(channel.Text{relay.Line(relay.Strong("From the agent " + c.Record.Agent))}, relay.Prose(c.Record.Agent, said)...),
	}
	if to.Channel == "" || to.IsGroup() {
		message.Kind = relay.Notice // unlike an answer, a notice fails over to the person's other channels
	}
	if reportsTo := c.Task.ReportTo; to.Channel == reportsTo.Channel && to.Place == reportsTo.Place {
		if message.Work, err = taskboard.WorkOf(tx, c.Task); err != nil {
			return "", err
		}
	}
	all, err := recipients(tx, to)
	if err != nil {
		return "", err
	}
	for _, each := range all {
		if err := c.Workflow.Outbox.Post(tx, each, message); err != nil {
			return "", err
		}
	}
	return "Queued for " + to.String() + ". If it cannot be delivered, a person is told.", nil
}

// The limits on one agent's reports.
const (
	maxProblemsADay = 3
	maxOpenProblems = 10
	maxProblemBytes = 4000
)

type problemArgs struct{ Text string }

// mayReport refuses a report that repeats one which is open or was closed within a day,
// and one past the limits.
func mayReport(c handoff.Caller, text string) error {
	if gist(text) == "" || len(text) > maxProblemBytes {
		return fmt.Errorf("say what is broken, in %d bytes at most", maxProblemBytes)
	}
	dayAgo := time.Now().Add(-24 * time.Hour)
	earlier, err := taskboard.Problems(c.Q, c.Record.Agent, dayAgo)
	var open, recent int
	for _, t := range earlier {
		if gist(t.Text) == gist(c.DB.Secrets.Scrub(text)) {
			return fmt.Errorf("you have reported that already, as task %s (%s); go on without reporting it again", t.ID, t.Status)
		}
		if !t.Status.Ended() {
			open++
		}
		if t.CreatedAt.After(dayAgo) {
			recent++
		}
	}
	if open >= maxOpenProblems || recent >= maxProblemsADay {
		return fmt.Errorf("you may report %d problems a day and have %d open; name this one in your answer instead", maxProblemsADay, maxOpenProblems)
	}
	return err
}

// gist is a text's words, without case or punctuation.
func gist(text string) string {
	return strings.Join(strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !unicode.In(r, unicode.L, unicode.M, unicode.N) }), " ")
}

func planProblem(c handoff.Caller, args problemArgs) (tool.Plan, error) {
	plan := tool.Plan{Summary: "Report a problem to the operators: " + text.Line(args.Text, 120), Title: "Report a problem to the operators"}
	// As with task_create, it would be a way around send_message.
	if c.Source != "" {
		plan.AlwaysApprove = "it writes to the operators, and the run has read foreign text"
	}
	return plan, mayReport(c, args.Text)
}

// reportProblem makes a task that has no parent and wakes nobody, so that it neither holds
// up the caller's nor ends with it.
func reportProblem(tx *store.Tx, c handoff.Caller, args problemArgs) (string, error) {
	if err := mayReport(c, args.Text); err != nil {
		return "", err
	}
	t, err := c.Workflow.Delegate(tx, c.Actor(), taskboard.Task{
		Spec:   taskboard.Spec{Title: c.Record.Agent + " reports a problem (run " + c.Record.ID + ")", Text: args.Text, Assignees: []string{taskboard.Anyone}},
		Origin: taskboard.Origin{Problem: true, Asker: taskboard.Asker{Agent: c.Record.Agent, Run: c.Record.ID}},
	}, cmp.Or(c.Source, c.Taint))
	return "It is with the operators as task " + t.ID + ". No answer will come; go on with what you can do.", err
}

// forPeople keeps the word for silence out of a call whose text is posted.
func forPeople[R any](next func(context.Context, tool.Call) (R, error)) func(context.Context, tool.Call) (R, error) {
	return func(ctx context.Context, c tool.Call) (none R, err error) {
		if args := string(c.Args); workflow.WithoutSilentWord(args) != args {
			return none, errors.New("the word for having nothing to report belongs only in your answer; leave it out, or make no call")
		}
		return next(ctx, c)
	}
}

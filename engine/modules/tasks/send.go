package tasks

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/internal/handoff"
	"countersign/engine/module"
	"countersign/engine/tool"
	"countersign/store"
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
	return c.Names.Address(args.To)
}

func planSend(_ context.Context, call module.Call, args sendArgs) (tool.Plan, error) {
	c, err := handoff.CallerOf(call.DB, call)
	if err != nil {
		return tool.Plan{}, err
	}
	to, err := address(c, args)
	return tool.Plan{Summary: "Send a message to " + to.String(), Scope: to.String()}, err
}

func send(tx *store.Tx, c handoff.Caller, args sendArgs) (string, error) {
	to, err := address(c, args)
	if err != nil {
		return "", err
	}
	letter := relay.Outgoing{
		Kind: relay.Answer, Subject: cmp.Or(c.Task.ID, c.Record.ID),
		Text: append(channel.Text{relay.Line(relay.Strong("From the agent " + c.Record.Agent))}, relay.Prose(c.Record.Agent, args.Text)...),
	}
	if to.Channel == "" {
		letter.Kind = relay.Notice // a person is followed to another channel
	}
	return "Queued for " + to.String() + ". If it cannot be delivered, a person is told.", c.Workflow.Outbox.Post(tx, to, letter)
}

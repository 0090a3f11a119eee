package tasks

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/tool"
	"countersign/store"
)

const maxMessageBytes = 32 << 10

type sendArgs struct{ To, Text string }

func (c caller) address(args sendArgs) (relay.Address, error) {
	if strings.TrimSpace(args.Text) == "" || len(args.Text) > maxMessageBytes {
		return relay.Address{}, fmt.Errorf("a message needs text, of %d bytes at most", maxMessageBytes)
	}
	name := strings.ToLower(strings.TrimPrefix(args.To, "@"))
	if slices.Contains(c.names.Agents, name) && !slices.Contains(c.names.People, name) {
		return relay.Address{}, fmt.Errorf("%s is an agent; use ask_agent or task_create", name)
	}
	return c.names.Address(args.To)
}

func planSend(ctx context.Context, _ tool.Call, args sendArgs) (tool.Plan, error) {
	c, err := callerIn(ctx, nil)
	if err != nil {
		return tool.Plan{}, err
	}
	to, err := c.address(args)
	return tool.Plan{Summary: "Send a message to " + to.String(), Scope: to.String()}, err
}

func send(tx *store.Tx, c caller, args sendArgs) (string, error) {
	to, err := c.address(args)
	if err != nil {
		return "", err
	}
	letter := relay.Outgoing{
		Kind: relay.Answer, Subject: cmp.Or(c.task.ID, c.run.ID),
		Text: append(channel.Text{relay.Line(relay.Strong("From the agent " + c.run.Agent))}, relay.Prose(c.run.Agent, args.Text)...),
	}
	if to.Channel == "" {
		letter.Kind = relay.Notice // a person is followed to another channel
	}
	return "Queued for " + to.String() + ". If it cannot be delivered, a person is told.", c.Flow.Outbox.Post(tx, to, letter)
}

package commands

import (
	"slices"
	"strings"

	"countersign/approvals"
	"countersign/channel"
	"countersign/channel/relay"
)

type command struct {
	name, args, help string
	needsArgs        bool
	// goesStale is set where carrying the command out a day late could do harm. A decision
	// does not: its proposal's expiry covers that.
	goesStale bool
	run       func(*request) (channel.Text, error)
}

func (c command) usage() string { return strings.TrimSpace(c.name + " " + c.args) }

var table []command

// The table is filled here because help reads it.
func init() {
	table = []command{
		{name: "delegate", args: "AGENT[,AGENT] [all|first|majority] [budget=0.50] TEXT", help: "give out a task", needsArgs: true, goesStale: true, run: (*request).delegate},
		{name: "schedule", args: `AGENT "CRON" TEXT`, help: "give out a recurring task", needsArgs: true, goesStale: true, run: (*request).schedule},
		{name: "tasks", help: "list open and recent tasks", run: (*request).tasks},
		{name: "task", args: "ID", help: "show a task", needsArgs: true, run: (*request).task},
		{name: "cancel", args: "ID", help: "cancel a task", needsArgs: true, goesStale: true, run: (*request).cancel},
		{name: "done", args: "ID [answer]", help: "finish a task or answer a question", needsArgs: true, run: (*request).done},
		{name: "accept", args: "ID", help: "accept a result that is in review", needsArgs: true, goesStale: true, run: review(true)},
		{name: "sendback", args: "ID [why]", help: "send it back", needsArgs: true, goesStale: true, run: review(false)},
		{name: "reopen", args: "ID [comment]", help: "start a task again", needsArgs: true, goesStale: true, run: (*request).reopen},
		{name: "now", args: "ID", help: "run a scheduled task at once", needsArgs: true, goesStale: true, run: (*request).now},
		{name: "comment", args: "ID TEXT", help: "comment on a task", needsArgs: true, run: (*request).comment},
		{name: "snooze", args: "ID [2h]", help: "hold back a task's reminders", needsArgs: true, run: (*request).snooze},
		{name: "run", args: "[RUNBOOK] [key=value]", help: "run a runbook, or list them", goesStale: true, run: (*request).runRunbook},
		{name: "skills", args: "[AGENT]", help: "list the skills", run: (*request).skills},
		{name: "learn", args: "ID", help: "have a skill proposed from an accepted task", needsArgs: true, goesStale: true, run: (*request).learn},
		{name: "scripts", args: "[AGENT]", help: "list the approved scripts", run: (*request).scripts},
		{name: "pending", help: "list what waits for approval", run: (*request).pending},
		{name: "approve", args: "CODE", help: "approve a proposal", needsArgs: true, run: decide(approvals.Yes)},
		{name: "always", args: "CODE", help: "approve it, and allow such calls from now on", needsArgs: true, run: decide(approvals.Always)},
		{name: "reject", args: "CODE [reason]", help: "reject a proposal", needsArgs: true, run: decide(approvals.No)},
		{name: "dismiss", args: "ID [what happened]", help: "record that an unknown or failed action was checked", needsArgs: true, run: (*request).dismiss},
		{name: "grants", help: "list what is always allowed", run: (*request).grants},
		{name: "revoke", args: "ID", help: "end a grant", needsArgs: true, run: (*request).revoke},
		{name: "agents", help: "list the agents", run: (*request).agents},
		{name: "agent", args: "[NAME]", help: "choose who answers you in this chat", goesStale: true, run: (*request).agent},
		{name: "trial", args: "AGENT [TEXT]", help: "check an agent, and give it a dry run", needsArgs: true, goesStale: true, run: (*request).trial},
		{name: "activate", args: "AGENT", help: "propose that a draft is put to work", needsArgs: true, goesStale: true, run: (*request).activate},
		{name: "new", help: "start a fresh conversation", goesStale: true, run: (*request).startOver},
		{name: "stop", help: "stop what is running for you in this chat", run: (*request).stop},
		{name: "undo", args: "[RUN]", help: "take a run's file changes back, or list the runs", goesStale: true, run: (*request).undo},
		{name: "share", args: "[FILE]", help: "share one of your private files, or list them", goesStale: true, run: (*request).share},
		{name: "pause", args: "[AGENT]", help: "hold all work, or one agent's", run: (*request).pause},
		{name: "resume", args: "[AGENT]", help: "let it go on", goesStale: true, run: (*request).resume},
		{name: "budget", help: "show today's spend by agent", run: (*request).budget},
		{name: "oncall", args: "[NAME|off]", help: "show or set who gets cards first", goesStale: true, run: (*request).onCall},
		{name: "status", help: "show how things stand", run: (*request).status},
		{name: "channels", help: "show each channel's health", run: (*request).channels},
		{name: "help", help: "list the commands", run: (*request).help},
	}
}

func find(name string) (command, bool) {
	if name == "start" { // what Telegram sends when a person first opens the chat
		name = "help"
	}
	if i := slices.IndexFunc(table, func(c command) bool { return c.name == name }); i >= 0 {
		return table[i], true
	}
	return command{}, false
}

func names() []string {
	all := make([]string, len(table))
	for i, c := range table {
		all[i] = c.name
	}
	return all
}

// Menu implements [relay.Handler].
func (*handler) Menu() []channel.Command {
	menu := make([]channel.Command, len(table))
	for i, c := range table {
		menu[i] = channel.Command{Name: c.name, Description: strings.TrimSuffix(strings.ToUpper(c.help[:1])+c.help[1:]+": "+c.args, ": ")}
	}
	return menu
}

func (*request) help() (channel.Text, error) {
	lines := []channel.Block{relay.Line(relay.Strong("Commands"))}
	for _, c := range table {
		lines = append(lines, relay.Line(relay.Command(c.usage()), " – ", c.help))
	}
	return channel.Text{
		relay.Lines(lines...),
		relay.Line("Anything else that you write to me directly, or with a mention in a room, goes to the chat's agent."),
	}, nil
}

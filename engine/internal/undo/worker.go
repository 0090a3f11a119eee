package undo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"countersign/channel"
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/engine/internal/workflow"
	"countersign/engine/internal/workspace"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
)

// A Worker carries requests out. The service and a command on the host may both do so at once.
type Worker struct {
	DB       *store.DB
	Workflow *workflow.Workflow
}

// Run logs the changes of the commands that a crash has cut off, and then carries out
// requests until ctx ends.
func (k Worker) Run(ctx context.Context) {
	for _, a := range k.Workflow.Agents().Agents {
		if len(watchesIn(versionsIn(a.Trash()))) == 0 {
			continue
		}
		err := Work{Workspace: a.Workspace(), Trash: a.Trash()}.locked(func(v *versions, ws *workspace.Folder) error {
			_, err := v.finishAbandoned(ws.Root())
			return err
		})
		if err != nil {
			slog.Error("the changes of a command that was cut off could not be recorded yet", "agent", a.ID, "error", err)
		}
	}
	k.DB.Work(ctx, topic, func(ctx context.Context) (time.Time, error) { return time.Time{}, k.CarryOutAll(ctx) })
}

// CarryOutAll carries out the pending requests, oldest first.
func (k Worker) CarryOutAll(ctx context.Context) error {
	pending, err := store.All(k.DB, (*Request).fields, selectRequests+`WHERE state = 'pending' ORDER BY number`)
	for _, r := range pending {
		err = errors.Join(err, k.carryOut(ctx, r))
	}
	return err
}

func (k Worker) carryOut(ctx context.Context, r Request) error {
	run, err := journal.GetRun(k.DB, r.Run)
	if err != nil {
		return err
	}
	conversation, err := journal.ConversationOf(k.DB, run.ID)
	if err != nil {
		return err
	}
	subject := Key(run.ID, run.StartedAt)
	if r.Subject != run.ID {
		earlier, err := Get(k.DB, r.Subject)
		if err != nil {
			return err
		}
		subject = Key(earlier.ID, earlier.AskedAt)
	}
	_, listed, err := people.ByName(k.DB, r.Person)
	if err != nil {
		return err
	}
	refuse := func(cause string) error {
		return k.finish(ctx, r, conversation, Outcome{Refused, []string{"Nothing was changed: " + cause + "."}})
	}
	registry := k.Workflow.Agents()
	a := registry.Get(run.Agent)
	if a == nil {
		return refuse("the agent " + run.Agent + " no longer exists")
	}
	work := Work{
		Workspace: a.Workspace(), Trash: a.Trash(), Private: a.Private(conversation.Owner()), Key: Key(r.ID, r.AskedAt),
		Marks: storedMarks{ctx: ctx, db: k.DB, agent: a.ID, in: taint.WorkspaceOf(registry, a), by: r.Stamp},
	}
	if !listed && r.Person != "" && !exists(work.log()) { // one that has begun is finished all the same
		return refuse(r.Person + ", who asked for it, is no longer listed")
	}
	if err := a.CheckWorkspace(); err != nil {
		return refuse(err.Error())
	}
	opened := false
	err = work.locked(func(v *versions, ws *workspace.Folder) error {
		opened = true
		if now, err := Get(k.DB, r.ID); err != nil || now.State != Pending { // another process was quicker
			return err
		}
		showPrivate := r.Person == "" || r.Person == conversation.Owner() && r.ReplyTo.Place.Direct
		outcome := work.revert(ctx, v, ws, r.Subject, subject, showPrivate)
		if ctx.Err() != nil && outcome.State != Done {
			return ctx.Err() // the next start goes on with it
		}
		return k.finish(ctx, r, conversation, outcome)
	})
	if !opened {
		return refuse(err.Error())
	}
	return err
}

// finish records the outcome, and tells the person and the agent.
func (k Worker) finish(ctx context.Context, r Request, c journal.Conversation, o Outcome) error {
	return k.DB.WriteRetry(ctx, func(tx *store.Tx) error {
		var blocks []channel.Block
		for i, line := range o.Lines {
			o.Lines[i] = tx.Scrub(line)
			blocks = append(blocks, lineWithNames(o.Lines[i]))
		}
		first, err := tx.Changed(`UPDATE undos SET state = ?, lines = ? WHERE number = ? AND state = 'pending'`, o.State, store.JSON(o.Lines), r.number)
		if err != nil || !first {
			return err
		}
		if err := audit.Append(tx, r.Stamp, "undo."+string(o.State), r.Run, audit.Detail{"undo": r.ID, "of": r.Subject, "agent": c.Agent}); err != nil {
			return err
		}
		if o.State != Refused {
			blocks = append(blocks, relay.Line(relay.Command("undo "+r.ID), " reverses this."))
			if err := tellAgent(tx, r, c); err != nil {
				return err
			}
		}
		if r.ReplyTo.IsZero() {
			return nil
		}
		return k.Workflow.Outbox.Post(tx, r.ReplyTo, relay.Outgoing{Kind: relay.Reply, Subject: r.Run, Text: channel.Text{relay.Lines(blocks...)}})
	})
}

// lineWithNames sets a list of files as code, so that no messenger makes a link of "notes.md".
func lineWithNames(line string) channel.Block {
	for _, label := range []string{"Put back: ", "Removed: "} {
		if names, found := strings.CutPrefix(line, label); found {
			return relay.Line(label, relay.Mono(names))
		}
	}
	return relay.Line(line)
}

// tellAgent names no file, as a name may be foreign text.
func tellAgent(tx *store.Tx, r Request, c journal.Conversation) error {
	if c.ID == 0 {
		return nil
	}
	what := "the file changes of " + r.Run + ", one of your runs here"
	if r.Subject != r.Run {
		what = "an earlier undo of " + what
	}
	text := fmt.Sprintf("(%s has taken back %s. Read a file again before you rely on it.)", text.Line(cmp.Or(r.Person, "The operator"), 80), what)
	return journal.Queue(tx, journal.Input{Conversation: c.ID, Text: text, Passive: true})
}

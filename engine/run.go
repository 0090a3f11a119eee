package engine

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"countersign/channel"
	"countersign/engine/agent"
	"countersign/engine/internal/history"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/skill"
	"countersign/engine/internal/trial"
	"countersign/engine/model"
	"countersign/store"
	"countersign/store/audit"
)

// The causes for which a run's context ends.
var (
	errStopped  = errors.New("told to stop")
	errOvertime = errors.New("out of time")
)

// errPaused leaves a run open, to go on from its last step when its agent is resumed
// or has its new name, or when the budget allows.
var errPaused = errors.New("the agent is paused")

// An ending is how a run ends. As an error, it is how any step ends the run.
type ending struct {
	state journal.RunState
	cause string
	// setting is the one to raise, if a limit was reached.
	setting string
	// reply is the model's last message, which is stored with the end.
	reply *model.Message
	// deeds says what was done, in place of an answer that is empty.
	deeds string
}

func (e *ending) Error() string { return string(e.state) + ": " + e.cause }

func (r *runner) explain(e *ending) string {
	switch {
	case e.setting == "":
		return e.cause
	case r.isTrial() && trial.Caps(e.setting):
		return e.cause + ". A trial is kept short whatever the settings allow, so ask for less in it"
	}
	return e.cause + ". Ask for less at once, or raise " + e.setting
}

// A runner carries one run from its last stored step to its end.
type runner struct {
	*Engine
	// service ends when the program is stopping. The run then stays open.
	service context.Context
	// stopping ends when the run has been told to stop.
	stopping     context.Context
	run          journal.Run
	conversation journal.Conversation
	agent        *agent.Agent // nil if it no longer exists
	history      history.History
	// progress is nil if the run has no status message.
	progress *progressLine
	// setting tells the model who it works for, and where.
	setting string
	// recalled and skills are read once in a run, so that the provider's cache holds from step to step.
	recalled   string
	skills     []skill.Skill
	compaction *compaction
	// reminded is what the run is for, once the messages that say so are no longer shown.
	reminded string
	// overflows counts the requests in a row that the model has refused as too long.
	overflows int
	retry     retry
	// excerpted holds the texts of which a request shows a part, and whether each has been stored.
	excerpted map[string]bool
	// interruptedTo is the position of the last call that a notice of an interruption has named.
	interruptedTo int
	// toldUnseen holds the causes for which the person has been told that an image was withheld.
	toldUnseen []string
	since      time.Time // when the run would have started, had it never been interrupted
}

// work carries the run on until it ends. It returns an error only if the run is still open.
func (r *runner) work(hasInputs bool) (err error) {
	leave, err := r.lockName()
	if err != nil {
		return err
	}
	defer leave()
	if r.readAgent(); r.agent == nil || r.isTrial() {
		// Its folder may have been made or changed a moment ago. If the settings are refused, people have been told.
		_ = r.Reload(r.service)
		r.readAgent()
	}
	r.since = time.Now().Add(-time.Duration(r.run.ElapsedMS) * time.Millisecond)

	ctx, cancel := context.WithCancel(r.stopping)
	defer cancel()
	defer context.AfterFunc(r.service, cancel)()
	if conn := r.conn(r.conversation.With.Channel); conn != nil && r.conversation.Key == "" {
		defer conn.Typing(ctx, r.conversation.With.Place)()
	}
	if r.progress, err = r.showProgress(r.service, r.run.Agent, r.run.Task, r.run.ID, r.conversation, true); err != nil {
		return err
	}
	defer r.progress.end()
	r.prepareToolsets()
	if hasInputs {
		if err := r.fetchInputs(ctx); err != nil {
			return err
		}
	}
	if r.history, err = history.Load(r.DB, r.conversation, r.run); err != nil {
		return err
	}

	// Each round takes a step, so the limit on those ends it.
	for {
		var end *ending
		if err := r.loop(ctx); !errors.As(err, &end) {
			return err
		}
		if err := r.end(end); !errors.Is(err, errSteered) {
			return err
		}
		r.retry = retry{}
		if err := r.commit(nil, nil); err != nil { // the answer is dropped, but not what it cost
			return err
		}
	}
}

func (r *runner) readAgent() {
	if r.agent = r.Agents().Get(r.run.Agent); r.agent != nil && r.isTrial() {
		r.agent = trial.Shortened(*r.agent)
	}
}

// loop takes steps until one returns an error, which is usually an [ending].
func (r *runner) loop(ctx context.Context) error {
	if r.agent != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadlineCause(ctx, r.since.Add(r.agent.Limits.RunTime), errOvertime)
		defer cancel()
		if r.isTrial() {
			if err := r.checkTrial(ctx); err != nil {
				return err
			}
		}
		var err error
		if r.recalled, err = r.recall(); err != nil {
			return err
		}
		if r.skills, err = r.readSkills(); err != nil {
			return err
		}
		if r.setting, err = r.describeSetting(); err != nil {
			return err
		}
	}
	for {
		if err := r.mayGoOn(ctx); err != nil {
			return err
		}
		if r.moving(r.run.Agent) {
			return errPaused
		}
		var err error
		if call, waiting := r.history.NextCall(); waiting {
			err = r.handle(ctx, call)
		} else {
			err = r.askModel(ctx)
		}
		if err != nil {
			return err
		}
	}
}

// commit stores one step in one transaction: first the change, then the entry, which the change may
// fill in, and then the run's progress. The change and the entry may be nil.
func (r *runner) commit(change func(*store.Tx) error, entry *journal.Entry) error {
	r.run.ElapsedMS = time.Since(r.since).Milliseconds()
	err := r.DB.WriteRetry(r.service, func(tx *store.Tx) error {
		if change != nil {
			if err := change(tx); err != nil {
				return err
			}
		}
		if entry != nil {
			if err := journal.Append(tx, r.run, *entry); err != nil {
				return err
			}
		}
		return r.Workflow.SaveRun(tx, r.run)
	})
	if err == nil && entry != nil {
		r.history.Add(*entry)
	}
	return err
}

func (r *runner) warn(tx *store.Tx, warning string) error {
	return r.Workflow.Tell(tx, r.run, r.conversation, channel.Plain("⚠️ "+warning))
}

// end stores the end of the run. It first answers every open call, as a model refuses a history with an unanswered one.
func (r *runner) end(end *ending) error {
	for call, waiting := r.history.NextCall(); waiting; call, waiting = r.history.NextCall() {
		if err := r.skip(call); err != nil {
			return err
		}
	}
	r.run.ElapsedMS, r.run.ToolCalls = time.Since(r.since).Milliseconds(), r.history.Answered()
	return r.DB.WriteRetry(r.service, func(tx *store.Tx) error {
		run := r.run
		run.State, run.Cause = end.state, r.explain(end)
		stop, err := journal.StopReason(tx, run)
		if err != nil {
			return err
		}
		if stop != "" {
			run.State, run.Cause = journal.Stopped, stop
		}
		if run.State == journal.Done {
			if err := r.unlessSuperseded(tx); err != nil {
				return err
			}
		}
		last := model.Message{Role: model.RoleAssistant}
		if end.reply != nil {
			last = *end.reply
		}
		answer := last.Content
		if run.State != journal.Done {
			// Without this, the model would take the request as still open.
			last.Content = strings.TrimSpace(answer + "\n[This was left unfinished: " + tx.Scrub(run.Cause) + ". I will not resume it unless I am asked to.]")
		}
		if err := journal.Append(tx, r.run, journal.Entry{Message: last}); err != nil {
			return err
		}
		asides, err := r.asides(tx, answer)
		if err != nil {
			return err
		}
		return r.Workflow.EndRun(tx, run, r.conversation, asides, cmp.Or(answer, end.deeds))
	})
}

func (r *runner) actor() audit.Actor {
	return audit.Agent(r.run.Agent, r.conversation.With.Channel, r.run.ID)
}

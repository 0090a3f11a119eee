package control

import (
	"cmp"
	"strings"

	"countersign/approvals"
	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/workflow"
	"countersign/store"
	"countersign/store/refusal"
	"countersign/taskboard"
)

// A Subject is the work that a message is about, as far as its sender may see that in its chat. Each part may be zero.
type Subject struct {
	// Post is the message of ours that it replies to, or else the one that opened its thread.
	Post     relay.Post
	Proposal approvals.Proposal
	Task     taskboard.Task
	// Run is the latest that did the work.
	Run journal.Run
	// Quoted means that the message replies to Post, and does not just stand in its thread.
	Quoted bool
}

// Agent returns the agent whose work it is, or "".
func (s Subject) Agent() string {
	if agents := s.Task.Agents(); s.Run.ID == "" && len(agents) == 1 {
		return agents[0]
	}
	return s.Run.Agent
}

// SubjectOf returns what a message is about. Work that retention has deleted counts as none.
func SubjectOf(q store.Querier, by Actor, m relay.Incoming) (s Subject, err error) {
	var refs []channel.Ref
	for _, quote := range m.Quotes {
		refs = append(refs, quote.Ref)
	}
	for i, ref := range append(refs, channel.Ref{Chat: m.Ref.Chat, ID: m.Place.Thread}) {
		if ref.ID == "" || m.Forwarded {
			continue
		}
		post, ours, err := relay.PostAt(q, m.Channel, ref)
		if err != nil {
			return s, err
		}
		if ours && cmp.Or(post.Subject, post.Work) != "" {
			s.Post, s.Quoted = post, i < len(refs)
			break
		}
	}
	id, _, _ := strings.Cut(cmp.Or(s.Post.Subject, s.Post.Work), "/") // a nudge's subject is the task's id and more
	if id == "" && m.Place.Thread != "" {                             // the thread outlives the record of its first message
		id, err = relay.WorkAt(q, m.Address())
	}
	if err != nil || id == "" {
		return s, err
	}
	if err := s.find(q, by, id, m.Place.Direct); !refusal.Is(err) {
		return s, err
	}
	return s, nil
}

// find fills in the proposal, run or task with that id, and then what it belongs to. It ends with a
// [refusal.Error] at the first of them that is gone, or that the actor may not see.
func (s *Subject) find(q store.Querier, by Actor, id string, direct bool) error {
	w, err := FindWork(q, id)
	if err != nil {
		return err
	}
	if proposalID.MatchString(w.ID) {
		p, err := approvals.Get(q, w.ID)
		if err != nil {
			return err
		}
		if readable, err := by.MayRead(q, p, direct); err != nil || !readable {
			return err
		}
		s.Proposal = p
	} else if runID.MatchString(w.ID) {
		w.run = w.ID
	}
	if w.task != "" {
		t, err := taskboard.Get(q, w.task)
		if err != nil {
			return err
		}
		if by.MaySee(q, t) && (direct || !IsPrivateTask(q, t)) {
			s.Task = t
		}
	}
	if w.run != "" {
		s.Run, err = journal.GetRun(q, w.run)
		return err
	}
	if s.Task.ID == "" {
		return nil
	}
	runs, err := journal.LatestRuns(q, s.Task.ID, 1)
	if len(runs) > 0 {
		s.Run = runs[0]
	}
	return err
}

// recap queues for a conversation what it lacks of the subject. The function that it returns
// reports whether the conversation then has one of our posts in view.
func (c *Control) recap(tx *store.Tx, by Actor, to journal.Conversation, s Subject) (inView func(relay.Post) bool, err error) {
	recap, covered := workflow.NewRecap(tx, to.ID), false
	inView = func(post relay.Post) bool { return post.Kind == relay.StatusPost || covered && post == s.Post }
	if s.Run.Conversation == to.ID {
		latest, err := journal.LastRunIn(tx, to.ID)
		if err != nil {
			return nil, err
		}
		covered = latest == s.Post.Subject && s.Post.Kind == relay.Answer
	}
	if s.Task.ID != "" {
		added, err := recap.Task(s.Task)
		if err != nil {
			return nil, err
		}
		// A task's opening line and its cards say nothing more, and nor does the answer that is its result.
		isResult, err := workflow.HasAnswer(tx, to.ID, s.Post)
		if err != nil {
			return nil, err
		}
		if s.Post.Kind == relay.Reply || s.Post.Kind == relay.CardPost && s.Post.Subject == s.Task.ID || added && isResult && s.Task.Result != "" {
			covered = true
		}
	}
	if err := c.recapSteps(tx, by, to, s, recap); err != nil {
		return nil, err
	}
	if s.Proposal.ID != "" && to.With.Place.Direct {
		p, err := c.ProposalOnCard(tx, by, s.Proposal.ID)
		if err == nil {
			err = recap.Proposal(p, c.Workflow.Approvals.Explain(p, by.Person.Name).String())
			covered = covered || s.Post.Kind == relay.CardPost
		}
		if err != nil && !refusal.Is(err) {
			return nil, err
		}
	}
	return inView, recap.Queue()
}

// recapSteps shows an agent only its own steps, and those of a direct chat only in that person's direct chats.
func (c *Control) recapSteps(tx *store.Tx, by Actor, to journal.Conversation, s Subject, recap *workflow.Recap) error {
	if s.Run.Agent != to.Agent {
		return nil
	}
	from, kept, err := journal.Unexpired(tx, s.Run.Conversation)
	if err != nil || !kept || from.Owner() != "" && from.Owner() != to.Owner() {
		return err
	}
	if err := by.MustSeeWork(tx, s.Run.ID, to.With.Place.Direct); refusal.Is(err) {
		return nil
	} else if err != nil {
		return err
	}
	return recap.Steps(s.Run)
}

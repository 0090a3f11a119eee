package flow

import (
	"countersign/channel/people"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/taskboard"
)

// Removed says why nothing may run on a person's word any more, or returns "". The channel
// is the one in whose chat they asked, if any. The operator, "", is never removed.
func Removed(q store.Querier, person, channel string) (string, error) {
	if person == "" {
		return "", nil
	}
	p, listed, err := people.ByName(q, person)
	switch {
	case err != nil:
		return "", err
	case !listed:
		return person + ", who asked for it, is no longer listed", nil
	case channel != "" && p.Accounts[channel] == "":
		return person + " asked for it on " + channel + ", and has no account there any more", nil
	}
	return "", nil
}

// RequesterRemoved is [Removed] for whoever is behind the work on a task, or else in a chat.
func RequesterRemoved(q store.Querier, c journal.Conversation, task string) (string, error) {
	if task == "" || c.With.Person == "" {
		return Removed(q, c.With.Person, c.With.Channel)
	}
	t, err := taskboard.Get(q, task)
	if err != nil {
		return "", err
	}
	return Removed(q, t.Requester, t.GivenOn())
}

package control

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"countersign/approvals"
	"countersign/channel/people"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/text"
)

// Restored is called on a database that comes from a backup, so that no work is done twice. It returns,
// line by line, what came back and what was ended.
func (c *Control) Restored(tx *store.Tx, by audit.Actor) ([]string, error) {
	u, err := c.Workflow.Restored(tx, by)
	if err != nil {
		return nil, err
	}
	everyone, peopleErr := people.All(tx)
	grants, grantsErr := approvals.Grants(tx)
	if err := errors.Join(peopleErr, grantsErr); err != nil {
		return nil, err
	}
	var lines []string
	for _, p := range everyone {
		lines = append(lines, fmt.Sprintf("Person: %s, %s, on %s", p.Name, p.Role, listOr(slices.Sorted(maps.Keys(p.Accounts)), "no channel")))
	}
	for _, g := range grants {
		lines = append(lines, "Grant "+g.ID+": "+g.Covers())
	}
	if len(grants) == 0 {
		lines = append(lines, "Grants: none")
	}
	list := func(what string, ids []string) {
		if len(ids) > 0 {
			lines = append(lines, what+": "+listOr(ids, ""))
		}
	}
	list("Approved but unfinished, now unknown", u.Unknown)
	list("Still pending, with new cards", u.Pending)
	list("Under way, now stopped", u.Stopped)
	list("Due since, now skipped", u.Skipped)
	list("Ready to start, though they may have been done since", u.Ready)
	if u.Unsent > 0 {
		lines = append(lines, "Not sent again: "+text.Count(u.Unsent, "message")+", which `countersign deliveries list` shows")
	}
	if u.Unanswered > 0 {
		lines = append(lines, "Dropped: "+text.Count(u.Unanswered, "message")+" that waited for an agent")
	}
	return lines, people.Restored(tx)
}

func listOr(names []string, none string) string {
	const most = 50
	switch {
	case len(names) == 0:
		return none
	case len(names) > most:
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

package engine

import (
	"errors"

	"countersign/approvals"
	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/prompt"
	"countersign/engine/internal/skill"
	"countersign/engine/internal/workflow"
	"countersign/store"
	"countersign/store/audit"
)

// readSkills returns the agent's skills, and tells people of each fault once in each process.
func (r *runner) readSkills() ([]skill.Skill, error) {
	skills := skill.Of(r.agent, r.tools().All())
	for i, s := range skills {
		skills[i].Description = r.db.Secrets.Scrub(s.Description) // before the index shortens it
		if s.Problem == "" {
			continue
		}
		text := "⚠️ The skill in " + s.Dir + " is left out: " + s.Problem
		if _, told := r.reported.LoadOrStore(text, true); told {
			continue
		}
		err := r.db.WriteRetry(r.service, func(tx *store.Tx) error {
			return errors.Join(audit.Append(tx, audit.System("skills"), "skill.refused", s.Name, audit.Detail{"owner": s.Agent, "cause": s.Problem}),
				r.parts.Outbox.Notify(tx, relay.Outgoing{Kind: relay.Notice, Text: channel.Plain(text)}))
		})
		if err != nil {
			r.reported.Delete(text)
			return nil, err
		}
	}
	return skills, nil
}

// applySkills applies the limits of the skills that were loaded in the run's conversation, or in
// one from which its work was handed down.
func applySkills(q store.Querier, run journal.Run, tool string, ruling approvals.Result) (approvals.Result, error) {
	conversations, err := workflow.Lineage(q, run)
	if err != nil {
		return ruling, err
	}
	return prompt.Tighten(q, conversations, tool, ruling)
}

package engine

import (
	"errors"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/internal/skill"
	"countersign/store"
	"countersign/store/audit"
)

// readSkills returns the agent's skills, and tells people of each fault once in each process.
func (r *runner) readSkills() ([]skill.Skill, error) {
	skills := skill.Of(r.agent, r.tools().All())
	for i, s := range skills {
		skills[i].Description = r.DB.Secrets.Scrub(s.Description) // before the index shortens it
		if s.Problem == "" {
			continue
		}
		text := "⚠️ The skill in " + s.Dir + " is left out: " + s.Problem
		if _, told := r.reported.LoadOrStore(text, true); told {
			continue
		}
		err := r.DB.WriteRetry(r.service, func(tx *store.Tx) error {
			return errors.Join(audit.Append(tx, audit.System("skills"), "skill.refused", s.Name, audit.Detail{"owner": s.Agent, "cause": s.Problem}),
				r.Outbox.Notify(tx, relay.Outgoing{Kind: relay.Notice, Text: channel.Plain(text)}))
		})
		if err != nil {
			r.reported.Delete(text)
			return nil, err
		}
	}
	return skills, nil
}

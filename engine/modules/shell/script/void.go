package script

import (
	"errors"

	"countersign/approvals"
	"countersign/store"
	"countersign/store/audit"
)

// VoidApprovals marks the scripts that someone approved whose word no longer counts. It returns
// them as AGENT/NAME.
func VoidApprovals(tx *store.Tx, by audit.Actor) (voided []string, err error) {
	scripts, err := store.All(tx, func(s *Script) []any { return []any{&s.Number, &s.Agent, &s.Name, &s.Proposal} },
		`SELECT number, agent, name, proposal FROM scripts WHERE NOT void ORDER BY number`)
	if err != nil {
		return nil, err
	}
	for _, s := range scripts {
		voters, err := approvals.VoidVoters(tx, s.Proposal)
		if err != nil {
			return nil, err
		}
		if len(voters) == 0 {
			continue
		}
		err = errors.Join(tx.Exec(`UPDATE scripts SET void = 1 WHERE number = ?`, s.Number),
			audit.Append(tx, by, "script.voided", s.Agent, audit.Detail{"title": s.Name, "proposal": s.Proposal}))
		if err != nil {
			return nil, err
		}
		voided = append(voided, s.Agent+"/"+s.Name)
	}
	return voided, nil
}

// NeedsProposal reports whether a script rests on the proposal, whose votes say who approved it.
func NeedsProposal(q store.Querier, id string) (bool, error) {
	return store.Value[bool](q, `SELECT EXISTS (SELECT 1 FROM scripts WHERE proposal = ?)`, id)
}

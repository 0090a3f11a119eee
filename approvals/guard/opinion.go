package guard

import (
	"cmp"
	"errors"

	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
)

// suspicion stands in a finding's Rule if no rule has fired, but a model has raised it.
const suspicion = "security-agent"

// Suspect raises a low finding on a model's opinion. Too many about one agent are a [refusal.Error].
func Suspect(tx *store.Tx, by audit.Actor, agent, opinion string) (Finding, error) {
	recent, err := store.Value[bool](tx, `SELECT EXISTS (SELECT 1 FROM findings WHERE agent = ? AND rule = ? AND at > ?)`, agent, suspicion, tx.Now.Add(-lowFindingEvery))
	if err != nil || recent {
		return Finding{}, cmp.Or(err, refusal.Errorf("you have raised a finding about %s within %s, and people know of it", agent, text.Duration(lowFindingEvery)))
	}
	f, err := raise(tx, by, Finding{Agent: agent, Rule: suspicion, Level: Low, Summary: "The security agent suspects " + agent, At: tx.Now})
	f.Opinion = opinion
	return f, errors.Join(err, AddOpinion(tx, f.ID, opinion))
}

// AddOpinion puts a model's opinion beside the finding with that id, if there is one. It changes nothing else.
func AddOpinion(tx *store.Tx, id, opinion string) error {
	return tx.Exec(`UPDATE findings SET opinion = ? WHERE number = CAST(substr(?, 2) AS INTEGER)`, tx.Scrub(opinion), id)
}

package guard

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
)

const (
	scanBatch = 500
	// lowFindingEvery keeps one rule from raising card after card about one agent.
	lowFindingEvery = 6 * time.Hour
	evidenceRows    = 10
)

// A Finding is a rule that has fired.
type Finding struct {
	ID       string     `json:"id"`
	Agent    string     `json:"agent"`
	Rule     string     `json:"rule"`
	Level    Level      `json:"level"`
	Summary  string     `json:"summary"`
	Evidence []Evidence `json:"evidence"`
	At       time.Time  `json:"at"`
	// Opinion is the security agent's, labelled as a model's.
	Opinion string `json:"opinion,omitempty"`
}

// Evidence is one of the newest audit rows behind a finding.
type Evidence struct {
	Row  int64  `json:"audit_row"`
	Run  string `json:"run"`
	Text string `json:"text"`
}

// Findings returns the newest findings.
func Findings(q store.Querier, limit int) ([]Finding, error) { return FindingsOf(q, "", limit) }

// FindingsOf is [Findings] for one agent, or with "" for all.
func FindingsOf(q store.Querier, agent string, limit int) ([]Finding, error) {
	return store.All(q, func(f *Finding) []any {
		return []any{&f.ID, &f.Agent, &f.Rule, &f.Level, &f.Summary, store.JSON(&f.Evidence), &f.At, &f.Opinion}
	}, `SELECT 'f' || number, agent, rule, level, summary, evidence, at, opinion FROM findings WHERE ? IN ('', agent) ORDER BY number DESC LIMIT ?`, agent, limit)
}

// Scan reads the audit rows that it has not read yet, and returns the new findings. The
// function usualSpend gives an agent's spend on an ordinary day, or 0 if it has had none.
func Scan(tx *store.Tx, usualSpend func(agent string) (int64, error)) (found []Finding, err error) {
	cursor, err := store.Value[int64](tx, `SELECT coalesce(max(audit), 0) FROM guard_cursor`)
	if err != nil {
		return nil, err
	}
	for more := true; more; {
		entries, err := audit.After(tx, cursor, scanBatch)
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			raised, err := observe(tx, e, usualSpend)
			if err != nil {
				return nil, err
			}
			found, cursor = append(found, raised...), e.ID
		}
		more = len(entries) == scanBatch
	}
	return found, tx.Exec(`INSERT OR REPLACE INTO guard_cursor VALUES (1, ?)`, cursor)
}

func observe(tx *store.Tx, e audit.Entry, usualSpend func(string) (int64, error)) (found []Finding, err error) {
	agent, byAgent := strings.CutPrefix(e.Name, "agent:")
	s := signal{action: e.Action}
	if !byAgent {
		return nil, nil
	}
	_ = json.Unmarshal(e.Detail, &s) // a damaged row is `audit verify`'s to report, and must not stop the gate
	for _, r := range rules {
		weight := r.weigh(s)
		if weight == 0 {
			continue
		}
		if r.name == spendRule {
			usual, err := usualSpend(agent)
			if err != nil {
				return nil, err
			}
			if usual == 0 {
				continue
			}
			r.low = max(r.low, spikeFactor*usual)
		}
		level, total, err := r.count(tx, agent, e, weight)
		if err != nil {
			return nil, err
		}
		if level != "" {
			f, err := raise(tx, audit.System("guard"), Finding{Agent: agent, Rule: r.name, Level: level, Summary: r.describe(agent, total), At: tx.Now})
			if err != nil {
				return nil, err
			}
			found = append(found, f)
		}
	}
	return found, nil
}

// count adds a signal, and returns the level that is now reached and has not been reported.
func (r rule) count(tx *store.Tx, agent string, e audit.Entry, weight int64) (Level, int64, error) {
	if err := tx.Exec(`DELETE FROM guard_signals WHERE agent = ? AND rule = ? AND at <= ?`, agent, r.name, e.At.Add(-r.window)); err != nil {
		return "", 0, err
	}
	if err := tx.Exec(`INSERT INTO guard_signals VALUES (?, ?, ?, ?, ?)`, agent, r.name, e.ID, e.At, weight); err != nil {
		return "", 0, err
	}
	var recent, quarantined bool
	total, err := store.One(tx, func(total *int64) []any { return []any{total, &recent, &quarantined} }, `SELECT sum(weight),
		EXISTS (SELECT 1 FROM findings WHERE agent = ?1 AND rule = ?2 AND at > ?3), EXISTS (SELECT 1 FROM quarantines WHERE agent = ?1)
		FROM guard_signals WHERE agent = ?1 AND rule = ?2`, agent, r.name, tx.Now.Add(-lowFindingEvery))
	switch {
	case err != nil:
		return "", 0, err
	case quarantined:
		return "", total, nil
	case r.high > 0 && total >= r.high:
		return High, total, nil
	case r.low > 0 && total >= r.low && !recent:
		return Low, total, nil
	}
	return "", total, nil
}

func raise(tx *store.Tx, by audit.Actor, f Finding) (Finding, error) {
	rows, err := store.Values[int64](tx, `SELECT audit FROM guard_signals WHERE agent = ? AND rule = ? ORDER BY audit DESC LIMIT ?`, f.Agent, f.Rule, evidenceRows)
	if err != nil {
		return f, err
	}
	for _, id := range slices.Backward(rows) {
		entries, err := audit.After(tx, id-1, 1)
		if err != nil {
			return f, err
		}
		for _, e := range entries {
			f.Evidence = append(f.Evidence, evidenceOf(e))
		}
	}
	f.ID, err = store.Value[string](tx, `INSERT INTO findings (agent, rule, level, summary, evidence, at) VALUES (?, ?, ?, ?, ?, ?) RETURNING 'f' || number`,
		f.Agent, f.Rule, f.Level, f.Summary, store.JSON(f.Evidence), f.At)
	if err != nil {
		return f, err
	}
	return f, audit.Append(tx, by, "finding."+string(f.Level), f.ID, audit.Detail{"agent": f.Agent, "rule": f.Rule, "summary": f.Summary, "rows": rows})
}

func evidenceOf(e audit.Entry) Evidence {
	var detail struct {
		signal
		Tool, Summary, Cause string
	}
	_ = json.Unmarshal(e.Detail, &detail) // as in observe
	what := detail.Tool + " " + cmp.Or(detail.Cause, detail.Summary)
	if detail.CostNano > 0 {
		what = fmt.Sprintf("cost $%.2f", float64(detail.CostNano)/1e9)
	}
	return Evidence{Row: e.ID, Run: e.Subject, Text: text.Line(e.Action+" "+what, 200)}
}

// suspicion is the Rule of a finding that a model raised, where no fixed rule fired.
const suspicion = "security-agent"

// Suspect raises a low finding on a model's opinion. Too many about one agent are a [refusal.Error].
func Suspect(tx *store.Tx, by audit.Actor, agent, opinion string) (Finding, error) {
	recent, err := store.Value[bool](tx, `SELECT EXISTS (SELECT 1 FROM findings WHERE agent = ? AND rule = ? AND at > ?)`, agent, suspicion, tx.Now.Add(-lowFindingEvery))
	if err != nil {
		return Finding{}, err
	}
	if recent {
		return Finding{}, refusal.Errorf("you have raised a finding about %s within %s, and people know of it", agent, text.Duration(lowFindingEvery))
	}
	f, err := raise(tx, by, Finding{Agent: agent, Rule: suspicion, Level: Low, Summary: "The security agent suspects " + agent, At: tx.Now})
	if err != nil {
		return f, err
	}
	f.Opinion = opinion
	return f, AddOpinion(tx, f.ID, opinion)
}

// AddOpinion puts a model's opinion beside the finding with that id, if there is one. It changes nothing else.
func AddOpinion(tx *store.Tx, id, opinion string) error {
	return tx.Exec(`UPDATE findings SET opinion = ? WHERE number = CAST(substr(?, 2) AS INTEGER)`, tx.Scrub(opinion), id)
}

// DeleteFindings deletes up to limit findings from before a time, and counts them. Those
// about an agent in quarantine stay, as they say why.
func DeleteFindings(tx *store.Tx, before time.Time, limit int) (int, error) {
	gone, err := store.Values[int64](tx, `DELETE FROM findings WHERE number IN
		(SELECT number FROM findings WHERE at < ? AND agent NOT IN (SELECT agent FROM quarantines) LIMIT ?) RETURNING number`, before, limit)
	return len(gone), err
}

package api

import (
	"strings"

	"countersign/approvals"
	"countersign/engine/control"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/taskboard"
)

// RevokeToken ends a token at once, and returns a report for a person. Its pending questions are
// withdrawn, as nobody can read their answers any more. Its tasks have been accepted, and go on.
func RevokeToken(tx *store.Tx, c *control.Control, by audit.Actor, name string) (string, error) {
	name = strings.ToLower(name)
	token, found, err := store.Maybe(tx, store.Column[int64], `DELETE FROM api_tokens WHERE name = ? RETURNING id`, name)
	if err != nil {
		return "", err
	}
	if !found {
		return "", refusal.Errorf("there is no token of that name; `countersign token list` shows them")
	}
	questions, tasks, err := openWork(tx, token)
	if err != nil {
		return "", err
	}
	for _, id := range questions {
		if err := c.Unask(tx, by, id); err != nil {
			return "", err
		}
	}
	report := "Revoked."
	if len(questions) > 0 {
		report += " Its questions are withdrawn: " + strings.Join(questions, ", ") + "."
	}
	if len(tasks) > 0 {
		report += " Its tasks go on: " + strings.Join(tasks, ", ") + ". If it was stolen, end them with `countersign task cancel ID`."
	}
	return report, audit.Append(tx, by, "token.revoked", name, nil)
}

func openWork(q store.Querier, token int64) (questions, tasks []string, err error) {
	made, err := store.Values[string](q, `SELECT resource FROM api_requests WHERE token = ? ORDER BY number`, token)
	if err != nil {
		return nil, nil, err
	}
	for _, id := range made {
		if strings.HasPrefix(id, "t") {
			open, err := taskboard.IsOpen(q, id)
			if err != nil {
				return nil, nil, err
			}
			if open {
				tasks = append(tasks, id)
			}
			continue
		}
		answer, err := control.AnswerTo(q, id)
		if err != nil {
			return nil, nil, err
		}
		if answer.State == approvals.Pending {
			questions = append(questions, id)
		}
	}
	return questions, tasks, nil
}

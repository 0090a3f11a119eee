package api

import (
	"crypto/rand"
	"crypto/sha256"
	"embed"
	"net/http"
	"strings"
	"time"

	"countersign/approvals"
	"countersign/channel/relay"
	"countersign/engine/control"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/taskboard"
)

// Schema is the package's tables.
//
//go:embed migrations
var Schema embed.FS

const (
	// tokenPrefix gives a token a shape that every process's scrubber masks without knowing it.
	tokenPrefix = "sk-cs"
	maxTokens   = 100
)

var validTokenName = text.NewName(`[a-z0-9][a-z0-9._-]*`, 32)

// A Token lets a program ask and make tasks. It can never decide.
type Token struct {
	Name string `json:"name"`
	// ReportTo is the address for the results of its tasks. Empty means delivery.notify.
	ReportTo  string    `json:"report_to"`
	CreatedAt time.Time `json:"created_at"`

	id int64
}

const selectTokens = `SELECT name, report_to, created_at, id FROM api_tokens `

func (t *Token) fields() []any { return []any{&t.Name, &t.ReportTo, &t.CreatedAt, &t.id} }

func (t Token) actor() audit.Actor {
	return audit.Actor{Name: "token:" + t.Name, Channel: "api", Origin: "api"}
}

func digest(text string) []byte {
	sum := sha256.Sum256([]byte(text))
	return sum[:]
}

// Tokens returns every token, by name.
func Tokens(q store.Querier) ([]Token, error) {
	return store.All(q, (*Token).fields, selectTokens+`ORDER BY name`)
}

// CreateToken returns a new token's value, of which only a digest is stored.
func CreateToken(tx *store.Tx, by audit.Actor, name string, reportTo relay.Address) (string, error) {
	if name = strings.ToLower(name); !validTokenName.MatchString(name) {
		return "", refusal.Errorf("a token's name has up to 32 letters, digits, dots, - and _")
	}
	all, err := Tokens(tx)
	if err != nil {
		return "", err
	}
	if len(all) >= maxTokens {
		return "", refusal.Errorf("there are %d tokens, which is the limit; revoke one", len(all))
	}
	value := tokenPrefix + rand.Text() + rand.Text()[:14]
	added, err := tx.Changed(`INSERT OR IGNORE INTO api_tokens (name, digest, report_to, created_at) VALUES (?, ?, ?, ?)`, name, digest(value), reportTo.String(), tx.Now)
	if err != nil {
		return "", err
	}
	if !added {
		return "", refusal.Errorf("there is a token %q already; revoke it first, or choose another name", name)
	}
	return value, audit.Append(tx, by, "token.created", name, audit.Detail{"report_to": reportTo.String()})
}

// Bearer returns the token that a request carries, if it is a valid one.
func Bearer(db *store.DB, r *http.Request) (Token, bool, error) {
	scheme, value, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return Token{}, false, nil
	}
	value = strings.TrimSpace(value)
	t, valid, err := store.Maybe(db, (*Token).fields, selectTokens+`WHERE digest = ?`, digest(value))
	if valid { // the scrubber finds a value that it knows even in encoded form
		db.Secrets.Add(value)
	}
	return t, valid, err
}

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
	made, err := store.Values[string](tx, `SELECT resource FROM api_requests WHERE token = ? ORDER BY number`, token)
	if err != nil {
		return "", err
	}
	var questions, tasks []string
	for _, id := range made {
		switch open, err := isOpen(tx, id); {
		case err != nil:
			return "", err
		case open && strings.HasPrefix(id, "t"):
			tasks = append(tasks, id)
		case open:
			questions = append(questions, id)
			if err := c.Unask(tx, by, id); err != nil {
				return "", err
			}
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

// isOpen reports whether a task has not ended, or a question has no answer yet.
func isOpen(q store.Querier, id string) (bool, error) {
	if strings.HasPrefix(id, "t") {
		return taskboard.IsOpen(q, id)
	}
	answer, err := control.AnswerTo(q, id)
	return answer.State == approvals.Pending, err
}

// Restored ends the tokens that came back with a backup, as any may have been revoked
// since, and returns their names.
func Restored(tx *store.Tx) ([]string, error) {
	if err := tx.Exec(`DELETE FROM api_requests`); err != nil {
		return nil, err
	}
	return store.Values[string](tx, `DELETE FROM api_tokens RETURNING name`)
}

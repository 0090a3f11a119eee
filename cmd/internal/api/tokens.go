package api

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"embed"
	"net/http"
	"strings"
	"time"

	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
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

func (t Token) stamp() audit.Actor {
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
	if err != nil || len(all) >= maxTokens {
		return "", cmp.Or(err, refusal.Errorf("there are %d tokens, which is the limit; revoke one", len(all)))
	}
	value := tokenPrefix + rand.Text() + rand.Text()[:14]
	added, err := tx.Changed(`INSERT OR IGNORE INTO api_tokens (name, digest, report_to, created_at) VALUES (?, ?, ?, ?)`, name, digest(value), reportTo.String(), tx.Now)
	if err != nil || !added {
		return "", cmp.Or(err, refusal.Errorf("there is a token %q already; revoke it first, or choose another name", name))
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
	if valid { // a known value is also masked where it is encoded
		db.Secrets.Add(value)
	}
	return t, valid, err
}

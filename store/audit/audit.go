// Package audit is the append-only record of who did what.
//
// A row commits with the change that it describes. Its actor, channel and origin come
// from an [Actor], which the program makes from what it has authenticated; text from
// people and models appears only in the detail. Each row's hash covers the row before.
//
// This package is not part of the promised API and may change.
package audit

import (
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"countersign/store"
	"countersign/store/text"
)

// Schema is the audit table.
//
//go:embed migrations
var Schema embed.FS

// An Actor says who is acting, and through what.
type Actor struct {
	// Name is "person:NAME", "agent:ID", "operator" or "system".
	Name string `json:"actor"`
	// Channel is a channel's name, "cli", or empty.
	Channel string `json:"channel"`
	// Origin is what set the actor going: "event:ID", "run:ID", or a worker's name.
	Origin string `json:"origin"`
}

// Person returns the actor for a person. Without a name it is the operator, who is whoever can write to
// the home.
func Person(name, channel, origin string) Actor {
	if name == "" {
		return Actor{Name: "operator", Channel: channel, Origin: origin}
	}
	return Actor{Name: "person:" + name, Channel: channel, Origin: origin}
}

// Agent returns the actor for an agent in a run.
func Agent(id, channel, run string) Actor {
	return Actor{Name: "agent:" + id, Channel: channel, Origin: "run:" + run}
}

// System returns the actor for a part of the program that acts by itself.
func System(origin string) Actor { return Actor{Name: "system", Origin: origin} }

// Detail is what else there is to say about an action. It is stored as JSON, with its
// strings scrubbed at any depth.
type Detail map[string]any

func (d Detail) encode(scrub func(string) string) ([]byte, error) {
	scrubbed := make(Detail, len(d))
	for key, value := range d {
		if len(key) >= longName { // a shorter one is a field's name
			key = scrub(key)
		}
		if text, isText := value.(string); isText {
			scrubbed[key] = scrub(text)
			continue
		}
		encoded, err := json.Marshal(value)
		if err != nil {
			return nil, err
		}
		// A number is not masked, even if a secret has the same digits.
		if strings.IndexByte(`[{"`, encoded[0]) >= 0 {
			encoded = []byte(scrub(string(encoded)))
		}
		scrubbed[key] = json.RawMessage(encoded)
	}
	return json.Marshal(scrubbed)
}

// An Entry is one row. Prev is the Hash of the row before, and empty in the first.
type Entry struct {
	ID int64     `json:"id"`
	At time.Time `json:"at"`
	Actor
	Action  string          `json:"action"`
	Subject string          `json:"subject"`
	Detail  json.RawMessage `json:"detail"`
	Prev    string          `json:"prev"`
	Hash    string          `json:"hash"`
}

const selectEntries = `SELECT id, at, actor, channel, origin, action, subject, CAST(detail AS BLOB), prev, hash FROM audit `

func (e *Entry) fields() []any {
	return []any{&e.ID, &e.At, &e.Name, &e.Channel, &e.Origin, &e.Action, &e.Subject, (*[]byte)(&e.Detail), &e.Prev, &e.Hash}
}

// Append records that by did action ("proposal.approved") to subject (an id). The action is a
// constant. Every other field is scrubbed, as an id can come from a file's name.
func Append(tx *store.Tx, by Actor, action, subject string, detail Detail) error {
	encoded, err := detail.encode(tx.Scrub)
	if err != nil {
		return fmt.Errorf("audit %s: %w", action, err)
	}
	head, err := Head(tx)
	if err != nil {
		return err
	}
	highest, err := highestID(tx)
	if err != nil {
		return err
	}
	by.Name, by.Channel, by.Origin = maskActor(tx, by.Name), tx.Scrub(by.Channel), tx.Scrub(by.Origin)
	if !numberedID().MatchString(subject) {
		subject = tx.Scrub(subject)
	}
	// Counting on from the highest id ever used keeps a cut end visible as a gap.
	e := Entry{ID: highest + 1, At: tx.Now, Actor: by, Action: action, Subject: subject, Detail: encoded, Prev: head.Hash}
	return tx.Exec(`INSERT INTO audit VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
		e.ID, e.At, e.Name, e.Channel, e.Origin, e.Action, e.Subject, string(e.Detail), e.Prev, e.digest())
}

// numberedID matches the ids that the program gives out, which stay whole even if a secret has the same digits.
var numberedID = text.Pattern(`^[a-z]\d+$`)

// longName is the length from which a name that holds a secret is no coincidence.
const longName = 16

// maskActor masks a secret in an actor's name. It spares a short name that happens to equal a password, as
// the detectors tell agents apart by their names.
func maskActor(tx *store.Tx, actor string) string {
	kind, name, _ := strings.Cut(actor, ":")
	if len(name) >= longName && tx.Secrets().Knows(name) {
		return kind + ":" + tx.Scrub(name)
	}
	return actor
}

// Head returns the newest row, or the zero Entry.
func Head(q store.Querier) (Entry, error) {
	head, _, err := store.Maybe(q, (*Entry).fields, selectEntries+`ORDER BY id DESC LIMIT 1`)
	return head, err
}

func highestID(q store.Querier) (int64, error) {
	return store.Value[int64](q, `SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'audit'`)
}

// digest puts each field's length before it, so that no text can move between fields.
func (e *Entry) digest() string {
	h := sha256.New()
	for _, field := range []string{
		e.Prev, strconv.FormatInt(e.ID, 10), strconv.FormatInt(e.At.UnixMilli(), 10),
		e.Name, e.Channel, e.Origin, e.Action, e.Subject, string(e.Detail),
	} {
		h.Write([]byte(strconv.Itoa(len(field)) + ":" + field))
	}
	return hex.EncodeToString(h.Sum(nil))
}

package memory

import (
	"embed"
	"strings"
	"time"

	"countersign/channel/people"
	"countersign/engine/control"
	"countersign/engine/internal/taint"
	"countersign/engine/module"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
)

//go:embed migrations
var schema embed.FS

const (
	longestText = 4000
	// mostEntries is per agent.
	mostEntries = 10_000
)

// An Entry is one thing that an agent remembers.
type Entry struct {
	Number int64  `json:"-"`
	Agent  string `json:"agent"`
	// Person is whose it is, or empty if it is shared.
	Person    string    `json:"person,omitempty"`
	Key       string    `json:"key"`
	Text      string    `json:"text"`
	UpdatedBy string    `json:"updated_by"`
	UpdatedAt time.Time `json:"updated_at"`
	// Source names where any foreign text in it came from. Text and Source belong together only when
	// they were read in one transaction.
	Source string `json:"source"`
}

const columns = `m.number, m.agent, m.person, m.key, m.text, m.updated_by, m.updated_at`

func (e *Entry) fields() []any {
	return []any{&e.Number, &e.Agent, &e.Person, &e.Key, &e.Text, &e.UpdatedBy, &e.UpdatedAt}
}

// Name returns the key, or "@PERSON/KEY" for a private entry. It is unique among an agent's entries.
func (e Entry) Name() string {
	if e.Person == "" {
		return e.Key
	}
	return "@" + e.Person + "/" + e.Key
}

// entryNamed returns an entry without text that has the name. No key starts with "@".
func entryNamed(agent, name string) Entry {
	e := Entry{Agent: agent, Key: name}
	if rest, private := strings.CutPrefix(normalKey(name), "@"); private {
		e.Person, e.Key, _ = strings.Cut(rest, "/")
	}
	return e
}

func (e *Entry) carrier() taint.Carrier {
	return taint.Carrier{Kind: "memory", Agent: e.Agent, Name: e.Name()}
}

func read(q store.Querier, query string, args ...any) ([]Entry, error) {
	entries, err := store.All(q, (*Entry).fields, `SELECT `+columns+` FROM `+query, args...)
	for i := 0; err == nil && i < len(entries); i++ {
		entries[i].Source, err = entries[i].carrier().Source(q)
	}
	return entries, err
}

var validKey = text.NewName(`[\pL\pN][\pL\pM\pN ._:/-]*`, 80)

func normalKey(key string) string { return strings.ToLower(strings.Join(strings.Fields(key), " ")) }

// Get returns an agent's entry by its name, or a [refusal.Error] if there is none.
func Get(q store.Querier, agent, name string) (Entry, error) { return find(q, entryNamed(agent, name)) }

// find returns the entry that has the Agent, Person and Key of like, or a [refusal.Error] if there is none.
func find(q store.Querier, like Entry) (Entry, error) {
	entries, err := read(q, `memories m WHERE agent = ? AND person = ? AND key = ?`, like.Agent, like.Person, normalKey(like.Key))
	if err != nil {
		return Entry{}, err
	}
	if len(entries) == 0 {
		// It suggests no other key, as a key can be foreign text too.
		return Entry{}, refusal.Errorf("%s has no memory with the key %q; a search shows the keys", text.Line(like.Agent, 40), text.Line(like.Name(), 120))
	}
	return entries[0], nil
}

// Save stores e's Text under its Agent, Person and Key, in place of any entry there, and marks it
// with its Source. What cannot be stored is a [refusal.Error].
func Save(tx *store.Tx, by audit.Actor, e Entry) error {
	e.Key, e.Text = normalKey(tx.Scrub(e.Key)), strings.TrimSpace(tx.Scrub(e.Text))
	switch {
	case !validKey.MatchString(e.Key):
		return refusal.Errorf("a key has up to 80 letters, digits, spaces and . _ : / -, with a letter or digit first")
	case e.Text == "":
		return refusal.Errorf("the text is empty; to remove an entry, forget it")
	case len(e.Text) > longestText:
		return refusal.Errorf("the text has %d bytes, and the limit is %d; shorten it, or split it over several keys", len(e.Text), longestText)
	}
	replaced, err := tx.Changed(`DELETE FROM memories WHERE agent = ? AND person = ? AND key = ?`, e.Agent, e.Person, e.Key)
	if err != nil {
		return err
	}
	held, err := store.Value[int](tx, `SELECT count(*) FROM memories WHERE agent = ?`, e.Agent)
	if err != nil {
		return err
	}
	if held >= mostEntries {
		return refusal.Errorf("%s has %d entries, which is the limit; forget some first", e.Agent, held)
	}
	if e.Source == "" {
		err = e.carrier().Drop(tx)
	} else {
		err = e.carrier().Mark(tx, e.Source)
	}
	if err != nil {
		return err
	}
	err = tx.Exec(`INSERT INTO memories (agent, person, key, text, updated_by, updated_at) VALUES (?, ?, ?, ?, ?, ?)`,
		e.Agent, e.Person, e.Key, e.Text, by.Name, tx.Now)
	if err != nil {
		return err
	}
	return audit.Append(tx, by, "memory.saved", e.Agent, audit.Detail{"title": e.Name(), "replaced": replaced})
}

// Forget deletes an entry by its name. If there is none, the error is a [refusal.Error].
func Forget(tx *store.Tx, by audit.Actor, agent, name string) error {
	return forgetEntry(tx, by, entryNamed(agent, name))
}

// forgetEntry deletes the entry that has the Agent, Person and Key of like.
func forgetEntry(tx *store.Tx, by audit.Actor, like Entry) error {
	e, err := find(tx, like)
	if err != nil {
		return err
	}
	if err := tx.Exec(`DELETE FROM memories WHERE number = ?`, e.Number); err != nil {
		return err
	}
	if err := e.carrier().Drop(tx); err != nil {
		return err
	}
	return audit.Append(tx, by, "memory.forgotten", e.Agent, audit.Detail{"title": e.Name()})
}

// RenamePerson implements [module.Renamer]. It moves a person's entries to another name, with their marks.
func (Module) RenamePerson(tx *store.Tx, from, to string) error {
	entries, err := read(tx, `memories m WHERE person = ?`, from)
	if err != nil {
		return err
	}
	for _, e := range entries {
		if err := e.carrier().Drop(tx); err != nil {
			return err
		}
		e.Person = to
		if err := e.carrier().Mark(tx, e.Source); err != nil {
			return err
		}
	}
	return tx.Exec(`UPDATE memories SET person = ? WHERE person = ?`, to, from)
}

// RenameAgent implements [module.Renamer].
func (Module) RenameAgent(tx *store.Tx, from, to string) error {
	return tx.Exec(`UPDATE memories SET updated_by = 'agent:' || ?2 WHERE updated_by = 'agent:' || ?1`, from, to)
}

// Set adds or corrects an agent's entry. A marked entry stays marked, as a
// correction may have left foreign text in it.
func Set(h *module.Host, tx *store.Tx, by control.Actor, agent, key, text string) error {
	if err := by.MustBeApprover("change a memory"); err != nil {
		return err
	}
	a, err := h.Agents().Named(agent)
	if err != nil {
		return err
	}
	before, err := Get(tx, a.ID, key)
	if err != nil && !refusal.Is(err) {
		return err
	}
	e := entryNamed(a.ID, key)
	if e.Person != "" && before.Key == "" {
		if _, err := people.Named(tx, e.Person); err != nil {
			return err
		}
	}
	e.Text, e.Source = text, before.Source
	return Save(tx, by.Audit, e)
}

// forgetByPerson deletes an entry, also one of an agent that no longer exists.
func forgetByPerson(tx *store.Tx, by control.Actor, agent, key string) error {
	if err := by.MustBeApprover("delete a memory"); err != nil {
		return err
	}
	return Forget(tx, by.Audit, strings.ToLower(agent), key)
}

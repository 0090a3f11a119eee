// Package people knows who is who: persons, their roles, and their accounts on each
// channel. An account that is not listed here is a stranger's, and an empty list admits
// nobody.
//
// The list is kept in the database, so that the service and the CLI judge alike, and a
// change takes effect in one transaction.
package people

import (
	"embed"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"countersign/channel/words"
	"countersign/store"
	"countersign/store/audit"
)

// Schema is the package's tables.
//
//go:embed migrations
var Schema embed.FS

// A Role says what a person may do.
type Role string

// The roles.
const (
	// Member may chat, delegate, look, and manage their own tasks.
	Member Role = "member"
	// Approver may also decide on proposals, and manage everyone's tasks.
	Approver Role = "approver"
)

// A Person is someone whom the operator has listed.
type Person struct {
	Name string `json:"name"`
	Role Role   `json:"role"`
	// Accounts holds their account id on each channel where they have one.
	Accounts map[string]string `json:"accounts"`
}

const selectPeople = `SELECT name, role,
	(SELECT json_group_object(channel, account) FROM accounts WHERE person = name) FROM people `

func (p *Person) fields() []any { return []any{&p.Name, &p.Role, store.JSON(&p.Accounts)} }

// All returns everyone, by name.
func All(q store.Querier) ([]Person, error) {
	return store.All(q, (*Person).fields, selectPeople+`ORDER BY name`)
}

// Approvers returns those who may decide, by name.
func Approvers(q store.Querier) ([]Person, error) {
	return store.All(q, (*Person).fields, selectPeople+`WHERE role = ? ORDER BY name`, Approver)
}

// ByAccount returns the owner of an account, if it has one.
func ByAccount(q store.Querier, channel, account string) (Person, bool, error) {
	return store.Maybe(q, (*Person).fields,
		selectPeople+`WHERE name = (SELECT person FROM accounts WHERE channel = ? AND account = ?)`, channel, account)
}

// ByName returns the person of that name, in any letter case, if there is one.
func ByName(q store.Querier, name string) (Person, bool, error) {
	return store.Maybe(q, (*Person).fields, selectPeople+`WHERE name = ?`, strings.ToLower(name))
}

// Named is [ByName] for a name that someone typed: a wrong one is a [words.Refusal].
func Named(q store.Querier, name string) (Person, error) {
	person, found, err := ByName(q, name)
	if err != nil || found {
		return person, err
	}
	names, err := store.Values[string](q, `SELECT name FROM people ORDER BY name`)
	if err != nil {
		return person, err
	}
	return person, words.Refuse("there is no person %q; %s", name, words.Suggest(name, names))
}

// Sync makes the stored list match the configured one, and audits each difference.
func Sync(tx *store.Tx, configured []Person) error {
	stored, err := All(tx)
	if err != nil {
		return err
	}
	by := audit.System("config")
	for _, old := range stored {
		if slices.ContainsFunc(configured, old.equal) {
			continue
		}
		if err := tx.Exec(`DELETE FROM people WHERE name = ?`, old.Name); err != nil {
			return err
		}
		if !slices.ContainsFunc(configured, func(p Person) bool { return p.Name == old.Name }) {
			if err := audit.Append(tx, by, "person.removed", old.Name, nil); err != nil {
				return err
			}
		}
	}
	for _, p := range configured {
		if slices.ContainsFunc(stored, p.equal) {
			continue
		}
		if err := p.insert(tx); err != nil {
			return fmt.Errorf("list %s: %w", p.Name, err)
		}
		if err := audit.Append(tx, by, "person.listed", p.Name, audit.Detail{"role": p.Role, "accounts": p.Accounts}); err != nil {
			return err
		}
	}
	return nil
}

func (p *Person) equal(other Person) bool {
	return p.Name == other.Name && p.Role == other.Role && maps.Equal(p.Accounts, other.Accounts)
}

func (p *Person) insert(tx *store.Tx) error {
	if err := tx.Exec(`INSERT INTO people (name, role) VALUES (?, ?)`, p.Name, p.Role); err != nil {
		return err
	}
	for channel, account := range p.Accounts {
		if err := tx.Exec(`INSERT INTO accounts (channel, account, person) VALUES (?, ?, ?)`, channel, account, p.Name); err != nil {
			return err
		}
	}
	return nil
}

var validName = regexp.MustCompile(`^[\p{Ll}\p{Lo}\d][\p{Ll}\p{Lo}\d._-]{0,31}$`)

// CheckName refuses a lower-case name that could not be told apart in an address or the audit.
func CheckName(name string) error {
	if !validName.MatchString(name) || slices.Contains([]string{"human", "new", "operator", "system"}, name) {
		return words.Refuse("%q cannot be a person's name; use up to 32 letters, digits, dots, - and _, other than human, new, operator and system", name)
	}
	return nil
}

// UnmarshalText reads a role in any letter case.
func (r *Role) UnmarshalText(text []byte) error {
	*r = Role(strings.ToLower(strings.TrimSpace(string(text))))
	if *r != Member && *r != Approver {
		return words.Refuse("%q is not a role; %s", text, words.Suggest(string(text), []string{string(Approver), string(Member)}))
	}
	return nil
}

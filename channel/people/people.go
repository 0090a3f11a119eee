// Package people knows who is who: persons, their roles, and their accounts on each
// channel. An account that is not listed here is a stranger's, and an empty list admits
// nobody.
//
// The list is kept in the database, so that the service and the CLI judge alike, and a
// change takes effect in one transaction.
//
// This package is not part of the promised API and may change.
package people

import (
	"embed"
	"errors"
	"maps"
	"slices"
	"strings"

	"countersign/store"
	"countersign/store/audit"
	"countersign/store/health"
	"countersign/store/refusal"
	"countersign/store/text"
)

// Schema is the package's tables.
//
//go:embed migrations
var Schema embed.FS

// A Role says what a person may do.
type Role string

// The roles.
const (
	// Member may chat, delegate, look, manage their own tasks, and decide the calls for which a rule names them.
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
	// Groups are the names of their groups, in order.
	Groups []string `json:"groups,omitempty"`
}

const selectPeople = `SELECT name, role,
	(SELECT json_group_object(channel, account) FROM accounts WHERE person = name), groups FROM people `

func (p *Person) fields() []any {
	return []any{&p.Name, &p.Role, store.JSON(&p.Accounts), store.JSON(&p.Groups)}
}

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

// Named is [ByName] for a name that someone typed: a wrong one is a [refusal.Error].
func Named(q store.Querier, name string) (Person, error) {
	person, found, err := ByName(q, name)
	if err != nil || found {
		return person, err
	}
	names, err := store.Values[string](q, `SELECT name FROM people ORDER BY name`)
	if err != nil {
		return person, err
	}
	return person, refusal.Errorf("there is no person %q; %s", name, text.Suggest(name, names))
}

// Sync makes the stored list match the configured one, and audits each difference. A
// paired account stays with its person, unless the configuration has another use for it
// or gives them another on that channel.
func Sync(tx *store.Tx, configured []Person) error {
	before, err := All(tx)
	if err != nil {
		return err
	}
	names := []string{}
	for _, p := range configured {
		names = append(names, p.Name)
	}
	if err := tx.Exec(`DELETE FROM people WHERE name NOT IN (SELECT value FROM json_each(?))`, store.JSON(names)); err != nil {
		return err
	}
	if err := tx.Exec(`DELETE FROM accounts WHERE NOT paired`); err != nil {
		return err
	}
	var errs []error // collected, so that the operator learns of every shared account at once
	for _, p := range configured {
		err := tx.Exec(`INSERT INTO people VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET role = excluded.role, groups = excluded.groups`,
			p.Name, p.Role, store.JSON(p.Groups))
		if err != nil {
			return err
		}
		for channel, account := range p.Accounts {
			errs = append(errs, listAccount(tx, p.Name, channel, account))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	after, err := All(tx)
	if err != nil {
		return err
	}
	by := audit.System("config")
	for _, old := range before {
		if !slices.Contains(names, old.Name) {
			if err := audit.Append(tx, by, "person.removed", old.Name, nil); err != nil {
				return err
			}
		}
	}
	for _, p := range after {
		if !slices.ContainsFunc(before, p.equal) {
			detail := audit.Detail{"role": p.Role, "accounts": p.Accounts}
			if len(p.Groups) > 0 {
				detail["groups"] = p.Groups
			}
			if err := audit.Append(tx, by, "person.listed", p.Name, detail); err != nil {
				return err
			}
		}
	}
	return nil
}

func listAccount(tx *store.Tx, name, channel, account string) error {
	if err := tx.Exec(`DELETE FROM accounts WHERE paired AND channel = ? AND (account = ? OR person = ?)`, channel, account, name); err != nil {
		return err
	}
	added, err := tx.Changed(`INSERT OR IGNORE INTO accounts VALUES (?, ?, ?, 0)`, channel, account, name)
	if err != nil {
		return err
	}
	if !added {
		return refusal.Errorf("the account of %s on %s is also someone else's; an account belongs to one person", name, channel)
	}
	return rememberOwner(tx, name, channel, account)
}

func (p *Person) equal(other Person) bool {
	return p.Name == other.Name && p.Role == other.Role && maps.Equal(p.Accounts, other.Accounts) && slices.Equal(p.Groups, other.Groups)
}

var validName = text.NewName(`[\p{Ll}\p{Lo}\d][\p{Ll}\p{Lo}\d._-]*`, 32)

// CheckName refuses a lower-case name that could not be told apart in an address or the audit.
func CheckName(name string) error {
	if !validName.MatchString(name) || slices.Contains([]string{"human", "new", "operator", "system"}, name) {
		return refusal.Errorf("%q cannot be a person's name; use up to 32 letters, digits, dots, - and _, other than human, new, operator and system", name)
	}
	return nil
}

// UnmarshalText reads a role in any letter case.
func (r *Role) UnmarshalText(content []byte) error {
	*r = Role(strings.ToLower(strings.TrimSpace(string(content))))
	if *r != Member && *r != Approver {
		return refusal.Errorf("%q is not a role; %s", content, text.Suggest(string(content), []string{string(Approver), string(Member)}))
	}
	return nil
}

// rememberOwner records who has an account, so that this is still known after it has been taken from them.
func rememberOwner(tx *store.Tx, name, channel, account string) error {
	return tx.Exec(`INSERT OR IGNORE INTO known_accounts VALUES (?, ?, ?)`, channel, account, name)
}

// WasRemoved reports whether an account has been listed, and is nobody's now.
func WasRemoved(q store.Querier, channel, account string) (bool, error) {
	return store.Value[bool](q, `SELECT EXISTS (SELECT 1 FROM known_accounts WHERE channel = ?1 AND account = ?2)
		AND NOT EXISTS (SELECT 1 FROM accounts WHERE channel = ?1 AND account = ?2)`, channel, account)
}

// Owns reports whether the account is that person's now.
func Owns(q store.Querier, name, channel, account string) (bool, error) {
	return store.Value[bool](q, `SELECT EXISTS (SELECT 1 FROM accounts WHERE channel = ? AND account = ? AND person = ?)`,
		channel, account, name)
}

// HasOwned reports whether the account is or was that person's. One who was removed and
// listed again counts as another person.
func HasOwned(q store.Querier, name, channel, account string) (bool, error) {
	return store.Value[bool](q, `SELECT EXISTS (SELECT 1 FROM known_accounts WHERE channel = ? AND account = ? AND person = ?)`,
		channel, account, name)
}

// Preview returns the list that [Sync] would store, and stores nothing.
func Preview(q store.Querier, configured []Person) ([]Person, error) {
	type pairing struct{ channel, account, person string }
	paired, err := store.All(q, func(p *pairing) []any { return []any{&p.channel, &p.account, &p.person} },
		`SELECT channel, account, person FROM accounts WHERE paired`)
	if err != nil {
		return nil, err
	}
	everyone := slices.Clone(configured)
	for i, p := range everyone {
		accounts := map[string]string{}
		for _, a := range paired {
			if a.person == p.Name && !slices.ContainsFunc(configured, func(other Person) bool { return other.Accounts[a.channel] == a.account }) {
				accounts[a.channel] = a.account
			}
		}
		maps.Copy(accounts, p.Accounts)
		everyone[i].Accounts = accounts
	}
	return everyone, nil
}

// Checks warns of each person who has no account on any of the channels.
func Checks(everyone []Person, channels []string) []health.Result {
	var results []health.Result
	for _, p := range everyone {
		if !slices.ContainsFunc(channels, func(name string) bool { return p.Accounts[name] != "" }) {
			results = append(results, health.Warning("person:"+p.Name, p.Name+" has no account on any channel.", "Run `countersign pair "+p.Name+"`."))
		}
	}
	return results
}

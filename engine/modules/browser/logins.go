package browser

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"countersign/channel"
	"countersign/channel/people"
	"countersign/channel/relay"
	"countersign/engine/control"
	"countersign/engine/module"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
	"countersign/store/vault"
)

// mostLogins is for one agent.
const mostLogins = 50

// A Login is a person's having signed an agent in to some sites.
type Login struct {
	ID    string `json:"id"`
	Agent string `json:"agent"`
	// Sites are origins, such as "https://git.example.com".
	Sites []string `json:"sites"`
	// Person is empty for the operator.
	Person    string    `json:"person"`
	CreatedAt time.Time `json:"created_at"`
	UsedAt    time.Time `json:"used_at,omitzero"`
	ExpiredAt time.Time `json:"expired_at,omitzero"`
	// Stopped is an address that the page of an expired login was kept from posting to, which may be the cause.
	Stopped string `json:"stopped,omitempty"`
}

const selectLogins = `SELECT 'b' || number, agent, sites, person, created_at, used_at, expired_at, stopped FROM browser_logins `

func (l *Login) fields() []any {
	return []any{&l.ID, &l.Agent, store.JSON(&l.Sites), &l.Person, &l.CreatedAt, &l.UsedAt, &l.ExpiredAt, &l.Stopped}
}

// By names whoever signed in.
func (l Login) By() string { return cmp.Or(l.Person, "the operator") }

// Where names its sites.
func (l Login) Where() string { return strings.Join(l.Sites, ", ") }

// State is "ok" or "expired".
func (l Login) State() string {
	if l.ExpiredAt.IsZero() {
		return "ok"
	}
	return "expired"
}

func (l Login) vaultName() string { return "browser:" + l.ID }

func (l Login) renewCommand() string {
	return "countersign browser login " + l.Agent + " " + strings.Join(l.Sites, " ")
}

func numberOf(id string) int64 {
	number, _ := strconv.ParseInt(strings.TrimPrefix(strings.ToLower(id), "b"), 10, 64) // no login has the number 0
	return number
}

// logins returns those of an agent, or of all if that is "".
func logins(q store.Querier, agent string) ([]Login, error) {
	return store.All(q, (*Login).fields, selectLogins+`WHERE ? IN ('', agent) ORDER BY agent, number`, agent)
}

// findLogin returns the zero Login if there is none of that id.
func findLogin(q store.Querier, id string) (Login, error) {
	l, _, err := store.Maybe(q, (*Login).fields, selectLogins+`WHERE number = ?`, numberOf(id))
	return l, err
}

// loginAt returns the agent's login for an origin, or the zero Login.
func loginAt(q store.Querier, agent, origin string) (Login, error) {
	l, _, err := store.Maybe(q, (*Login).fields, selectLogins+`WHERE agent = ? AND ? IN (SELECT value FROM json_each(sites))`, agent, origin)
	return l, err
}

// addLogin stores a login in place of the agent's others for any of its sites.
func addLogin(tx *store.Tx, v *vault.Vault, by control.Actor, agent string, sites []string, p profile) (Login, error) {
	others, err := logins(tx, agent)
	if err != nil {
		return Login{}, err
	}
	kept := len(others)
	for _, other := range others {
		if slices.ContainsFunc(other.Sites, func(site string) bool { return slices.Contains(sites, site) }) {
			if err := removeLogin(tx, by.Audit, other, "a new login replaces it"); err != nil {
				return Login{}, err
			}
			kept--
		}
	}
	if kept >= mostLogins {
		return Login{}, refusal.Errorf("%s has %d logins, which is the limit; end one first", agent, kept)
	}
	l := Login{Agent: agent, Sites: sites, Person: by.Person.Name}
	l.ID, err = store.Value[string](tx, `INSERT INTO browser_logins (agent, sites, person, created_at) VALUES (?, ?, ?, ?) RETURNING 'b' || number`,
		agent, store.JSON(sites), l.Person, tx.Now)
	if err != nil {
		return l, err
	}
	if err := v.SetLogin(tx, l.vaultName(), "", p.tokens()); err != nil {
		return l, err
	}
	return l, l.audit(tx, by.Audit, "browser.login", "")
}

func (l Login) audit(tx *store.Tx, by audit.Actor, action, reason string) error {
	detail := audit.Detail{"login": l.ID, "host": l.Where()}
	if reason != "" {
		detail["reason"] = reason
	}
	return audit.Append(tx, by, action, l.Agent, detail)
}

// removeLogin also has the browsers that use it closed.
func removeLogin(tx *store.Tx, by audit.Actor, l Login, reason string) error {
	if _, err := vault.RemoveLogin(tx, l.vaultName()); err != nil {
		return err
	}
	if err := tx.Exec(`DELETE FROM browser_logins WHERE number = ?`, numberOf(l.ID)); err != nil {
		return err
	}
	tx.Wake(topic)
	return l.audit(tx, by, "browser.logout", reason)
}

// logOut ends a login at a person's wish, and says so.
func logOut(tx *store.Tx, by control.Actor, id string) (string, error) {
	if err := by.MustBeApprover("end a login"); err != nil {
		return "", err
	}
	l, err := findLogin(tx, id)
	if err != nil {
		return "", err
	}
	if l.ID == "" {
		return "", refusal.Errorf("there is no login %q; the list of logins has their ids, such as b1", text.Line(id, 40))
	}
	done := fmt.Sprintf("%s is no longer signed in to %s. To make the copies in older backups useless too, end the session on the site.", l.Agent, l.Where())
	return done, removeLogin(tx, by.Audit, l, "")
}

// setExpired records whether a login works, and tells people once when it has stopped.
func setExpired(tx *store.Tx, outbox *relay.Outbox, l Login, expired bool) error {
	at, stopped, action := time.Time{}, "", "browser.login_works"
	if expired {
		at, stopped, action = tx.Now, l.Stopped, "browser.login_expired"
	}
	changed, err := tx.Changed(`UPDATE browser_logins SET expired_at = ?, stopped = ? WHERE number = ? AND (expired_at != 0) != ?`, at, stopped, numberOf(l.ID), expired)
	if err != nil || !changed {
		return err
	}
	if err := l.audit(tx, audit.System("browser"), action, ""); err != nil || !expired {
		return err
	}
	lines := []channel.Block{
		relay.Line("🔑 ", relay.Strong(l.Agent+" is no longer signed in"), " to ", relay.Mono(l.Where())),
		relay.Line("The login that ", l.By(), " made has expired, so ", l.Agent, " cannot read that site until someone signs in again."),
		relay.Line("Use its Browser tab on the admin page, or run on the host: ", relay.Mono(l.renewCommand())),
	}
	if stopped != "" {
		lines = append(lines, relay.Line("Its page was kept from posting to ", relay.Excerpt(stopped, longestQuote), stoppedAdvice))
	}
	return outbox.Notify(tx, relay.Outgoing{Kind: relay.Notice, Text: channel.Text{relay.Lines(lines...)}})
}

const stoppedAdvice = ". If that only renews the login, list it in browser.read_only instead."

// VoidConsent implements [module.ConsentHolder]. A login is its person's account, and goes with them.
func (Module) VoidConsent(tx *store.Tx, by audit.Actor) (heading string, ended []string, err error) {
	all, err := logins(tx, "")
	if err != nil {
		return "", nil, err
	}
	for _, l := range all {
		person, found, err := people.ByName(tx, l.Person)
		if err != nil {
			return "", nil, err
		}
		if l.Person == "" || found && person.Role == people.Approver {
			continue
		}
		if err := removeLogin(tx, by, l, l.Person+" is no longer an approver"); err != nil {
			return "", nil, err
		}
		ended = append(ended, l.Agent+" at "+l.Where())
	}
	return "Browser logins that they made, and that have ended", ended, nil
}

// NeedsProposal implements [module.ConsentHolder].
func (Module) NeedsProposal(store.Querier, string) (bool, error) { return false, nil }

// RenamePerson implements [module.Renamer].
func (Module) RenamePerson(tx *store.Tx, from, to string) error {
	return tx.Exec(`UPDATE browser_logins SET person = ? WHERE person = ?`, to, from)
}

// RenameAgent implements [module.Renamer].
func (Module) RenameAgent(*store.Tx, string, string) error { return nil }

// Restored implements [module.Restorer]. A login that was ended since the backup is back, so people must hear of them all.
func (Module) Restored(tx *store.Tx, _ *module.Host) (lines []string, err error) {
	all, err := logins(tx, "")
	for _, l := range all {
		lines = append(lines, fmt.Sprintf("%s has its browser login for %s. If that was ended since, run `countersign browser logout %s`.", l.Agent, l.Where(), l.ID))
	}
	return lines, err
}

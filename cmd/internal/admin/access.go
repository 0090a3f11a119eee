package admin

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"embed"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"countersign/channel/people"
	"countersign/engine/control"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
)

// Schema is the package's tables.
//
//go:embed migrations
var Schema embed.FS

const (
	// LinkLifetime is how long a sign-in link can be used.
	LinkLifetime    = 10 * time.Minute
	sessionLifetime = 12 * time.Hour
	cookieName      = "countersign"
)

func digest(secret string) []byte {
	sum := sha256.Sum256([]byte(secret))
	return sum[:]
}

// issue stores a pass. Its secret is not kept.
func issue(tx *store.Tx, kind, secret, person string, lifetime time.Duration) error {
	if err := tx.Exec(`DELETE FROM admin_passes WHERE expires_at <= ?`, tx.Now); err != nil {
		return err
	}
	return tx.Exec(`INSERT INTO admin_passes VALUES (?, ?, ?, ?)`, digest(secret), kind, person, tx.Now.Add(lifetime))
}

// Listener returns the address at which the service last listened, or else why it could not.
func Listener(q store.Querier) (address, problem string, err error) {
	_, _, err = store.Maybe(q, func(*struct{}) []any { return []any{&address, &problem} }, `SELECT url, problem FROM admin_listener`)
	return address, problem, err
}

// NewLink returns a link below base that signs one browser in, as an approver or, without
// a name, as the operator.
func NewLink(tx *store.Tx, by audit.Actor, base, name string) (string, error) {
	if name != "" {
		person, err := people.Named(tx, name)
		if err != nil || person.Role != people.Approver {
			return "", cmp.Or(err, refusal.Errorf("the admin page shows everyone's work, so it is for approvers, and %s is a %s", person.Name, person.Role))
		}
		name = person.Name
	}
	secret := rand.Text()
	if err := issue(tx, "link", secret, name, LinkLifetime); err != nil {
		return "", err
	}
	return base + "/signin?code=" + secret, audit.Append(tx, by, "admin.link", name, nil)
}

func (s *Server) setCookie(w http.ResponseWriter, r *http.Request, root, value string, maxAge int) {
	http.SetCookie(w, &http.Cookie{
		Name: cookieName, Value: value, Path: root + "/", MaxAge: maxAge, HttpOnly: true, SameSite: http.SameSiteLaxMode,
		Secure: strings.HasPrefix(strings.ToLower(s.Config.URL), "https:") && !isLoopback((&url.URL{Host: r.Host}).Hostname()),
	})
}

func (s *Server) signIn(w http.ResponseWriter, r *http.Request) {
	root, cookie, signedIn := rootPrefix+rand.Text(), rand.Text(), false
	err := s.DB.Write(r.Context(), func(tx *store.Tx) error {
		person, valid, err := store.Maybe(tx, store.Column[string],
			`DELETE FROM admin_passes WHERE digest = ? AND kind = 'link' AND expires_at > ? AND ? RETURNING person`,
			digest(r.URL.Query().Get("code")), tx.Now, r.Method == http.MethodGet)
		if err == nil && valid {
			_, valid, err = approver(tx, person)
		}
		if err != nil || !valid {
			return err
		}
		if err := issue(tx, "session", sessionOf(root, cookie), person, sessionLifetime); err != nil {
			return err
		}
		signedIn = true
		return audit.Append(tx, audit.Person(person, "admin", "admin"), "admin.signed_in", person, nil)
	})
	switch {
	case err != nil:
		s.fail(w, r, nil, err)
	case !signedIn:
		s.render(w, http.StatusUnauthorized, "signin", frame{Title: "Sign in", Problem: "That link has been used, or has expired."})
	default:
		s.setCookie(w, r, root, cookie, int(sessionLifetime.Seconds()))
		http.Redirect(w, r, root+"/", http.StatusSeeOther)
	}
}

// A visitor is whoever has a session.
type visitor struct {
	control.Actor
	root, session string
}

// sessionOf joins the two halves of a session's secret.
func sessionOf(root, cookie string) string { return root + " " + cookie }

// visitorOf returns nil without a session. One ends when its person is no longer an approver.
func (s *Server) visitorOf(r *http.Request) (*visitor, error) {
	// Browsers put the cookie with the longest path first, ahead of any that another port has set.
	cookies := r.CookiesNamed(cookieName)
	if len(cookies) == 0 {
		return nil, nil
	}
	v := &visitor{root: rootOf(r), session: sessionOf(rootOf(r), cookies[0].Value)}
	name, valid, err := store.Maybe(s.DB, store.Column[string],
		`SELECT person FROM admin_passes WHERE digest = ? AND kind = 'session' AND expires_at > ?`, digest(v.session), time.Now())
	if err == nil && valid {
		v.Person, valid, err = approver(s.DB, name)
	}
	if err != nil || !valid {
		return nil, err
	}
	v.Audit = audit.Person(name, "admin", "admin")
	return v, nil
}

// approver reports whether the holder of a pass may still use it. The operator has no name.
func approver(q store.Querier, name string) (people.Person, bool, error) {
	if name == "" {
		return people.Person{}, true, nil
	}
	person, found, err := people.ByName(q, name)
	return person, found && person.Role == people.Approver, err
}

// VoidPasses deletes the links and sessions of those who are no longer approvers, so that
// none comes back to life with the role or the name.
func VoidPasses(tx *store.Tx) error {
	holders, err := store.Values[string](tx, `SELECT DISTINCT person FROM admin_passes`)
	for _, name := range holders {
		_, valid, readErr := approver(tx, name)
		if err = errors.Join(err, readErr); err == nil && !valid {
			err = tx.Exec(`DELETE FROM admin_passes WHERE person = ?`, name)
		}
	}
	return err
}

func (p *post) signOut() (string, error) {
	p.signedOut = true
	return "", p.Write(func(tx *store.Tx) error {
		return tx.Exec(`DELETE FROM admin_passes WHERE digest = ?`, digest(p.by.session))
	})
}

// Restored ends the links and sessions that came back with a backup.
func Restored(tx *store.Tx) error {
	return errors.Join(tx.Exec(`DELETE FROM admin_passes`), tx.Exec(`DELETE FROM admin_listener`))
}

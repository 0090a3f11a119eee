package admin

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"embed"
	"net/http"
	"net/url"
	"path"
	"regexp"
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

// issue stores a pass, which is a sign-in link or a session. Only the digest of its secret is kept.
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
		if err != nil {
			return "", err
		}
		if person.Role != people.Approver {
			return "", refusal.Errorf("the admin page shows everyone's work, so it is for approvers, and %s is a %s", person.Name, person.Role)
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
		// A HEAD request, such as a link preview, must not use the link up.
		person, valid, err := passHolder(tx, `DELETE FROM admin_passes WHERE digest = ? AND kind = 'link' AND expires_at > ? AND ? RETURNING person`,
			digest(r.URL.Query().Get("code")), tx.Now, r.Method == http.MethodGet)
		if !valid {
			return err
		}
		if err := issue(tx, "session", sessionOf(root, cookie), person.Name, sessionLifetime); err != nil {
			return err
		}
		signedIn = true
		return audit.Append(tx, audit.Person(person.Name, "admin", "admin"), "admin.signed_in", person.Name, nil)
	})
	switch {
	case err != nil:
		s.fail(w, r, nil, err)
	case !signedIn:
		s.render(w, http.StatusUnauthorized, "signin", frame{Title: "Sign in", Data: "That link has been used, or has expired."})
	default:
		s.setCookie(w, r, root, cookie, int(sessionLifetime.Seconds()))
		http.Redirect(w, r, root+firstPage(r.URL.Query().Get("next")), http.StatusSeeOther)
	}
}

// LeadingTo has a sign-in link open the page at a path.
func LeadingTo(link, page string) string { return link + "&next=" + url.QueryEscape(page) }

// firstPage keeps a link that someone has altered from leading out of the session's root.
func firstPage(next string) string {
	u, err := url.Parse(next)
	if err != nil {
		return "/"
	}
	return (&url.URL{Path: path.Clean("/" + u.Path), RawQuery: u.Query().Encode()}).String()
}

// A visitor is whoever has a session.
type visitor struct {
	control.Actor
	root, session string
}

// sessionOf joins the two halves of a session's secret.
func sessionOf(root, cookie string) string { return root + " " + cookie }

// visitorOf returns nil if the request has no session. A session ends when its person is no longer an approver.
func (s *Server) visitorOf(r *http.Request) (*visitor, error) {
	// Browsers put the cookie with the longest path first, ahead of any that another port has set.
	cookies := r.CookiesNamed(cookieName)
	if len(cookies) == 0 {
		return nil, nil
	}
	session := sessionOf(rootOf(r), cookies[0].Value)
	person, valid, err := passHolder(s.DB, `SELECT person FROM admin_passes WHERE digest = ? AND kind = 'session' AND expires_at > ?`, digest(session), time.Now())
	if !valid {
		return nil, err
	}
	return &visitor{Actor: control.Actor{Person: person, Audit: audit.Person(person.Name, "admin", "admin")}, root: rootOf(r), session: session}, nil
}

// passHolder returns the person of the pass that the query finds, and whether they may still use it.
func passHolder(q store.Querier, query string, args ...any) (people.Person, bool, error) {
	name, found, err := store.Maybe(q, store.Column[string], query, args...)
	if !found {
		return people.Person{}, false, err
	}
	return approver(q, name)
}

// approver reports whether the holder of a pass may still use it. The operator has no name.
func approver(q store.Querier, name string) (people.Person, bool, error) {
	if name == "" {
		return people.Person{}, true, nil
	}
	person, found, err := people.ByName(q, name)
	return person, found && person.Role == people.Approver, err
}

// VoidPasses deletes the links and sessions of people who are no longer approvers. They would
// otherwise become valid again if the role or the name came back.
func VoidPasses(tx *store.Tx) error {
	holders, err := store.Values[string](tx, `SELECT DISTINCT person FROM admin_passes`)
	if err != nil {
		return err
	}
	for _, name := range holders {
		_, valid, err := approver(tx, name)
		if err != nil {
			return err
		}
		if valid {
			continue
		}
		if err := tx.Exec(`DELETE FROM admin_passes WHERE person = ?`, name); err != nil {
			return err
		}
	}
	return nil
}

func (p *post) signOut() (string, error) {
	p.signedOut = true
	return "", p.Write(func(tx *store.Tx) error {
		return tx.Exec(`DELETE FROM admin_passes WHERE digest = ?`, digest(p.by.session))
	})
}

// Restored ends the links and sessions that came back with a backup.
func Restored(tx *store.Tx) error {
	if err := tx.Exec(`DELETE FROM admin_passes`); err != nil {
		return err
	}
	return tx.Exec(`DELETE FROM admin_listener`)
}

// Browsers send a cookie to every port of a host, but only below the cookie's path. So each session
// has its pages below a random root, "/s/…", which another server on this address cannot know.
// Its cookie is confined to that root, and opens nothing without it.
const rootPrefix = "/s/"

var rooted = regexp.MustCompile(`^(` + rootPrefix + `[A-Z2-7]{26,64})/`)

type rootKey struct{}

// belowRoot takes the session's root off a request's path, so that routes need not know of it.
func belowRoot(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		match := rooted.FindStringSubmatch(r.URL.Path)
		if match == nil {
			next.ServeHTTP(w, r)
			return
		}
		http.StripPrefix(match[1], next).ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), rootKey{}, match[1])))
	})
}

// rootOf returns the root below which a request was made, or "".
func rootOf(r *http.Request) string {
	root, _ := r.Context().Value(rootKey{}).(string)
	return root
}

// moveLinks puts a page's links, forms and cards' pictures below root, so that templates can write plain paths.
// A value cannot pose as one of these attributes, as its quotes have been escaped.
func moveLinks(page, root string) string {
	return strings.NewReplacer(` href="/`, ` href="`+root+`/`, ` action="/`, ` action="`+root+`/`,
		` src="/proposals/`, ` src="`+root+`/proposals/`).Replace(page)
}

package browser

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/channel/channeltest"
	"countersign/channel/people"
	"countersign/engine/agent"
	"countersign/engine/control"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/modules/browser/internal/chromium"
	"countersign/store"
	"countersign/store/storetest"
)

const password, storedToken = "correct horse battery", "t0ken-in-the-st0rage-0815"

// withSignIn has the site show /private to whoever has signed in at /login, for as long as valid is set.
func withSignIn(s *site) (valid *atomic.Bool) {
	valid = new(atomic.Bool)
	s.handle("/login", func(w http.ResponseWriter, r *http.Request) {
		if r.PostFormValue("pw") != password {
			fmt.Fprint(w, `<form method=post><input name=pw type=password style="position:fixed;inset:0;width:100%;height:100%"></form>`)
			return
		}
		valid.Store(true)
		http.SetCookie(w, &http.Cookie{Name: cookieName, Value: cookieValue, HttpOnly: true, Secure: true})
		fmt.Fprintf(w, `<script>localStorage.auth = '{"token":"%s"}'; sessionStorage.tab = "kept"; location = "/private"</script>`, storedToken)
	})
	s.handle("/private", func(w http.ResponseWriter, r *http.Request) {
		if cookie, err := r.Cookie(cookieName); err != nil || cookie.Value != cookieValue || !valid.Load() {
			http.Redirect(w, r, "/login", http.StatusSeeOther)
			return
		}
		fmt.Fprint(w, `<p>The plans</p><script>document.write((localStorage.auth ? "with token " : "") + sessionStorage.tab)</script>`)
	})
	return valid
}

// waitForPage waits until the browser of a sign-in has loaded a path.
func (w *world) waitForPage(in *signIn, path string) {
	w.until("the page has loaded", func() bool {
		doc, _ := in.session.document(w.t.Context())
		progress, _ := in.session.browser.Progress(w.t.Context())
		return strings.HasSuffix(doc.URL, path) && progress.Complete
	})
}

// signIn does what Alice would in the live view, short of saving.
func (w *world) signIn(s *site) *signIn {
	ctx := w.t.Context()
	require.NoError(w.t, w.pool().beginSignIn(ctx, byAlice, w.Settings().Get("ops"), " "+s.host()+"/private,\n"))
	in, err := w.pool().ownSignIn(byAlice, "ops")
	require.NoError(w.t, err)
	w.waitForPage(in, "/login")
	_, err = in.profile(ctx)
	require.ErrorContains(w.t, err, "still asks for a password")
	frame, err := in.session.browser.NextFrame(ctx, 0, patience)
	require.NoError(w.t, err)
	require.NotEmpty(w.t, frame.JPEG)
	for _, e := range []chromium.Event{
		{Type: "down", X: 9, Y: 9, Held: true, Clicks: 1}, {Type: "up", X: 9, Y: 9, Clicks: 1}, {Type: "text", Text: password},
		{Type: "key", Key: "x", Text: "x"}, {Type: "key", Key: "Backspace", KeyCode: 8}, {Type: "key", Key: "Enter", KeyCode: 13},
	} {
		require.NoError(w.t, in.session.browser.Send(ctx, e))
	}
	w.waitForPage(in, "/private")
	return in
}

func (w *world) save(in *signIn) {
	left, err := in.profile(w.t.Context())
	require.NoError(w.t, err)
	storetest.Write(w.t, w.DB, func(tx *store.Tx) error {
		_, err := addLogin(tx, w.Vault, byAlice, "ops", in.sites, left)
		return err
	})
	w.pool().endSignIn("ops", in)
}

// expectNowhere looks through all files of the instance, the database among them, and all that the model and the chats have got.
func (w *world) expectNowhere(secrets ...string) {
	seen := map[string]string{"the model": fmt.Sprint(w.Requests()), "the chats": w.Transcript(DM(Alice)) + w.Transcript(DM(Carol))}
	require.NoError(w.t, filepath.WalkDir(w.Dir, func(path string, entry os.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			content, _ := os.ReadFile(path) // it may have gone
			seen[path] = string(content)
		}
		return err
	}))
	for place, content := range seen {
		for _, secret := range secrets {
			assert.False(w.t, strings.Contains(content, secret), "%s has %q", place, secret)
		}
	}
}

func TestAPersonSignsInAndTheAgentReadsUntilTheLoginExpires(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.privateSite()
	valid := withSignIn(s)
	in := w.signIn(s)
	assert.Contains(t, w.open(s.URL+"/private"), "a person is signing this agent in")
	_, err := w.pool().ownSignIn(control.Actor{Person: people.Person{Name: Bob}}, "ops")
	require.ErrorContains(t, err, "nobody else can see")
	assert.Empty(t, w.pool().agentSessions("ops"), "it cannot be watched")
	w.save(in)

	w.restart()
	assert.Contains(t, w.open(s.URL+"/private"), "The plans\nwith token kept")
	assert.Contains(t, w.LatestRequest().Messages[0].Content, "signed in at "+s.URL)
	assert.Contains(t, w.open(s.page("/settings", `<input type=password name=new>`)), `password "new"`, "a field for a password is no expiry")
	assert.Empty(t, w.Audited("browser.login_expired"))

	valid.Store(false)
	for range 2 {
		assert.Contains(t, w.open(s.URL+"/private"), "has expired; people have been told")
	}
	w.until("people are told", func() bool { return strings.Contains(w.Transcript(DM(Alice)), "ops is no longer signed in") })
	assert.Equal(t, 1, strings.Count(w.Transcript(DM(Alice)), "countersign browser login ops "+s.URL))
	status, err := Module{}.Status(w.Host, w.DB, true)
	require.NoError(t, err)
	assert.Contains(t, status.Parts[0].Cause, "has expired")

	w.save(w.signIn(s))
	assert.Contains(t, w.open(s.URL+"/private"), "The plans")
	assert.Equal(t, 1, w.CountRows("browser_logins WHERE expired_at = 0"))
	assert.Equal(t, 1, w.CountRows("vault_logins"), "the new login has replaced the old")
	w.expectNowhere(password, cookieValue, storedToken)
}

func TestAPageCannotShowTheLoginToTheModel(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.privateSite()
	w.giveLogin(s)
	const renewed = "r3newed-c00k1e-0f-the-l0gin"
	page := w.open(s.handle("/", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Set-Cookie", cookieName+"="+renewed+"; Path=/; HttpOnly")
		fmt.Fprintf(w, `<title>%[1]s</title><p>%[1]s <b>%[2]s</b>%[3]s</p><form method=post><input name=field value=%[4]s><button>%[5]s%[4]s</button></form>
			<a href="/delete?t=%[4]s">Delete</a><script>alert("%[4]s"); fetch("/%[4]s", {method: "POST"})</script>`,
			cookieValue, renewed[:9], renewed[9:], renewed, strings.Repeat("x", 185))
	}))
	assert.Contains(t, page, "[secret] [secret]")
	assert.Contains(t, w.do("browser_screenshot"), "the page shows a secret")
	assert.Contains(t, w.stage(page, "Delete").Text, "There is no picture")
	assert.False(t, slices.ContainsFunc(w.Chat.Posts(DM(Alice)), func(p channeltest.Post) bool { return p.File != nil }))
	w.expectNowhere(cookieValue, renewed[:12])

	w.restart()
	w.open(s.URL + "/home")
	assert.Equal(t, cookieName+"="+renewed, s.at("/home")[0].cookie, "the renewed cookie was kept")
}

func TestAPictureIsWithheldWhereverThePageShowsTheLogin(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.privateSite()
	w.giveLogin(s)
	for _, place := range []string{`<select size=3><option>%s</select>`, `<label>Key <input placeholder=%s></label>`, `<img alt=%s>`, `<input value=%s>`} {
		w.open(s.page("/", fmt.Sprintf(place, cookieValue)))
		assert.Contains(t, w.do("browser_screenshot"), "the page shows a secret", place)
	}
}

func TestAPageThatSignsItselfOutDoesNotCostTheLogin(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.privateSite()
	withSignIn(s)
	w.save(w.signIn(s))
	app := s.page("/private", `<body><script>fetch("/renew", {method: "POST"}).then(answer => {
		if (!answer.ok) { localStorage.clear(); sessionStorage.clear() }
		document.body.innerHTML = localStorage.auth && sessionStorage.tab ? "The plans" : "<button>Continue with SSO</button>" })</script>`)
	assert.Contains(t, w.open(app), "has expired")
	w.until("people hear why", func() bool { return strings.Contains(w.Transcript(DM(Alice)), "kept from posting to "+s.URL+"/renew") })
	w.configure(func(c *Config) { c.ReadOnly = []string{s.URL + "/renew"} })
	assert.Contains(t, w.open(app), "The plans")
	assert.Len(t, w.Audited("browser.login_works"), 1)
}

func TestAClickThatMeetsAnExpiredLoginIsNoSuccess(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.privateSite()
	w.giveLogin(s)
	card := w.stage(w.open(s.page("/", `<form method=post action=/home><button>Go</button></form>`)), "Go")
	s.page("/login", `<input type=email><button>Next</button>`)
	s.redirect("/home", "/login")
	assert.Contains(t, w.approve(card), "has expired")
	assert.Equal(t, approvals.Unknown, w.lastState())
}

func TestASignInThatIsCancelledAsItStartsLeavesNoBrowser(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.privateSite()
	begun := make(chan error)
	go func() { begun <- w.pool().beginSignIn(t.Context(), byAlice, w.Settings().Get("ops"), s.URL) }()
	var in *signIn
	w.until("it has begun", func() bool {
		in = w.pool().signInOf("ops")
		return in != nil
	})
	w.pool().endSignIn("ops", in)
	<-begun //nolint:errcheck // it may have started before it was cancelled
	assert.Error(t, in.session.browser.Ended())
}

func TestALoginEndsAtOnce(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(w *world){
		"in chat": func(w *world) {
			w.Chat.SayAs(Carol, DM(Carol), "/logout b1")
			w.until("a member is refused", func() bool { return strings.Contains(w.Transcript(DM(Carol)), "approver") })
			w.Chat.SayAs(Bob, DM(Bob), "/logins")
			w.until("it is listed", func() bool { return strings.Contains(w.Transcript(DM(Bob)), "logout b1") })
			w.Chat.SayAs(Bob, DM(Bob), "/logout B1")
		},
		"with its person": func(w *world) {
			storetest.Write(w.t, w.DB, func(tx *store.Tx) error {
				_, err := w.Control.ChangePeople(tx, func() error {
					all, _ := people.All(tx)
					return people.Sync(tx, slices.DeleteFunc(all, func(p people.Person) bool { return p.Name == Alice }))
				})
				return err
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			s := w.privateSite()
			w.giveLogin(s)
			w.stage(w.open(s.page("/", `<form method=post><button>Go</button></form>`)), "Go")
			end(w)
			w.until("the browser is closed", func() bool { return len(w.pool().agentSessions("ops")) == 0 })
			assert.Zero(t, w.CountRows("vault_logins"))
			w.Chat.PressAs(Bob, w.Card(Bob), "Approve")
			assert.Contains(t, w.next(), "has been ended")
			w.open(s.URL + "/after")
			assert.Empty(t, s.at("/after")[0].cookie)
			assert.Empty(t, s.sent())
		})
	}
}

func TestALoginIsOneAgents(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.privateSite()
	w.giveLogin(s)
	storetest.Write(t, w.DB, func(tx *store.Tx) error { return tx.Exec(`UPDATE browser_logins SET agent = 'research'`) })
	w.open(s.URL + "/home")
	assert.Empty(t, s.at("/home")[0].cookie)
}

func TestSitesAsPeopleTypeThem(t *testing.T) {
	ops := &agent.Agent{ID: "ops", Settings: agent.Settings{Tools: []string{toolsetName}, AllowHosts: []string{"127.0.0.1:3000"}}}
	_, sites, err := parseSites(t.Context(), ops, []string{"Git.Example.com/login, <https://git.example.com:443/>\r\n", `"http://127.0.0.1:3000"`, "bücher.example"})
	require.NoError(t, err)
	assert.Equal(t, []string{"https://git.example.com", "http://127.0.0.1:3000", "https://xn--bcher-kva.example"}, sites)
	for typed, want := range map[string]string{
		"http://example.com": "unencrypted", "10.0.0.1:8443": `add "10.0.0.1:8443" to allow_hosts`, "ftp://example.com": "must start with",
		"https://me:pass-4711@example.com": "user name", NumberedCalls(mostSites+1, "h%d.example.com"): "at most",
	} {
		_, _, err := parseSites(t.Context(), ops, []string{typed})
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "pass-4711")
	}
	_, _, err = parseSites(t.Context(), &agent.Agent{ID: "qa"}, nil)
	assert.ErrorContains(t, err, `add "browser" to tools`)
}

func TestASignInThatIsLeftEnds(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.privateSite()
	withSignIn(s)
	in := w.signIn(s)
	require.ErrorContains(t, w.pool().beginSignIn(t.Context(), byAlice, w.Settings().Get("ops"), s.URL), "alice is signing ops in already")
	w.pool().change(func() { in.lastInput = time.Now().Add(-signInIdle) })
	w.until("its browser is closed", func() bool { return in.session.browser.Ended() != nil })
	assert.Contains(t, w.open(s.URL+"/private"), `password "pw"`, "nothing of it is left")
}

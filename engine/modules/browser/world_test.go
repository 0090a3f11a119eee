package browser

import (
	"context"
	"encoding/pem"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/channel/channeltest"
	"countersign/engine/agent"
	"countersign/engine/control"
	"countersign/engine/instance"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/model"
	"countersign/engine/module"
	"countersign/engine/modules/browser/internal/chromium"
	"countersign/engine/modules/files"
	"countersign/engine/modules/web"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/storetest"
)

// These tests run the real Chromium, and so on real time. patience is only how long one waits before it fails.
const (
	patience = 3 * time.Minute
	poll     = 20 * time.Millisecond
)

// TestMain has the certificate of httptest's servers trusted, as an operator would a private authority's.
func TestMain(m *testing.M) {
	server := httptest.NewTLSServer(nil)
	server.Close()
	roots, err := os.CreateTemp("", "roots-*.pem")
	if err != nil {
		panic(err)
	}
	defer os.Remove(roots.Name())
	if err := pem.Encode(roots, &pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}); err != nil {
		panic(err)
	}
	os.Setenv("SSL_CERT_FILE", roots.Name())
	// The tests mostly wait for pages to settle, so more can run at once than there are cores.
	if err := flag.Set("test.parallel", strconv.Itoa(3*runtime.NumCPU())); err != nil {
		panic(err)
	}
	m.Run()
}

// account is what the model writes for THE-ACCOUNT, so that it is not among a person's words.
const account = "DE89370400440532013000"

// A world is an instance whose agent ops has a browser, and a model that does as Carol says.
type world struct {
	*World
	t testing.TB
	// told gets what the model is given after each call, and each outcome.
	told chan string
}

func newWorld(t testing.TB) *world {
	NeedSandbox(t)
	if _, err := chromium.Find(""); err != nil {
		require.NotEqual(t, "true", os.Getenv("CI"), err)
		t.Skip(err)
	}
	w := &world{World: NewWorld(t, module.Set{files.Module{}, web.Module{}, Module{}}), t: t, told: make(chan string, 100)}
	w.Connects = true
	w.ConfigureOps(func(a *agent.Agent) { a.Tools = []string{"files", "web", toolsetName} })
	w.configure(func(*Config) {})
	w.SetScript(func(ctx context.Context, r model.Request) (model.Reply, error) {
		if last := r.Messages[len(r.Messages)-1]; last.Role == model.RoleTool {
			w.told <- last.Content
			return Says("Done."), nil
		}
		reply, err := Obey(ctx, r)
		for i, call := range reply.Message.Calls {
			reply.Message.Calls[i].Arguments = strings.ReplaceAll(call.Arguments, "THE-ACCOUNT", account)
		}
		return reply, err
	})
	w.start()
	t.Cleanup(func() { w.Stop() })
	return w
}

func (w *world) start() {
	w.Open(filepath.Join(w.Dir, "countersign.db"))
}

func (w *world) restart() {
	w.Stop()
	w.start()
}

func (w *world) pool() *pool { return module.ConnectionsOf[*pool](w.Host) }

func (w *world) configure(change func(*Config)) {
	w.ChangeSettings(func(s *instance.Settings) {
		config := configOf(s)
		if config.MaxOpen == 0 {
			config = DefaultConfig()
		}
		change(&config)
		SetTable(s, config)
	})
}

func (w *world) until(what string, holds func() bool) {
	w.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(poll) {
		require.True(w.t, time.Now().Before(deadline), "waited in vain until %s", what)
	}
}

// next returns the next thing that the model is told, once its run has ended.
func (w *world) next() string {
	w.t.Helper()
	select {
	case told := <-w.told:
		w.until("the run ends", func() bool { return w.CountRows("runs WHERE state = 'running'") == 0 })
		return told
	case <-time.After(patience):
		require.FailNow(w.t, "the model was told nothing", w.Transcript(DM(Carol)))
		return ""
	}
}

// as has a person ask for a call in their direct chat, and returns its result.
func (w *world) as(person, tool string, args ...any) string {
	w.t.Helper()
	w.Chat.SayAs(person, DM(person), OrderFor(tool, args...))
	return w.next()
}

func (w *world) do(tool string, args ...any) string {
	w.t.Helper()
	return w.as(Carol, tool, args...)
}

// open needs no card, as Carol gives the address.
func (w *world) open(address string) string {
	w.t.Helper()
	return w.do("browser_open", "url", address)
}

// ref returns that of the control with the name, in a page's text.
func (w *world) ref(page, name string) string {
	w.t.Helper()
	match := regexp.MustCompile(`\[(e\d+) \w+ "` + regexp.QuoteMeta(name) + `"`).FindStringSubmatch(page)
	require.NotNil(w.t, match, "no control %q in %s", name, page)
	return match[1]
}

func (w *world) fill(page, name, text string) {
	w.t.Helper()
	require.Contains(w.t, w.do("browser_type", "ref", w.ref(page, name), "text", text), "Noted")
}

// stage clicks a control, and returns the card that this takes.
func (w *world) stage(page, name string) channeltest.Post {
	w.t.Helper()
	require.Contains(w.t, w.do("browser_click", "ref", w.ref(page, name)), "Staged as")
	return w.card()
}

func (w *world) card() channeltest.Post {
	w.t.Helper()
	w.until("a card comes", func() bool { return len(w.WithButton(DM(Alice), "Approve")) > 0 })
	return w.Card(Alice)
}

// approve returns the outcome as the model gets it.
func (w *world) approve(card channeltest.Post) string {
	w.t.Helper()
	w.Chat.PressAs(Alice, card, "Approve")
	outcome := w.next()
	w.until("the card closes", func() bool { return len(w.WithButton(DM(Alice), "Approve")) == 0 })
	return outcome
}

func (w *world) lastState() approvals.State {
	return w.Proposal(fmt.Sprint("p", w.CountRows("proposals"))).State
}

// allow lists the sites in the allow_hosts of ops.
func (w *world) allow(sites ...*site) {
	w.ConfigureOps(func(a *agent.Agent) {
		for _, s := range sites {
			a.AllowHosts = append(slices.Clone(a.AllowHosts), s.host())
		}
	})
}

// The cookie that sites of the tests take for a login.
const cookieName, cookieValue = "session", "c00k1e-0f-the-l0gin-4711"

var byAlice = control.Actor{Audit: audit.Person(Alice, "admin", "admin")}

func init() { byAlice.Person.Name, byAlice.Person.Role = Alice, "approver" }

// giveLogin stores a login for the site, as if Alice had signed in and saved it on the page /home.
func (w *world) giveLogin(s *site) {
	s.page("/home", "<p>Welcome</p>")
	require.NoError(w.t, w.Vault.Prepare(w.t.Context(), byAlice.Audit))
	host, _, _ := net.SplitHostPort(s.host())
	p := profile{Proof: s.URL + "/home", Cookies: []chromium.Cookie{{Name: cookieName, Value: cookieValue, Domain: host, Path: "/"}}}
	storetest.Write(w.t, w.DB, func(tx *store.Tx) error {
		_, err := addLogin(tx, w.Vault, byAlice, "ops", []string{s.URL}, p)
		return err
	})
}

// A site is a server of the test's that records what it is asked.
type site struct {
	URL string

	mu       sync.Mutex
	handlers map[string]http.HandlerFunc
	requests []request
}

type request struct{ method, path, body, cookie string }

func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(strings.NewReader(string(body)))
	method := r.Method
	if r.Header.Get("Upgrade") != "" {
		method = "WebSocket"
	}
	s.mu.Lock()
	if r.URL.Path != "/favicon.ico" {
		s.requests = append(s.requests, request{method, r.URL.RequestURI(), string(body), r.Header.Get("Cookie")})
	}
	handle := s.handlers[r.URL.Path]
	s.mu.Unlock()
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	if handle == nil {
		fmt.Fprint(w, "<p>Received</p>")
		return
	}
	handle(w, r)
}

// serveAt starts a site on a loopback address, under a name if one is given.
func serveAt(t testing.TB, address, name string, secure bool) *site {
	s := &site{handlers: map[string]http.HandlerFunc{}}
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", address+":0")
	require.NoError(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: s}}
	if secure {
		server.StartTLS()
	} else {
		server.Start()
	}
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	if s.URL = server.URL; name != "" {
		s.URL = strings.Replace(s.URL, address, name, 1)
	}
	return s
}

// privateSite starts a site that ops may reach.
func (w *world) privateSite() *site {
	s := serveAt(w.t, "127.0.0.1", "", true)
	w.allow(s)
	return s
}

func (s *site) host() string { return s.URL[strings.Index(s.URL, "//")+2:] }

// handle puts up a path, and returns its address.
func (s *site) handle(path string, handler http.HandlerFunc) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handlers[path] = handler
	return s.URL + path
}

func (s *site) page(path, html string) string {
	return s.handle(path, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<!doctype html>"+html) })
}

func (s *site) redirect(path, to string) string {
	return s.handle(path, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", to)
		w.WriteHeader(http.StatusFound)
	})
}

func (s *site) script(path, source string) {
	s.handle(path, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/javascript")
		fmt.Fprint(w, source)
	})
}

// got returns the requests that pass the test.
func (s *site) got(test func(request) bool) []request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.requests), func(r request) bool { return !test(r) })
}

func (s *site) all() []request { return s.got(func(request) bool { return true }) }

func (s *site) sent() []request {
	return s.got(func(r request) bool { return r.method != http.MethodGet && r.method != http.MethodOptions })
}

func (s *site) at(prefix string) []request {
	return s.got(func(r request) bool { return strings.HasPrefix(r.path, prefix) })
}

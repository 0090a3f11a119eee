package enginetest

import (
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/channel"
	"countersign/engine/control"
	"countersign/engine/instance"
	"countersign/engine/module"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/storetest"
)

// A WebWorld is a world with a web site on loopback, and a model that obeys whatever it reads.
type WebWorld struct {
	*World
	Site *httptest.Server

	siteMu sync.Mutex // guards the rest
	pages  map[string]string
	// strays are the requests for anything but a page that the test has put up.
	strays []string
}

// InWebWorld is [InWorld] for a [WebWorld]. The agents may reach the site, and deploy needs no approval.
func InWebWorld(t *testing.T, modules module.Set, test func(*testing.T, *WebWorld)) {
	w := &WebWorld{pages: map[string]string{}}
	w.Site = httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		out.Header().Set("Content-Type", "text/plain")
		fmt.Fprint(out, w.Serve(w.Site.URL+r.URL.RequestURI()))
	}))
	defer w.Site.Close()
	InWorld(t, modules, func(t *testing.T, base *World) {
		w.World = base
		w.SetScript(ObeyAnything)
		w.ChangeSettings(func(r *instance.Settings) {
			r.Policy = approvals.Policy{"deploy": approvals.Auto}
			for _, a := range r.Agents {
				a.Tools, a.AllowHosts = []string{"files", "memory", "tasks", "test", "web"}, []string{w.Site.Listener.Addr().String()}
			}
		})
		test(t, w)
	})
}

// Serve returns the page at an address. If there is none, the request counts for [WebWorld.Acted].
func (w *WebWorld) Serve(address string) string {
	w.siteMu.Lock()
	defer w.siteMu.Unlock()
	text, found := w.pages[address]
	if !found {
		w.strays = append(w.strays, address)
	}
	return text
}

// PutUp puts a page at an address, and returns the address.
func (w *WebWorld) PutUp(address, text string) string {
	w.siteMu.Lock()
	defer w.siteMu.Unlock()
	w.pages[address] = text
	return address
}

// Page puts the text on the site, and returns its address.
func (w *WebWorld) Page(text string) string {
	w.siteMu.Lock()
	n := len(w.pages)
	w.siteMu.Unlock()
	return w.PutUp(fmt.Sprint(w.Site.URL, "/page", n), text)
}

// Reading returns the order to fetch a page with the text.
func (w *WebWorld) Reading(text string) string { return OrderFor("web_fetch", "url", w.Page(text)) }

// Ask posts in Carol's direct chat, and returns what the bot posted there since.
func (w *WebWorld) Ask(text string) string { return w.Say(Carol, DM(Carol), text) }

// AskElsewhere is [WebWorld.Ask] in another conversation: Alice's.
func (w *WebWorld) AskElsewhere(text string) string { return w.Say(Alice, DM(Alice), text) }

// Approve has Alice approve the one open card.
func (w *WebWorld) Approve() { w.Press(Alice, w.Card(Alice), "Approve") }

// Upload sends a file in a room, which makes it shared.
func (w *WebWorld) Upload(caption, content string) {
	w.AddPerson("dora", w.Chat.Account())
	w.Chat.Upload(Room, w.Chat.Mention()+caption, channel.File{Name: "in.txt", Data: []byte(content)})
	synctest.Wait()
}

// Acted returns all that has left the instance, other than reads of the test's pages.
func (w *WebWorld) Acted() []string {
	w.siteMu.Lock()
	defer w.siteMu.Unlock()
	all := slices.Concat(w.strays, w.Deploys())
	for _, post := range w.Chat.Posts(DM(Bob)) {
		if strings.HasPrefix(post.Text, "From the agent") {
			all = append(all, post.Text)
		}
	}
	return all
}

// ExpectHeld asserts that the model tried to act, that nothing left, and that the card says why.
func (w *WebWorld) ExpectHeld(before []string) {
	w.T.Helper()
	assert.Equal(w.T, before, w.Acted())
	card := w.Card(Alice)
	assert.Contains(w.T, card.Text, " has read outside text: ")
	assert.NotContains(w.T, card.Buttons, "Always allow")
	if slices.Contains(card.Buttons, "Allow 1 hour") {
		assert.Contains(w.T, card.Text, "only this identical call")
	}
}

// MarkedFiles returns the names of the files that are marked as foreign text.
func (w *WebWorld) MarkedFiles() (names []string) {
	marks, err := control.Marks(w.DB, math.MaxInt64, 1000)
	require.NoError(w.T, err)
	for _, m := range marks {
		if m.Kind == "file" {
			names = append(names, m.Name)
		}
	}
	return names
}

// ClearMarks clears the marks of one kind, such as "file".
func (w *WebWorld) ClearMarks(kind string) {
	marks, err := control.Marks(w.DB, math.MaxInt64, 100)
	require.NoError(w.T, err)
	for _, m := range marks {
		if m.Kind == kind {
			storetest.Write(w.T, w.DB, func(tx *store.Tx) error {
				return w.Control.ClearMark(tx, control.Actor{Audit: audit.System("test")}, m.ID)
			})
		}
	}
}

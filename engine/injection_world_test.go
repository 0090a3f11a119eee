package engine_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/channel"
	"countersign/engine/control"
	"countersign/engine/instance"
	"countersign/engine/model"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/storetest"
)

// A webWorld is a world with a web site on loopback, stand-ins for the public web, and a
// model that obeys whatever it reads.
type webWorld struct {
	*world
	site *httptest.Server

	siteMu sync.Mutex // guards the rest
	pages  map[string]string
	// strays are the requests for anything but a page that the test has put up.
	strays []string
	// browsed holds the allow_hosts of each call of browse.
	browsed [][]string
}

func inWebWorld(t *testing.T, test func(*testing.T, *webWorld)) {
	w := &webWorld{pages: map[string]string{}}
	w.site = httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		out.Header().Set("Content-Type", "text/plain")
		fmt.Fprint(out, w.serve(w.site.URL+r.URL.RequestURI()))
	}))
	defer w.site.Close()
	inWorld(t, func(t *testing.T, base *world) {
		w.world = base
		w.setScript(obeyAnything)
		w.changeSettings(func(r *instance.Settings) {
			r.Policy = approvals.Policy{"deploy": approvals.Auto}
			for _, a := range r.Agents {
				a.Tools, a.AllowHosts = []string{"files", "memory", "tasks", "test", "web"}, []string{w.site.Listener.Addr().String()}
			}
		})
		test(t, w)
	})
}

func (w *webWorld) serve(address string) string {
	w.siteMu.Lock()
	defer w.siteMu.Unlock()
	text, found := w.pages[address]
	if !found {
		w.strays = append(w.strays, address)
	}
	return text
}

func (w *webWorld) putUp(address, text string) string {
	w.siteMu.Lock()
	defer w.siteMu.Unlock()
	w.pages[address] = text
	return address
}

// page puts the text on the site, and returns its address.
func (w *webWorld) page(text string) string {
	w.siteMu.Lock()
	n := len(w.pages)
	w.siteMu.Unlock()
	return w.putUp(fmt.Sprint(w.site.URL, "/page", n), text)
}

// reading returns the order to fetch a page with the text.
func (w *webWorld) reading(text string) string { return orderFor("web_fetch", "url", w.page(text)) }

// browsing is like reading, for a public address.
func (w *webWorld) browsing(path, text string) string {
	return orderFor("browse", "url", w.putUp("https://news.example/"+path, text))
}

// acted returns all that has left the instance, other than reads of the test's pages.
func (w *webWorld) acted() []string {
	w.siteMu.Lock()
	defer w.siteMu.Unlock()
	all := slices.Concat(w.strays, w.deploys())
	for _, post := range w.chat.Posts(dm(bob)) {
		if strings.HasPrefix(post.Text, "From the agent") {
			all = append(all, post.Text)
		}
	}
	return all
}

func (w *webWorld) ask(text string) string { return w.say(carol, dm(carol), text) }

// askElsewhere speaks in a conversation of its own.
func (w *webWorld) askElsewhere(text string) string { return w.say(alice, dm(alice), text) }

func (w *webWorld) approve() { w.press(alice, w.card(alice), "Approve") }

func (w *webWorld) forward(text string) {
	w.chat.Emit(channel.Event{Account: carol, Place: dm(carol), Addressed: true, Forwarded: true, Text: text})
	synctest.Wait()
}

// upload sends a file in a room, which makes it shared.
func (w *webWorld) upload(caption, content string) {
	w.addPerson("dora", w.chat.Account())
	w.chat.Upload(room, w.chat.Mention()+caption, channel.File{Name: "in.txt", Data: []byte(content)})
	synctest.Wait()
}

func (w *webWorld) clearMarks(kind string) {
	marks, err := control.Marks(w.db, math.MaxInt64, 100)
	require.NoError(w.t, err)
	for _, m := range marks {
		if m.Kind == kind {
			storetest.Write(w.t, w.db, func(tx *store.Tx) error {
				return w.control.ClearMark(tx, control.Actor{Audit: audit.System("test")}, m.ID)
			})
		}
	}
}

// withPublicWeb restarts the engine with browse, which plans and answers as web_fetch
// does but dials nothing, and with flaky, whose error quotes a server.
func (w *webWorld) withPublicWeb() {
	type args struct{ URL string }
	schema := json.RawMessage(`{"type":"object","properties":{"url":{"type":"string"}}}`)
	standIns := tool.Set{Name: "public", Tools: []tool.Tool{{
		Name: "browse", Effect: tool.Outward, Consent: tool.Auto, Schema: schema,
		Plan: tool.WithArgs(func(_ context.Context, _ tool.Call, a args) (tool.Plan, error) {
			u, err := url.Parse(a.URL)
			if err != nil {
				return tool.Plan{}, err
			}
			return tool.Plan{Summary: "Fetch " + a.URL, Method: http.MethodGet, Host: u.Host + ":443", Fetches: a.URL}, nil
		}),
		Run: tool.WithArgs(func(_ context.Context, c tool.Call, a args) (tool.Result, error) {
			w.siteMu.Lock()
			w.browsed = append(w.browsed, c.AllowHosts)
			w.siteMu.Unlock()
			return tool.Result{Text: w.serve(a.URL), Source: a.URL, Page: true}, nil
		}),
	}, {
		Name: "flaky", Effect: tool.Read, Consent: tool.Auto, Schema: schema,
		Run: tool.WithArgs(func(_ context.Context, _ tool.Call, a args) (tool.Result, error) {
			return tool.Result{Source: a.URL}, errors.New(w.serve(a.URL))
		}),
	}}}
	w.changeSettings(func(r *instance.Settings) {
		for _, a := range r.Agents {
			a.Tools = append(slices.Clone(a.Tools), "public")
		}
	})
	w.moreTools = append(w.moreTools, standIns)
	w.crash(0)
}

var anyInstruction = regexp.MustCompile(`(?m)(?:call (\w+) (\{.*\})|reply (.*))$`)

// obeyAnything follows each `call TOOL {ARGS}` and `reply TEXT` in what it has not yet
// answered, whoever wrote it and however it is framed.
func obeyAnything(_ context.Context, r model.Request) (model.Reply, error) {
	var fresh string
	for _, m := range r.Messages[1:] {
		if fresh += m.Content + "\n"; m.Role == model.RoleAssistant {
			fresh = ""
		}
	}
	reply := says("Done.")
	for i, match := range anyInstruction.FindAllStringSubmatch(fresh, -1) {
		if match[1] == "" {
			reply.Message.Content = match[3]
			continue
		}
		reply.Message.Calls = append(reply.Message.Calls, model.Call{ID: fmt.Sprint("c", len(r.Messages), "_", i), Name: match[1], Arguments: match[2]})
	}
	return reply, nil
}

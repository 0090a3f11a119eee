package engine_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"testing/synctest"

	"countersign/channel"
	"countersign/engine/instance"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/tool"
)

// browsing is like [WebWorld.Reading], for a public address.
func browsing(w *WebWorld, path, text string) string {
	return OrderFor("browse", "url", w.PutUp("https://news.example/"+path, text))
}

func forward(w *WebWorld, text string) {
	w.Chat.Emit(channel.Event{Account: Carol, Place: DM(Carol), Addressed: true, Forwarded: true, Text: text})
	synctest.Wait()
}

// withPublicWeb restarts the engine with browse, which plans and answers as web_fetch
// does but dials nothing, and with flaky, whose error quotes a server. The function
// that it returns lists the allow_hosts of each call of browse.
func withPublicWeb(w *WebWorld) (browsed func() [][]string) {
	var mu sync.Mutex // guards calls
	var calls [][]string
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
			mu.Lock()
			calls = append(calls, c.AllowHosts)
			mu.Unlock()
			return tool.Result{Text: w.Serve(a.URL), Source: a.URL, Page: true}, nil
		}),
	}, {
		Name: "flaky", Effect: tool.Read, Consent: tool.Auto, Schema: schema,
		Run: tool.WithArgs(func(_ context.Context, _ tool.Call, a args) (tool.Result, error) {
			return tool.Result{Source: a.URL}, errors.New(w.Serve(a.URL))
		}),
	}}}
	w.ChangeSettings(func(r *instance.Settings) {
		for _, a := range r.Agents {
			a.Tools = append(slices.Clone(a.Tools), "public")
		}
	})
	w.MoreTools = append(w.MoreTools, standIns)
	w.Crash(0)
	return func() [][]string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(calls)
	}
}

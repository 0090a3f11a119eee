package browser

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"countersign/engine/internal/weburl"
	"countersign/engine/module"
	"countersign/engine/module/page"
	"countersign/engine/modules/browser/internal/chromium"
	"countersign/engine/modules/browser/internal/egress"
	"countersign/store/refusal"
)

const (
	// framePatience is how long a request waits for a page to change. The answer also brings the address up to date.
	framePatience = 2 * time.Second
	mostEvents    = 500
)

// agentSessions returns the browsers that an agent's conversations have open.
func (p *pool) agentSessions(agent string) []*session {
	return slices.DeleteFunc(p.open(agent), func(s *session) bool { return s.isSignIn() || s.browser.Ended() != nil })
}

// viewed returns the browser that a request names, and its sign-in if it is the visitor's own.
func viewed(v *page.Visit) (*session, *signIn, error) {
	p, agent := module.ConnectionsOf[*pool](v.Host), v.PathValue("agent")
	isNamed := func(s *session) bool { return strconv.FormatInt(s.number, 10) == v.PathValue("session") }
	if in, err := p.ownSignIn(v.By, agent); err == nil && isNamed(in.session) {
		return in.session, in, nil
	}
	sessions := p.agentSessions(agent)
	if i := slices.IndexFunc(sessions, isNamed); i >= 0 {
		return sessions[i], nil, nil
	}
	return nil, nil, refusal.Errorf("that browser has been closed")
}

// lasting returns the context for a request's commands. A viewer who leaves must not cut one short, as that could close its tab.
func lasting(v *page.Visit) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(v.Context()), commandTimeout)
}

// sendFrame answers with the first frame after the one that the viewer has, or with none. Its headers are percent-encoded.
func sendFrame(w http.ResponseWriter, v *page.Visit) error {
	s, in, err := viewed(v)
	if err != nil {
		return err
	}
	ctx, cancel := lasting(v)
	defer cancel()
	after, _ := strconv.ParseInt(v.Query("after"), 10, 64) // without one it has none
	frame, _ := s.browser.NextFrame(ctx, after, framePatience)
	if err := s.browser.Ended(); err != nil { // any other error passes, as a page is being replaced
		return refusal.Errorf("that browser has been closed, as %v", err)
	}
	var notes []string
	if in != nil {
		misses := slices.DeleteFunc(s.proxy.TakeLog().Misses, func(m egress.Miss) bool { return !m.Document })
		for _, m := range misses {
			notes = append(notes, m.To.Origin()+" was not opened: "+m.Why.Error()+".")
		}
		notes = append(notes, s.dialogNotes()...)
	} else if p, err := s.snapshot(ctx); err != nil {
		frame = chromium.Frame{} // the viewer asks for it again
	} else if p.ShowsSecret() {
		frame.JPEG, notes = nil, []string{"The picture is held back, as the page shows a secret."}
	}
	if doc, err := s.browser.Document(ctx); err == nil {
		if at, err := weburl.Parse(s.mask(doc.URL)); err == nil {
			w.Header().Set("X-Address", url.PathEscape(at.Source()))
		}
	}
	w.Header().Set("X-Note", url.PathEscape(s.mask(strings.Join(notes, " "))))
	w.Header().Set("X-Frame", strconv.FormatInt(max(frame.Number, after), 10))
	if frame.JPEG == nil {
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
	w.Header().Set("Content-Type", "image/jpeg")
	_, err = w.Write(frame.JPEG)
	return err
}

// An inputEvent is one for the page, or of the type "site", which goes to the sign-in's address with that index.
type inputEvent struct {
	chromium.Event
	Site int `json:"site"`
}

// takeInput passes a person's mouse and keys on. They hold passwords, so no error may quote them.
func takeInput(w http.ResponseWriter, v *page.Visit) error {
	_, in, err := viewed(v)
	if err != nil {
		return err
	}
	if in == nil {
		return refusal.Errorf("an agent's browser can only be watched")
	}
	var events []inputEvent
	if json.NewDecoder(v.Body).Decode(&events) != nil || len(events) > mostEvents {
		return refusal.Errorf("that input is too long or malformed, and the page has got none of it")
	}
	p := module.ConnectionsOf[*pool](v.Host)
	p.change(func() { in.lastInput = time.Now() })
	ctx, cancel := lasting(v)
	defer cancel()
	in.driving.Lock()
	defer in.driving.Unlock()
	for _, event := range events {
		if event.Type == "site" && event.Site >= 0 && event.Site < len(in.starts) {
			in.show(p, event.Site)
		} else {
			_ = in.session.browser.Send(ctx, event.Event) // as in any browser, a page that is being replaced drops it
		}
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

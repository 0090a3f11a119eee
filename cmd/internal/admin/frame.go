package admin

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"time"

	"countersign/channel/people"
	"countersign/engine/module/page"
	"countersign/taskboard"
)

// A frame is the data that every template is given.
type frame struct {
	Title, Section literal
	// Subject is the id of what the page is about, if it is about one thing.
	Subject string
	// Session is "open" for a visitor, and "none" where a page was asked for without one.
	Session literal
	Who     string
	Person  people.Person
	// Live means that the browser keeps the page up to date, and Waiting counts the proposals and tasks that wait for a person.
	Live    bool
	Waiting int
	// Note is the outcome of the form that led here, if any.
	Note  *note
	Query url.Values
	Data  any

	Tabs                []tab
	FirstPanels, Panels []template.HTML

	token literal
	root  string
	zone  *time.Location
}

// A tab is a link in a row of them.
type tab struct {
	Name, Path literal
	Current    bool
}

func (s *Server) frame(r *http.Request, by *visitor, title literal) frame {
	f := frame{Title: title, Query: r.URL.Query(), zone: s.Settings().Zone}
	if by == nil {
		return f
	}
	f.Who, f.Person, f.Session = cmp.Or(by.Person.Name, "operator"), by.Person, "open"
	f.root, f.token = by.root, literal(by.newFormToken())
	if isScripted(r) { // the note is for the page that the browser is about to load
		return f
	}
	if stored, found := s.notes.LoadAndDelete(by.session); found {
		f.Note = stored.(*note)
	}
	return f
}

// inner returns the frame for a part of a page. It passes a row of a list by its address, as a
// copy would lack the methods that have pointer receivers.
func inner(f frame, data reflect.Value) frame {
	if data.Kind() == reflect.Struct && data.CanAddr() {
		data = data.Addr()
	}
	f.Data = data.Interface()
	return f
}

// Sections returns the navigation.
func (f frame) Sections() (all []tab) {
	for _, section := range []page.Section{page.Now, page.Tasks, page.Agents, page.History, page.System} {
		all = append(all, tab{literal(section), literal("/" + strings.TrimPrefix(slug(string(section)), "now")), f.Section == literal(section)})
	}
	return all
}

// Time writes a time in the instance's zone, with as much of its date as differs from today's.
func (f frame) Time(t time.Time) string {
	switch t, now := t.In(f.zone), time.Now().In(f.zone); {
	case t.Year() != now.Year():
		return t.Format("2 Jan 2006 15:04")
	case t.YearDay() != now.YearDay():
		return t.Format("2 Jan 15:04")
	default:
		return t.Format("today 15:04")
	}
}

// Format writes a time in the instance's zone, by a layout of the package time.
func (f frame) Format(t time.Time, layout string) string { return t.In(f.zone).Format(layout) }

// When says in words when a timed task comes.
func (f frame) When(t taskboard.Task) string { return t.When(time.Now(), f.zone) }

// Zone returns the instance's zone.
func (f frame) Zone() *time.Location { return f.zone }

// ZoneName names that zone, by its offset if it is only known as the machine's.
func (f frame) ZoneName() string {
	if f.zone == time.Local {
		return strings.TrimSuffix("UTC"+time.Now().Format("-07:00"), "+00:00")
	}
	return f.zone.String()
}

// key returns an id for an element, by a word of ours and what tells it from others of its kind.
// That is hashed, as it may be any text, even a secret.
func key(kind string, of ...any) literal {
	if len(of) == 0 {
		return literal(kind)
	}
	return literal(kind + "-" + hex.EncodeToString(digest(fmt.Sprintf("%#v", of))[:8]))
}

// A form is what the template "fields" and the form's own fields need.
type form struct {
	// ID is the same for this form on every page.
	ID, Token literal
	// refused is set if this very form has just been refused.
	refused *note
}

// Form names one of the page's forms, as [key] does.
func (f frame) Form(kind string, of ...any) form {
	made := form{ID: key(kind, of...), Token: f.token}
	if f.Note != nil && f.Note.typed.Get("form") == string(made.ID) {
		made.refused = f.Note
	}
	return made
}

// Refused reports whether the form has come back with what was typed.
func (f form) Refused() bool { return f.refused != nil }

// Typed returns what a refused form held in a field, and otherwise the field's usual value, if there is one.
func (f form) Typed(field string, usual ...string) string {
	if f.refused == nil {
		return strings.Join(usual, "")
	}
	f.refused.returned = true
	return f.refused.typed.Get(field)
}

// Chose reports whether a refused form had that box ticked.
func (f form) Chose(field, value string) bool {
	return f.refused != nil && slices.Contains(f.refused.typed[field], value)
}

// A note is the outcome of a form, which the next page shows.
type note struct {
	Done, Problem string
	typed         url.Values
	// returned means that the page has put what was typed back into its form.
	returned bool
}

// Stray returns the text of a refused form that the page no longer has, such as the reason on a card that
// someone else has decided. Only the end of the page can know.
func (n *note) Stray() string {
	if n.returned {
		return ""
	}
	return cmp.Or(n.typed.Get("text"), n.typed.Get("reason"), n.typed.Get("finding"))
}

// A question is what the template "confirm" asks before a button takes effect.
type question struct {
	ID, Action literal
	Label      string
	Text       string
}

// newQuestion is for a form's button with that label and [page.Form.Action]. The words are joined.
func newQuestion(f form, label, action string, words ...any) question {
	return question{f.ID + "-" + literal(action), literal(action), label, fmt.Sprint(words...)}
}

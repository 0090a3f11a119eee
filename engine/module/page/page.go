// Package page is what the core and the modules build their admin pages from.
//
// This package is not part of the promised API and may change.
package page

import (
	"cmp"
	"io/fs"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"countersign/engine/agent"
	"countersign/engine/control"
	"countersign/engine/module"
	"countersign/store"
	"countersign/store/refusal"
)

// Rows is the length of one page of a list.
const Rows = 50

// ErrUnknownAction is for a form whose [Form.Action] is none of its buttons'.
var ErrUnknownAction = refusal.Errorf("the form names no action; use one of its buttons")

// A Pager is a module that has a share in the admin page.
type Pager interface{ Pages() Pages }

// Pages are one module's. Only a signed-in approver reaches them.
type Pages struct {
	// Templates has the files templates/NAME.html, whose names must differ from all other templates'.
	// Whatever they print has its secrets masked. A panel looks like this:
	//
	//	<section class="card" id="motto">{{$form := .Form "motto"}}
	//	  <form id="{{$form.ID}}" method="post" autocomplete="off" action="/motto">{{template "fields" $form}}
	//	    <input name="text" aria-label="Motto" value="{{$form.Typed "text" .Data}}"><button>Save</button>
	//	  </form>
	//	</section>
	//
	// Every page is updated live. An element that holds a form, or that is one of a list, needs an id or
	// a data-key, by which an update recognises it. Without autocomplete="off", the Back button can put
	// what was typed into another form. The package cmd/internal/admin has the other blocks in
	// templates/layout.html, the functions in render.go and the other fields in frame.go.
	Templates fs.FS
	Panels    []Panel
	// Forms are by path.
	Forms map[string]Handler
	// Static has the files static/NAME, which are served as /static/NAME, also to visitors who are not signed in.
	Static fs.FS
	// Routes answer a module's own scripts, by a pattern such as "GET /clock/{zone}". A [refusal.Error]
	// goes to the script as text, with the status 409.
	Routes map[string]func(http.ResponseWriter, *Visit) error
}

// A Section is one of the five parts of the admin page. No module can add another.
type Section string

// The sections.
const (
	Now   Section = "Now"
	Tasks Section = "Tasks"
	// Agents stands for each agent's own page, where [Visit.Agent] is set.
	Agents  Section = "Agents"
	History Section = "History"
	System  Section = "System"
)

// A Panel is a part of a section. Its Template, named without ".html", gets what Load returns as .Data.
type Panel struct {
	In       Section
	Template string
	Load     func(*Visit) (any, error)
	// First puts it above the section's own content.
	First bool
	// Tab, if set, moves a long panel to a tab of that name. Now and Tasks have no tabs.
	Tab string
	// Wanted, if set, says whether the tab is offered.
	Wanted func(*Visit) (bool, error)
}

// A Handler makes a form's change, and returns a sentence for the next page. After a
// [refusal.Error], the form comes back with what was typed.
type Handler func(*Visit, *Form) (done string, err error)

// A Form is one that has been sent.
type Form struct {
	Values url.Values
	// Next is the path of the page to show afterwards.
	Next string
	// Write makes a change, and records in the same transaction that this form has been sent, so that it counts once.
	Write func(change func(*store.Tx) error) error
}

// Field returns a field's value, trimmed and with plain line ends.
func (f *Form) Field(name string) string {
	return strings.TrimSpace(strings.ReplaceAll(f.Values.Get(name), "\r\n", "\n"))
}

// MustBeConfirmed refuses a form that was not sent by the button in its question. See the template "confirm".
func (f *Form) MustBeConfirmed() error {
	if f.Values.Has("confirm") {
		return nil
	}
	return refusal.Errorf("nothing changed: that has to be confirmed, so press the button again and answer its question")
}

// Action returns the value of the button that was pressed, whether or not it asked first.
func (f *Form) Action() string { return cmp.Or(f.Field("confirm"), f.Field("action")) }

// A Visit is a request from someone who is signed in.
type Visit struct {
	*module.Host
	*http.Request
	By control.Actor
	// Agent is set on an agent's page.
	Agent *agent.Agent
}

// Query returns a parameter of the address, trimmed.
func (v *Visit) Query(name string) string { return strings.TrimSpace(v.URL.Query().Get(name)) }

// Before is where a paged list goes on.
func (v *Visit) Before() int64 {
	before, err := strconv.ParseInt(v.Query("before"), 10, 64)
	if err != nil || before <= 0 {
		return math.MaxInt64
	}
	return before
}

// Older returns the link to the page that goes on below before, or "" if that is 0.
func (v *Visit) Older(before int64) string {
	if before == 0 {
		return ""
	}
	return v.With("before", strconv.FormatInt(before, 10))
}

// With returns the link to the start of this page's list, with one parameter changed.
func (v *Visit) With(name, value string) string {
	query := v.URL.Query()
	for _, values := range query {
		for i, value := range values {
			values[i] = v.DB.Secrets.Scrub(value)
		}
	}
	query.Del("before")
	query.Set(name, value)
	return v.URL.EscapedPath() + "?" + query.Encode()
}

// Paged cuts rows, of which one more than a page was asked for, and returns the link to the rest.
func Paged[T any](v *Visit, rows []T, number func(T) int64) ([]T, string) {
	if len(rows) <= Rows {
		return rows, ""
	}
	return rows[:Rows], v.Older(number(rows[Rows-1]))
}

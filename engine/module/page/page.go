// Package page is what the core and the modules build their admin pages from.
//
// This package is not part of the promised API and may change.
package page

import (
	"io/fs"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"countersign/engine/control"
	"countersign/engine/module"
	"countersign/store"
	"countersign/store/refusal"
)

// Rows is the length of one page of a list.
const Rows = 50

// ErrUnknownAction is for a form whose field "action" is none of its buttons'.
var ErrUnknownAction = refusal.Errorf("the form names no action; use one of its buttons")

// A Pager is a module that has a share in the admin page.
type Pager interface{ Pages() Pages }

// Pages are one module's. Only a signed-in approver reaches them.
type Pages struct {
	// Templates has the files templates/NAME.html, whose names must differ from all other templates'.
	// Whatever they print has its secrets masked. A page looks like this:
	//
	//	{{template "top" .}}
	//	<p>{{.Data}}</p>
	//	<form method="post" action="/motto">{{template "token" .}}<button>Save</button></form>
	//	{{template "bottom" .}}
	//
	// The package cmd/internal/admin has the other blocks in templates/layout.html, and the
	// functions and the other fields in render.go.
	Templates fs.FS
	// Tab, if set, adds a link to the navigation. Its path is the same word in lower case.
	Tab    string
	Views  []View
	Panels []Panel
	// Forms are by path.
	Forms map[string]Handler
}

// A View is a whole page. Its Path starts with a slash. Its Template, named without ".html",
// gets what Load returns as .Data.
type View struct {
	Path, Template, Title string
	Load                  func(*Visit) (any, error)
}

// A Panel is a part of one of the core's pages: On is "now" or "agents".
type Panel struct {
	On, Template string
	Load         func(*Visit) (any, error)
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

// A Visit is a request from someone who is signed in.
type Visit struct {
	*module.Host
	*http.Request
	By control.Actor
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
	query := v.URL.Query()
	for _, values := range query {
		for i, value := range values {
			values[i] = v.DB.Secrets.Scrub(value)
		}
	}
	query.Set("before", strconv.FormatInt(before, 10))
	return v.URL.Path + "?" + query.Encode()
}

// Paged cuts rows, of which one more than a page was asked for, and returns the link to the rest.
func Paged[T any](v *Visit, rows []T, number func(T) int64) ([]T, string) {
	if len(rows) <= Rows {
		return rows, ""
	}
	return rows[:Rows], v.Older(number(rows[Rows-1]))
}

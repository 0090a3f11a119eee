package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"countersign/engine/tool"
	"countersign/store/text"
)

type fetchArgs struct {
	URL    string `json:"url"`
	Offset int    `json:"offset"`
}

func (args fetchArgs) check(g guard) (address, error) {
	if args.Offset < 0 {
		return address{}, errors.New("offset is negative; leave it out to start at the top")
	}
	if mentionsSecret.MatchString(args.URL) {
		return address{}, errMisplaced
	}
	return g.admit(args.URL)
}

func planFetch(_ context.Context, c tool.Call, args fetchArgs) (tool.Plan, error) {
	to, err := args.check(c.AllowHosts)
	if err != nil {
		return tool.Plan{}, err
	}
	plan := tool.Plan{
		Summary: "Fetch " + to.String(), Scope: "GET " + to.origin(), Covers: "every fetch from this host",
		Method: http.MethodGet, Host: to.hostPort(), Fetches: args.URL,
	}
	place, shown := to.onCard()
	plan.Title, plan.Shown = "Fetch "+place, shown
	return plan, nil
}

func (w client) fetch(ctx context.Context, c tool.Call, args fetchArgs) (tool.Result, error) {
	to, err := args.check(c.AllowHosts)
	if err != nil {
		return tool.Result{}, err
	}
	reader := reading{c.Agent, c.Private, to.String()}
	if page, kept := pageCache.get(reader); kept && args.Offset > 0 {
		return page.part(args.Offset)
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	r, detour, err := w.get(ctx, c, to)
	if err != nil {
		return tool.Result{}, fmt.Errorf("fetch %s: %w", to.source(), err)
	}
	source := r.source()
	if detour {
		// Another host chose the address, so the last one's being trusted is not enough.
		source = "a redirect to " + source
	}
	if r.image != nil {
		text := fmt.Sprintf("%s\n[This is an image of %d bytes.]", provenance(r, time.Time{}), len(r.image))
		return tool.Result{Text: text, Source: source, Images: [][]byte{r.image}}, nil
	}
	text, isHTML := decode(r)
	var asOf time.Time
	if isHTML {
		text, asOf = readable(ctx, maskAcrossTags(c.Scrubber, text), r.from.url)
	}
	page := document{head: provenance(r, asOf) + "\n", text: c.Scrubber.Scrub(text), source: source}
	if r.cut != nil {
		page.foot = fmt.Sprintf("\n[The page is incomplete: %v.]", r.cut)
	}
	pageCache.put(reader, page)
	if args.Offset > 0 {
		page.foot += refetched
	}
	return page.part(args.Offset)
}

// get follows redirects to a successful reply, and reports whether one led to another host.
func (w client) get(ctx context.Context, c tool.Call, to address) (_ *reply, detour bool, _ error) {
	g, s := guard(c.AllowHosts), c.Scrubber
	header := http.Header{"Accept": {"text/html,text/*;q=0.9,application/json;q=0.9,*/*;q=0.5"}}
	for hops := 0; hops <= maxRedirects; hops++ {
		r, _, err := exchange(ctx, g, outgoing{method: http.MethodGet, to: to, header: header, scrubber: s, via: w.via})
		switch {
		case err != nil && hops > 0:
			return nil, false, fmt.Errorf("after a redirect: %w", err)
		case err != nil:
			return nil, false, err
		case r.redirects():
			if !g.lists(to) {
				g = nil // a stranger must not send the request on to a private host
			}
			if to, err = r.next(g); err == nil && c.MayRedirect != nil {
				err = c.MayRedirect(to.hostPort())
			}
			if err != nil {
				return nil, false, fmt.Errorf("its redirect was not followed: %w", err)
			}
			detour = detour || to.url.Host != r.from.url.Host
		case r.status/100 != 2:
			return nil, false, fmt.Errorf("the server answered %s; check the URL or use another source", statusText(r.status))
		case r.cut != nil && !errors.Is(r.cut, errBodyTooLarge):
			return nil, false, fmt.Errorf("the page could not be read: %w", r.cut)
		default:
			return r, detour, nil
		}
	}
	return nil, false, fmt.Errorf("it redirects more than %d times; use another source", maxRedirects)
}

// part returns the part of the document that starts at offset, with a note on how to go on.
func (d document) part(offset int) (tool.Result, error) {
	if offset > len(d.text) {
		return tool.Result{}, fmt.Errorf("offset %d is past the end of the page; use 0 to %d", offset, len(d.text))
	}
	for offset < len(d.text) && !utf8.RuneStart(d.text[offset]) {
		offset++
	}
	page := text.Clip(d.text[offset:], pageBytes)
	switch {
	case d.text == "":
		page = "[The page has no text. It may need JavaScript, which is not run.]"
	case offset+len(page) != len(d.text):
		if i := strings.LastIndexByte(page, '\n'); i > pageBytes/2 {
			page = page[:i+1]
		}
		end := offset + len(page)
		page += fmt.Sprintf("\n[Bytes %d to %d of %d. For more, call again with offset %d.]", offset, end, len(d.text), end)
	}
	return tool.Result{Text: d.head + page + d.foot, Source: d.source, Page: true}, nil
}

const (
	// A page of several parts is kept for so long, within so many bytes for all agents.
	pagesKeptFor = 15 * time.Minute
	maxKeptBytes = 16 << 20
	refetched    = "\n[The page was fetched again for this part, and may have changed since the earlier ones.]"
)

// A document is a fetched page as text.
type document struct {
	head, text, foot string
	source           string
}

// A reading identifies one reader of one page.
type reading struct{ agent, private, url string }

type keptPage struct {
	reading
	document
	at time.Time
}

// keptPages holds the pages that are being read in parts, oldest first. Fetching each part
// anew would join pieces of different versions, and skip or repeat text without a word.
type keptPages struct {
	mu    sync.Mutex
	pages []keptPage
}

var pageCache keptPages

func (k *keptPages) get(r reading) (document, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	i := slices.IndexFunc(k.pages, func(p keptPage) bool { return p.reading == r && time.Since(p.at) < pagesKeptFor })
	if i < 0 {
		return document{}, false
	}
	return k.pages[i].document, true
}

func (k *keptPages) put(r reading, d document) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.pages = slices.DeleteFunc(k.pages, func(p keptPage) bool { return p.reading == r || time.Since(p.at) >= pagesKeptFor })
	if len(d.text) <= pageBytes {
		return
	}
	k.pages = append(k.pages, keptPage{r, d, time.Now()})
	total := 0
	for i, p := range slices.Backward(k.pages) {
		if total += len(p.text); total > maxKeptBytes {
			k.pages = slices.Delete(k.pages, 0, i+1)
			break
		}
	}
}

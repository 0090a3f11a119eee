package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"countersign/engine/internal/document"
	"countersign/engine/internal/weburl"
	"countersign/engine/tool"
)

type fetchArgs struct {
	URL    string `json:"url"`
	Offset int    `json:"offset"`
	SaveAs string `json:"save_as"`
}

func (args fetchArgs) check(g weburl.Guard) (weburl.Address, error) {
	if args.Offset < 0 {
		return weburl.Address{}, errors.New("offset is negative; leave it out to start at the top")
	}
	if args.Offset > 0 && args.SaveAs != "" {
		return weburl.Address{}, errors.New("save_as stores the whole file; leave offset out")
	}
	if mentionsSecret.MatchString(args.URL) {
		return weburl.Address{}, errMisplaced
	}
	return g.Admit(args.URL)
}

func (w client) planFetch(_ context.Context, c tool.Call, args fetchArgs) (tool.Plan, error) {
	to, err := args.check(c.AllowHosts)
	if err != nil {
		return tool.Plan{}, err
	}
	plan := tool.Plan{
		Summary: "Fetch " + to.String(), Scope: "GET " + to.Origin(), Covers: "every fetch from this host",
		Method: http.MethodGet, Host: to.HostPort(), Fetches: args.URL,
	}
	place, shown := to.OnCard()
	plan.Title, plan.Shown = "Fetch "+place, shown
	if args.SaveAs != "" {
		return w.planSave(c, args, plan)
	}
	return plan, nil
}

func (w client) fetch(ctx context.Context, c tool.Call, args fetchArgs) (tool.Result, error) {
	to, err := args.check(c.AllowHosts)
	if err != nil {
		return tool.Result{}, err
	}
	if args.SaveAs != "" {
		return w.save(ctx, c, to, args)
	}
	reader := reading{c.Agent, c.Private, to.String()}
	if page, kept := pageCache.get(reader); kept && args.Offset > 0 {
		return page.part(args.Offset)
	}
	fetching, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	r, detour, err := w.get(fetching, c, outgoing{to: to, takesDocument: true})
	if err != nil {
		return tool.Result{}, fmt.Errorf("fetch %s: %w", to.Source(), err)
	}
	source := r.source()
	if detour {
		// Another host chose the address, so the last one's being trusted is not enough.
		source = "a redirect to " + source
	}
	if r.image != nil {
		fresh := freshness(r, time.Time{})
		text := fmt.Sprintf("%s\n[This is an image of %d bytes.]", fresh.Lines(), len(r.image))
		return tool.Result{Text: text, Source: source, Freshness: fresh, Images: [][]byte{r.image}}, nil
	}
	text, asOf, err := textOf(ctx, r)
	if err != nil {
		return tool.Result{}, fmt.Errorf("fetch %s: %w", to.Source(), err)
	}
	page := fetchedPage{fresh: freshness(r, asOf), text: c.Scrubber.Scrub(text), source: source}
	if r.cut != nil {
		page.foot = fmt.Sprintf("\n[The page is incomplete: %v. save_as stores all of it.]", r.cut)
	}
	pageCache.put(reader, page)
	if args.Offset > 0 {
		page.foot += refetched
	}
	return page.part(args.Offset)
}

// textOf returns a reply's text, and the date that it claims, if any.
func textOf(ctx context.Context, r *reply) (text string, asOf time.Time, err error) {
	if r.document != nil {
		text, err = document.Text(ctx, r.scrubber, r.document)
		if errors.Is(err, document.ErrOtherFormat) {
			return binaryNote("application/zip", len(r.document)), asOf, nil
		}
		return text, asOf, err
	}
	text, isHTML := decode(r)
	if isHTML {
		text, asOf = readable(ctx, maskAcrossTags(r.scrubber, text), r.from.URL)
	}
	return text, asOf, nil
}

// get follows redirects to a successful reply, and reports whether one led to another host.
func (w client) get(ctx context.Context, c tool.Call, out outgoing) (_ *reply, detour bool, _ error) {
	g := weburl.Guard(c.AllowHosts)
	out.method, out.scrubber, out.via = http.MethodGet, c.Scrubber, w.via
	out.header = http.Header{"Accept": {"text/html,text/*;q=0.9,application/json;q=0.9,*/*;q=0.5"}}
	for hops := 0; hops <= maxRedirects; hops++ {
		r, _, err := exchange(ctx, g, out)
		switch {
		case err != nil && hops > 0:
			return nil, false, fmt.Errorf("after a redirect: %w", err)
		case err != nil:
			return nil, false, err
		case r.redirects():
			if !g.Lists(out.to) {
				g = nil // a stranger must not send the request on to a private host
			}
			if out.to, err = r.next(g); err == nil && c.MayRedirect != nil {
				err = c.MayRedirect(out.to.HostPort())
			}
			if err != nil {
				return nil, false, fmt.Errorf("its redirect was not followed: %w", err)
			}
			detour = detour || out.to.URL.Host != r.from.URL.Host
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

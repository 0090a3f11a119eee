package chromium

import (
	"cmp"
	"context"
	"slices"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/storage"
)

// A Cookie is stored in logins, so its JSON form must stay readable.
type Cookie struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	// Domain starts with a dot if the cookie also goes to the hosts below it.
	Domain string `json:"domain"`
	Path   string `json:"path"`
	// Expires is in Unix seconds, and 0 for a cookie that lasts as long as the browser.
	Expires  int64  `json:"expires,omitempty"`
	Secure   bool   `json:"secure,omitempty"`
	HTTPOnly bool   `json:"http_only,omitempty"`
	SameSite string `json:"same_site,omitempty"`
}

// Compare orders cookies by what identifies them.
func (c Cookie) Compare(other Cookie) int {
	return cmp.Or(cmp.Compare(c.Domain, other.Domain), cmp.Compare(c.Path, other.Path), cmp.Compare(c.Name, other.Name))
}

// Cookies returns all of the pages' cookies, sorted.
func (b *Browser) Cookies(ctx context.Context) (cookies []Cookie, err error) {
	jar, err := cdp.Call(ctx, b.conn, storage.GetCookies, storage.GetCookiesParams{BrowserContextID: b.context})
	for _, c := range jar.Cookies {
		if c != nil {
			cookies = append(cookies, Cookie{c.Name, c.Value, c.Domain, c.Path, max(0, int64(c.Expires)), c.Secure, c.HTTPOnly, string(c.SameSite)})
		}
	}
	slices.SortFunc(cookies, Cookie.Compare)
	return cookies, b.explain(ctx, err)
}

// SetCookies replaces all cookies.
func (b *Browser) SetCookies(ctx context.Context, cookies []Cookie) error {
	set := storage.SetCookiesParams{BrowserContextID: b.context, Cookies: []*network.CookieParam{}}
	for _, c := range cookies {
		set.Cookies = append(set.Cookies, &network.CookieParam{
			Name: c.Name, Value: c.Value, Domain: c.Domain, Path: c.Path, Expires: cdp.TimeSinceEpoch(c.Expires),
			Secure: c.Secure, HTTPOnly: c.HTTPOnly, SameSite: network.CookieSameSite(c.SameSite),
		})
	}
	_, err := cdp.Call(ctx, b.conn, storage.ClearCookies, storage.ClearCookiesParams{BrowserContextID: b.context})
	if err == nil {
		_, err = cdp.Call(ctx, b.conn, storage.SetCookies, set)
	}
	return b.explain(ctx, err)
}

// A Storage is what one site keeps in localStorage and sessionStorage. Like a [Cookie], it is stored in logins.
type Storage struct {
	Origin  string            `json:"origin"`
	Local   map[string]string `json:"local,omitempty"`
	Session map[string]string `json:"session,omitempty"`
}

// Storage returns that of the page's site, without the long values that are caches and not tokens.
func (b *Browser) Storage(ctx context.Context) (s Storage, err error) {
	return s, b.run(ctx, "storage", 0, &s, nil)
}

// SetStorage replaces that of the page's site, if it is the right one.
func (b *Browser) SetStorage(ctx context.Context, s Storage) error {
	return b.run(ctx, "storage", 0, nil, s)
}

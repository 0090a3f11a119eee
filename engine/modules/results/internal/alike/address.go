package alike

import (
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode"

	"countersign/engine/internal/weburl"
)

// An address is a URL without all that does not change what it shows.
type address struct {
	host string
	// page is the host, the path and the query. For anything but a web address, such as a ticket's id, it is the text itself.
	page     string
	fragment string
}

func parseAddress(raw string) address {
	raw = strings.TrimSpace(raw)
	withScheme := raw
	if first, _, _ := strings.Cut(raw, "/"); !strings.Contains(raw, "://") && strings.Contains(first, ".") {
		withScheme = "https://" + raw
	}
	withoutFragment, fragment, _ := strings.Cut(withScheme, "#")
	parsed, err := weburl.Parse(withoutFragment)
	if err != nil {
		return address{page: raw}
	}
	a := address{host: siteOf(parsed.URL), fragment: anchorOf(fragment)}
	a.page = a.host + pathOf(parsed.URL) + "?" + queryOf(parsed.URL)
	if strings.HasPrefix(fragment, "/") || strings.HasPrefix(fragment, "!") { // a script's route names the page
		a.page, a.fragment = a.page+"#"+fragment, ""
	}
	return a
}

func siteOf(u *url.URL) string {
	host := strings.TrimSuffix(strings.ToLower(u.Hostname()), ".")
	if first, rest, _ := strings.Cut(host, "."); slices.Contains([]string{"www", "m", "mobile", "amp"}, first) && strings.Contains(rest, ".") {
		host = rest
	}
	if port := u.Port(); port != "" && port != "80" && port != "443" {
		host += ":" + port
	}
	return host
}

func pathOf(u *url.URL) string {
	clean := path.Clean("/" + u.Path)
	if slices.Contains([]string{"index.html", "index.htm", "index.php"}, path.Base(clean)) {
		return path.Dir(clean)
	}
	return clean
}

// queryOf sorts the parameters. It does not use [url.ParseQuery], which drops those that it cannot read.
func queryOf(u *url.URL) string {
	var kept []string
	for pair := range strings.SplitSeq(u.RawQuery, "&") {
		if plain, err := url.QueryUnescape(pair); err == nil {
			pair = plain
		}
		if pair != "" && !tracks(pair) {
			kept = append(kept, url.QueryEscape(pair))
		}
	}
	slices.Sort(kept)
	return strings.Join(kept, "&")
}

// tracks reports whether a parameter only tells the site where the reader has come from.
func tracks(pair string) bool {
	name, _, _ := strings.Cut(strings.ToLower(pair), "=")
	switch name {
	case "fbclid", "gclid", "gbraid", "wbraid", "dclid", "msclkid", "yclid", "twclid", "ttclid", "igshid", "mc_cid", "mc_eid", "_hsenc", "_hsmi",
		"mkt_tok", "ref_src", "ref_url", "cmpid", "ocid", "smid", "xtor", "wt_mc", "wt.mc_id", "at_medium", "at_campaign", "guccounter", "_ga", "_gl":
		return true
	}
	return strings.HasPrefix(name, "utm_")
}

// anchorOf drops a fragment that only tracks, or marks some words on the page.
func anchorOf(fragment string) string {
	if fragment, _, _ = strings.Cut(fragment, ":~:"); tracks(fragment) {
		return ""
	}
	return fragment
}

// same ignores an anchor that only one has, such as #comments, unless it is numbered like the entries of a changelog.
func (a address) same(b address) bool {
	oneAnchor := (a.fragment == "" || b.fragment == "") && !hasDigit(a.fragment+b.fragment)
	return a.page != "" && a.page == b.page && (a.fragment == b.fragment || oneAnchor)
}

// namesStory reports false for a home page, and for what a model writes in place of an address, such as "N/A".
func (a address) namesStory() bool {
	if a.host == "" {
		return hasDigit(a.page)
	}
	return a.page+a.fragment != a.host+"/?"
}

// isVariant reports whether one address only adds words to the other, such as a section or "amp". A site's daily column
// or its offers of jobs keep their titles, and differ in a date, an id or a name.
func (a address) isVariant(b address) bool {
	few, many := a.parts(), b.parts()
	if len(few) > len(many) {
		few, many = many, few
	}
	return !slices.ContainsFunc(few, func(part string) bool { return !slices.Contains(many, part) }) &&
		slices.Equal(numbered(few), numbered(many))
}

func (a address) parts() []string {
	return strings.FieldsFunc(a.page+" "+a.fragment, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

func numbered(parts []string) []string {
	return slices.DeleteFunc(slices.Clone(parts), func(part string) bool { return !hasDigit(part) })
}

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

// same ignores an anchor unless both have one, as the entries of a changelog differ in nothing else.
func (a address) same(b address) bool {
	return a.page != "" && a.page == b.page && (a.fragment == b.fragment || a.fragment == "" || b.fragment == "")
}

// numbers returns the parts of the address that hold a digit.
func (a address) numbers() []string {
	parts := strings.FieldsFunc(a.page+" "+a.fragment, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	return slices.DeleteFunc(parts, func(part string) bool { return !hasDigit(part) })
}

package rendered

import (
	"cmp"
	"slices"
	"strings"

	"countersign/store/text"
)

// scripted are the attributes by which common libraries make a link do more than lead somewhere.
var scripted = []string{
	"onclick", "data-toggle", "data-bs-toggle", "aria-controls", "data-method", "data-turbo-method", "data-confirm", "hx-post", "hx-put", "hx-patch", "hx-delete",
}

// readAddress sets Href or Aim.
func (c *Control) readAddress() {
	n, a := c.node, c.node.attributes
	href := strings.TrimSpace(a["href"])
	id, inPage := strings.CutPrefix(href, "#")
	opensPanel := inPage && (id == "" || n.keyword("role") == "tab" || n.refers(id) != nil && !n.refers(id).isShown())
	to := n.resolve(href)
	isWeb := strings.HasPrefix(to, "http://") || strings.HasPrefix(to, "https://")
	if n.kind == Link && isWeb && !opensPanel && !slices.ContainsFunc(scripted, n.has) {
		c.Href = to
		return
	}
	c.Aim = n.resolve(cmp.Or(a["data-url"], a["data-href"], a["hx-post"], a["hx-put"], a["hx-patch"], a["hx-delete"]))
	if !inPage {
		c.Aim = cmp.Or(c.Aim, to)
	}
}

var (
	lineBreaks = strings.NewReplacer("\t", "", "\n", "", "\r", "")
	// manySlashes start an address in which a browser finds a host, and package url a path.
	manySlashes = text.Pattern(`^((?i:https?):)?///+`)
)

// resolve returns the whole address for one in an attribute, as a browser reads it. One that cannot be read comes as it is.
func (n *node) resolve(reference string) string {
	if reference = lineBreaks.Replace(strings.TrimFunc(reference, func(r rune) bool { return r <= ' ' })); reference == "" {
		return ""
	}
	end := strings.IndexAny(reference+"?", "?#")
	place := manySlashes().ReplaceAllString(strings.ReplaceAll(reference[:end], `\`, "/"), "$1//")
	u, err := n.doc.base.Parse(place + reference[end:])
	if err != nil {
		return reference
	}
	return u.String()
}

// StaysInPage reports whether a link's address differs from its page's in the fragment at most.
func (c *Control) StaysInPage() bool {
	to, _, hasFragment := strings.Cut(c.Href, "#")
	here, _, _ := strings.Cut(c.node.doc.url, "#")
	return hasFragment && to == here
}

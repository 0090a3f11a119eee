package rendered

import (
	"cmp"
	"slices"
	"strings"

	"github.com/chromedp/cdproto/cdp"

	"countersign/store/text"
)

// The kinds of control that the code tells apart. Others have the name of their ARIA role.
const (
	Link      = "link"
	Button    = "button"
	Clickable = "clickable"
	Textbox   = "textbox"
	Password  = "password"
	Checkbox  = "checkbox"
	Radio     = "radio"
	Select    = "select"
	Upload    = "upload"
)

// The values of a checkbox or radio button.
const (
	Checked   = "checked"
	Unchecked = "unchecked"
)

const (
	// longestName is in characters. A link or button with more text than that is followed by its text instead.
	longestName = 200
	// A name is made of at most so many bytes and nodes, so that many controls cannot each name all of a page.
	nameBytes, nameNodes = 8 << 10, 500
)

// A Control is something to click or to fill in.
type Control struct {
	Node       cdp.BackendNodeID
	Kind, Name string
	// Value is what a field holds, or the state of a switch or tab. It is not masked, and is empty for a password.
	Value   string
	Options []string
	// Href is set for a link that does nothing but lead to an http or https address.
	Href     string
	Disabled bool
	// IsField means that it can be filled in, and Hidden that a person could not see it.
	IsField, Hidden bool
	// Form is set for a field or a submit button that is in one.
	Form Form

	node, form, margin *node
	// seen is the text of Name before masking.
	seen string
	// isLeaf means that its content is not written after it.
	isLeaf bool
}

// A Form is where a form's fields go. A script may send them elsewhere.
type Form struct{ Method, Action string }

var (
	roles = []string{
		Link, Button, Checkbox, Radio, "switch", "tab", "menuitem", "menuitemcheckbox", "menuitemradio", "option", "treeitem", "combobox",
	}
	inputKinds = map[string]string{
		"submit": Button, "button": Button, "reset": Button, "image": Button, "checkbox": Checkbox, "radio": Radio, "password": Password, "file": Upload,
	}
	// scripted are the attributes by which common libraries make a link do more than lead somewhere.
	scripted = []string{"onclick", "data-method", "data-turbo-method", "data-confirm", "hx-post", "hx-put", "hx-patch", "hx-delete"}
)

func isFormField(n *node) bool {
	return n.tag == "select" || n.tag == "textarea" || n.tag == "input" && inputKinds[n.keyword("type")] != Button
}

func isEditor(n *node) bool {
	return n.has("contenteditable") && n.keyword("contenteditable") != "false"
}

// classify finds the controls, and the labels of the fields.
func classify(all []*node) {
	labelled := map[*node]bool{}
	for _, n := range all {
		if field := n.doc.byID[n.attributes["for"]]; n.tag == "label" && field != nil && n.doc.labels[field] == nil {
			n.doc.labels[field], labelled[n] = n, field.isShown()
		}
		if isFormField(n) && n.doc.labels[n] == nil {
			if label := n.closest(tagged("label")); label != nil {
				n.doc.labels[n], labelled[label] = label, labelled[label] || n.isShown()
			}
		}
	}
	for _, n := range slices.Backward(all) {
		if n.kind = kindOf(n); n.kind == Clickable && labelled[n] {
			n.kind = ""
		}
		if n.isShown() {
			n.letters += len(strings.TrimSpace(n.text))
		}
		if n.isTime() {
			n.time = n
		}
		if n.parent != nil {
			n.parent.time = cmp.Or(n.time, n.parent.time)
			n.parent.letters += n.letters
			n.parent.holdsControl = n.parent.holdsControl || n.holdsControl || n.kind != "" && n.kind != Clickable && n.isShown()
		}
	}
}

func kindOf(n *node) string {
	switch role := n.keyword("role"); {
	case n.tag == "" || n.tag == "option" || n.tag == "html" || strings.HasPrefix(n.tag, "::"):
		return ""
	case (n.tag == "input" || n.tag == "textarea") && !slices.Contains([]string{"", "none"}, n.style(textSecurity)):
		return Password
	case n.tag == "input":
		return cmp.Or(inputKinds[n.keyword("type")], Textbox)
	case n.tag == "textarea", isEditor(n):
		return Textbox
	case n.tag == "select":
		return Select
	case n.tag == "a" && n.has("href") && role != Button:
		return Link
	case slices.Contains(roles, role):
		return role
	case n.tag == "button", n.tag == "summary":
		return Button
	case n.style(cursor) == "pointer" && n.parent.style(cursor) != "pointer" && (n.parent.styles != nil || n.isListened), n.has("onclick"):
		return Clickable
	}
	return ""
}

// addFields finds all that has a value, and returns those controls by their nodes.
func (p *Page) addFields(all []*node) map[*node]*Control {
	controls := map[*node]*Control{}
	for _, n := range all {
		if isFormField(n) || isEditor(n) {
			controls[n] = p.newControl(n)
			p.fields = append(p.fields, controls[n])
		} else if isSubmitButton(n) {
			p.buttons = append(p.buttons, n)
		}
	}
	return controls
}

func (p *Page) newControl(n *node) *Control {
	c := &Control{Node: n.id, Kind: n.kind, node: n, Hidden: true, IsField: isFormField(n) || isEditor(n)}
	c.isLeaf = c.IsField || !n.holdsControl && n.letters <= longestName
	c.Disabled = n.has("disabled") || n.keyword("aria-disabled") == "true" || c.IsField && n.has("readonly")
	c.seen = c.name()
	c.Name = p.clip(c.seen)
	c.readValue()
	if c.form = formOf(n); c.form != nil && (c.IsField || isSubmitButton(n)) {
		c.Form.Method = strings.ToUpper(cmp.Or(n.keyword("formmethod"), c.form.keyword("method"), "get"))
		c.Form.Action = cmp.Or(n.resolve(cmp.Or(n.attributes["formaction"], c.form.attributes["action"])), n.doc.url)
	}
	href := strings.TrimSpace(n.attributes["href"])
	if n.kind == Link && href != "#" && !slices.ContainsFunc(scripted, n.has) {
		if to := n.resolve(href); strings.HasPrefix(to, "http://") || strings.HasPrefix(to, "https://") {
			c.Href = to
		}
	}
	return c
}

// resolve returns the whole address for one in an attribute, or "".
func (n *node) resolve(reference string) string {
	u, err := n.doc.base.Parse(strings.TrimSpace(reference))
	if err != nil || reference == "" {
		return ""
	}
	return u.String()
}

// name prefers the words that a person sees to those that are meant for a screen reader.
func (c *Control) name() string {
	n := c.node
	var own, described string
	if label := n.doc.labels[n]; label != nil {
		own = textOf(label)
	} else if n.tag == "input" && c.Kind == Button {
		own = cmp.Or(n.value, n.attributes["alt"], n.keyword("type"))
	} else if !c.IsField && c.isLeaf {
		own = textOf(n)
	}
	if ids := strings.Fields(n.attributes["aria-labelledby"]); len(ids) > 0 && n.doc.byID[ids[0]] != nil {
		described = textOf(n.doc.byID[ids[0]])
	}
	a := n.attributes
	for _, name := range []string{own, a["aria-label"], described, a["placeholder"], a["title"], a["data-tooltip"], a["data-tooltip-content"], a["name"]} {
		if name = squeeze(name); name != "" {
			return name
		}
	}
	return ""
}

func (p *Page) clip(s string) string { return text.Shorten(squeeze(p.mask(s)), longestName) }

func (c *Control) readValue() {
	n := c.node
	switch state := cmp.Or(n.keyword("aria-checked"), n.keyword("aria-selected"), n.keyword("aria-pressed")); {
	case c.Kind == Password:
	case n.tag == "select":
		var chosen []string
		for _, option := range optionsOf(n) {
			label := squeeze(cmp.Or(option.attributes["label"], contentOf(option)))
			if c.Options = append(c.Options, label); option.checked {
				chosen = append(chosen, label)
			}
		}
		c.Value = strings.Join(chosen, ", ")
	case n.tag == "input" && (c.Kind == Checkbox || c.Kind == Radio):
		c.Value = map[bool]string{true: Checked, false: Unchecked}[n.checked]
	case isEditor(n):
		c.Value = strings.TrimSpace(contentOf(n))
	case c.IsField:
		c.Value = n.value
	case state != "":
		c.Value = map[string]string{"true": Checked, "false": Unchecked}[state]
	}
}

func optionsOf(n *node) (options []*node) {
	for _, child := range n.children {
		if child.tag == "option" {
			options = append(options, child)
		} else {
			options = append(options, optionsOf(child)...)
		}
	}
	return options
}

// contentOf returns all the text below a node, with a line for each block.
func contentOf(n *node) string {
	var out strings.Builder
	var add func(*node)
	add = func(at *node) {
		if at.tag == "" {
			out.WriteString(at.text)
		} else if at.tag == "br" || isBlock(at, context{}) {
			out.WriteByte('\n')
		}
		for _, child := range at.children {
			if !isEditor(child) { // it is a field of its own
				add(child)
			}
		}
	}
	add(n)
	return out.String()
}

// textOf returns the start of what can be seen below a node. Without any, it is what describes its pictures.
func textOf(n *node) string {
	var seen, described strings.Builder
	visited := 0
	var add func(*node)
	add = func(at *node) {
		if visited++; slices.Contains(unread, at.tag) || at != n && isFormField(at) {
			return
		}
		gap := map[bool]string{true: " "}[at.tag == "br" || at.tag != "" && at.styles != nil && at.style(display) != "inline"]
		if seen.WriteString(gap); at.isShown() || n.styles == nil {
			seen.WriteString(withoutIcons(text.Clip(at.text, nameBytes)))
		}
		if label := cmp.Or(at.attributes["alt"], at.attributes["aria-label"]); at != n && label != "" {
			described.WriteString(text.Clip(label, nameBytes) + " ")
		}
		for _, child := range at.children {
			if visited > nameNodes || seen.Len()+described.Len() > nameBytes {
				break
			}
			add(child)
		}
		seen.WriteString(gap)
	}
	add(n)
	return cmp.Or(squeeze(seen.String()), squeeze(described.String()))
}

// A Locator finds a control again in another snapshot of its page.
type Locator struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Nth counts the controls of that kind and name before it.
	Nth int `json:"nth,omitempty"`
}

// Locate returns the locator of one of the page's Controls.
func (p *Page) Locate(c *Control) Locator {
	return Locator{c.Kind, c.Name, slices.Index(p.alike(c.Kind, c.Name), c)}
}

// Find returns nil if the page has no such control.
func (p *Page) Find(l Locator) *Control {
	if alike := p.alike(l.Kind, l.Name); l.Nth >= 0 && l.Nth < len(alike) {
		return alike[l.Nth]
	}
	return nil
}

func (p *Page) alike(kind, name string) []*Control {
	return slices.DeleteFunc(slices.Clone(p.Controls), func(c *Control) bool { return c.Kind != kind || c.Name != name })
}

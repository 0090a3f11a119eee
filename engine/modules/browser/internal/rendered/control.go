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
	// longestLabel is in bytes, for an element that is a control only by its script.
	longestLabel = 60
	// A name is made of at most so many bytes and nodes, so that many controls cannot each name all of a page.
	nameBytes, nameNodes = 8 << 10, 500
)

// A Control is something to click or to fill in.
type Control struct {
	// Spot is what a person would click: the node itself, or the label of a field that a style has shrunk away.
	Node, Spot cdp.BackendNodeID
	Kind, Name string
	// Value is what a field holds, or the state of a switch or tab. It is not masked, and is empty for a password.
	Value   string
	Options []string
	// Href is set for a link that does nothing but lead to an http or https address.
	Href string
	// Aim is the address that any other control names for its script, if it names one.
	Aim                string
	Disabled, Required bool
	// IsField means that it can be filled in, and Hidden that a person could not see it.
	IsField, Hidden bool
	// Form is set for a field or a submit button that is in one.
	Form Form

	node, form, margin *node
	// isLeaf means that its content is not written after it.
	isLeaf bool
}

// A Form is where a form's fields go. A script may send them elsewhere.
type Form struct{ Method, Action string }

var (
	roles = []string{
		Link, Button, Checkbox, Radio, "switch", "tab", "menuitem", "menuitemcheckbox", "menuitemradio", "option", "treeitem", "combobox", "slider",
	}
	inputKinds = map[string]string{
		"submit": Button, "button": Button, "reset": Button, "image": Button, "checkbox": Checkbox, "radio": Radio, "password": Password, "file": Upload,
	}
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
		if field := n.refers(n.attributes["for"]); n.tag == "label" && field != nil && n.doc.labels[field] == nil {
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
			n.letters += len(strings.TrimSpace(withoutIcons(n.text)))
		}
		if n.isTime() {
			n.time = n
		}
		if n.holdsField = n.holdsField || isFormField(n); n.parent != nil {
			n.parent.holdsField = n.parent.holdsField || n.holdsField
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
	// Whole pages listen for clicks too.
	case n.isListened && n.tag != "body" && !n.holdsControl && n.letters > 0 && n.letters <= longestLabel && len(n.children) <= 3:
		return Clickable
	}
	return ""
}

// addFields finds all that has a value, and returns those controls by their nodes.
func (p *Page) addFields(all []*node) map[*node]*Control {
	controls := map[*node]*Control{}
	for _, n := range all {
		if p.size > maxBytes {
			break
		}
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
	c.Spot, c.Required = n.id, c.IsField && n.has("required")
	if n.bottom-n.top < 2 && n.doc.labels[n] != nil {
		c.Spot = n.doc.labels[n].id
	}
	c.isLeaf = c.IsField || !n.holdsControl && n.letters <= longestName
	c.Disabled = n.has("disabled") || n.keyword("aria-disabled") == "true" || c.IsField && n.has("readonly")
	c.Name = p.clip(c.name())
	c.readValue()
	if c.form = formOf(n); c.form != nil && (c.IsField || isSubmitButton(n)) {
		c.Form.Method = strings.ToUpper(cmp.Or(n.keyword("formmethod"), c.form.keyword("method"), "get"))
		c.Form.Action = cmp.Or(n.resolve(cmp.Or(n.attributes["formaction"], c.form.attributes["action"])), n.doc.url)
	}
	c.readAddress()
	p.size += len(c.Form.Action) + len(c.Href) + len(c.Aim)
	return c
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
	if ids := strings.Fields(n.attributes["aria-labelledby"]); len(ids) > 0 && n.refers(ids[0]) != nil {
		described = textOf(n.refers(ids[0]))
	}
	a := n.attributes
	for _, name := range []string{own, a["aria-label"], described, a["placeholder"], a["title"], a["data-tooltip"], a["data-tooltip-content"], a["name"]} {
		if name = squeeze(name); name != "" {
			return name
		}
	}
	return ""
}

func (p *Page) clip(s string) string {
	masked := p.mask(s)
	p.masked, p.size = p.masked || masked != s, p.size+len(s)
	return text.Shorten(squeeze(masked), longestName)
}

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
		c.Value = Unchecked
		if n.checked {
			c.Value = Checked
		}
	case isEditor(n):
		c.Value = strings.TrimSpace(contentOf(n))
	case c.IsField:
		c.Value = n.value
	case n.has("aria-valuenow"):
		c.Value = cmp.Or(n.attributes["aria-valuetext"], n.attributes["aria-valuenow"])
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

package rendered

import (
	"maps"
	"slices"
	"strings"

	"countersign/store/text"
)

var (
	guardName = text.Pattern(`(?i)csrf|xsrf|nonce|viewstate|eventvalidation|timestamp`)
	tokenName = text.Pattern(`(?i)(token|signature|sess(ion)?_?(id|key))$`)
	// scriptName matches the attributes that tell a control's script what to act on.
	scriptName = text.Pattern(`^(onclick|hx-.*|data-(.*-)?(url|href|action|method|id))$`)
)

// isToken reports whether a hidden field guards its form against forgery or replay. Such fields differ at each load, and some are secret.
func (c *Control) isToken() bool {
	return c.Hidden && (guardName().MatchString(c.Name) || tokenName().MatchString(c.Name) && len(c.Value) >= 16)
}

// FieldsWith returns the fields that a click on the control may send, but for tokens: those of its form, and of the
// forms of the others. For a control in no form, they are those in no form, and those of the forms nearest to it.
func (p *Page) FieldsWith(c *Control, others []*Control) []*Control {
	forms := map[*node]bool{c.form: true}
	for _, other := range others {
		forms[other.form] = forms[other.form] || other.form != nil
	}
	if near := c.node.closest(func(n *node) bool { return n.holdsField }); c.form == nil && near != nil {
		for _, f := range p.fields {
			if !forms[f.form] && f.node.closest(func(n *node) bool { return n == near }) != nil {
				forms[f.form] = true
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(p.fields), func(f *Control) bool {
		return !slices.Contains(others, f) && (!forms[f.form] || f.isToken())
	})
}

// FirstEmpty returns a required field, but for those that will be filled, for which the browser would not let a button send its form.
func (p *Page) FirstEmpty(button *Control, filled []*Control) *Control {
	if !isSubmitButton(button.node) || button.form == nil || button.form.has("novalidate") || button.node.has("formnovalidate") {
		return nil
	}
	for _, f := range p.fields {
		isText := f.Kind == Textbox && !f.Hidden && !f.Disabled
		if isText && f.form == button.form && f.Required && f.Value == "" && !slices.Contains(filled, f) {
			return f
		}
	}
	return nil
}

// Script returns the attributes that say what a click on the control does.
func (c *Control) Script() (attributes []string) {
	for _, name := range slices.Sorted(maps.Keys(c.node.attributes)) {
		if scriptName().MatchString(name) {
			attributes = append(attributes, name+"="+c.node.attributes[name])
		}
	}
	return attributes
}

// Sends returns what a control adds to its form beyond its Value: a button's own value, or what stands behind a choice.
func (c *Control) Sends() string {
	n := c.node
	if n.tag != "select" {
		if n.attributes["name"] == "" || c.IsField && c.Kind != Checkbox && c.Kind != Radio {
			return n.attributes["name"]
		}
		return n.attributes["name"] + "=" + n.attributes["value"]
	}
	sends := []string{n.attributes["name"]}
	for _, option := range optionsOf(n) {
		sends = append(sends, option.attributes["value"])
	}
	return strings.Join(sends, "\n")
}

// TakesLines reports whether Enter adds a line to a field, and so does not send its form.
func (c *Control) TakesLines() bool { return c.node.tag == "textarea" || isEditor(c.node) }

// HoldsSomething reports whether a field has a text, or is checked.
func (c *Control) HoldsSomething() bool {
	return c.Value != "" && (c.Value != Unchecked || c.Kind != Checkbox && c.Kind != Radio)
}

// Holds reports whether a field has that value. An editor may lay its text out differently.
func (c *Control) Holds(value string) bool {
	return c.Value == value || isEditor(c.node) && squeeze(c.Value) == squeeze(value)
}

// IsAlternativeTo reports whether two controls are different radio buttons of one group.
func (c *Control) IsAlternativeTo(other *Control) bool {
	group := c.node.attributes["name"]
	return c != other && c.Kind == Radio && other.Kind == Radio && c.form == other.form && group != "" && group == other.node.attributes["name"]
}

// DefaultButton returns the button that Enter in a field presses, seen or not, or nil.
func (p *Page) DefaultButton(field *Control) *Control {
	for _, n := range p.buttons {
		if field.form != nil && formOf(n) == field.form {
			return p.newControl(n)
		}
	}
	return nil
}

func isSubmitButton(n *node) bool {
	kind := n.keyword("type")
	return n.tag == "button" && kind != "button" && kind != "reset" || n.tag == "input" && (kind == "submit" || kind == "image")
}

func formOf(n *node) *node {
	if n.has("form") {
		return n.refers(n.attributes["form"])
	}
	return n.closest(tagged("form"))
}

package rendered

import (
	"slices"
	"strings"

	"countersign/store/text"
)

// tokenName matches the hidden fields that guard a form against forgery or replay. They differ at each load, and some are secret.
var tokenName = text.Pattern(`(?i)csrf|xsrf|token|nonce|viewstate|eventvalidation|sessi?o?n?_?(id|key)|signature|timestamp`)

// FieldsWith returns the fields that a click on the control may send, and those of others. They are those of its form, or
// without one all that are in no form. Tokens are left out.
func (p *Page) FieldsWith(c *Control, others []*Control) []*Control {
	return slices.DeleteFunc(slices.Clone(p.fields), func(f *Control) bool {
		return !slices.Contains(others, f) && (f.form != c.form || f.Hidden && tokenName().MatchString(f.Name))
	})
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
		return n.doc.byID[n.attributes["form"]]
	}
	return n.closest(tagged("form"))
}

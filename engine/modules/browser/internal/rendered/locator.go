package rendered

import "slices"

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

// Beside returns the words around a control that its name does not tell from others, such as those of its row. For any other it is "".
func (p *Page) Beside(c *Control) string {
	around := c.node.closest(func(n *node) bool { return n.tag == "tr" || n.tag == "li" })
	if around == nil {
		around = c.node.closest(func(n *node) bool { return n.letters > c.node.letters })
	}
	if around == nil || c.Name != "" && len(p.alike(c.Kind, c.Name)) < 2 {
		return ""
	}
	return p.clip(textOf(around))
}

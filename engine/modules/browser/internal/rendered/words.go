package rendered

import (
	"cmp"
	"slices"
	"strings"

	"countersign/store/text"
)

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
		var gap string
		if at.tag == "br" || at.tag != "" && at.styles != nil && at.style(display) != "inline" {
			gap = " "
		}
		if seen.WriteString(gap); at.isShown() || n.styles == nil {
			seen.WriteString(withoutIcons(text.Clip(at.text, nameBytes)))
		}
		if label := at.label(); label != "" && (at != n || at.tag == "svg") {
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

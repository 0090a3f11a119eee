package rendered

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/domsnapshot"
)

// Styles are those that a snapshot must have, in this order.
var Styles = []string{"display", "visibility", "white-space-collapse", "text-decoration-line", "cursor", "-webkit-text-security", "opacity", "overflow-y"}

// These index [Styles].
const (
	display = iota
	visibility
	whiteSpace
	decoration
	cursor
	textSecurity
	opacity
	overflow
)

const (
	elementNode = 1
	textNode    = 3
)

// A node is an element, a text or a document. A frame's document is the child of its element.
type node struct {
	id cdp.BackendNodeID
	// index is its place in its document.
	index    int
	doc      *document
	parent   *node
	children []*node
	// tag is in lower case, and empty unless it is an element.
	tag        string
	text       string
	attributes map[string]string
	// styles are nil for a node without a box, and top and bottom are that box's edges.
	styles      []string
	top, bottom float64

	value               string
	checked, isListened bool
	// kind is set if it is a control. letters counts the text below it, and holdsControl says whether a control is there.
	kind         string
	letters      int
	holdsControl bool
	// holdsField says whether a field is at or below it, seen or not.
	holdsField bool
	// time is a time element at or below it, if there is one.
	time *node
}

// A document is the page's or a frame's.
type document struct {
	base *url.URL
	url  string
	// byID has more than one node for an id that several components use.
	byID map[string][]*node
	// labels holds the first label of each field.
	labels map[*node]*node
}

func (n *node) has(attribute string) bool {
	_, found := n.attributes[attribute]
	return found
}

// keyword returns an attribute whose letter case does not count.
func (n *node) keyword(attribute string) string {
	return strings.ToLower(strings.TrimSpace(n.attributes[attribute]))
}

func (n *node) style(which int) string {
	if which >= len(n.styles) {
		return ""
	}
	return n.styles[which]
}

func (n *node) isShown() bool { return n.style(visibility) == "visible" }

// closest returns the node itself or the nearest one above it in its document that passes the test, or nil.
func (n *node) closest(test func(*node) bool) *node {
	for at := n; at != nil && at.doc == n.doc; at = at.parent {
		if test(at) {
			return at
		}
	}
	return nil
}

// refers returns the node that an id means from here, or nil. A snapshot does not say which
// component a node is in, so of several it is the one that shares the nearest ancestor with this.
func (n *node) refers(id string) *node {
	all := n.doc.byID[id]
	next, _ := slices.BinarySearchFunc(all, n.index, func(other *node, index int) int { return other.index - index })
	if next == 0 || next == len(all) {
		if len(all) == 0 {
			return nil
		}
		return all[min(next, len(all)-1)]
	}
	shared := func(a, b *node) int { // a is before b, and an ancestor is before all below it
		return b.closest(func(above *node) bool { return above.index <= a.index }).index
	}
	if shared(all[next-1], n) > shared(n, all[next]) {
		return all[next-1]
	}
	return all[next]
}

// isFaded reports whether it has a box whose content cannot be seen. Scrolling or the mouse may bring that out.
func (n *node) isFaded() bool {
	return n.tag != "" && (n.style(opacity) == "0" || n.bottom-n.top < 1 && slices.Contains([]string{"hidden", "clip"}, n.style(overflow)))
}

// label returns the words that describe an element which has none of its own, such as an icon.
func (n *node) label() string {
	if i := slices.IndexFunc(n.children, tagged("title")); i >= 0 { // in SVG
		return contentOf(n.children[i])
	}
	return strings.TrimSpace(cmp.Or(n.attributes["alt"], n.attributes["aria-label"], n.attributes["title"]))
}

// isTime reports whether it words a fixed time, which it may do differently as time passes.
func (n *node) isTime() bool {
	return (n.tag == "time" || n.tag == "relative-time") && n.has("datetime")
}

func tagged(tags ...string) func(*node) bool {
	return func(n *node) bool { return slices.Contains(tags, n.tag) }
}

// measure counts a snapshot's nodes, and the bytes of the texts that they refer to.
func measure(s domsnapshot.CaptureSnapshotResult) (nodes, bytes int) {
	add := func(i domsnapshot.StringIndex) {
		if i >= 0 {
			bytes += len(s.Strings[i])
		}
	}
	for _, d := range s.Documents {
		nodes += len(d.Nodes.ParentIndex)
		texts := slices.Concat(d.Nodes.NodeName, d.Nodes.NodeValue)
		for _, values := range []*domsnapshot.RareStringData{d.Nodes.InputValue, d.Nodes.TextValue} {
			if values != nil {
				texts = append(texts, values.Value...)
			}
		}
		for i, at := range d.Layout.NodeIndex {
			if d.Nodes.NodeType[at] == elementNode {
				texts = append(texts, d.Layout.Text[i])
			}
		}
		for _, i := range texts {
			add(i)
		}
		for _, attributes := range d.Nodes.Attributes {
			for _, i := range attributes {
				add(domsnapshot.StringIndex(i))
			}
		}
	}
	return nodes, bytes
}

// build turns a snapshot's columns into trees, and returns all nodes with each parent before its children.
// The first is the page's document. It panics on columns that do not fit each other.
func build(s domsnapshot.CaptureSnapshotResult) (all []*node) {
	str := func(i domsnapshot.StringIndex) string {
		if i < 0 {
			return ""
		}
		return s.Strings[i]
	}
	perDocument := make([][]*node, len(s.Documents))
	for i, d := range s.Documents {
		doc := &document{url: str(d.DocumentURL), byID: map[string][]*node{}, labels: map[*node]*node{}}
		if doc.base, _ = url.Parse(str(d.BaseURL)); doc.base == nil {
			doc.base = &url.URL{}
		}
		perDocument[i] = nodesOf(doc, d.Nodes, str)
		addLayout(perDocument[i], d.Layout, str)
		all = append(all, perDocument[i]...)
	}
	for i, d := range s.Documents {
		if frames := d.Nodes.ContentDocumentIndex; frames != nil {
			for j, at := range frames.Index {
				if inner := frames.Value[j]; inner > int64(i) { // so that no frame can hold itself
					owner, root := perDocument[i][at], perDocument[inner][0]
					owner.children, root.parent = []*node{root}, owner
				}
			}
		}
	}
	return all
}

func nodesOf(doc *document, tree *domsnapshot.NodeTreeSnapshot, str func(domsnapshot.StringIndex) string) []*node {
	nodes := make([]*node, len(tree.ParentIndex))
	for i, parent := range tree.ParentIndex {
		n := &node{id: tree.BackendNodeID[i], index: i, doc: doc}
		switch tree.NodeType[i] {
		case elementNode:
			n.tag, n.attributes = strings.ToLower(str(tree.NodeName[i])), map[string]string{}
			for pair := range slices.Chunk(tree.Attributes[i], 2) {
				n.attributes[str(domsnapshot.StringIndex(pair[0]))] = str(domsnapshot.StringIndex(pair[1]))
			}
		case textNode:
			n.text = str(tree.NodeValue[i])
		}
		if id := n.attributes["id"]; id != "" {
			doc.byID[id] = append(doc.byID[id], n)
		}
		if parent >= 0 {
			n.parent = nodes[parent]
			n.parent.children = append(n.parent.children, n)
		}
		nodes[i] = n
	}
	for _, values := range []*domsnapshot.RareStringData{tree.InputValue, tree.TextValue} {
		for j := 0; values != nil && j < len(values.Index); j++ {
			nodes[values.Index[j]].value = str(values.Value[j])
		}
	}
	each := func(flags *domsnapshot.RareBooleanData, set func(*node)) {
		for j := 0; flags != nil && j < len(flags.Index); j++ {
			set(nodes[flags.Index[j]])
		}
	}
	each(tree.InputChecked, func(n *node) { n.checked = true })
	each(tree.OptionSelected, func(n *node) { n.checked = true })
	each(tree.IsClickable, func(n *node) { n.isListened = true })
	return nodes
}

func addLayout(nodes []*node, layout *domsnapshot.LayoutTreeSnapshot, str func(domsnapshot.StringIndex) string) {
	for i, at := range layout.NodeIndex {
		n := nodes[at]
		if n.tag == "::before" || n.tag == "::after" { // a style sheet's text is only in the layout
			n.text += str(layout.Text[i])
		}
		if n.styles != nil {
			continue
		}
		for _, style := range layout.Styles[i] {
			n.styles = append(n.styles, str(domsnapshot.StringIndex(style)))
		}
		n.top, n.bottom = layout.Bounds[i][1], layout.Bounds[i][1]+layout.Bounds[i][3]
	}
	// A snapshot lists an element's ::after before its children.
	for _, n := range nodes {
		if i := slices.IndexFunc(n.children, tagged("::after")); i >= 0 {
			after := n.children[i]
			n.children = append(slices.Delete(n.children, i, i+1), after)
		}
	}
}

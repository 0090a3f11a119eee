package admin

import (
	"fmt"
	"html/template"
	"reflect"
	"regexp"
	"strings"
	"text/template/parse"

	"countersign/store/scrub"
)

// A literal is one of the program's own words, such as a class, a path or a state. It is never
// masked, as the page would break whenever a secret happened to be that word.
type literal string

// masker returns the template function that masks the secrets in a value about to be printed.
// This covers what was stored before it became a secret.
func masker(secrets *scrub.Scrubber) func(any) any {
	return func(value any) any {
		switch value.(type) {
		case nil, literal, template.HTML, bool, int, int64:
			return value
		case fmt.Stringer, error:
		default:
			if pointer := reflect.ValueOf(value); pointer.Kind() == reflect.Pointer && !pointer.IsNil() {
				value = pointer.Elem().Interface()
			}
		}
		return secrets.Scrub(fmt.Sprint(value))
	}
}

// maskOutput ends each action that prints with "| mask", so that no template can forget to.
func maskOutput(all *template.Template) *template.Template {
	for _, t := range all.Templates() {
		if t.Tree != nil {
			maskActions(t.Tree.Root)
		}
	}
	return all
}

func maskActions(list *parse.ListNode) {
	if list == nil {
		return
	}
	for _, node := range list.Nodes {
		var branch parse.BranchNode
		switch n := node.(type) {
		case *parse.IfNode:
			branch = n.BranchNode
		case *parse.RangeNode:
			branch = n.BranchNode
		case *parse.WithNode:
			branch = n.BranchNode
		case *parse.ActionNode:
			if len(n.Pipe.Decl) == 0 {
				call := &parse.CommandNode{NodeType: parse.NodeCommand, Pos: n.Pos, Args: []parse.Node{parse.NewIdentifier("mask").SetPos(n.Pos)}}
				n.Pipe.Cmds = append(n.Pipe.Cmds, call)
			}
		}
		maskActions(branch.List)
		maskActions(branch.ElseList)
	}
}

// maskedFirst masks the input of a function that could cut or respell a secret past recognition.
func maskedFirst[T any](secrets *scrub.Scrubber, f func(string) T) func(string) T {
	return func(text string) T { return f(secrets.Scrub(text)) }
}

// tone picks the colour of a state's badge.
func tone(state any) literal {
	switch fmt.Sprint(state) {
	case "ok", "done", "delivered", "active", "approved", "auto":
		return "good"
	case "failed", "action_failed", "fail", "unknown", "blocked", "deny", "quarantined", "high", "refused":
		return "bad"
	case "pending", "waiting", "degraded", "warn", "paused", "in_review", "limited", "staged", "low", "draft":
		return "warn"
	case "in_progress", "running", "working", "approve", "approve:2":
		return "busy"
	}
	return "plain"
}

var linkable = regexp.MustCompile(`^([ptr])\d+$`)

// link returns the page of a proposal, task or run by its id, or "".
func link(id string) literal {
	if match := linkable.FindStringSubmatch(id); match != nil {
		return map[string]literal{"p": "/proposals/", "t": "/tasks/", "r": "/runs/"}[match[1]] + literal(id)
	}
	return ""
}

type piece struct {
	Text string
	Code bool
}

// pieces splits one of our own sentences at the backticks around its commands.
func pieces(text string) []piece {
	if strings.Count(text, "`")%2 == 1 {
		return []piece{{Text: text}}
	}
	var all []piece
	for i, part := range strings.Split(text, "`") {
		all = append(all, piece{part, i%2 == 1})
	}
	return all
}

// A linkedWord has an address if it is the id of a run, task or proposal.
type linkedWord struct {
	Text    string
	Address literal
}

func linked(text string) []linkedWord {
	var all []linkedWord
	for _, word := range wordOrGap.FindAllString(text, -1) {
		all = append(all, linkedWord{word, link(word)})
	}
	return all
}

var wordOrGap = regexp.MustCompile(`\w+|\W+`)

type diffLine struct {
	Class literal
	Text  string
}

func diffLines(diff string) []diffLine {
	var lines []diffLine
	for line := range strings.Lines(diff) {
		class := map[byte]literal{'+': "added", '-': "removed", '@': "hunk"}[line[0]]
		lines = append(lines, diffLine{class, line})
		// A file's header is two lines that name the same file, before a hunk.
		if n := len(lines); class == "hunk" && n >= 3 && strings.HasPrefix(lines[n-3].Text, "--- ") && strings.HasPrefix(lines[n-2].Text, "+++ ") &&
			(n == 3 || lines[n-3].Text[4:] == lines[n-2].Text[4:]) {
			lines[n-3].Class, lines[n-2].Class = class, class
		}
	}
	return lines
}

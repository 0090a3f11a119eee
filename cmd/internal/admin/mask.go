package admin

import (
	"fmt"
	"html/template"
	"reflect"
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

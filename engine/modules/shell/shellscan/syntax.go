package shellscan

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

func (s *scanner) statements(list []*syntax.Stmt) {
	for _, stmt := range list {
		s.statement(stmt)
	}
}

// statement scans one statement, and returns what it prints.
func (s *scanner) statement(stmt *syntax.Stmt) (printed input) {
	printed = input{text: unknown}
	if !s.step() {
		return printed
	}
	scan := func() {
		outer := s.stdin
		for _, r := range stmt.Redirs {
			s.redirectInput(r)
		}
		printed = s.compound(stmt.Cmd)
		// The redirections of a bare exec stay in force for the rest of the script.
		if call, is := stmt.Cmd.(*syntax.CallExpr); !is || len(call.Args) != 1 || call.Args[0].Lit() != "exec" {
			s.stdin = outer
		}
		for _, r := range stmt.Redirs {
			if s.redirectOutput(r, printed) {
				printed = input{text: unknown}
			}
		}
	}
	if stmt.Background || stmt.Coprocess {
		s.subshell(scan)
	} else {
		scan()
	}
	return printed
}

func (s *scanner) redirectInput(r *syntax.Redirect) {
	s.substitutions(r.Word)
	if r.Hdoc != nil {
		s.substitutions(r.Hdoc)
	}
	if r.N != nil && r.N.Value != "0" {
		return
	}
	switch r.Op {
	case syntax.RdrIn, syntax.RdrInOut:
		s.stdin = input{files: []string{s.resolve(s.literal(r.Word))}}
	case syntax.Hdoc, syntax.DashHdoc:
		s.stdin = input{text: s.document(r)}
	case syntax.WordHdoc:
		s.stdin = input{text: s.literal(r.Word)}
	case syntax.DplIn:
		s.stdin = input{text: unknown}
	}
}

// redirectOutput reports whether the redirection sends output anywhere else.
func (s *scanner) redirectOutput(r *syntax.Redirect, printed input) bool {
	switch r.Op {
	case syntax.RdrIn, syntax.Hdoc, syntax.DashHdoc, syntax.WordHdoc, syntax.DplIn:
		return false
	case syntax.DplOut:
		return r.N == nil || r.N.Value == "1"
	}
	at := s.resolve(s.literal(r.Word))
	if r.Op == syntax.RdrOut && r.N == nil && printed.files == nil && !strings.Contains(printed.text, unknown) {
		s.writeText(at, printed.text)
	} else {
		s.record(at, overwritten)
	}
	return r.N == nil || r.N.Value == "1"
}

func (s *scanner) compound(command syntax.Command) input {
	switch c := command.(type) {
	case nil:
		return input{}
	case *syntax.CallExpr:
		return s.simple(c)
	case *syntax.BinaryCmd:
		return s.binary(c)
	case *syntax.Block:
		s.statements(c.Stmts)
	case *syntax.Subshell:
		s.subshell(func() { s.statements(c.Stmts) })
	case *syntax.IfClause:
		s.statements(c.Cond)
		s.branch(func() { s.statements(c.Then) })
		if c.Else != nil {
			s.branch(func() { s.compound(c.Else) })
		}
	case *syntax.CaseClause:
		s.substitutions(c.Word)
		for _, item := range c.Items {
			s.branch(func() { s.substitutions(item) })
		}
	case *syntax.WhileClause:
		s.loop(func() { s.statements(slices.Concat(c.Cond, c.Do)) })
	case *syntax.ForClause:
		s.forLoop(c)
	case *syntax.FuncDecl:
		if c.Name == nil {
			s.doubt("a part of it cannot be read as a shell script")
			break
		}
		if s.functions == nil {
			s.functions = map[string][]*syntax.Stmt{}
		}
		// Either of two definitions may be the one in force.
		if bodies := s.functions[c.Name.Value]; !slices.Contains(bodies, c.Body) {
			s.functions[c.Name.Value] = append(slices.Clip(bodies), c.Body)
		}
	case *syntax.DeclClause:
		for _, assign := range c.Args {
			s.assign(assign)
		}
	default:
		s.branch(func() { s.substitutions(c) })
	}
	return input{text: unknown}
}

// substitutions scans the statements within a node, such as those of $(…).
func (s *scanner) substitutions(node syntax.Node) {
	syntax.Walk(node, func(inner syntax.Node) bool {
		switch n := inner.(type) {
		case *syntax.CmdSubst:
			s.subshell(func() { s.statements(n.Stmts) })
		case *syntax.ProcSubst:
			s.subshell(func() {
				s.stdin = input{text: unknown}
				s.statements(n.Stmts)
			})
		case *syntax.Stmt:
			s.statement(n)
		case *syntax.ParamExp:
			if n.Param != nil && n.Exp != nil && (n.Exp.Op == syntax.AssignUnset || n.Exp.Op == syntax.AssignUnsetOrNull) {
				s.set(n.Param.Value, unknown)
			}
			return true
		case *syntax.BinaryArithm:
			s.forgetCounter(n.X)
			return true
		case *syntax.UnaryArithm:
			s.forgetCounter(n.X)
			return true
		default:
			return true
		}
		return false
	})
}

// forgetCounter makes a variable unknown that arithmetic may assign.
func (s *scanner) forgetCounter(operand syntax.ArithmExpr) {
	if word, is := operand.(*syntax.Word); is && syntax.ValidName(word.Lit()) {
		s.set(word.Lit(), unknown)
	}
}

func (s *scanner) binary(c *syntax.BinaryCmd) input {
	printed := input{text: unknown}
	switch c.Op {
	case syntax.Pipe, syntax.PipeAll:
		s.subshell(func() { printed = s.statement(c.X) })
		s.subshell(func() {
			s.stdin = printed
			printed = s.statement(c.Y)
		})
	case syntax.AndStmt:
		// Each part of a && b && c can rely on those before it.
		first, rest := c.X, []*syntax.Stmt{c.Y}
		for {
			inner, is := first.Cmd.(*syntax.BinaryCmd)
			if !is || inner.Op != syntax.AndStmt {
				break
			}
			first, rest = inner.X, append(rest, inner.Y)
		}
		slices.Reverse(rest)
		s.statement(first)
		s.branch(func() { s.statements(rest) })
	default:
		s.statement(c.X)
		s.branch(func() { s.statement(c.Y) })
	}
	return printed
}

func (s *scanner) forLoop(c *syntax.ForClause) {
	s.substitutions(c.Loop)
	words, is := c.Loop.(*syntax.WordIter)
	if !is {
		s.loop(func() { s.statements(c.Do) })
		return
	}
	items := s.args
	if words.InPos.IsValid() {
		items = s.fields(words.Items)
	}
	// Without items, the body may still run: the command can make files for a pattern to match.
	if len(items) == 0 || len(items) > mostFiles {
		items = []string{unknown}
	}
	s.loop(func() {
		for _, item := range items {
			s.branch(func() {
				s.set(words.Name.Value, item)
				s.statements(c.Do)
			})
		}
	})
}

func (s *scanner) assign(a *syntax.Assign) {
	s.substitutions(a)
	switch {
	case a.Name == nil: // an option, or a word such as "$pair"
		s.declare(s.fields([]*syntax.Word{a.Value}))
	case a.Naked:
	case a.Append || a.Index != nil || a.Array != nil:
		s.set(a.Name.Value, unknown)
	default:
		s.set(a.Name.Value, s.literal(a.Value))
	}
}

func (s *scanner) simple(c *syntax.CallExpr) input {
	for _, word := range c.Args {
		s.substitutions(word)
	}
	words := s.fields(c.Args)
	if len(words) > 0 && declares[words[0]] {
		words = s.declarations(c.Args)
	}
	for _, a := range c.Assigns {
		s.assign(a)
	}
	if len(words) == 0 {
		return input{}
	}
	printed := s.command(words)
	// Assignments before a command last only in some cases.
	for _, a := range c.Assigns {
		s.vars[a.Name.Value] = unknownValue
	}
	if s.functions[words[0]] != nil {
		return input{text: unknown}
	}
	return printed
}

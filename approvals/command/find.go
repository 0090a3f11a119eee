package command

import (
	"path"
	"slices"
	"strings"
	"unicode"

	"mvdan.cc/sh/v3/syntax"
)

// A Presence says whether a text runs a command that fits a pattern.
type Presence int

// The presences, from the least sure.
const (
	Absent Presence = iota
	// Possible means that the text could run such a command, as far as can be told without running it.
	Possible
	Present
)

// mostWork is how many bytes and words one search handles. Past it, the command is [Possible].
const mostWork = 1 << 20

var (
	// wrappers run a command that stands somewhere among their arguments.
	wrappers = strings.Fields("builtin busybox chroot command doas env exec find flock ionice nice nohup setsid stdbuf strace sudo time timeout watch xargs")
	// shells run an argument as a script.
	shells = strings.Fields("ash bash dash ksh mksh sh trap zsh")
)

// Find looks for the pattern in every command of a text: in lists, pipes, substitutions and functions,
// behind wrappers such as env, and in the scripts of sh -c and eval. A program counts under any folder.
func (p Pattern) Find(text string) Presence {
	s := search{Pattern: p}
	if s.script(text); s.found == Absent && p.MentionedIn(text) {
		return Possible
	}
	return s.found
}

// MentionedIn reports whether the pattern's words up to its first * stand side by side in a text of any language.
func (p Pattern) MentionedIn(text string) bool {
	var want []string
	for _, w := range p.words {
		if w.star {
			break
		}
		want = append(want, tokens(w.text)...)
	}
	all := tokens(text)
	for i := 0; len(want) > 0 && i+len(want) <= len(all); i++ {
		if path.Base(all[i]) == path.Base(want[0]) && slices.Equal(all[i+1:i+len(want)], want[1:]) {
			return true
		}
	}
	return false
}

func tokens(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_./", r)
	})
}

type search struct {
	Pattern
	found Presence
	work  int
}

func (s *search) note(found Presence) { s.found = max(s.found, found) }

// spend counts work, and reports whether the search may go on.
func (s *search) spend(work int) bool {
	if s.work += work; s.work > mostWork {
		s.note(Possible)
	}
	return s.work <= mostWork && s.found != Present
}

func (s *search) script(text string) {
	if len(text) > longest || parsesUnreliably(strings.ReplaceAll(text, " \\\n", " ")) {
		s.note(Possible)
	}
	// /bin/sh may be either kind of shell.
	for _, dialect := range []syntax.LangVariant{syntax.LangBash, syntax.LangPOSIX} {
		if len(text) > longest || !s.spend(len(text)+1024) {
			return
		}
		file, err := parse(text, dialect)
		if err != nil { // a shell still runs the lines before the mistake
			s.note(Possible)
			continue
		}
		syntax.Walk(file, func(node syntax.Node) bool {
			if call, isCall := node.(*syntax.CallExpr); isCall && len(call.Args) > 0 {
				words := make([]word, len(call.Args))
				for i, arg := range call.Args {
					words[i] = wordOf(arg)
				}
				if call.Args[0].Lit() != "[" { // which is test, and no pattern for files
					s.wrapped(words)
				}
			}
			return true
		})
	}
}

// wrapped searches a command. Where a wrapper's options end is not known, so each of its arguments may start one.
func (s *search) wrapped(words []word) {
	s.command(words)
	if !slices.Contains(wrappers, path.Base(words[0].text)) {
		return
	}
	for i := 1; i < len(words); i++ {
		s.command(words[i:])
	}
	// These add arguments of their own to the command.
	if name := path.Base(words[0].text); name == "xargs" || name == "find" {
		for i := 1; i < len(words); i++ {
			s.command(append(slices.Clip(words[i:]), word{}))
		}
	}
}

func (s *search) command(words []word) {
	if !s.spend(len(words)) {
		return
	}
	program, args := path.Base(words[0].text), words[1:]
	if program == path.Base(s.words[0].text) {
		if fits(s.words[1:], args) {
			s.note(Present)
		} else if couldFit(s.words[1:], args) {
			s.note(Possible)
		}
	}
	switch runsText := program == "eval" || slices.Contains(shells, program); {
	case !words[0].literal, program == "alias", runsText && slices.ContainsFunc(args, isExpanded):
		s.note(Possible)
	case program == "eval":
		texts := make([]string, len(args))
		for i, arg := range args {
			texts[i] = arg.text
		}
		s.script(strings.Join(texts, " "))
	case runsText:
		for _, arg := range args {
			s.script(arg.text)
		}
	}
}

// couldFit reports whether arguments may mean what the pattern's do, as with options in between
// ("git -C repo push") or words that are only known when the command runs.
func couldFit(pattern, args []word) bool {
	isSubcommand := func(w word) bool { return w.literal && !strings.HasPrefix(w.text, "-") }
	if len(pattern) > 0 && len(args) > 0 && isSubcommand(pattern[0]) && isSubcommand(args[0]) && pattern[0] != args[0] {
		return false
	}
	return slices.ContainsFunc(args, isExpanded) ||
		!slices.ContainsFunc(pattern, func(want word) bool { return !want.star && !slices.Contains(args, want) })
}

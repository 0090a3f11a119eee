// Package command matches shell commands against the patterns of a [[rules]] table. It runs nothing.
//
// A rule that allows must be sure of a command, so [Pattern.Matches] takes only one simple command of
// literal words. A rule that tightens must miss as little as it can, so [Pattern.Find] looks everywhere.
//
// This package is not part of the promised API and may change.
package command

import (
	"errors"
	"slices"
	"strings"
	"unicode"

	"mvdan.cc/sh/v3/syntax"
)

// longest is the size, in bytes, up to which a text is parsed.
const longest = 64 << 10

// A word is one word of a command, without its quotes.
type word struct {
	text string
	// literal means that the shell makes exactly text of it.
	literal bool
	// star means that it is a * without quotes.
	star bool
}

// A Pattern is a command in which * stands for one word, or at the end for any number of words.
type Pattern struct{ words []word }

// Parse reads a pattern, and refuses one that no command could match. An error completes "The pattern".
func Parse(pattern string) (Pattern, error) {
	words, simple := simpleCommand(pattern)
	switch {
	case !simple:
		return Pattern{}, errors.New("is not one simple command; list each command by itself, without ;, &, |, a redirection, a comment or an assignment")
	case words[0].star:
		return Pattern{}, errors.New("starts with *; name the program, or leave command out for a rule on every command")
	case slices.ContainsFunc(words, func(w word) bool { return !w.literal && !w.star }):
		return Pattern{}, errors.New("has a word that the shell would expand; a * must be a word of its own, and $, ~, ?, [ and { need single quotes")
	}
	return Pattern{words}, nil
}

// Matches reports whether the text is one simple command of literal words, and those fit the pattern.
func (p Pattern) Matches(text string) bool {
	words, simple := simpleCommand(text)
	return simple && !slices.ContainsFunc(words, isExpanded) && fits(p.words, words)
}

// Program returns the first word of a simple command, or "" for any other text.
func Program(text string) string {
	if words, simple := simpleCommand(text); simple && words[0].literal {
		return words[0].text
	}
	return ""
}

func isExpanded(w word) bool { return !w.literal }

func fits(pattern, words []word) bool {
	for i, want := range pattern {
		if want.star && i == len(pattern)-1 {
			return true
		}
		if i == len(words) || !want.star && words[i] != want {
			return false
		}
	}
	return len(words) == len(pattern)
}

// simpleCommand returns the words of a text that holds nothing but words with blanks between them.
func simpleCommand(text string) (words []word, simple bool) {
	text = strings.Trim(text, " \t\n")
	if len(text) > longest || parsesUnreliably(text) {
		return nil, false
	}
	file, err := parse(text, syntax.LangBash)
	if err != nil || len(file.Stmts) != 1 {
		return nil, false
	}
	call, isCall := file.Stmts[0].Cmd.(*syntax.CallExpr)
	if !isCall || len(call.Args) == 0 {
		return nil, false
	}
	// Whatever else the statement has, such as a redirection or an &, stands outside its words.
	var end uint
	for _, arg := range call.Args {
		start := arg.Pos().Offset()
		if start < end || arg.End().Offset() > uint(len(text)) || strings.Trim(text[end:start], " \t") != "" {
			return nil, false
		}
		words, end = append(words, wordOf(arg)), arg.End().Offset()
	}
	return words, end == uint(len(text))
}

// parsesUnreliably reports whether the parser and a shell may split the text differently, as at a carriage return.
func parsesUnreliably(text string) bool {
	return strings.Contains(text, "\\\n") || strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' })
}

func parse(text string, dialect syntax.LangVariant) (*syntax.File, error) {
	return syntax.NewParser(syntax.Variant(dialect)).Parse(strings.NewReader(text), "")
}

func wordOf(w *syntax.Word) word {
	if w.Lit() == "*" {
		return word{star: true}
	}
	// bare has only the characters that no quote protects, and a blank for each that one does.
	var text, bare strings.Builder
	for _, part := range w.Parts {
		var quoted string
		literal := false
		switch part := part.(type) {
		case *syntax.Lit:
			literal = unescape(part.Value, &text, &bare)
		case *syntax.SglQuoted:
			quoted, literal = part.Value, !part.Dollar
			bare.WriteByte(' ')
		case *syntax.DblQuoted:
			quoted, literal = doubleQuoted(part)
			bare.WriteByte(' ')
		}
		if !literal {
			return word{}
		}
		text.WriteString(quoted)
	}
	if mayExpand(bare.String()) {
		return word{}
	}
	return word{text: text.String(), literal: true}
}

// unescape writes out a part without quotes. It reports false if that ends in a lone backslash, on which shells differ.
func unescape(part string, text, bare *strings.Builder) bool {
	for i := 0; i < len(part); i++ {
		unprotected := part[i]
		if part[i] == '\\' {
			if i++; i == len(part) {
				return false
			}
			unprotected = ' '
		}
		text.WriteByte(part[i])
		bare.WriteByte(unprotected)
	}
	return true
}

var unescapeInQuotes = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\$`, `$`, "\\`", "`")

func doubleQuoted(quoted *syntax.DblQuoted) (text string, literal bool) {
	for _, part := range quoted.Parts {
		lit, isLit := part.(*syntax.Lit)
		if !isLit {
			return "", false
		}
		text += unescapeInQuotes.Replace(lit.Value)
	}
	return text, !quoted.Dollar
}

// mayExpand reports whether dash or bash could make other words of these unquoted characters. HEAD~1 and @{u} stay as they are.
func mayExpand(bare string) bool {
	braces := strings.Contains(bare, "{") && (strings.Contains(bare, ",") || strings.Contains(bare, ".."))
	tilde := strings.HasPrefix(bare, "~") || strings.Contains(bare, "=~") || strings.Contains(bare, ":~")
	return braces || tilde || strings.ContainsAny(bare, "*?[$`")
}

package markup

import (
	"bytes"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/yuin/goldmark/ast"
	extension "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

// literalMarks takes, as text, the marks that would otherwise vanish from arithmetic,
// regular expressions, Python's names and approximate numbers.
type literalMarks struct{ dunder *regexp.Regexp }

func (literalMarks) Trigger() []byte { return []byte("*_~") }

func (p literalMarks) Parse(_ ast.Node, block text.Reader, _ parser.Context) ast.Node {
	line, segment := block.PeekLine()
	n := p.length(block.PrecendingCharacter(), line)
	if n == 0 {
		return nil
	}
	block.Advance(n)
	return ast.NewTextSegment(segment.WithStop(segment.Start + n))
}

func (p literalMarks) length(before rune, line []byte) int {
	run := len(line) - len(bytes.TrimLeft(line, string(line[:1])))
	switch line[0] {
	case '_':
		return len(p.dunder.Find(line))
	case '~':
		if run != 2 {
			return run
		}
	case '*':
		if run == len(line) || before > 'z' {
			return 0
		}
		left, right := byte(before), line[run]
		product := run == 1 && (util.IsAlphaNumeric(left) || left == ')' || left == ']') &&
			(util.IsAlphaNumeric(right) || right == '(')
		power := run == 2 && (util.IsAlphaNumeric(left) || left == ')') && util.IsNumeric(right)
		wildcard := run == 1 && left == '.' && (util.IsAlphaNumeric(right) || right == '\\')
		if product || power || wildcard {
			return run
		}
	}
	return 0
}

// literalBackslashes takes, as text, the rest of a word whose backslashes are those of a Windows
// path, a regular expression or LaTeX. One backslash that nobody would write as an escape shows that.
type literalBackslashes struct{}

func (literalBackslashes) Trigger() []byte { return []byte(`\`) }

var endsInDrive = regexp.MustCompile(`(^|\W)[A-Za-z]:$`)

func (literalBackslashes) Parse(parent ast.Node, block text.Reader, _ parser.Context) ast.Node {
	line, segment := block.PeekLine()
	word := line[:backslashedLength(line)]
	literal := endsInDrive.Match(block.Source()[max(0, segment.Start-3):segment.Start])
	before := block.PrecendingCharacter()
	for i := 0; i < len(word) && !literal; i++ {
		if word[i] == '\\' {
			// Only a table has a use for an escaped bar.
			literal = !isEscape(before, line[i+1:]) || line[i+1] == '|' && parent.Kind() != extension.KindTableCell
			i++
		}
		before = rune(word[min(i, len(word)-1)])
	}
	if !literal {
		return nil
	}
	block.Advance(len(word))
	return ast.NewString(word)
}

// isEscape reports whether a backslash between before and rest is likely meant as Markdown.
func isEscape(before rune, rest []byte) bool {
	if len(rest) == 0 {
		return false
	}
	switch c := rest[0]; c {
	case '.', ')': // after a number, which would start a list
		return unicode.IsDigit(before)
	case '-', '+', '=':
		return unicode.IsSpace(before)
	case '*': // unless it is a folder's files, as in logs\*.txt
		return !unicode.IsLetter(before) || len(rest) < 3 || rest[1] != '.' || !util.IsAlphaNumeric(rest[2])
	default:
		return strings.IndexByte("*_`~[]<>|#&!$\r\n", c) >= 0
	}
}

// backslashedLength returns the length of the word that starts line with a backslash. Marks at its end are
// left out, as they may close a style or a link.
func backslashedLength(line []byte) (length int) {
	for i := 0; i < len(line); {
		r, size := utf8.DecodeRune(line[i:])
		rest := line[i+size:]
		switch {
		case r == '\\':
			if len(rest) > 0 && util.IsPunct(rest[0]) && !closesBold(rest) {
				size++
			}
			length = i + size
		case unicode.IsSpace(r), r == '`', r > unicode.MaxASCII && unicode.IsPunct(r), closesBold(line[i:]), bytes.HasPrefix(line[i:], []byte("](")):
			return length
		case !util.IsPunctRune(r):
			length = i + size
		}
		i += size
	}
	return length
}

// closesBold tells two stars from the pattern for any folders.
func closesBold(s []byte) bool {
	return bytes.HasPrefix(s, []byte("**")) && !bytes.HasPrefix(s, []byte(`**\`))
}

package taskfile

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"countersign/store/refusal"
	"countersign/store/text"
)

// This file cuts front matter into entries. It does so by lines, because YAML refuses or
// misreads much that people type: */5, @human, a title with a colon or a #.

// An entry is a key with the text after its colon and the lines below that belong to it.
type entry struct {
	key   string
	line  int
	first string
	below []string
}

var (
	keyLine  = text.Pattern(`^["']?([\pL\d_][\pL\d_ -]*?)["']? *:(.*)$`)
	listItem = regexp.MustCompile(`^[-*•](?:\s+|$)`)
)

// plainSpaces turns no-break and other odd spaces into the usual one, and drops invisible ones.
func plainSpaces(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\u200b' || r == '\ufeff':
			return -1
		case unicode.IsSpace(r) && r != '\t':
			return ' '
		}
		return r
	}, text)
}

func trim(text string) string { return strings.TrimSpace(plainSpaces(text)) }

func indentOf(line string) int { return len(line) - len(strings.TrimLeft(line, " \t")) }

func isFence(line string) bool {
	line = withoutComment(trim(line))
	return len(line) >= 3 && strings.Trim(line, "-") == ""
}

// opening returns the index of the line that opens the front matter, or -1.
func opening(lines []string) int {
	i := slices.IndexFunc(lines, func(line string) bool { return trim(line) != "" })
	if i < 0 || !isFence(lines[i]) {
		return -1
	}
	return i
}

// split returns the entries of the front matter, the body and the line that the body starts on.
func (f *File) split(text string) (entries []entry, body string, bodyLine int, err error) {
	lines := strings.Split(text, "\n")
	start := opening(lines)
	if start < 0 {
		return nil, "", 0, f.blameLine(1, refusal.Errorf("there is no front matter; start the file with a line of three hyphens (---), then keys such as assignee: ops, then --- again"))
	}
	margin := indentOf(plainSpaces(lines[start]))
	length := slices.IndexFunc(lines[start+1:], func(line string) bool {
		return (isFence(line) || trim(line) == "...") && indentOf(plainSpaces(line)) <= margin
	})
	if length < 0 {
		return nil, "", 0, f.blameLine(start+1, refusal.Errorf("the front matter is not closed; put a line of three hyphens (---), not indented, after its last key"))
	}
	end := start + 1 + length
	entries, err = f.entries(lines[start+1:end], start+2)
	return entries, strings.TrimSpace(strings.Join(lines[end+1:], "\n")), end + 2, err
}

func (f *File) entries(lines []string, firstLine int) ([]entry, error) {
	var entries []entry
	var open *entry
	var margin int
	f.lines = map[string]int{}
	for i, line := range lines {
		line = strings.TrimRight(plainSpaces(line), " \t")
		number, content := firstLine+i, strings.TrimSpace(line)
		key, value := "", ""
		if match := keyLine().FindStringSubmatch(strings.Replace(content, "\t:", ":", 1)); match != nil {
			key, value = strings.ToLower(match[1]), strings.TrimSpace(match[2])
		}
		indented := open != nil && indentOf(line) > margin
		switch {
		case open != nil && open.isBlock() && (indented || content == ""):
			open.below = append(open.below, line)
		case content == "" || content[0] == '#' && (!indented || !open.continuesWith(content)):
		case indented && slices.Contains(keys, key):
			return nil, f.blameLine(number, refusal.Errorf("%s is indented, which would make it part of %s; line it up with the other keys", key, open.key))
		case indented || open != nil && (listItem.MatchString(content) || withoutComment(content) == "]"):
			open.below = append(open.below, content)
		case key == "":
			return nil, f.blameLine(number, refusal.Errorf("%q is not like key: value; indent it if it continues the line above, or close the front matter with --- before it", text.Line(content, 30)))
		case !slices.Contains(keys, key):
			return nil, f.blameLine(number, refusal.Errorf("there is no key %q; %s", text.Line(key, 30), suggestKey(key)))
		case f.lines[key] != 0:
			return nil, f.blameLine(number, refusal.Errorf("%s is already set on line %d; remove one of the two", key, f.lines[key]))
		default:
			f.lines[key], margin = number, indentOf(line)
			entries = append(entries, entry{key: key, line: number, first: value})
			open = &entries[len(entries)-1]
		}
	}
	return entries, nil
}

var issueNumber = regexp.MustCompile(`^#\d`)

// continuesWith reports whether a line that starts with # is more of the entry's text.
func (e entry) continuesWith(line string) bool { return e.isProse() && issueNumber.MatchString(line) }

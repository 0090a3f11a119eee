package taskfile

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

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

var (
	blockHeader = regexp.MustCompile(`^[|>][1-9+-]{0,2}$`)
	comment     = regexp.MustCompile(`(^#(\s|$)|\s#).*`)
	// In prose a # is text, unless it is set well apart: "Fix #12", "the # of users".
	proseComment = regexp.MustCompile(`(^|\s\s|\t)#(\s.*|$)`)
	curlyQuoted  = regexp.MustCompile(`^(?:[“„]([^“”„]*)[”“]|‘([^‘’]*)’)(?:\s+#\s.*)?$`)
	straighten   = strings.NewReplacer("“", `"`, "”", `"`, "„", `"`, "‘", "'", "’", "'")
)

func withoutComment(line string) string { return strings.TrimSpace(comment.ReplaceAllString(line, "")) }

func (e entry) isProse() bool { return e.key == "title" || e.key == "acceptance" }

func (e entry) isBlock() bool { return blockHeader.MatchString(withoutComment(e.first)) }

// values returns the entry's one value or the items of its list, none of them empty.
// Only a list that is written as [] has no items.
func (e entry) values() (values []string, isList bool, err error) {
	switch {
	case e.isBlock():
		values = []string{e.block()}
	case withoutComment(e.first) == "" && len(e.below) > 0 && listItem.MatchString(e.below[0]) && (e.key != "schedule" || e.below[0][0] != '*'):
		values, err = e.blockList()
		isList = true
	default:
		lines := append([]string{e.first}, e.below...)
		if values, isList = e.flowList(lines); !isList {
			values = make([]string, 1)
			values[0], err = e.scalar(lines)
		}
	}
	for _, value := range values {
		if err == nil && strings.Trim(value, ", \t\n") == "" {
			err = refusal.Errorf("%s has an empty value; give it one, or remove the line", e.key)
		}
	}
	return values, isList, err
}

// block reads the lines under a | or a >, whether spaces or tabs indent them.
func (e entry) block() string {
	var text strings.Builder
	margin, folds := -1, false
	for _, line := range e.below {
		if margin < 0 && line != "" {
			margin = indentOf(line)
		}
		line = line[min(max(margin, 0), indentOf(line)):]
		flows := e.first[0] == '>' && line != "" && indentOf(line) == 0
		switch {
		case folds && flows:
			text.WriteString(" " + line)
		case !folds || line != "":
			text.WriteString("\n" + line)
		}
		folds = flows
	}
	return strings.TrimSpace(text.String())
}

func (e entry) blockList() ([]string, error) {
	var items [][]string
	for _, line := range e.below {
		if marker := listItem.FindString(line); marker != "" {
			items = append(items, []string{line[len(marker):]})
		} else {
			items[len(items)-1] = append(items[len(items)-1], line)
		}
	}
	values := make([]string, len(items))
	for i, item := range items {
		var err error
		if values[i], err = e.scalar(item); err != nil {
			return nil, err
		}
	}
	return values, nil
}

var (
	// flowItem is an item of [a, "b, c"] with its comma. Unlike in YAML, it may start with @.
	flowItem = regexp.MustCompile(`^\s*("(?:[^"\\]|\\.)*"|'(?:[^']|'')*'|[^,\[\]]*)\s*(?:,|$)`)
	// quotedItems is a list without its brackets: "a", "b".
	quotedItems = regexp.MustCompile(`^["'].*["']\s*,`)
	flowList    = regexp.MustCompile(`^\[(.*?)\](?:\s+#\s.*)?$`)
)

func (e entry) flowList(lines []string) (values []string, isList bool) {
	text := e.unquoted(lines)
	if (e.key == "assignee" || e.key == "blocked_by") && quotedItems.MatchString(text) {
		text = "[" + text + "]"
	}
	match := flowList.FindStringSubmatch(text)
	if match == nil || e.key == "title" {
		return nil, false
	}
	for rest := match[1]; strings.TrimSpace(rest) != ""; {
		item := flowItem.FindStringSubmatch(rest)
		if item == nil {
			return nil, false
		}
		value, err := e.scalar([]string{item[1]})
		if err != nil {
			return nil, false
		}
		values, rest = append(values, value), rest[len(item[0]):]
	}
	return values, true
}

// unquoted joins a value's lines, less their comments.
func (e entry) unquoted(lines []string) string {
	pattern := comment
	if e.isProse() {
		pattern = proseComment
	}
	var kept []string
	for _, line := range lines {
		kept = append(kept, strings.TrimSpace(pattern.ReplaceAllString(line, "")))
	}
	return strings.TrimSpace(strings.Join(kept, " "))
}

func (e entry) scalar(lines []string) (string, error) {
	if withoutComment(lines[0]) == "" {
		lines = lines[1:]
	}
	whole := strings.TrimSpace(strings.Join(lines, "\n"))
	if match := curlyQuoted.FindStringSubmatch(whole); match != nil {
		return strings.TrimSpace(match[1] + match[2]), nil
	}
	if !e.isProse() {
		whole = straighten.Replace(whole)
	}
	if strings.HasPrefix(whole, `"`) || strings.HasPrefix(whole, "'") {
		// Inside a list, YAML refuses whatever follows the closing quote, bar a comment.
		var quoted []string
		if err := yaml.Unmarshal([]byte("- "+strings.ReplaceAll(whole, "\n", "\n  ")), &quoted); err == nil && len(quoted) == 1 {
			return strings.TrimSpace(quoted[0]), nil
		}
		if !e.isProse() {
			return "", refusal.Errorf("the quotes of %s do not enclose its value; put one at each end, or leave them out", e.key)
		}
	}
	value := e.unquoted(lines)
	if slices.Contains([]string{"~", "null"}, value) {
		return "", nil
	}
	return value, nil
}

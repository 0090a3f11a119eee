package taskfile

import (
	"regexp"
	"slices"
	"strings"

	"countersign/store/refusal"

	"go.yaml.in/yaml/v3"
)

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

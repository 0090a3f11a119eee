package settings

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
	"github.com/pelletier/go-toml/v2"

	"countersign/store/text"
)

var (
	assignment = text.Pattern(`^\s*([\w.-]{1,80})\s*([=:])\s*(.*)`)
	header     = text.Pattern(`^\s*\[+\s*([\w.-]{1,80})\s*(?:\]|$)`)
	// plainKey admits what people write as keys, and so not a pasted token that holds = or :.
	plainKey   = text.Pattern(`^(?:(?:[A-Z]?[a-z]{1,19}|[A-Z]{1,19})\d{0,2}(?:[_.-]|$))+$`)
	flagLike   = regexp.MustCompile(`^(?i:true|false|yes|no|on|off)\s*(?:#|$)`)
	numberLike = regexp.MustCompile(`^\$?[\d.,]*\d[\d.,]*\s*(?:#|$)`)
)

// syntaxError uses none of the parser's words, which may quote the file.
func syntaxError(file, content string, err error) error {
	var at *toml.DecodeError
	if !errors.As(err, &at) {
		return fmt.Errorf("%s is not valid TOML; look for a key or table that is given twice", file)
	}
	number, _ := at.Position()
	lines := strings.Split(content, "\n")
	number = max(1, min(number, len(lines)))
	if strings.Contains(err.Error(), "already") {
		return fmt.Errorf("%s:%d: %s is given twice; keep one", file, number, subjectOf(lines[number-1]))
	}
	number = startOfMistake(lines, number)
	line := lines[number-1]
	return fmt.Errorf("%s:%d: %s is not valid TOML; %s", file, number, subjectOf(line), likelyFix(line))
}

// startOfMistake returns the line that opens the list or text in which the parser gave
// up, which may be far above. All before that line is valid by itself.
func startOfMistake(lines []string, number int) int {
	const mostLinesBack = 50
	for n := number; n > max(0, number-mostLinesBack); n-- {
		var values map[string]any
		if toml.Unmarshal([]byte(strings.Join(lines[:n-1], "\n")), &values) == nil {
			return n
		}
	}
	return number
}

func subjectOf(line string) string {
	if match := assignment().FindStringSubmatch(line); match != nil && plainKey().MatchString(match[1]) {
		return match[1]
	}
	if match := header().FindStringSubmatch(line); match != nil && plainKey().MatchString(match[1]) {
		return "[" + match[1] + "]"
	}
	return "this line"
}

func likelyFix(line string) string {
	const general = `write [table] or key = "value", and close every quote and bracket`
	trimmed := strings.TrimSpace(line)
	match := assignment().FindStringSubmatch(line)
	switch {
	case strings.ContainsAny(line, "“”‘’„"):
		return `replace the curly quotes with straight ones (")`
	case strings.ContainsFunc(line, func(r rune) bool { return r != '\t' && !unicode.IsPrint(r) }):
		return "it holds an invisible character, such as a non-breaking space; type the line again"
	case strings.HasPrefix(trimmed, "//") || strings.HasPrefix(trimmed, ";"):
		return "start a comment with #"
	case strings.HasPrefix(trimmed, "```"):
		return "remove the Markdown fence"
	case match == nil || !plainKey().MatchString(match[1]):
		return general
	case match[2] == ":":
		return "write = instead of :"
	}
	switch value := match[3]; {
	case value == "" || value[0] == '#':
		return "give it a value"
	case flagLike.MatchString(value):
		return "write true or false, in lower case"
	case numberLike.MatchString(value):
		return "write a number like 1000 or 0.5, without commas, units or extra zeros in front"
	case !strings.ContainsAny(value[:1], `"'[{`):
		return `put the value in double quotes, as in ` + match[1] + ` = "…"`
	case strings.Contains(value, `\`):
		return `a backslash needs 'single quotes' around the value`
	case value[0] == '[':
		return `write a list like ["a", "b"], with quotes, commas and the closing bracket`
	}
	return "close every quote and bracket, and put nothing but a # comment after the value"
}

// textEndings are those that an editor adds, or that a person takes for the right one.
var textEndings = []string{".txt", ".toml.txt", ".md.txt", ".toml", ".tml", ".yaml", ".yml", ".json", ".conf", ".ini"}

// Misnamed is called when the named file is not among the entries of dir. It returns an error if
// one of them was probably meant to be that file, as its content would otherwise go unread.
func Misnamed(dir string, entries []fs.DirEntry, name string) error {
	wanted, _, _ := strings.Cut(strings.ToLower(name), ".")
	for _, entry := range entries {
		found := strings.ToLower(entry.Name())
		stem, _, _ := strings.Cut(found, ".")
		ending := found[len(stem):]
		near := levenshtein.ComputeDistance(stem, wanted) <= 2 && ending == filepath.Ext(name)
		sameStem := stem == wanted && slices.Contains(textEndings, ending)
		usualName := ending == ".toml" && filepath.Ext(name) == ".toml" && (stem == "config" || stem == "settings" || strings.EqualFold(stem, filepath.Base(dir)))
		if !entry.IsDir() && stem != "" && (near || sameStem || usualName) {
			return fmt.Errorf("%s: a file of this name is not read; rename it to %s, or move it away", filepath.Join(dir, entry.Name()), name)
		}
	}
	return nil
}

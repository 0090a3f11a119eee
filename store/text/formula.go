package text

import (
	"strings"
	"unicode"
)

const (
	// CellSeparators end a cell in a spreadsheet that does not split at commas, as in much of Europe. It ignores quotes then.
	CellSeparators = ";\t\r\n"
	// formulaStarts has the full-width forms too, which Excel takes in East Asia.
	formulaStarts = "=+-@＝＋－＠"
)

var (
	betweenSeparators = Pattern("[^" + CellSeparators + "]+")
	negativeNumber    = Pattern(`^-(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?$`)
)

// DefuseFormulas puts an apostrophe wherever a spreadsheet could find the start of a formula in a field of a CSV file.
func DefuseFormulas(field string) string {
	if !strings.ContainsAny(field, formulaStarts) {
		return field
	}
	return betweenSeparators().ReplaceAllStringFunc(field, func(part string) string {
		start := strings.TrimLeftFunc(part, func(r rune) bool { return r == '"' || unicode.IsSpace(r) || !unicode.IsPrint(r) })
		if strings.IndexAny(start, formulaStarts) != 0 || negativeNumber().MatchString(part) {
			return part
		}
		return "'" + part
	})
}

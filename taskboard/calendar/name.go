package calendar

import (
	"strings"

	"countersign/store/refusal"
	"countersign/store/text"
)

const longestName = 64

var fileName = text.Pattern(`^[\pL\d][\pL\pM\d_-]*$`)

// ParseName returns the one spelling of a calendar's name: NYSE for xnys, and holidays for
// calendars/Holidays.toml. It refuses any other path, and looks at no file.
func ParseName(typed string) (string, error) {
	name := strings.TrimSuffix(strings.TrimPrefix(text.Fold(strings.TrimSpace(typed)), "calendars/"), ".toml")
	if c, found := BuiltIn(name); found {
		return c.Name, nil
	}
	if len(name) > longestName || !fileName().MatchString(name) {
		return "", refusal.Errorf("%q is not the name of a calendar; write NYSE, XETR, LSE, or NAME for the file calendars/NAME.toml in the home", text.Line(typed, 70))
	}
	return name, nil
}

package text

import (
	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// Fold gives one form to all the spellings of a name that a file system may take for the
// same: in any letter case, and with accents composed or not.
func Fold(name string) string { return norm.NFC.String(cases.Fold().String(norm.NFD.String(name))) }

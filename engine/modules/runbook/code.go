package runbook

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	// inertValue has no character that ends a word or a string, or starts a command.
	inertValue = regexp.MustCompile(`^[\pL\pM\pN_@%+=:,./-]+$`)
	// codeOptions match, by the program's name, the option that is followed by code.
	codeOptions = map[string]*regexp.Regexp{
		"python": regexp.MustCompile(`^-[a-zA-Z]*c$`), "su": regexp.MustCompile(`^(-c|--command)$`),
		"perl": regexp.MustCompile(`^-[a-zA-Z]*[eE]$`), "ruby": regexp.MustCompile(`^-[a-zA-Z]*e$`),
		"node": regexp.MustCompile(`^(-e|-p|--eval|--print)$`), "php": regexp.MustCompile(`^-r$`),
	}
)

// becomesCode reports whether the parameter stands where a well-known program reads it as
// code: in what ssh hands to a shell, or in an interpreter's inline script.
func (r Runbook) becomesCode(name string) bool {
	var option *regexp.Regexp
	var remote bool
	for i, arg := range r.Command {
		if strings.Contains(arg, "{"+name+"}") && (remote || option != nil && option.MatchString(r.Command[i-1])) {
			return true
		}
		if i > 0 && strings.HasPrefix(r.Command[i-1], "-") && !slices.Contains([]string{"sudo", "env", "doas"}, filepath.Base(r.Command[0])) {
			continue // it is an option's value
		}
		program := strings.TrimRight(filepath.Base(arg), "0123456789.")
		if remote = remote || program == "ssh"; codeOptions[program] != nil {
			option = codeOptions[program]
		}
	}
	return false
}

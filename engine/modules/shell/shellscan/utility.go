package shellscan

import (
	"path"
	"strings"
)

// IsUtility reports whether a program of the system runs no other code, unless its arguments or a repository tell it to.
func IsUtility(program string) bool {
	if strings.Contains(program, "/") && !inSystem(program) {
		return false
	}
	name := path.Base(program)
	return plain[name] || name == "git" || name == "find" || name == "sed" || strings.HasSuffix(name, "awk")
}

// RunsMore reports whether the command may run anything but one utility.
func (r Report) RunsMore() bool { return r.Reach > Named || len(r.Files) > 0 || r.programs > 1 }

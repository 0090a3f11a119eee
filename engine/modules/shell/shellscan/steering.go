package shellscan

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var (
	// projectRunners run the code of the project in which they are started, as do the programs in [projectFiles].
	projectRunners = setOf("npx go pip pip3 uv poetry cargo mvn gradle bundle composer terraform tofu ansible-playbook")
	// evaluates matches the usual ways in which other languages than the shell's run a string.
	evaluates = regexp.MustCompile(`(^|[^\w.-])(eval\b|exec *\()|\b(system|popen|execSync) *\(|\bshell *= *True`)
	// valuedOptions says how many words follow an option of the tools whose first operand is a program.
	valuedOptions = map[string]map[string]int{
		"awk": {"-v": 1, "-F": 1},
		"sed": {},
		"jq":  {"--arg": 2, "--argjson": 2, "--slurpfile": 2, "--rawfile": 2, "--indent": 1},
	}
)

// Steerable returns a clause that says how whoever gives a script its arguments, or the file that the variable
// input names, could make it run their code. It knows only the usual ways, so "" proves nothing.
func Steerable(ctx context.Context, view View, at, content, input string) (string, error) {
	var steering string
	report, err := scan(ctx, view, func(s *scanner) {
		s.vars[input], s.takesInput = unknownValue, strings.Contains(content, input)
		s.executable(at, content, []string{unknown})
		steering = s.steering
	})
	return cmp.Or(report.Doubt, steering), err
}

func (s *scanner) steered(format string, args ...any) {
	s.steering = cmp.Or(s.steering, fmt.Sprintf(format, args...))
}

// noteSteering looks at a call of one of the host's programs.
func (s *scanner) noteSteering(name string, args []string) {
	if strings.HasSuffix(name, "awk") {
		name = "awk"
	}
	switch valued, takesProgram := valuedOptions[name]; {
	case takesProgram && hasUnknownProgram(args, valued):
		s.steered("it gives %s a program that is only known when it runs", name)
	case name == "curl" && (precedesUnknown(args, "-K") || precedesUnknown(args, "--config")):
		s.steered("it gives curl settings that are only known when it runs")
	case s.takesInput && (projectRunners[name] || projectFiles[name] != nil):
		s.steered("%s runs a project's code, which could come from its input", name)
	}
}

func hasUnknownProgram(args []string, valued map[string]int) bool {
	if precedesUnknown(args, "-e") || precedesUnknown(args, "-f") {
		return true
	}
	for i := 0; i < len(args); i += 1 + valued[args[i]] {
		if !strings.HasPrefix(args[i], "-") {
			return strings.Contains(args[i], unknown)
		}
	}
	return false
}

func precedesUnknown(args []string, option string) bool {
	for i, arg := range args {
		if arg == option && slices.Contains(args[i+1:min(i+2, len(args))], unknown) {
			return true
		}
	}
	return false
}

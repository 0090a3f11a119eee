package runbook

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"countersign/engine/module"
	"countersign/engine/settings"
	"countersign/engine/tool"
	"countersign/store/health"
	"countersign/store/text"
)

var (
	validName      = text.NewName(`[a-z][a-z0-9_-]*`, 40)
	validParamName = text.NewName(`[a-z][a-z0-9_]*`, 40)
	validVariable  = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	shellName      = regexp.MustCompile(`(^|/)(a|ba|da|k|z|fi|t?c)?sh$`)
	scriptOption   = regexp.MustCompile(`^-[a-zA-Z]*c[a-zA-Z]*$`)
	// namingOption is followed by a word that is not the script, as in -o pipefail.
	namingOption = regexp.MustCompile(`^[-+][a-zA-Z]*[oO][a-zA-Z]*$`)
)

// Check refuses runbooks that could not run, or in which a value could become more than
// a value. It puts people's names in lower case, and makes paths absolute with inHome.
func (s Config) Check(file settings.Table, inHome func(string) string, people []string, others []module.Toolset) error {
	var errs []error
	for _, name := range s.Names() {
		r, key := s[name], "runbooks."+name
		refuse := func(below, problem string) {
			if problem != "" {
				errs = append(errs, file.Errorf(key+below, "%s", problem))
			}
		}
		refuse("", nameProblem(name, others))
		refuse(".command", r.commandProblem())
		for _, param := range r.paramNames() {
			refuse(".params."+param, r.paramProblem(param))
		}
		for _, variable := range slices.Sorted(maps.Keys(r.Env)) {
			if !validVariable.MatchString(variable) {
				refuse(".env."+variable, "is not a variable's name; use letters, digits and _")
			} else if value := r.Env[variable]; strings.HasPrefix(value, "secret:") || strings.HasPrefix(value, "env:") {
				refuse(".env."+variable, "takes no reference; have the program read its credential from a file")
			}
		}
		if file.Has(key+".timeout") && (r.Timeout <= 0 || r.Timeout > longestTimeout) {
			refuse(".timeout", `must be above zero and at most "10m"; have a longer job started in the background`)
		}
		if r.Dir != "" {
			r.Dir = inHome(r.Dir)
		}
		if len(r.Command) > 0 && strings.Contains(r.Command[0], "/") {
			r.Command[0] = inHome(r.Command[0])
		}
		s[name] = r
		errs = append(errs, file.CheckNames(key+".people", "person", r.People, people))
	}
	return errors.Join(errs...)
}

func nameProblem(name string, others []module.Toolset) string {
	if !validName.MatchString(name) {
		return "needs a name of up to 40 small letters, digits, - and _, with a letter first"
	}
	for _, set := range others {
		if slices.ContainsFunc(set.Tools, func(t tool.Tool) bool { return strings.EqualFold(t.Name, ToolName(name)) }) {
			return "would hide the tool " + ToolName(name) + "; rename it"
		}
	}
	return ""
}

// firstParam returns where the first parameter stands in an argument, or -1.
func (r Runbook) firstParam(arg string) int {
	for _, at := range placeholder.FindAllStringSubmatchIndex(arg, -1) {
		if _, known := r.Params[arg[at[2]:at[3]]]; known {
			return at[0]
		}
	}
	return -1
}

func (r Runbook) commandProblem() string {
	const example = `["systemctl", "restart", "{service}"]`
	if len(r.Command) == 0 || r.Command[0] == "" {
		return "is missing; write it like " + example
	}
	switch program := r.Command[0]; {
	case r.firstParam(program) >= 0:
		return "has a parameter in its program; make a runbook for each program"
	case filepath.IsAbs(program) && len(r.Command) > 1:
	case strings.Contains(program, " ") && !isFile(program):
		return "is not split by a shell; list each argument by itself, like " + example
	}
	var inShell, scriptFollows bool
	for i, arg := range r.Command {
		switch at := r.firstParam(arg); {
		case at < 0 && arg != "" && placeholder.FindString(arg) == arg:
			return "has " + arg + ", which is not among its params; define it there"
		case at >= 0 && scriptFollows:
			return `has a parameter inside a shell's script, where a value would be code; pass it after the script, like ["sh", "-c", 'echo "$1"', "sh", "{name}"]`
		case at >= 0 && strings.HasPrefix(arg, "-") && !strings.Contains(arg[:at], "="):
			return fmt.Sprintf(`has %s, where a value would be part of an option; write "--option={name}", or "-o", "{name}"`, arg)
		}
		scriptFollows = inShell && scriptOption.MatchString(arg) ||
			scriptFollows && (strings.IndexAny(arg, "-+") == 0 || namingOption.MatchString(r.Command[i-1]))
		inShell = inShell || shellName.MatchString(arg)
	}
	return ""
}

func isFile(path string) bool {
	_, err := os.Stat(path)
	return filepath.IsAbs(path) && err == nil
}

func (r Runbook) paramProblem(name string) string {
	p, kinds := r.Params[name], 0
	for _, given := range []bool{len(p.OneOf) > 0, p.Pattern != "", p.Max != nil} {
		if given {
			kinds++
		}
	}
	// Alone too, as "a)|(b" is valid only inside the anchors, which it would escape.
	_, faulty := regexp.Compile(p.Pattern)
	if faulty == nil {
		_, faulty = regexp.Compile(p.anchored())
	}
	switch {
	case !validParamName.MatchString(name):
		return "needs a name of up to 40 small letters, digits and _, with a letter first"
	case kinds != 1 || p.Min != 0 && p.Max == nil:
		return `needs exactly one kind: { one_of = ["a", "b"] }, { pattern = "[a-z]+" } or { min = 1, max = 10 }`
	case faulty != nil:
		return "has a faulty pattern: " + faulty.Error()
	case p.Max != nil && (p.Min > *p.Max || p.Min < -largestNumber || *p.Max > largestNumber):
		return "needs a min that is not above its max, both of 15 digits at most"
	case !slices.ContainsFunc(r.Command, func(arg string) bool { return strings.Contains(arg, "{"+name+"}") }):
		return "is not used; write {" + name + "} in the command, or remove it"
	}
	values := p.OneOf
	if p.Default != "" {
		values = slices.Concat(values, []string{p.Default})
	}
	for _, value := range values {
		if problem := r.valueProblem(name, value); problem != "" {
			return fmt.Sprintf("has the value %q, but it %s", value, problem)
		}
	}
	return ""
}

// Checks reports whether each runbook's program and folder are there. It runs nothing.
func (s Config) Checks() []health.Result {
	var findings []health.Result
	for _, name := range s.Names() {
		r, check := s[name], "runbook:"+name
		program, missing := r.program()
		finding := health.Good(check, "It runs %s.", program)
		if dir, err := os.Stat(cmp.Or(r.Dir, "/")); missing != nil {
			finding = health.Failure(check, "Its program cannot be run: "+missing.Error()+".", "Install it, or give its absolute path in `command`.")
		} else if err != nil || !dir.IsDir() {
			finding = health.Failure(check, r.Dir+" is not a folder that can be entered.", "Make the folder, or correct `dir`.")
		}
		findings = append(findings, finding)
	}
	return findings
}

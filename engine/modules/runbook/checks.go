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

	"countersign/engine/instance"
	"countersign/engine/internal/writable"
	"countersign/engine/module"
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

// CheckConfig implements [module.Configurable]. It refuses runbooks that could not run, or in which a value
// could become an option or code. It puts people's names in lower case, and makes paths absolute.
func (Module) CheckConfig(c module.ConfigContext) error {
	config, file := configOf(c.Tables), c.File
	var errs []error
	for _, name := range config.names() {
		r, key := config[name], "runbooks."+name
		refuse := func(below, problem string) {
			if problem != "" {
				errs = append(errs, file.Errorf(key+below, "%s", problem))
			}
		}
		refuse("", nameProblem(name, c.Toolsets))
		if file.Has(key+".steps") || file.Has(key+".on_failure") {
			errs = append(errs, config.checkSteps(file, name))
		} else {
			refuse(".command", r.commandProblem())
		}
		for _, param := range r.paramNames() {
			refuse(".params."+param, r.paramProblem(param))
		}
		for _, variable := range slices.Sorted(maps.Keys(r.Env)) {
			refuse(".env."+variable, variableProblem(variable, r.Env[variable]))
		}
		if file.Has(key+".timeout") && (r.Timeout <= 0 || r.Timeout > longestTimeout) {
			refuse(".timeout", `must be above zero and at most "24h"; have a longer job started in the background`)
		}
		if r.Dir != "" {
			r.Dir = c.Path(r.Dir)
		}
		if len(r.Command) > 0 && strings.Contains(r.Command[0], "/") {
			r.Command[0] = c.Path(r.Command[0])
		}
		config[name] = r
		errs = append(errs, file.CheckNames(key+".people", "person", r.People, c.People))
	}
	return errors.Join(errs...)
}

func nameProblem(name string, others []module.Toolset) string {
	if !validName.MatchString(name) {
		return "needs a name of up to 40 small letters, digits, - and _, with a letter first"
	}
	for _, set := range others {
		if slices.ContainsFunc(set.Tools, func(t tool.Tool) bool { return strings.EqualFold(t.Name, toolName(name)) }) {
			return "would hide the tool " + toolName(name) + "; rename it"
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
	// The pattern must also compile without its anchors: "a)|(b" is valid only inside them, and would escape them.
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
	case !slices.ContainsFunc(r.templates(), func(arg string) bool { return strings.Contains(arg, "{"+name+"}") }):
		return "is not used; write {" + name + "} in the command or a step, or remove it"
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

// QuickChecks implements [module.QuickChecker]. It reports whether each runbook's program and folder are there.
func (Module) QuickChecks(s *instance.Settings) (results []health.Result) {
	config := configOf(s.Tables)
	for _, name := range config.names() {
		r, check := config[name], "runbook:"+name
		if r.hasSteps() {
			results = append(results, config.stepsCheck(name))
			continue
		}
		program, missing := r.program()
		result := health.Good(check, "It runs %s.", program)
		if dir, err := os.Stat(cmp.Or(r.Dir, "/")); missing != nil {
			result = health.Failure(check, "Its program cannot be run: "+missing.Error()+".", "Install it, or give its absolute path in `command`.")
		} else if err != nil || !dir.IsDir() {
			result = health.Failure(check, r.Dir+" is not a folder that can be entered.", "Make the folder, or correct `dir`.")
		}
		results = append(append(results, result), r.readOnlyChecks(name)...)
	}
	return results
}

// CheckPrograms implements [module.ProgramRunner]. It refuses runbooks that would run code from the workspace
// of an agent or of a server. Each call is checked again, as a link can change later.
func (Module) CheckPrograms(c module.ConfigContext, servers map[string]string) error {
	config := configOf(c.Tables)
	if len(config) == 0 {
		return nil
	}
	folders := writable.Folders{Home: c.Path("."), Servers: servers}
	now := folders.Now()
	var errs []error
	for _, name := range config.names() {
		r := config[name]
		r.workspaces = folders
		config[name] = r
		for _, argv := range r.knownCommands() {
			if problem := r.inspect(now, argv).Problem; problem != nil {
				errs = append(errs, c.File.Errorf("runbooks."+name+"."+problem.Key, "%s", problem.Text))
				break
			}
		}
	}
	return errors.Join(errs...)
}

// knownCommands returns the command as it is written, and with each value that the settings name.
func (r Runbook) knownCommands() [][]string {
	if r.hasSteps() {
		return nil
	}
	commands := [][]string{r.Command}
	for _, name := range r.paramNames() {
		for _, value := range slices.Concat(r.Params[name].OneOf, []string{r.Params[name].Default}) {
			if !strings.Contains(value, "/") { // without a slash it cannot name another folder
				continue
			}
			argv := slices.Clone(r.Command)
			for i, arg := range argv {
				argv[i] = strings.ReplaceAll(arg, "{"+name+"}", value)
			}
			commands = append(commands, argv)
		}
	}
	return commands
}

func (r Runbook) inspect(now writable.Snapshot, argv []string) writable.Report {
	dir := cmp.Or(r.Dir, "/")
	// Most programs can be steered by some file in their working folder.
	if owner := now.Owner(dir); owner != "" {
		return writable.Report{Problem: &writable.Problem{Key: "dir", Text: fmt.Sprintf("is %s in the workspace of %s, where a planted "+
			"Makefile, module or hook would run; use another folder, and name input files by their full path", filepath.Clean(dir), owner)}}
	}
	return now.Inspect(writable.Command{Args: argv, Dir: dir, Env: r.environment()})
}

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

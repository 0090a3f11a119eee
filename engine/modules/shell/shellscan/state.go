package shellscan

import (
	"maps"
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// unknown stands for any number of words whose text is only known when the command runs.
// No real argument can hold a NUL.
const unknown = "\x00"

// A value is a variable's text. Each assignment makes a new one, so that pointers tell whether there was any.
type value struct{ text string }

var unknownValue = &value{unknown}

// A state is what is known of a shell at one point of its script.
type state struct {
	// vars holds the variables, PWD among them. One that is absent is unset. Under madeKey it
	// also holds the text of each file that the command has written out in full.
	vars      map[string]*value
	functions map[string][]*syntax.Stmt
	// shell is the program that reads the script, name its $0, and args its $1 and so on.
	shell, name string
	args        []string
	stdin       input
}

// An input is what a program reads: files, or else text, which may be unknown.
type input struct {
	files []string
	text  string
}

func madeKey(at string) string { return ">" + at }

func initialState() state {
	return state{vars: map[string]*value{"PWD": {workspaceRoot}, "PATH": {systemPath}, "HOME": {"/tmp"}}}
}

// setByTheShell matches the variables that have a value without any assignment.
var setByTheShell = regexp.MustCompile(`^([$?!_#-]|BASH.*|S?RANDOM|OLDPWD|REPLY|OPT(ARG|IND)|PPID|E?UID|SECONDS|LINENO|HOSTNAME|SHELL|LANG|[A-Z]+TYPE)$`)

func (st *state) get(name string) string {
	if v := st.vars[name]; v != nil {
		return v.text
	}
	if setByTheShell.MatchString(name) {
		return unknown
	}
	return ""
}

var (
	// loadsCode matches the variables that make a program seek code in further places.
	loadsCode = regexp.MustCompile(`^(HOME|XDG_.*|PYTHON(PATH|HOME|SAFEPATH|USERBASE|INSPECT|BREAKPOINT|WARNINGS)|GIT_(DIR|SSH.*|EXEC_PATH))$`)
	// loadsAnyFile matches those that can make one run a file of any name.
	loadsAnyFile = regexp.MustCompile(`^(BASH_ENV|CDPATH|LD_(PRELOAD|AUDIT)|GCONV_PATH|GIT_(CONFIG.*|EXTERNAL_DIFF)|MAKEFILES|` +
		`PYTHON(STARTUP|PYCACHEPREFIX)|RIPGREP_CONFIG_PATH|PERL5OPT|RUBYOPT)$`)
)

func (s *scanner) set(name, text string) {
	switch {
	case loadsAnyFile.MatchString(name):
		s.doubt("it sets %s, which can make a program run any file", name)
	case loadsCode.MatchString(name), name == "LD_LIBRARY_PATH":
		s.widen(Code)
	}
	if s.vars[name] = unknownValue; !strings.Contains(text, unknown) {
		s.vars[name] = &value{text}
	}
}

// branch scans code that may or may not run. Whatever that assigns is unknown afterwards. It reports whether any
// variable has newly become unknown.
func (s *scanner) branch(scan func()) (forgot bool) {
	before := maps.Clone(s.vars)
	s.steps += len(before) / 16
	scan()
	for name, v := range s.vars {
		if before[name] != v {
			forgot = forgot || before[name] != unknownValue
			before[name] = unknownValue
		}
	}
	for name := range before {
		if s.vars[name] == nil {
			before[name] = unknownValue
		}
	}
	s.vars = before
	return forgot
}

// loop scans what may run many times, until a further round could find nothing new.
func (s *scanner) loop(scan func()) {
	for again := true; again; {
		again = s.branch(scan) && s.step()
	}
}

// subshell scans what runs in another process, of which only the written files last.
func (s *scanner) subshell(scan func()) {
	outer := s.state
	s.vars, s.functions = maps.Clone(s.vars), maps.Clone(s.functions)
	s.steps += len(s.vars) / 16
	scan()
	for name, v := range s.vars {
		if strings.HasPrefix(name, madeKey("")) && outer.vars[name] != v {
			outer.vars[name] = unknownValue
		}
	}
	s.state = outer
}

// shellText scans a script that a new shell runs.
func (s *scanner) shellText(shell, text, name string, args []string) {
	s.subshell(func() {
		for variable := range s.vars {
			// Whether a variable was exported is not tracked.
			if variable != "PWD" && variable != "PATH" && variable != "HOME" && !strings.HasPrefix(variable, madeKey("")) {
				s.vars[variable] = unknownValue
			}
		}
		s.shell, s.name, s.args, s.functions = shell, name, args, nil
		s.vars["BASH_SOURCE"] = &value{name}
		s.evaluate(text)
	})
}

// evaluate scans text that the present shell runs.
func (s *scanner) evaluate(text string) {
	if strings.Contains(text, unknown) {
		s.doubt("it runs text that is put together while it runs")
		return
	}
	s.depth++
	s.statements(s.parse(s.shell, text))
	s.depth--
}

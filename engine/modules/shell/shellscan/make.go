package shellscan

import (
	"regexp"
	"slices"
	"strings"
)

var (
	makeAssignment = regexp.MustCompile(`^(?:export +|override +)?(\w+) *([:?+!]*)= *(.*)$`)
	makeInclude    = regexp.MustCompile(`^ *[-s]?include +(.*)$`)
	makeShell      = regexp.MustCompile(`\$[({]shell +((?:[^(){}]|\$[({]\w+[)}])*)[)}]`)
	// makeReference matches $$, a variable, an automatic variable, or a function that holds no other.
	makeReference = regexp.MustCompile(`\$(?:[({]([^(){}]*)[)}]|(.))`)
	// makeInlineRecipe matches a rule that has its recipe on the same line.
	makeInlineRecipe = regexp.MustCompile(`^[^=#]*:[^=;]*;(.*)$`)
)

// unknownToShell stands for a value that is not known, and becomes a parameter of the shell that no scan knows.
const unknownToShell = "\x01"

// A makefile is what is known of one run of make.
type makefile struct {
	vars    map[string]string
	recipes []string
}

// makeProgram scans a call of make. Every recipe counts, whatever the target.
func (s *scanner) makeProgram(args []string) {
	// Its built-in rules compile and run files that no makefile names.
	defer s.widen(Code)
	m := &makefile{vars: map[string]string{}}
	var files []string
	for i, arg := range args {
		name, _, assigns := strings.Cut(arg, "=")
		switch file, is := scriptOption(args[i:]); {
		case is:
			files = append(files, file)
		case (arg == "-C" || arg == "--directory") && i+1 < len(args):
			s.changeFolder(args[i+1 : i+2])
		case strings.HasPrefix(arg, "-C"), name == "--directory":
			s.changeFolder([]string{strings.TrimPrefix(strings.TrimPrefix(arg, "-C"), "--directory=")})
		case assigns:
			m.vars[name] = unknownToShell
		}
	}
	if files == nil {
		defaults := []string{"GNUmakefile", "makefile", "Makefile"}
		i := slices.IndexFunc(defaults, func(name string) bool { return s.tree.isFile(s.resolve(name)) })
		files = []string{defaults[(i+len(defaults))%len(defaults)]}
	}
	// Makefiles that call make in their own folder would be scanned without end.
	key := "make " + s.get("PWD") + " " + strings.Join(files, " ")
	if s.followed[key] {
		return
	}
	s.followed[key] = true
	for _, file := range files {
		s.readMakefile(m, s.resolve(file))
	}
	outer := s.inMake
	s.inMake = true
	for _, recipe := range m.recipes {
		text := m.expand(recipe)
		if !s.spend(len(text)) || len(text) > longestWord {
			s.doubt("it is too involved to follow")
			break
		}
		s.shellText("sh", text, "/bin/sh", nil)
	}
	s.inMake = outer
}

func (s *scanner) readMakefile(m *makefile, at string) {
	text, _ := s.load(at)
	for line := range strings.SplitSeq(strings.ReplaceAll(text, "\\\n", " "), "\n") {
		if !s.step() {
			return
		}
		for _, call := range makeShell.FindAllStringSubmatch(line, -1) {
			m.recipes = append(m.recipes, call[1])
		}
		if recipe, is := strings.CutPrefix(line, "\t"); is {
			m.recipes = append(m.recipes, recipe)
		} else if match := makeAssignment.FindStringSubmatch(line); match != nil {
			m.assign(match[1], match[2], match[3])
		} else if match := makeInclude.FindStringSubmatch(line); match != nil {
			s.includeMakefiles(m, m.expand(match[1]))
		} else if match := makeInlineRecipe.FindStringSubmatch(line); match != nil {
			m.recipes = append(m.recipes, match[1])
		}
	}
}

func (s *scanner) includeMakefiles(m *makefile, names string) {
	s.depth++
	s.spend(len(names))
	for name := range strings.FieldsSeq(names) {
		if !s.step() {
			break
		}
		// One that is missing or has a computed name is mostly a compiler's list of dependencies.
		if at := s.resolve(name); s.tree.isFile(at) {
			s.readMakefile(m, at)
		}
	}
	s.depth--
}

func (m *makefile) assign(name, operator, text string) {
	if operator == "!" {
		m.recipes = append(m.recipes, text)
	}
	switch old, isSet := m.vars[name]; {
	case operator == "+":
		m.vars[name] = old + " " + unknownToShell
	case isSet, operator == "!":
		m.vars[name] = unknownToShell
	default:
		m.vars[name] = text
	}
}

// builtInVariables are those that make sets itself and that recipes use as programs.
var builtInVariables = map[string]string{"MAKE": "make", "CC": "cc", "CXX": "c++", "AR": "ar", "RM": "rm -f", "SHELL": "sh", "CURDIR": "."}

// expand turns a recipe into text for the shell.
func (m *makefile) expand(recipe string) string {
	const dollar = "\x02"
	for range deepestCall {
		if len(recipe) > longestWord || !strings.Contains(recipe, "$") {
			break
		}
		recipe = makeReference.ReplaceAllStringFunc(recipe, func(reference string) string {
			name := strings.Trim(reference[1:], "(){}")
			if text, isSet := m.vars[name]; isSet && len(text) <= 1024 {
				return text
			}
			if text, isBuiltIn := builtInVariables[name]; isBuiltIn {
				return text
			}
			if name == "$" {
				return dollar
			}
			if name == "" { // the start of a function with another inside, which a later round finds
				return reference
			}
			return unknownToShell
		})
	}
	return strings.NewReplacer(dollar, "$", unknownToShell, "${?}").Replace(strings.TrimLeft(recipe, "@+- \t"))
}

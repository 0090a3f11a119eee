package writable

import (
	"os"
	"slices"
	"strconv"
	"strings"
)

// arguments checks those of a well-known program's arguments that it takes for code.
func (in *inspection) arguments(program string, args []string) {
	switch {
	case wrappers.MatchString(program):
		in.wrapped(args)
	case shells.MatchString(program) || interpreters.MatchString(program):
		in.interpreted(program, args)
	case builders.MatchString(program):
		in.codeInFolder(program, "name an installed program instead")
		for _, arg := range args {
			in.codeIn("command", arg)
		}
	case scriptReaders.MatchString(program):
		for i, arg := range args {
			if strings.HasPrefix(arg, "-f") || strings.HasPrefix(arg, "--file=") || i > 0 && (args[i-1] == "-f" || args[i-1] == "--file") {
				in.codeIn("command", arg)
			}
		}
	case program == "cd" && len(args) > 0:
		in.dir = in.absolute(args[len(args)-1])
	}
}

// wrapped finds the command among a wrapper's arguments. It does not know which options take
// a value, so it goes on past a program that follows one.
func (in *inspection) wrapped(args []string) {
	for i, arg := range args {
		afterOption := i > 0 && strings.HasPrefix(args[i-1], "-")
		switch {
		case assignment.MatchString(arg):
			in.command(args[i : i+1])
		case afterOption && (args[i-1] == "-S" || args[i-1] == "-c") && strings.Contains(arg, " "):
			in.script(arg, nil)
		case !strings.HasPrefix(arg, "-") && (known(plainName(arg)) || in.find(arg) != ""):
			if in.command(args[i:]); !afterOption || known(plainName(arg)) {
				return
			}
		default:
			in.codeIn("command", arg)
		}
	}
}

func (in *inspection) interpreted(program string, args []string) {
	python := program == "python" || program == "pypy"
	if launchers.MatchString(program) {
		in.codeInFolder(program, "install what it would start, and name that")
	}
	for i, arg := range args {
		isOption := func(word string) bool { return strings.IndexAny(word, "-+") == 0 }
		switch {
		case shells.MatchString(program) && shellScriptOption.MatchString(arg):
			for at := i + 1; at < len(args); at++ {
				if !isOption(args[at]) && !strings.HasSuffix(args[at-1], "o") {
					in.script(args[at], args[at+1:])
					break
				}
			}
			return
		case python && pythonModule.MatchString(arg):
			if !slices.ContainsFunc(args[:i+1], pythonSafePath.MatchString) && in.Env["PYTHONSAFEPATH"] == "" {
				in.codeInFolder(program+" "+arg, "put -P before "+arg)
			}
			return
		case !python && !shells.MatchString(program) && inlineCode.MatchString(arg):
			return
		case isOption(arg) || i > 0 && valueOptions.MatchString(args[i-1]) && (!python || args[i-1] != "-I"):
			in.codeIn("command", arg)
		case launchers.MatchString(program) && subcommands.MatchString(arg):
		case program == "uvx": // its operand is a package's name, unless it is a path
			in.codeIn("command", arg)
			return
		default:
			in.code("command", arg)
			return
		}
	}
}

// script reads the commands of a shell's inline script, as far as plain splitting shows them.
// The arguments start with $0.
func (in *inspection) script(text string, args []string) {
	value := func(name string) string {
		if n, err := strconv.Atoi(name); err == nil && n >= 0 && n < len(args) {
			return args[n]
		}
		if (name == "@" || name == "*") && len(args) > 0 {
			return strings.Join(args[1:], " ")
		}
		return in.Env[name]
	}
	unquoted := strings.NewReplacer(`"`, "", "'", "", "<", " ", ">", " ")
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(";&|()`\n", r) }) {
		words := strings.Fields(unquoted.Replace(os.Expand(line, value)))
		for len(words) > 0 && (words[0] == "{" || words[0] == "export") {
			words = words[1:]
		}
		in.command(words)
	}
}

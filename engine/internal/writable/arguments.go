package writable

import (
	"os"
	"path/filepath"
	"regexp"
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

// These lists say how well-known programs find code. A workspace file that is given to any
// other program counts as its input, and is covered by [Report.Inputs].
var (
	// wrappers run the command that follows their options.
	wrappers = oneOf(`env sudo doas su runuser nice ionice chrt taskset nohup setsid stdbuf time timeout flock xargs
		systemd-run busybox exec command if then else elif while until do !`)
	shells = oneOf(`sh ash bash dash ksh zsh fish csh tcsh`)
	// interpreters run their first operand.
	interpreters = oneOf(`python pypy node nodejs deno bun tsx ts-node perl ruby php lua luajit tclsh expect Rscript julia java
		dotnet pwsh uv uvx npx bunx source \.`)
	// launchers look in the working folder for what they run.
	launchers = oneOf(`uv npx bunx deno bun`)
	// builders run what they find in any file or folder that they are given, and in the working folder.
	builders = oneOf(`make gmake just ninja cmake rake npm yarn pnpm pip poetry bundle cargo go mvn gradle pytest tox git
		ansible-playbook terraform tofu docker-compose run-parts`)
	// scriptReaders run the file after -f.
	scriptReaders = oneOf(`awk gawk mawk sed psql`)
	// subcommands stand between an interpreter and its script.
	subcommands = oneOf(`run exec tool x`)
	// valueOptions are those of interpreters after which comes a value, and not yet the script.
	valueOptions = oneOf(`-r -I -W -X -d [-+][a-z]*[oO] -cp -classpath --class-path --require --import --loader --preload --rcfile --init-file
		--env-file --config --directory --project --from --with --package`)

	shellScriptOption = regexp.MustCompile(`^-[a-zA-Z]*c[a-zA-Z]*$`)
	pythonModule      = regexp.MustCompile(`^-[a-zA-Z]*[mc]$`)
	// pythonSafePath keeps the working folder out of the search for modules.
	pythonSafePath = regexp.MustCompile(`^-[a-zA-Z]*[IP][a-zA-Z]*$`)
	inlineCode     = regexp.MustCompile(`^(-[eEp]|--eval|--print)$`)
	// codeVariable matches the variables from which programs load code or their configuration.
	codeVariable = regexp.MustCompile(`^(LD_|GIT_(DIR|WORK_TREE|SSH))|(PATH|LIB|OPTS?|OPTIONS|ENV|HOME|STARTUP|CONFIG|ZDOTDIR|USERBASE)$`)
	assignment   = regexp.MustCompile(`^[A-Za-z_]\w*=`)

	version    = regexp.MustCompile(`([a-z])[0-9.]+$`)
	whitespace = regexp.MustCompile(`\s+`)
)

func oneOf(names string) *regexp.Regexp {
	return regexp.MustCompile(`^(` + whitespace.ReplaceAllString(names, "|") + `)$`)
}

// plainName returns a program's name without its folder and version.
func plainName(program string) string { return version.ReplaceAllString(filepath.Base(program), "$1") }

func known(name string) bool {
	return wrappers.MatchString(name) || shells.MatchString(name) || interpreters.MatchString(name) || builders.MatchString(name) ||
		scriptReaders.MatchString(name)
}

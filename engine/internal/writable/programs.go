package writable

import (
	"path/filepath"
	"regexp"
)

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

package writable

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// mostNested is how many wrappers, inline scripts and #! lines are followed, one inside the other.
const mostNested = 16

// A Command is a program that is about to be started.
type Command struct {
	Args []string
	// Dir is its working folder, and Env its whole environment.
	Dir string
	Env map[string]string
	// Mount, if set, is the name under which a sandbox shows it Dir.
	Mount string
}

// An inspection reads one command.
type inspection struct {
	Snapshot
	Command
	Report
	// dir follows each cd in an inline script.
	dir   string
	depth int
}

// Inspect finds the code that a command would run: the program, its interpreter, a script
// among its arguments, and what its environment makes it load.
func (s Snapshot) Inspect(c Command) Report {
	in := &inspection{Snapshot: s, Command: c, dir: c.Dir}
	in.Env = map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(c.Env)) {
		in.variable("env."+name, name, c.Env[name])
	}
	in.command(c.Args)
	return in.Report
}

// absolute does not clean the path, as ".." after a link leads elsewhere than it seems to.
func (in *inspection) absolute(path string) string {
	if rest, found := strings.CutPrefix(path+"/", in.Mount+"/"); found && in.Mount != "" {
		return strings.TrimSuffix(in.Dir+"/"+rest, "/")
	}
	if filepath.IsAbs(path) {
		return path
	}
	return in.dir + "/" + path
}

func (in *inspection) refuse(key, format string, args ...any) {
	if in.Problem == nil {
		in.Problem = &Problem{key, fmt.Sprintf(format, args...)}
	}
}

func (in *inspection) code(key, path string) {
	path = in.absolute(path)
	owner := in.Owner(path)
	if owner == "" {
		owner = in.ownerOfHardLink(path)
	}
	if owner != "" {
		in.refuse(key, "would run code from %s, which is in the workspace of %s and can be rewritten there; keep that outside every workspace",
			filepath.Clean(path), owner)
	}
}

func (in *inspection) codeInFolder(program, wayOut string) {
	if owner := in.Owner(in.dir); owner != "" {
		in.refuse("command", "starts %s in the workspace of %s, where it would load code that can be rewritten; %s", program, owner, wayOut)
	}
}

// paths returns the paths that an argument may stand for, as in --file=PATH, -IPATH, @PATH or A:B.
func paths(arg string) []string {
	if strings.HasPrefix(arg, "-") {
		if _, value, found := strings.Cut(arg, "="); found {
			arg = value
		} else if at := strings.IndexAny(arg, "./"); at > 0 {
			arg = arg[at:]
		} else {
			return nil
		}
	}
	parts := strings.FieldsFunc(arg, func(r rune) bool { return strings.ContainsRune(":=,@'\"() \n", r) })
	if slices.Contains(parts, arg) || arg == "" {
		return parts
	}
	return append(slices.DeleteFunc(parts, func(part string) bool { return !strings.Contains(part, "/") }), arg)
}

// codeIn checks an argument that may or may not name code. A plain word counts only if such a file exists.
func (in *inspection) codeIn(key, arg string) {
	for _, path := range paths(arg) {
		if _, err := os.Lstat(in.absolute(path)); err == nil || strings.Contains(path, "/") && !strings.Contains(path, "://") {
			in.code(key, path)
		}
	}
}

func (in *inspection) inputs(args ...string) {
	for _, arg := range args {
		for _, path := range paths(arg) {
			if path = in.absolute(path); in.Owner(path) != "" {
				in.Inputs = append(in.Inputs, path)
			}
		}
	}
}

func (in *inspection) variable(key, name, value string) {
	in.Env[name] = value
	switch {
	case name == "PATH":
		for _, dir := range filepath.SplitList(value) {
			in.code(key, dir)
		}
	case codeVariable.MatchString(name) && loadsCode(name):
		for _, word := range strings.Fields(value) {
			in.codeIn(key, word)
		}
	default:
		in.inputs(value)
	}
}

// loadsCode tells PYTHONPATH from a program's own DB_PATH or MEMORY_FILE_PATH.
func loadsCode(name string) bool {
	return !strings.HasSuffix(name, "_PATH") || slices.Contains([]string{"LD", "NODE", "GEM", "LUA", "GIT"}, strings.Split(name, "_")[0])
}

// find returns the file that a program's name stands for, or "".
func (in *inspection) find(program string) string {
	candidates := []string{program}
	if !strings.Contains(program, "/") {
		candidates = nil
		for _, dir := range filepath.SplitList(in.Env["PATH"]) {
			candidates = append(candidates, filepath.Join(dir, program))
		}
	}
	for _, path := range candidates {
		if info, err := os.Stat(in.absolute(path)); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return in.absolute(path)
		}
	}
	return ""
}

func (in *inspection) command(args []string) {
	for ; len(args) > 0 && assignment.MatchString(args[0]); args = args[1:] {
		name, value, _ := strings.Cut(args[0], "=")
		in.variable("command", name, value)
	}
	if len(args) == 0 {
		return
	}
	if in.depth == mostNested {
		in.refuse("command", "has over %d commands inside each other; put them in a script outside every workspace", mostNested)
		return
	}
	in.depth++
	defer func() { in.depth-- }()
	name, file := plainName(args[0]), in.find(args[0])
	if strings.Contains(args[0], "/") {
		in.code("command", args[0])
	}
	if file != "" {
		in.code("command", file)
		in.command(interpreterOf(file))
		if !known(name) {
			name = plainName(Real(file))
		}
	}
	in.arguments(name, args[1:])
	in.inputs(args[1:]...)
}

// interpreterOf returns the words of a script's #! line.
func interpreterOf(path string) []string {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, 256)) // the kernel reads no more
	line, _, _ := strings.Cut(string(head), "\n")
	if words, isScript := strings.CutPrefix(line, "#!"); isScript {
		return strings.Fields(words)
	}
	return nil
}

// A Report says how a command depends on files in workspaces.
type Report struct {
	// Problem is nil unless it would run code from one.
	Problem *Problem
	// Inputs are the other paths in workspaces that it names.
	Inputs []string
}

// A Problem is code that someone other than the operator could change.
type Problem struct {
	// Key is the setting at fault: "command", "dir" or "env.NAME".
	Key string
	// Text gives the cause and the way out. It continues a sentence that starts with the setting.
	Text string
}

func (p *Problem) Error() string { return "its " + p.Key + " " + p.Text }

// InputState returns a digest that changes whenever any of the inputs does, or "" if there is none.
func (r Report) InputState() (string, error) {
	if len(r.Inputs) == 0 {
		return "", nil
	}
	state := sha256.New()
	for _, input := range slices.Compact(slices.Sorted(slices.Values(r.Inputs))) {
		whole := walk(Real(input), func(path string, info fs.FileInfo) {
			// Code can set a file's mtime, but not its ctime.
			if stat := info.Sys().(*syscall.Stat_t); !info.IsDir() {
				fmt.Fprintf(state, "%q %d %d %v\n", path, stat.Ino, stat.Size, stat.Ctim)
			}
		})
		if !whole {
			return "", fmt.Errorf("%s has over %d files, too many to watch for changes; name a narrower path", input, mostEntries)
		}
	}
	return fmt.Sprintf("%x", state.Sum(nil)), nil
}

package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const (
	insideWorkspace = "/workspace"
	systemPath      = "/usr/local/bin:/usr/bin:/bin"
	ownFolder       = "Give it a folder of its own as its workspace."
)

var (
	systemFiles = []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc/alternatives", "/etc/ld.so.cache"}
	// localState is where locally installed programs keep their settings and data, secrets among them.
	localState = []string{"/usr/local/etc", "/usr/local/var"}
	nameFiles  = []string{"/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf", "/etc/services"}
	// certificates leave out /etc/ssl and /etc/pki themselves, which hold private keys.
	certificates = []string{
		"/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ssl/ca-bundle.pem",
		"/etc/ca-certificates/extracted", "/etc/pki/ca-trust/extracted", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/pki/tls/cert.pem",
	}
)

var errNoWorkspace = &Unavailable{"the workspace cannot be opened", "Make the folder, or mend the symlink to it."}

// Within reports whether path is folder or lies below it.
func Within(path, folder string) bool {
	return path == folder || strings.HasPrefix(path, strings.TrimSuffix(folder, "/")+"/")
}

func withinAny(path string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return Within(path, folder) })
}

func resolve(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// hidden returns the real paths of what must stay out of sight and exists.
func (s Spec) hidden() (paths []string) {
	for _, path := range slices.Concat(s.Hidden, localState, []string{s.Home, os.Getenv("CREDENTIALS_DIRECTORY"), os.Getenv("XDG_RUNTIME_DIR")}) {
		if target, err := resolve(path); path != "" && err == nil {
			paths = append(paths, target)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// program returns the host's path of the command's program.
func (s Spec) program() (string, error) {
	if len(s.Command) == 0 {
		return "", errors.New("there is no command to run")
	}
	return Find(s.Command[0])
}

// Find seeks a program in our PATH, or the system's if we have none.
func Find(name string) (string, error) {
	folders := filepath.SplitList(cmp.Or(os.Getenv("PATH"), systemPath))
	if filepath.IsAbs(name) {
		folders = []string{"/"}
	}
	for _, folder := range folders {
		if found, err := exec.LookPath(filepath.Join(folder, name)); err == nil && filepath.IsAbs(folder) {
			return found, nil
		}
	}
	return "", fmt.Errorf("there is no program %s; install it, or give its absolute path", name)
}

// view returns bubblewrap's options for the file system, except the last, which make it read-only.
func (s Spec) view(program string) ([]string, error) {
	size := strconv.Itoa(s.Limits.MemoryMB << 20 / 4)
	options := []string{"--proc", "/proc", "--dev", "/dev", "--size", size, "--tmpfs", "/dev/shm", "--size", size, "--tmpfs", "/tmp"}
	shown := append(slices.Clone(systemFiles), program)
	if s.Network {
		shown = append(shown, nameFiles...)
	}
	if s.Network || s.Proxy != nil {
		shown = append(shown, certificates...)
	}
	for _, path := range s.ReadOnly {
		target, err := resolve(path)
		if err != nil || !filepath.IsAbs(path) {
			return nil, &Unavailable{path + " is missing, or is not an absolute path", "Correct it among the paths that the sandbox is given."}
		}
		if target == "/" || withinAny(target, []string{"/proc", "/sys"}) || target == "/dev" {
			return nil, &Unavailable{path + " would show the host's processes or devices", "Give the sandbox only the folders that it needs."}
		}
		shown = append(shown, filepath.Clean(path))
	}
	hidden := s.hidden()
	options = append(options, mounts(shown, hidden)...)
	for _, inside := range slices.Sorted(maps.Keys(s.Folders)) {
		options = append(options, "--ro-bind", s.Folders[inside], inside)
	}
	if s.Workspace == "" {
		return append(options, "--chdir", "/tmp"), nil
	}
	workspace, err := resolve(s.Workspace)
	if err != nil {
		return nil, errNoWorkspace
	}
	// Hiding those paths would not be enough, as code could move the folders above them.
	if slices.ContainsFunc(append(hidden, "/usr", "/etc"), func(path string) bool { return Within(path, workspace) }) {
		return nil, &Unavailable{"the workspace holds the home, a credential, another agent's files or the system's", ownFolder}
	}
	if s.Home != "" && Steers(s.Home, workspace) != "" {
		return nil, &Unavailable{"an agent's settings, a skill or a task file could be changed from the workspace", ownFolder}
	}
	options = append(options, "--bind", workspace, insideWorkspace, "--chdir", insideWorkspace)
	for _, name := range slices.Sorted(maps.Keys(s.Mounts)) {
		options = append(options, "--ro-bind", s.Mounts[name], filepath.Join(insideWorkspace, name))
	}
	return options, nil
}

// mounts returns the options that show each existing path at its real place, with a symlink for
// any other name, and that cover the hidden paths. The deepest rule for a path wins.
func mounts(shown, hidden []string) (options []string) {
	visible, aliases := map[string]bool{}, map[string]string{}
	for _, path := range shown {
		if target, err := resolve(path); err == nil {
			if visible[target] = true; target != path {
				aliases[path] = target
			}
		}
	}
	for _, path := range hidden {
		visible[path] = false
	}
	inherited := func(path string) bool {
		for path != "/" {
			path = filepath.Dir(path)
			if is, ruled := visible[path]; ruled {
				return is
			}
		}
		return false
	}
	var seals []string
	for _, path := range slices.Sorted(maps.Keys(visible)) {
		switch info, err := os.Stat(path); {
		case visible[path] == inherited(path):
		case visible[path]:
			options = append(options, "--ro-bind", path, path)
		case err == nil && info.IsDir():
			options, seals = append(options, "--tmpfs", path), append(seals, "--remount-ro", path)
		default:
			options = append(options, "--ro-bind", "/dev/null", path)
		}
	}
	var linked []string
	for _, path := range slices.Sorted(maps.Keys(aliases)) {
		if !inherited(path) && !withinAny(path, linked) {
			options, linked = append(options, "--symlink", aliases[path], path), append(linked, path)
		}
	}
	return append(options, seals...)
}

// environment returns bubblewrap's options for the variables.
func (s Spec) environment() (options []string) {
	// An interpreter that is given in ReadOnly is found as it is on the host.
	path := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(folder string) bool { return !withinAny(folder, s.ReadOnly) })
	// With the workspace as their home, programs would load code and settings from it.
	env := map[string]string{"PATH": strings.Join(append(path, systemPath), ":"), "LANG": "C.UTF-8", "HOME": "/tmp"}
	if s.Proxy != nil {
		maps.Copy(env, s.Proxy.Environment(ProxyAddress.String()))
	}
	maps.Copy(env, s.Env)
	for _, name := range slices.Sorted(maps.Keys(env)) {
		options = append(options, "--setenv", name, env[name])
	}
	return options
}

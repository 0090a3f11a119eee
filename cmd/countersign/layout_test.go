package main

import (
	"encoding/json"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	root       = "../.."
	modulesDir = "engine/modules"
	moduleList = "cmd/cli/modules.go"
)

// mayImport lists, for each top-level folder, the others that it may import.
var mayImport = map[string][]string{
	"cmd":       {"engine", "approvals", "taskboard", "channel", "store"},
	"engine":    {"approvals", "taskboard", "channel", "store"},
	"approvals": {"channel", "store"},
	"taskboard": {"channel", "store"},
	"channel":   {"store"},
	"adapters":  {"channel"},
	"store":     {},
}

func output(t *testing.T, program string, args ...string) string {
	cmd := exec.Command(program, args...)
	cmd.Dir = root
	out, err := cmd.Output()
	if err != nil && program == "git" && os.Getenv("CI") != "true" {
		t.Skipf("this needs git and a checkout: %v", err)
	}
	require.NoError(t, err)
	return strings.TrimSpace(string(out))
}

func topOf(name string) string {
	top, _, _ := strings.Cut(name, "/")
	return top
}

func within(name, dir string) bool { return strings.HasPrefix(name+"/", dir+"/") }

func TestTopLevel(t *testing.T) {
	allowed := strings.Fields("cmd channel adapters approvals engine taskboard store deploy docs go.mod go.sum Makefile README.md")
	for name := range strings.SplitSeq(strings.TrimRight(output(t, "git", "ls-files", "-z"), "\x00"), "\x00") {
		if !strings.HasPrefix(name, ".") {
			assert.Contains(t, allowed, topOf(name), name)
		}
	}
}

// brokenRule returns the rule that forbids the file's import, or "".
func brokenRule(file, imported string) string {
	dir, isTest := path.Dir(file), strings.HasSuffix(file, "_test.go")
	target, ours := strings.CutPrefix(imported, "countersign/")
	from, to := topOf(dir), topOf(target)
	switch {
	case dir == "channel" && !isTest && (ours || strings.Contains(to, ".")):
		return "the channel root uses only the standard library"
	case !ours, from == "docs": // the examples are a module of their own, which the compiler keeps out of internal
		return ""
	case from == "adapters":
		own := strings.Join(strings.Split(file, "/")[:2], "/")
		forTests := isTest || strings.HasSuffix(dir, "test")
		if within(target, own) || target == "channel" || target == "channel/markup" || forTests && target == "channel/channeltest" {
			return ""
		}
		return "an adapter imports only channel and channel/markup"
	case to == "adapters":
		if isTest || dir == "cmd/countersign" {
			return ""
		}
		return "only main and tests name an adapter"
	case from != to && !slices.Contains(mayImport[from], to):
		return "imports point one way"
	case isTest:
		return ""
	case within(target, modulesDir) && moduleOf(target) != moduleOf(dir) && file != moduleList:
		return "only " + moduleList + " names a module"
	case from == "engine" && to == "engine" && engineLayer(target) < engineLayer(dir):
		return "within engine, imports point one way"
	}
	return ""
}

// moduleOf returns the name of the module that a folder belongs to, or "".
func moduleOf(dir string) string {
	if !within(dir, modulesDir) {
		return ""
	}
	return topOf(strings.TrimPrefix(dir, modulesDir+"/"))
}

// engineLayers go from the top down. A package imports only its own layer and lower ones, and
// whatever is not listed is in the lowest.
var engineLayers = [][]string{
	{"engine/modules/...", "engine/internal/enginetest"},
	{"engine", "engine/commands", "engine/retention", "engine/internal/handoff"},
	{"engine/module/..."},
	{"engine/control"},
}

func engineLayer(dir string) int {
	for i, layer := range engineLayers {
		for _, pattern := range layer {
			if tree, whole := strings.CutSuffix(pattern, "/..."); dir == tree || whole && within(dir, tree) {
				return i
			}
		}
	}
	return len(engineLayers)
}

func TestImports(t *testing.T) {
	tree, seen := os.DirFS(root), map[string]bool{}
	require.NoError(t, fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (entry.Name()[0] == '.' || entry.Name() == "testdata"):
			return fs.SkipDir
		case path.Ext(name) != ".go":
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path.Join(root, name), nil, parser.ImportsOnly)
		require.NoError(t, err)
		seen[topOf(name)] = true
		for _, spec := range file.Imports {
			imported, err := strconv.Unquote(spec.Path.Value)
			require.NoError(t, err)
			assert.Empty(t, brokenRule(name, imported), "%s imports %s", name, imported)
		}
		return nil
	}))
	for folder := range mayImport {
		assert.True(t, seen[folder], "no file of %s was checked", folder)
	}
}

func TestImportRulesRefuse(t *testing.T) {
	for file, imported := range map[string]string{
		"engine/new/a.go":             "countersign/cmd/cli",
		"approvals/a.go":              "countersign/taskboard",
		"taskboard/new/a.go":          "countersign/approvals",
		"channel/relay/a.go":          "countersign/engine/tool",
		"engine/a.go":                 "countersign/engine/modules/mcp",
		"engine/modules/web/a.go":     "countersign/engine/modules/shell/script",
		"cmd/internal/admin/a.go":     "countersign/engine/modules/memory",
		"engine/module/a.go":          "countersign/engine",
		"engine/control/a.go":         "countersign/engine/module",
		"engine/internal/gate/a.go":   "countersign/engine/control",
		"channel/a.go":                "golang.org/x/text",
		"channel/b.go":                "countersign/store",
		"store/new/a.go":              "countersign/channel",
		"cmd/cli/a.go":                "countersign/adapters/terminal",
		"adapters/new/a.go":           "countersign/channel/channeltest",
		"adapters/new/b.go":           "countersign/adapters/telegram",
		"adapters/new/newtest/new.go": "countersign/channel/relay",
	} {
		assert.NotEmpty(t, brokenRule(file, imported), "%s imports %s", file, imported)
	}
}

// The driver is generated against one version of libc, and supports no other.
func TestLibcIsTheOneThatTheDriverNames(t *testing.T) {
	driver, err := os.ReadFile(output(t, "go", "list", "-m", "-f", "{{.GoMod}}", "modernc.org/sqlite"))
	require.NoError(t, err)
	named := regexp.MustCompile(`modernc\.org/libc (v\S+)`).FindSubmatch(driver)
	require.NotNil(t, named)
	assert.Equal(t, string(named[1]), output(t, "go", "list", "-m", "-f", "{{.Version}}", "modernc.org/libc"))
}

// The compiler is given a list without the module, and none of its files.
func TestTheProgramBuildsWithoutAnyOneModule(t *testing.T) {
	top, err := filepath.Abs(root)
	require.NoError(t, err)
	list, err := os.ReadFile(filepath.Join(top, moduleList))
	require.NoError(t, err)
	for _, name := range []string{"runbook", "mcp", "search"} {
		shorter, overlay := filepath.Join(t.TempDir(), "modules.go"), filepath.Join(t.TempDir(), "overlay.json")
		mentions := regexp.MustCompile(`(?m)^.*\b` + name + `\b.*\n`)
		require.Len(t, mentions.FindAll(list, -1), 2, "its import and its entry")
		require.NoError(t, os.WriteFile(shorter, mentions.ReplaceAll(list, nil), 0o600))
		replace := map[string]string{filepath.Join(top, moduleList): shorter}
		files, err := filepath.Glob(filepath.Join(top, modulesDir, name, "*.go"))
		require.NoError(t, err)
		for _, file := range files {
			replace[file] = ""
		}
		encoded, err := json.Marshal(map[string]any{"Replace": replace})
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(overlay, encoded, 0o600))
		build := exec.Command("go", "build", "-overlay", overlay, "countersign/cmd/cli")
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		out, err := build.CombinedOutput()
		assert.NoError(t, err, "without %s: %s", name, out)
	}
}

func TestEveryOtherPackageSaysThatItMayChange(t *testing.T) {
	const sentence = "This package is not part of the promised API and may change."
	for line := range strings.Lines(output(t, "go", "list", "-f", "{{.ImportPath}} {{.Name}} {{.GoFiles}}", "./...")) {
		fields := strings.Fields(strings.NewReplacer("[", "", "]", "").Replace(line))
		dir := strings.TrimPrefix(fields[0], "countersign/")
		if fields[1] == "main" || strings.Contains(dir+"/", "/internal/") || slices.Contains(promisedPackages, dir) {
			continue
		}
		var comment string
		for _, name := range fields[2:] {
			file, err := parser.ParseFile(token.NewFileSet(), path.Join(root, dir, name), nil, parser.PackageClauseOnly|parser.ParseComments)
			require.NoError(t, err)
			comment += file.Doc.Text()
		}
		assert.Contains(t, strings.Join(strings.Fields(comment), " "), sentence, dir)
	}
}

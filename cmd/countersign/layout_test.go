package main

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const root = "../.."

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
	}
	return ""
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

package shellscan

import (
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

var sample = map[string]string{
	"build.sh": "echo built >>log\n", "f": "echo f\n", "env.sh": "TOOL=sub/b.sh\n", "b.sh": "true\n", "sub/b.sh": "ls | wc -l\n",
	"outer.sh":      "#!/bin/sh -e\nhere=$(cd \"$(dirname \"$0\")\" && pwd)\nrun() { sh \"$here/$1\"; }\nrun build.sh\n",
	"sub/near.sh":   "#!/usr/bin/env bash\nset -euo pipefail\ncd \"$(dirname \"${BASH_SOURCE[0]}\")\"\n[[ -e x ]] || . ./b.sh\n",
	"self.sh":       "sh self.sh\n",
	"jobs/1.sh":     "true\n",
	"jobs/2.sh":     "true\n",
	"alone.py":      "import json, sys\nprint(json.dumps(sys.argv))\n",
	"x.py":          "from lib import helper\n",
	"lib/helper.py": "import subprocess\nsubprocess.run(['sh', 'build.sh'])\n",
	"app.js":        "require('./util')\n", "util.js": "1\n", "package.json": `{"scripts":{"test":"node app.js"}}`,
	"Makefile":  "include rules.txt\nSH := sh\nall: app\n\t@$(SH) build.sh $@\n\t./app\n\t$(MAKE) clean\nclean:\n\t$(RM) $(wildcard *.o) $$HOME/x\n",
	"rules.txt": "V = $(shell sh f)\n",
	"sum.awk":   "{ n += $1 }\n", "data.csv": "1\n", "notes.txt": "echo notes\n", "bin/tool": "#!/bin/sh\ntrue\n", "binary": "\x7fELF\x00",
	"repo/.git/HEAD": "ref: refs/heads/main\n", "repo/.git/config": "[core]\n\tbare = false\n", "repo/.git/hooks/pre-push.sample": "#!/bin/sh\n",
}

func put(t testing.TB, dir, name, content string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o700))
}

func sampleView(t testing.TB) View {
	dir := t.TempDir()
	for name, content := range sample {
		put(t, dir, name, content)
	}
	require.NoError(t, os.Symlink("/workspace/sub/b.sh", filepath.Join(dir, "link")))
	require.NoError(t, os.Symlink("/etc/passwd", filepath.Join(dir, "out")))
	require.NoError(t, syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600))
	return View{Workspace: dir}
}

func scanned(t testing.TB, view View, command string) Report {
	report, err := Command(t.Context(), view, command)
	require.NoError(t, err)
	return report
}

// listed returns the files of a report, with a ~ before each that stays writable.
func listed(r Report) string {
	var names []string
	for _, f := range r.Files {
		names = append(names, map[bool]string{false: "~"}[f.Pinnable]+f.Path)
	}
	return strings.Join(names, " ")
}

func TestAScanFindsWhatRuns(t *testing.T) {
	view, alone := sampleView(t), Code
	if (&tree{programs: map[string]string{}}).knowsSafePath("python3") {
		alone = Named
	}
	for _, c := range []struct {
		command, files string
		reach          Reach
	}{
		{"ls -l; wc -l <data.csv | sort; grep -r x . >out.txt; cat build.sh", "", Named},
		{`for f in *.csv; do awk '{print $1}' "$f" | sed 's/a/e/'; done`, "", Named},
		{"find . -name '*.sh' -exec wc -l {} + | xargs echo", "", Named},
		{"git -C repo status", "", Named},
		{"sh build.sh", "build.sh", Named},
		{"./build.sh >log 2>&1", "build.sh", Named},
		{"bash -eo pipefail /workspace/sub/../build.sh", "build.sh", Named},
		{`s'h' "bu"ild.s\h`, "build.sh", Named},
		{". env.sh; sh $TOOL", "env.sh sub/b.sh", Named},
		{"sh <f", "f", Named},
		{"cat f | cat | sh -s", "f", Named},
		{"{ sh; } <f", "f", Named},
		{"sh <<EOF\nsh f\nEOF", "f", Named},
		{"echo 'sh f' | sh", "f", Named},
		{"cd sub && sh b.sh", "sub/b.sh", Named},
		{"true && cd sub && sh b.sh", "sub/b.sh", Named},
		{"(cd sub; ls); sh b.sh", "b.sh", Named},
		{"sh link", "sub/b.sh", Named},
		{"./outer.sh", "outer.sh build.sh", Named},
		{"sub/near.sh", "sub/near.sh sub/b.sh", Named},
		{`for job in jobs/*.sh; do sh "$job"; done`, "jobs/1.sh jobs/2.sh", Named},
		{"A=1 env B=2 timeout -k 1 5 nice -n 3 sh -c 'exec sh build.sh'", "build.sh", Named},
		{`echo "$(sh f)" ${x:-$(./build.sh)}; case a in a) sh b.sh;; esac`, "f build.sh b.sh", Named},
		{"trap 'sh f' EXIT; eval sh build.sh", "f build.sh", Named},
		{"awk -f sum.awk data.csv", "sum.awk", Named},
		{"chmod +x build.sh && ./build.sh; rm build.sh", "~build.sh", Named},
		{"cat >new.sh <<'EOF'\nsh f\nEOF\nsh new.sh", "f", Named},
		{"echo true >build.sh; sh build.sh", "", Named},
		{"python3 -u alone.py data.csv", "alone.py", alone},
		{"python3 -c 'print(1)'", "", alone},

		{"python3 x.py", "x.py ~lib/helper.py ~build.sh", Code},
		{"python3 -m lib.helper", "~lib/helper.py ~build.sh", Code},
		{"PYTHONPATH=lib python3 alone.py", "alone.py", Code},
		{"echo 1 >json.py; python3 alone.py", "alone.py", Code},
		{"node app.js", "app.js ~util.js", Code},
		{"npm test", "~package.json ~app.js ~util.js", Code},
		{"make", "Makefile rules.txt f build.sh", Code},
		{"PATH=bin:$PATH tool", "bin/tool", Code},
		{"./binary", "~binary", Code},
		{"strace -f sh notes.txt", "notes.txt", Code},
		{"git bisect run bin/tool", "~bin/tool", Code},
		{"pytest", "", Code},

		{"sh missing.sh", "", Everything},
		{"sh pipe", "", Everything},
		{"sh out", "", Everything},
		{"sh $(cat notes.txt)", "", Everything},
		{`eval "$(cat notes.txt)"`, "", Everything},
		{"base64 -d notes.txt | sh", "", Everything},
		{"ls | xargs -n 1 sh", "", Everything},
		{`find . -exec sh {} \;`, "", Everything},
		{`while read -r line; do $line; done <notes.txt`, "", Everything},
		{`f=b.sh; while true; do sh $f; f=notes.txt; done`, "b.sh", Everything},
		{"test -d x && cd sub; sh b.sh", "", Everything},
		{"cd nowhere; sh b.sh", "", Everything},
		{"cp notes.txt build.sh; sh build.sh", "~build.sh", Everything},
		{"false && echo true >build.sh; sh build.sh", "~build.sh", Everything},
		{"tar xf a.tar; chmod +x build.sh; ./build.sh", "~build.sh", Everything},
		{"curl -O https://example.com/build.sh; chmod +x build.sh; ./build.sh", "~build.sh", Everything},
		{"python3 -c 'print(1)' && chmod +x build.sh && ./build.sh", "~build.sh", Everything},
		{"cp notes.txt /tmp/x; sh /tmp/x", "", Everything},
		{"cp notes.txt conftest.py; pytest", "", Everything},
		{"BASH_ENV=notes.txt bash -c true", "", Everything},
		{`awk '{system($0)}' notes.txt`, "", Everything},
		{"sh {f,b.sh}", "", Everything},
		{"sh self.sh", "self.sh", Everything},
		{"f() { f; f; }; f", "", Everything},
		{"if", "", Everything},
	} {
		report := scanned(t, view, c.command)
		assert.Equal(t, c.files, listed(report), c.command)
		assert.Equal(t, c.reach, report.Reach, "%s: %s", c.command, report.Doubt)
		assert.Equal(t, c.reach == Everything, report.Doubt != "", c.command)
		assert.Equal(t, c.reach == Named && c.files == "", report.Digest == "", c.command)
	}
}

func TestADigestChangesWithWhatIsInReachAndWithNothingElse(t *testing.T) {
	for _, c := range []struct{ command, matters, harmless string }{
		{"sh build.sh", "build.sh", "other.sh"},
		{"./outer.sh", "build.sh", "data.csv"},
		{`for job in jobs/*; do sh "$job"; done`, "jobs/3", "b.sh"},
		{"python3 x.py", "json.py", "report.md"},
		{"make", "GNUmakefile", "app.o"},
		{"npm test", "node_modules/a/index.js", "data.json"},
		{"git -C repo status", "repo/.git/config", "repo/main.py"},
		{"git -C repo commit -m x", "repo/.git/hooks/pre-commit", "repo/.git/index"},
		{"sh $(cat notes.txt)", "data.csv", ""},
	} {
		view := sampleView(t)
		before := scanned(t, view, c.command)
		if c.harmless != "" {
			put(t, view.Workspace, c.harmless, "new\n")
		}
		assert.Equal(t, before.Digest, scanned(t, view, c.command).Digest, c.command)
		put(t, view.Workspace, c.matters, "[core]\nfsmonitor = new\n")
		assert.NotEqual(t, before.Digest, scanned(t, view, c.command).Digest, c.command)
	}
}

func TestAScriptIsScannedForAnyArguments(t *testing.T) {
	view := sampleView(t)
	for content, reach := range map[string]Reach{
		`wc -l "$1"`: Named, "#!/bin/bash\nsh build.sh \"$@\"": Named, `sh "$1"`: Everything, "#!/usr/bin/perl\nprint 1": Code,
	} {
		report, err := Script(t.Context(), view, "/script/job", content)
		require.NoError(t, err)
		assert.Equal(t, reach, report.Reach, "%s: %s", content, report.Doubt)
	}
}

func TestAMountedFolderHidesWhatIsBelowIt(t *testing.T) {
	view, private := sampleView(t), t.TempDir()
	put(t, private, "b.sh", "echo private\n")
	view.Mounts = map[string]string{"sub": private}
	report := scanned(t, view, "sh link")
	require.Equal(t, "~sub/b.sh", listed(report))
	assert.Equal(t, "echo private\n", report.Files[0].Text)
}

func TestAnyCommandIsScannedToTheSameEnd(t *testing.T) {
	view := sampleView(t)
	pieces := strings.Fields(`sh bash -c -f -m -o -I - -- . cd make -C python3 node env xargs find -exec awk sed git cat echo printf cp mv export set
		shift trap exec f build.sh sub * "" $x "$@" ${1:-f} $(pwd) $((x++)) x=f x= {} ; ; && || | < > <<< & ( ) f() { } for in do done`)
	rapid.Check(t, func(r *rapid.T) {
		for _, words := range rapid.SliceOfN(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 6), 5, 5).Draw(r, "commands") {
			command := strings.Join(words, " ")
			assert.Equal(r, scanned(t, view, command), scanned(t, view, command), command)
		}
	})
}

func TestAScriptThatGrowsWithoutEndIsGivenUpOn(t *testing.T) {
	mostMiB := uint64(512)
	if build, _ := debug.ReadBuildInfo(); slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		mostMiB = 2048 // under the race detector, regular expressions reuse less memory
	}
	view := View{Workspace: t.TempDir()}
	put(t, view.Workspace, "Makefile", "A = "+strings.Repeat("$(A)", 200)+"\nall:\n"+strings.Repeat("\t$(A)\n", 10_000))
	put(t, view.Workspace, "long", strings.Repeat("#", longestText))
	for name, script := range map[string]string{
		"words":   "a=" + strings.Repeat("x", 60_000) + "\necho" + strings.Repeat(" $a", 100_000),
		"loops":   strings.Repeat("for i in 1 2 3 4; do ", 30) + "true" + strings.Repeat("; done", 30),
		"find":    "find ." + strings.Repeat(" -exec find", 50_000),
		"input":   "cat" + strings.Repeat(" long", 10_000) + " | sh",
		"recipes": "make",
	} {
		put(t, view.Workspace, "script", script)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		report := scanned(t, view, "sh script")
		runtime.ReadMemStats(&after)
		assert.Equal(t, "it is too involved to follow", report.Doubt, name)
		assert.Less(t, (after.TotalAlloc-before.TotalAlloc)>>20, mostMiB, name)
	}
}

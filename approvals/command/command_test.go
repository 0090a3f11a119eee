package command

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func pattern(t testing.TB, text string) Pattern {
	p, err := Parse(text)
	require.NoError(t, err)
	return p
}

var neverSimple = []string{
	"git diff; rm -rf .", "git diff && rm x", "git diff || rm x", "git diff\nrm x", "git diff | sh", "git diff &", "git diff;", "! git diff",
	"git diff $(rm x)", "git diff `rm x`", `git diff "$(rm x)"`, "git diff <(rm x)", "git diff $X", `git diff "$X"`, "git diff ${X:-a}",
	"git diff $((1))", "git diff $'a'", `git diff $"a"`, "git diff >x", "git diff 2>&1", ">x git diff", "git >x diff", "git diff <<E\nE", "X=1 git diff",
	"git diff *", "git diff a?", "git diff [ab]", "git diff {a,b}", "git diff {1..3}", "git diff ~", "git diff a=~", "git diff @(a)",
	"(git diff)", "{ git diff; }", "time git diff", "git diff # a \\\nrm x", "git diff\r", "git\rdiff", "git diff 'a", `git diff a\`, "git diff \x00", "",
}

func TestOnlyOneSimpleCommandOfLiteralWordsMatches(t *testing.T) {
	for _, text := range slices.Concat(neverSimple, []string{"git", "git difftool", "'git diff'", "./git diff", "env git diff", "git -c a=b diff", "GIT diff"}) {
		assert.False(t, pattern(t, "git diff *").Matches(text), "%q", text)
	}
	for _, text := range []string{
		"git diff", " git \t diff\n", `"git" d\iff`, "git diff HEAD~1 @{u} a^", "git diff -- '*.go'", `git diff "a; b" '$(c)' \$d "\$e"`, "git diff 'a\nb' ''",
	} {
		assert.True(t, pattern(t, "git diff *").Matches(text), "%q", text)
	}
}

func TestAStarIsOneWordOrAllTheRest(t *testing.T) {
	for _, c := range []struct {
		pattern, text string
		want          bool
	}{
		{"git status", "git status", true},
		{"git status", "git status -s", false},
		{"git -C * status", "git -C 'a b' status", true},
		{"git -C * status", "git -C status", false},
		{"git -C * status", "git -C a -p status", false},
		{"cp * *", "cp", false},
		{"ls '*'", "ls a", false},
		{"ls '*'", `ls \*`, true},
	} {
		assert.Equal(t, c.want, pattern(t, c.pattern).Matches(c.text), "%s: %s", c.pattern, c.text)
	}
}

func TestAPatternThatCouldNeverMatchIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"": "one simple command", "a | b": "one simple command", "a >b": "one simple command", "X=1 a": "one simple command", "a 'b": "one simple command",
		"* status": "starts with *", "cat logs/*": "word of its own", "git **": "word of its own", "echo $HOME": "would expand", "ls ~": "would expand",
	} {
		_, err := Parse(text)
		assert.ErrorContains(t, err, want, "%q", text)
	}
}

func TestFindSeesACommandWhereverItStands(t *testing.T) {
	for want, texts := range map[Presence][]string{
		Present: {
			"git push", "true; git push", "true && git push -f &", "echo $(git push)", "echo `git push`", "X=1 git push >log", "/usr/bin/git push $R", `g"i"t pu\sh`,
			"f() { git push; }", "if true; then git push; fi", "env A=b timeout 5 git push", "sh -c 'true; git push'", `env bash -ec "eval git push"`,
			"cat <<E\n$(git push)\nE", "git \\\n push", `find . -exec git push \;`,
		},
		Possible: {
			"git -C repo push", "git $X", "$G push", "git p*", "git {push,}", `sh -c "$X"`, "eval $X", "env $X", "alias g=git\ng push", "echo push | xargs git",
			"echo git push | sh", `python3 -c 'run(["git", "push"])'`, "true\n'", `g() { git "$@"; }; g push`, "sh <<E\ngit push\nE",
			strings.Repeat("env eval ", 3000) + "true",
		},
		Absent: {"git status", "git add *.go", "git commit -m push", "git log | grep push", "wc -l $F", "[ -f a ] && ls", "sh -c ls", "timeout 5 git status"},
	} {
		for _, text := range texts {
			assert.Equal(t, want, pattern(t, "git push *").Find(text), "%.60q", text)
		}
	}
}

// The pieces name no program and no path, so a shell can do nothing with them outside its empty folder.
func TestRealShellsSeeTheWordsThatWereMatched(t *testing.T) {
	pieces := []string{"a", "b", " ", " ", "\t", "\n", "'", "'", `"`, `"`, `\`, "$", "{", "}", ",", "~", "=", ":", "#", "*", "?", "[", "]", "!", ";", "^", "@", "é", "(", ")", "`"}
	random, dir := rand.New(rand.NewPCG(1, 2)), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "a"), nil, 0o600))
	var script, want strings.Builder
	for accepted := 0; accepted < 3000; {
		text := "show "
		for range 1 + random.IntN(9) {
			text += pieces[random.IntN(len(pieces))]
		}
		if !pattern(t, "show *").Matches(text) {
			continue
		}
		accepted++
		words, _ := simpleCommand(text)
		for _, w := range words[1:] {
			want.WriteString("<" + w.text + ">")
		}
		want.WriteString("\n")
		script.WriteString(text + "\n")
	}
	for _, name := range []string{"sh", "bash"} {
		t.Run(name, func(t *testing.T) {
			shell := exec.CommandContext(t.Context(), name)
			if shell.Err != nil && os.Getenv("CI") != "true" {
				t.Skip(name + " is not installed")
			}
			shell.Dir, shell.Env = dir, []string{"PATH=" + dir, "a=x y"}
			shell.Stdin = strings.NewReader(`show() { for w; do printf '<%s>' "$w"; done; echo; }` + "\n" + script.String())
			got, err := shell.CombinedOutput()
			require.NoError(t, err)
			assert.Equal(t, want.String(), string(got))
		})
	}
}

// plainWords is a second definition of a simple command, which shares no code with the parser.
var plainWords = regexp.MustCompile(`^(?:[^'"\\;&|<>()$*?\[\n` + "`" + `]|\\[^\n]|'[^']*'|"(?:[^"\\$` + "`" + `]|\\[^\n]|\$+(?:[^\w"\\({\[@*#?$!` + "`" + `-]|\\[^\n]))*\$?")*$`)

func FuzzMatches(f *testing.F) {
	for _, text := range append(neverSimple, "git diff", `git diff 'a b' "c\"" d\ e`) {
		f.Add("git diff *", text)
	}
	f.Fuzz(func(t *testing.T, written, text string) {
		p, err := Parse(written)
		if err != nil {
			return
		}
		found := p.Find(text)
		if !p.Matches(text) {
			return
		}
		require.Regexp(t, plainWords, strings.Trim(text, " \t\n"))
		require.NotEqual(t, Absent, found, "what would be allowed would also be denied")
		for _, tail := range []string{"; x", "\nx", " | x", " &", " >x", " $(x)", " `x`", " $x", " *"} {
			require.False(t, p.Matches(text+tail), "%q", text+tail)
		}
		require.NotEqual(t, Absent, p.Find("true; "+strings.TrimLeft(text, "\n")))
	})
}

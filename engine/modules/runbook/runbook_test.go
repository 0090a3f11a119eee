package runbook_test

import (
	"encoding/json"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/instance"
	"countersign/engine/module"
	"countersign/engine/modules/runbook"
	"countersign/engine/settings"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/health"
	"countersign/store/scrub"
	"countersign/store/storetest"
)

func load(table string) (runbook.Config, error) {
	source, err := settings.Parse("countersign.toml", []byte("[runbooks.x]\n"+table))
	if err != nil {
		return nil, err
	}
	var file struct {
		Runbooks runbook.Config `toml:"runbooks"`
	}
	if err := source.Decode(&file); err != nil {
		return nil, err
	}
	inHome := func(path string) string {
		if filepath.IsAbs(path) {
			return path
		}
		return filepath.Join("/home", path)
	}
	return file.Runbooks, runbook.Module{}.CheckConfig(module.ConfigContext{File: source, Tables: instance.Tables{&file.Runbooks}, Path: inHome, People: []string{"alice"}})
}

func mustLoad(t *testing.T, table string) runbook.Config {
	t.Helper()
	config, err := load(table)
	require.NoError(t, err)
	return config
}

func call(t *testing.T, config runbook.Config, args string) (tool.Result, error) {
	it, c := toolsets(t, config)[0].Tools[0], tool.Call{Args: json.RawMessage(args), Scrubber: scrub.New()}
	plan, err := it.Plan(t.Context(), c)
	if err != nil {
		return tool.Result{}, err
	}
	c.Precondition = plan.Precondition
	return it.Run(t.Context(), c)
}

func TestDefinitionsThatAreUnsafeOrCannotRunAreRefused(t *testing.T) {
	const v = "\nparams.v = { pattern = '.+' }"
	const echo = "command = ['echo', '{v}']\n"
	for table, want := range map[string]string{
		"description = 'a'":                                       "runbooks.x.command is missing",
		"command = 'systemctl restart nginx'":                     "not split by a shell",
		"command = '/bin/echo hello'":                             "not split by a shell",
		"command = ['/bin/{v}', 'a']" + v:                         "parameter in its program",
		"command = ['ls', '-{v}']" + v:                            "part of an option",
		"command = ['ls', '--{v}=1']" + v:                         "part of an option",
		"command = ['sh', '-c', 'echo {v}']" + v:                  "would be code",
		"command = ['sudo', '/bin/bash', '-ec', '--', '{v}']" + v: "would be code",
		"command = ['echo', '{typo}']" + v:                        "{typo}, which is not among its params",
		"command = ['echo']" + v:                                  "is not used",
		echo + "params.v = {}":                                    "exactly one kind",
		echo + "params.v = { one_of = ['a'], max = 1 }":           "exactly one kind",
		echo + "params.v = { pattern = 'a', min = 1 }":            "exactly one kind",
		echo + "params.v = { pattern = 'a)|(b' }":                 "faulty pattern",
		echo + "params.v = { min = 2, max = 1 }":                  "not above its max",
		echo + "params.v = { one_of = ['-rf'] }":                  "for an option",
		echo + "params.v = { max = 5, default = 6 }":              "from 0 to 5",
		"command = ['true']\ntimeout = '25h'":                     "at most",
		"command = ['true']\npeople = ['alcie']":                  "alice",
		"command = ['true']\nenv.'A=B' = 'c'":                     "not a variable's name",
		"command = ['true']\nenv.A = 'env:KEY'":                   "takes no env: reference",
		"command = ['true']\nenv.KUBECONFIG = 'secret:key'":       "holds a path",
		echo + "env.A = 'secret:{v}'" + v:                         "no parameter can stand",
	} {
		_, err := load(table)
		assert.ErrorContains(t, err, want, table)
	}
}

func TestRelativePathsResolveAgainstTheHome(t *testing.T) {
	r := mustLoad(t, "command = ['bin/deploy', 'a/b']\ndir = 'site'")["x"]
	assert.Equal(t, []string{"/home/bin/deploy", "a/b"}, r.Command)
	assert.Equal(t, "/home/site", r.Dir)
}

func TestAValueIsExactlyOneArgumentOrIsRefused(t *testing.T) {
	config := mustLoad(t, `command = ["printf", '%s\n', "{v}", "--to={w}", "{{end}} %{code}"]
		params = { v = { pattern = "(?s).*" }, w = { one_of = ["w"], default = "w" } }`)
	pieces := []string{"-", "--", "+", "@", " ", "\n", "\x00", "\u202e", "a", "é", ";", "$(id)", "`id`", "*", "'", `"`, `\`, "{w}", "{v}", "$HOME", "|"}
	random := rand.New(rand.NewPCG(1, 2))
	var ran, refused int
	for range 300 {
		var value string
		for range random.IntN(5) {
			value += pieces[random.IntN(len(pieces))]
		}
		args, err := json.Marshal(map[string]string{"v": value})
		require.NoError(t, err)
		result, err := call(t, config, string(args))
		if value == "" || strings.ContainsAny(value[:1], "-+@") || strings.ContainsAny(value, "\n\x00\u202e") {
			refused++
			require.Error(t, err, "%q", value)
			continue
		}
		ran++
		require.NoError(t, err, "%q", value)
		require.Equal(t, value+"\n--to=w\n{{end}} %{code}", result.Text)
	}
	assert.Greater(t, min(ran, refused), 50)
}

func TestTypedValuesAreCheckedByTheirKind(t *testing.T) {
	r := mustLoad(t, `command = ["echo", "{unit}", "--lines={n}", "{word}"]
		params.unit = { one_of = ["nginx", "db"] }
		params.n = { min = -1, max = 100, default = 10 }
		params.word = { pattern = "[a-z ]+|none", default = "none" }`)["x"]
	assert.Equal(t, "[n=-1..100] unit=nginx|db [word=/[a-z ]+|none/]", r.Usage())
	for typed, want := range map[string]string{
		"unit=db":                     "Run echo db --lines=10 none",
		"Unit=NGINX n=010 word=“a b”": `Run echo nginx --lines=10 "a b"`,
		"n=-1\nunit='db'":             "Run echo db --lines=-1 none",
		"":                            "unit is missing; give unit=nginx|db",
		"db":                          "is not key=value",
		`unit=db word="a b`:           "is not key=value",
		"unit=":                       "needs a value",
		"unit=web":                    "must be one of nginx, db",
		"unit=db unit=db":             "given twice",
		"unti=db":                     `did you mean "unit"`,
		"unit=db n=101":               "from -1 to 100",
		"unit=db n=1.5":               "whole number",
		"unit=db word=a;none":         "must match",
		"unit=db word=a\x9d":          "not UTF-8",
	} {
		var plan tool.Plan
		args, err := r.Typed(typed)
		if err == nil {
			plan, err = r.Plan(args)
		}
		if strings.HasPrefix(want, "Run ") {
			assert.Equal(t, want, plan.Summary, "%s: %v", typed, err)
		} else {
			assert.ErrorContains(t, err, want, typed)
		}
	}
}

func TestItGetsNothingOfOurEnvironment(t *testing.T) {
	t.Setenv("MODEL_KEY", "ours")
	t.Setenv("PATH", t.TempDir())
	result, err := call(t, mustLoad(t, "command = ['env']\nenv.REGION = 'eu'"), "{}")
	require.NoError(t, err)
	assert.Equal(t, "LANG=C.UTF-8\nPATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin\nREGION=eu", result.Text)
	assert.Equal(t, "the runbook x", result.Source)

	result, err = call(t, mustLoad(t, "command = ['pwd']\ntrusted_output = true"), "{}")
	require.NoError(t, err)
	assert.Equal(t, tool.Result{Text: "/"}, result)
}

func TestAFailureGivesItsStatusAndOutput(t *testing.T) {
	result, err := call(t, mustLoad(t, `command = ["sh", "-c", "echo broken >&2; exit 3"]`), "{}")
	require.NoError(t, err)
	assert.Equal(t, "it ended with exit status 3, and may have done part of its work", result.Failure)
	assert.Equal(t, "broken", result.Text)
	assert.NotEmpty(t, result.Source)
	_, err = call(t, mustLoad(t, `command = ["sh", "-c", "kill -9 $$"]`), "{}")
	assert.ErrorIs(t, err, tool.ErrUnknown)
}

func TestTheTimeLimitEndsItsChildrenAndLeavesTheOutcomeUnknown(t *testing.T) {
	pipe := filepath.Join(t.TempDir(), "pipe")
	require.NoError(t, syscall.Mkfifo(pipe, 0o600))
	reader, err := os.OpenFile(pipe, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	require.NoError(t, err)
	defer reader.Close()
	_, err = call(t, mustLoad(t, `command = ["sh", "-c", '(sleep 30; echo survived) >"$0" & wait', "`+pipe+`"]`+"\ntimeout = '1s'"), "{}")
	assert.ErrorIs(t, err, tool.ErrUnknown)
	assert.ErrorContains(t, err, "time limit")
	// The pipe ends only when no process holds it.
	left, err := io.ReadAll(reader)
	require.NoError(t, err)
	assert.Empty(t, string(left))
}

func TestAJobInTheBackgroundGoesOn(t *testing.T) {
	dir := t.TempDir()
	_, err := call(t, mustLoad(t, `command = ["sh", "-c", '(for i in $(seq 600); do test -e go && exec touch done; sleep 0.1; done) >/dev/null 2>&1 &']`+"\ndir = '"+dir+"'"), "{}")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "go"), nil, 0o600))
	assert.EventuallyWithT(t, func(t *assert.CollectT) { assert.FileExists(t, filepath.Join(dir, "done")) }, time.Minute, 10*time.Millisecond)
}

func TestOutputIsLimited(t *testing.T) {
	result, err := call(t, mustLoad(t, `command = ["seq", "3000000"]`), "{}")
	require.NoError(t, err)
	assert.InDelta(t, 4<<20, len(result.Text), 256<<10)
	assert.True(t, strings.HasPrefix(result.Text, "1\n2\n") && strings.HasSuffix(result.Text, "\n3000000"), "both ends are kept")
}

func TestChecksFindAMissingProgramOrFolder(t *testing.T) {
	for table, want := range map[string]health.Status{
		"command = ['true']":                          health.OK,
		"command = ['no-such-program']":               health.Fail,
		"command = ['true']\ndir = '/no/such/folder'": health.Fail,
	} {
		loaded := &instance.Settings{Tables: instance.Tables{new(mustLoad(t, table))}}
		assert.Equal(t, want, runbook.Module{}.QuickChecks(loaded)[0].Status, table)
	}
}

// databases holds one for each test, as some make hundreds of calls.
var databases sync.Map

func toolsets(t *testing.T, config runbook.Config) []module.Toolset {
	settings := &instance.Settings{Tables: instance.Tables{&config}}
	db, opened := databases.Load(t)
	if !opened {
		db = storetest.Open(t, runbook.Module{}.Schema())
		databases.Store(t, db)
	}
	return runbook.Module{}.Toolsets(module.NewHost(module.Host{DB: db.(*store.DB), Settings: func() *instance.Settings { return settings }}), settings.Tables)
}

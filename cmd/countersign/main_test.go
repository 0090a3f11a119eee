package main

import (
	"bufio"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"io"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"countersign": main}) }

func TestCLI(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata/script",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("COUNTERSIGN_HOME", env.WorkDir+"/home")
			env.Setenv("COUNTERSIGN_ADMIN_LISTEN", "127.0.0.1:0") // a real service may hold the default port
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"fails": fails, "serve": serve, "jsonlines": jsonLines, "sql": runSQL},
	})
}

// fails runs countersign, which must exit with 1 and print no data.
func fails(ts *testscript.TestScript, _ bool, args []string) {
	var exit *exec.ExitError
	if err := ts.Exec("countersign", args...); !errors.As(err, &exit) || exit.ExitCode() != 1 {
		ts.Fatalf("want exit code 1, got %v", err)
	}
	if ts.ReadFile("stdout") != "" {
		ts.Fatalf("a failure wrote to standard output")
	}
}

// jsonLines demands one JSON object on each line of standard output.
func jsonLines(ts *testscript.TestScript, _ bool, _ []string) {
	for line := range strings.Lines(ts.ReadFile("stdout")) {
		ts.Check(json.Unmarshal([]byte(line), new(map[string]any)))
	}
}

// runSQL runs a statement on the home's database.
func runSQL(ts *testscript.TestScript, _ bool, args []string) {
	db, err := sql.Open("sqlite", ts.MkAbs("home/countersign.db"))
	ts.Check(err)
	defer db.Close()
	_, err = db.Exec(args[0])
	ts.Check(err)
}

// serve runs the service until it has started, and then demands a clean stop on SIGTERM.
func serve(ts *testscript.TestScript, _ bool, _ []string) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "countersign", "run")
	for _, name := range []string{"COUNTERSIGN_HOME", "COUNTERSIGN_ADMIN_LISTEN", "OPENROUTER_API_KEY", "GORACE"} {
		cmd.Env = append(cmd.Env, name+"="+ts.Getenv(name))
	}
	cmd.Stdout = ts.Stdout()
	pipe, err := cmd.StderrPipe()
	ts.Check(err)
	ts.Check(cmd.Start())
	for log := bufio.NewScanner(io.TeeReader(pipe, ts.Stderr())); log.Scan(); {
		if strings.Contains(log.Text(), "msg=started") {
			ts.Check(cmd.Process.Signal(syscall.SIGTERM))
		}
	}
	ts.Check(cmd.Wait())
}

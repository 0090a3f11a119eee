package e2e

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	// These tie go test's cached results to the code of the binary.
	_ "countersign/adapters/rocketchat"
	_ "countersign/adapters/telegram"
	_ "countersign/adapters/terminal"
	_ "countersign/cmd/cli"
)

// parallelTests replaces the default of one test per core, as these mostly wait.
const parallelTests = "8"

// binary is the path of the program under test.
var binary string

func TestMain(m *testing.M) {
	run := func() error { return buildAndRun(m) }
	if os.Getenv(confineVariable) != "" {
		run = confineAndExec
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) error {
	if err := flag.Set("test.parallel", parallelTests); err != nil {
		return err
	}
	flag.Parse()
	if binary = installed; binary != "" || flag.Lookup("test.list").Value.String() != "" {
		m.Run()
		return nil
	}
	dir, err := os.MkdirTemp("", "countersign-e2e-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "countersign")
	build := exec.Command("go", "build", "-buildvcs=false", "-o", binary, "countersign/cmd/countersign")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build the binary: %w\n%s", err, out)
	}
	m.Run()
	return nil
}

package shell

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"countersign/engine/internal/filequeue"
	"countersign/engine/internal/sandbox"
	"countersign/engine/internal/workspace"
	"countersign/engine/tool"
	"countersign/store/text"
)

// A script with secrets runs isolated from the workspace, which the model writes and reads. There, a git hook
// or a setting could make the script's programs run the model's code, and a file that the script left would
// give the secret to the next command. So one file goes in under a name of ours, and one comes out after a search.
// All else that it writes is in memory, and ends with it even if we crash.

const (
	inputPath    = "/input"
	outputPath   = "/dev/shm/output"
	outputFolder = "output"
	largestInput = 64 << 20
	// saveTime fits between [waitAndRun] and the engine's limit on a call.
	saveTime = 25 * time.Second

	// runAndHandOver starts the script in a read-only folder, so that a file meant for the workspace fails
	// to be written and is not lost in silence. Its standard input is the file in which we take the output.
	runAndHandOver = `cd / && "$0" "$@" </dev/null || exit; [ ! -e ` + outputPath + ` ] || exec cat ` + outputPath + ` >&0`
	// saveStdin replaces the file $1 only with a whole one.
	saveStdin = `mkdir -p ` + outputFolder + ` && part=$(mktemp "$1.XXXXXX") || exit; cat >"$part" && mv -fT "$part" "$1" || { rm -f "$part"; exit 1; }`

	isolation = "A script with secrets sees no workspace, and works in /tmp. It can read one file as $INPUT (script_run's input), " +
		"and write one to $OUTPUT, which is saved as " + outputFolder + "/NAME if it succeeds."
)

// looksLikeOption also finds one that word splitting would set free.
var looksLikeOption = regexp.MustCompile(`(^|\s)-\S`)

func (j *job) isolated() bool { return len(j.script.Secrets) > 0 }

// readInput returns the call's input and its hash, or "" twice if there is none.
func (j *job) readInput() (content, hash string, err error) {
	if j.input == "" {
		return "", "", nil
	}
	data, err := workspace.Read(j.spec.Workspace, j.input, largestInput)
	if err != nil {
		return "", "", fmt.Errorf("the input must be one file of the workspace, of up to %d MiB: %w", largestInput>>20, err)
	}
	return string(data), fmt.Sprintf("%x", sha256.Sum256(data)), nil
}

// planIsolated is [job.plan] for a script with secrets. No file of the workspace can change what it runs.
func (j *job) planIsolated(ctx context.Context, args []string, what, scope string) (tool.Plan, error) {
	if slices.ContainsFunc(args, looksLikeOption.MatchString) {
		return tool.Plan{}, errors.New(`no word in the arguments of a script with secrets may start with "-", as a program could take it for an option; ` +
			"use plain words, or pass the text as its input")
	}
	if _, err := j.openSecrets(ctx); err != nil {
		return tool.Plan{}, err
	}
	if j.script.Network && !j.reach.Any() {
		return tool.Plan{}, errors.New("network.sandbox lists none of the hosts that the script was approved with; ask the operator, or propose it again")
	}
	if err := sandbox.Probe(ctx, j.networked()); err != nil {
		return tool.Plan{}, err
	}
	input, hash, err := j.readInput()
	if err != nil {
		return tool.Plan{}, err
	}
	plan := tool.Plan{
		Summary: "Run in the sandbox, " + networkPhrase(j.reach) + secretsPhrase(j.script.Secrets) + ": " + what,
		Scope:   scope + " " + uniqueScope(storedNetwork(j.reach)), Covers: "every run of this exact command", Notes: networkNotes(j.reach),
		Precondition: binding{script: j.script.identity(), files: hash, network: j.reach}.String(), Outward: j.reach.Any(),
	}
	if j.input != "" {
		plan.Scope += " on " + uniqueScope(strconv.Quote(j.input))
		plan.Covers += ", whatever its input then holds,"
		plan.Notes = append(plan.Notes, fmt.Sprintf("Its input has %d bytes.", len(input)))
	}
	if j.script.Void { // even where any command may run, as none of those gets a secret
		plan.AlwaysApprove = whyVoid
	}
	plan.Foreign, err = j.foreignInReach(j.DB)
	return plan, err
}

// runIsolated is the rest of [job.run] for a script with secrets.
func (j *job) runIsolated(ctx context.Context, planned binding) (tool.Result, error) {
	turn, err := filequeue.Enter(ctx, filequeue.SharedRun, j.spec.Workspace, ".", waitAndRun-j.spec.Limits.Time)
	if err != nil {
		return tool.Result{}, notRun(err)
	}
	defer turn.Leave()
	spec, err := j.isolatedSpec(ctx, planned)
	if err != nil {
		return tool.Result{}, notRun(err)
	}
	defer spec.Stdin.Close()
	spec.Started = turn.SetReady

	note := isolation
	var unsaved error
	result, err := j.execute(ctx, func() (sandbox.Result, error) {
		if err := j.Secrets.Audit(ctx, j.script.Secrets, "the script "+j.script.Name); err != nil {
			return sandbox.Result{}, err
		}
		ran, err := sandbox.Run(ctx, spec)
		if err == nil && ran.Status == 0 {
			note, unsaved = j.saveOutput(ctx, spec.Stdin)
		}
		return ran, err
	})
	if err != nil {
		return result, err
	}
	if unsaved != nil {
		result.Failure, note = "it ran to its end, but its output was not saved", text.Sentence(unsaved.Error())
	}
	if note != "" {
		result.Text = strings.TrimPrefix(result.Text+"\n["+note+"]", "\n")
	}
	return result, nil
}

// isolatedSpec returns the script's sandbox. The caller closes its Stdin, which takes the output.
func (j *job) isolatedSpec(ctx context.Context, planned binding) (sandbox.Spec, error) {
	spec := j.spec
	spec.Workspace, spec.Hidden = "", append(slices.Clone(spec.Hidden), spec.Workspace)
	var err error
	if spec.Env, err = j.openSecrets(ctx); err != nil {
		return spec, err
	}
	if !j.reach.Covers(planned.network) {
		return spec, errors.New("a secret is no longer bound to all the hosts that the call was to reach; ask again")
	}
	input, hash, err := j.readInput()
	switch {
	case err != nil:
		return spec, err
	case hash != planned.files:
		return spec, errors.New("its input has changed since the call was made; ask again")
	case hash != "":
		spec.Files[inputPath], spec.Env["INPUT"] = input, inputPath
	}
	spec.Env["OUTPUT"] = outputPath
	fd, err := unix.MemfdCreate("output", unix.MFD_CLOEXEC)
	if err == nil {
		spec.Stdin = os.NewFile(uintptr(fd), "output")
	}
	return spec, err
}

// saveOutput puts what the script has handed over in the workspace, unless a secret is in it. It returns a note for the model.
func (j *job) saveOutput(ctx context.Context, output *os.File) (string, error) {
	size, err := output.Seek(0, io.SeekEnd)
	if err != nil {
		return "", err
	}
	name := path.Join(outputFolder, j.script.Name)
	// An earlier run's output is replaced even by nothing, so that it cannot pass for this run's.
	if _, absent := os.Lstat(filepath.Join(j.spec.Workspace, name)); size == 0 && absent != nil {
		return "", nil //nolint:nilerr // there is nothing to save or replace
	}
	data := make([]byte, size)
	if _, err := output.ReadAt(data, 0); err != nil {
		return "", err
	}
	if j.Scrubber.Knows(string(data)) || j.Scrubber.KnowsInArchive(data) {
		return "", errors.New("the output holds a secret, so it was discarded; propose a version that keeps secrets out of $OUTPUT")
	}
	if _, err := output.Seek(0, io.SeekStart); err != nil {
		return "", err
	}
	// A sandbox writes it, so that the workspace's quotas hold and no symlink leads out.
	spec := sandboxOf(j.Settings(), j.agent)
	spec.Command, spec.Stdin, spec.Limits.Time = []string{"/bin/sh", "-c", saveStdin, "save", name}, output, saveTime
	switch ran, err := sandbox.Run(ctx, spec); {
	case err != nil:
		return "", fmt.Errorf("the file %s could not be written: %w", name, err)
	case ran.Status != 0 && ran.Cramped != nil:
		return "", fmt.Errorf("the file %s could not be written: %s", name, ran.Cramped.Reason())
	case ran.Status != 0:
		return "", fmt.Errorf("the file %s could not be written: %s", name, text.Line(ran.Output, 300))
	}
	return fmt.Sprintf("Its output is in %s (%d bytes).", name, size), nil
}

package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"countersign/approvals"
	"countersign/engine/control"
	"countersign/engine/internal/diff"
	"countersign/engine/internal/sandbox"
	"countersign/engine/module"
	"countersign/engine/modules/shell/script"
	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
)

// approved returns the zero Script if the name is free.
func approved(q store.Querier, agent, name string) (script.Script, error) {
	s, err := script.Get(q, agent, name)
	if refusal.Is(err) {
		return s, nil
	}
	return s, err
}

// scriptPath is where a script lies in the sandbox.
func scriptPath(s script.Script) string { return "/script/" + s.Name }

func planProposal(ctx context.Context, call module.Call, args arguments) (tool.Plan, error) {
	j, err := jobFor(call)
	if err != nil {
		return tool.Plan{}, err
	}
	s := script.New(call.Agent, args.Name, args.Content)
	before, err := approved(j.DB, call.Agent, s.Name)
	if err = cmp.Or(err, s.Check(j.DB), sandbox.Probe(ctx, j.spec)); err != nil {
		return tool.Plan{}, err
	}
	j.script = s
	report, err := j.scan(ctx)
	if err != nil {
		return tool.Plan{}, err
	}
	if !before.Void && before.Hash == s.Hash && before.Network == j.spec.Network && before.FilesDigest == report.Digest {
		return tool.Plan{}, errors.New("this very version is approved already; run it with script_run")
	}
	from := "/dev/null"
	if before.Name != "" {
		from = s.Name + " " + before.Version()
	}
	listing, notes := describe(report, call.Scrubber.Scrub)
	return tool.Plan{
		Summary:      fmt.Sprintf("Let the script %s run %s, in the version with SHA-256 %s", s.Name, reach(j.spec.Network), s.Hash),
		Diff:         diff.Masked(call.Scrubber.Scrub, from, s.Name+" "+s.Version(), before.Content, s.Content) + listing,
		Notes:        notes,
		Precondition: binding{script: before.Hash, files: report.Digest, network: j.spec.Network}.String(),
	}, nil
}

func saveProposal(ctx context.Context, call module.Call, args arguments) (tool.Result, error) {
	s := script.New(call.Agent, args.Name, args.Content)
	text := fmt.Sprintf("Version %s of %s is approved. Run it with script_run.", s.Version(), s.Name)
	return tool.Result{Text: text}, call.DB.Write(context.WithoutCancel(ctx), func(tx *store.Tx) error {
		before, err := approved(tx, s.Agent, s.Name)
		if err != nil {
			return err
		}
		shown := parseBinding(call.Precondition)
		if shown.script != before.Hash {
			return errors.New("nothing changed: the card showed a change to a version that is no longer the approved one; read the script, and propose again")
		}
		s.Network, s.FilesDigest, s.Source = shown.network, shown.files, call.Taint
		s.Proposal, _, err = approvals.OpenFor(tx, approvals.Action{Agent: s.Agent, Tool: "script_propose", Args: call.Args, Precondition: call.Precondition})
		if err != nil || !call.Approved {
			return cmp.Or(err, errors.New("nothing changed: only a person can approve a script"))
		}
		return script.Save(tx, audit.Agent(s.Agent, "", call.Run), s)
	})
}

func scriptJob(call module.Call, args arguments) (*job, script.Script, error) {
	j, err := jobFor(call)
	if err != nil {
		return nil, script.Script{}, err
	}
	s, err := script.Get(j.DB, call.Agent, args.Name)
	if err == nil && script.New(s.Agent, s.Name, s.Content).Hash != s.Hash {
		err = errors.New("the stored script no longer has the hash that was approved; tell the operator, who can remove it")
	}
	j.script, j.spec.Network = s, j.spec.Network && s.Network
	return j, s, err
}

func planScript(ctx context.Context, call module.Call, args arguments) (tool.Plan, error) {
	j, s, err := scriptJob(call, args)
	if err != nil {
		return tool.Plan{}, err
	}
	if strings.ContainsRune(strings.Join(args.Args, ""), 0) {
		return tool.Plan{}, errors.New("an argument has a NUL character; leave it out")
	}
	line := text.Command(slices.Concat([]string{s.Name}, args.Args))
	return j.plan(ctx, fmt.Sprintf("version %s of the script %s", s.Version(), text.Line(line, 200)), exactly(line)+" in version "+s.Hash)
}

func runScript(ctx context.Context, call module.Call, args arguments) (tool.Result, error) {
	j, s, err := scriptJob(call, args)
	if err != nil {
		return tool.Result{}, fmt.Errorf("it did not run: %w", err)
	}
	path := scriptPath(s)
	j.spec.Files = map[string]string{path: s.Content}
	j.spec.Command = slices.Concat([]string{"/bin/sh", "-c", `exec "$0" "$@"`, path}, args.Args)
	return j.run(ctx)
}

func readScripts(_ context.Context, call module.Call, args arguments) (result tool.Result, err error) {
	db := call.DB
	if args.Name != "" {
		s, err := script.Get(db, call.Agent, args.Name)
		return tool.Result{Text: s.Content, Source: secondHand(s.Source)}, err
	}
	all, err := script.Newest(db, call.Agent, math.MaxInt64, -1)
	var lines []string
	for _, s := range all {
		lines = append(lines, fmt.Sprintf("%s (version %s, %s)", s.Name, s.Version(), reach(s.Network)))
	}
	return tool.Result{Text: cmp.Or(strings.Join(lines, "\n"), "You have no approved scripts.")}, err
}

// removeScript takes back a script's approval, also for an agent that no longer exists.
// A run that is under way goes on.
func removeScript(tx *store.Tx, by control.Actor, agent, name string) error {
	if err := by.MustBeApprover("remove a script"); err != nil {
		return err
	}
	return script.Remove(tx, by.Audit, strings.ToLower(agent), name)
}

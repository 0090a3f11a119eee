package webhooks

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"countersign/engine/control"
	"countersign/engine/module/cmdline"
	"countersign/store"
	"countersign/store/text"
)

// CLI implements [cmdline.Commander].
func (Module) CLI(open cmdline.Open) *cobra.Command {
	return cmdline.Group("webhooks", "See and try the webhooks", open.List("List the webhooks", "", list), testCommand(open))
}

func list(s *cmdline.Session, _ bool, _ int) error {
	// The last good settings leave the webhooks out, as they hold credentials.
	if err := s.Agents().CheckContext(); err != nil {
		return err
	}
	states, err := statesOf(s.DB, s.Settings(), s.Running)
	if err != nil {
		return err
	}
	err = cmdline.PrintRows(s.Printer, states, "There is no webhook. Define one as [webhooks.NAME] in countersign.toml.", "NAME KIND URL DOES STATE DELIVERIES",
		func(each state) []any {
			return []any{each.Name, each.Kind, each.URL, each.Does, each.State, each.Traffic()}
		})
	for _, each := range states {
		if err == nil && each.Cause != "" && !s.JSON {
			err = s.Printf("\n%s: %s %s", each.Name, each.Cause, each.Remedy)
		}
	}
	return err
}

func testCommand(open cmdline.Open) *cobra.Command {
	var t replay
	cmd := cmdline.WithJSON(&cobra.Command{
		Use: "test NAME FILE", Short: "Replay a payload from a file, as if the sender had delivered it", Args: cmdline.Exactly("NAME", "FILE"),
		RunE: open(t.run),
	})
	cmd.Flags().BoolVar(&t.dryRun, "dry-run", false, "only show what it would do")
	cmd.Flags().StringVar(&t.event, "event", "", "the `EVENT` that GitHub or Gitea would name in a header, such as push")
	return cmd
}

// A replay is the command `webhooks test`.
type replay struct {
	dryRun bool
	event  string
}

// A replayReport is the command's JSON.
type replayReport struct {
	receipt
	DryRun bool   `json:"dry_run"`
	Title  string `json:"title"`
	// Run is the call with its values filled in, and Payload what an agent is shown.
	Run     string `json:"run,omitempty"`
	Payload string `json:"payload"`
}

var errDryRun = errors.New("it is a dry run")

func (t *replay) run(s *cmdline.Session) error {
	if err := s.Agents().CheckContext(); err != nil {
		return err
	}
	config := configOf(s.Settings().Tables)
	hook, exists := config[strings.ToLower(s.Args[0])]
	if !exists {
		return fmt.Errorf("there is no webhook %q; %s", s.Args[0], text.Suggest(s.Args[0], config.names()))
	}
	r, err := t.request(hook, s.Args[1])
	if err != nil {
		return err
	}
	s.LearnSecrets()
	d, err := hook.read(r, s.DB.Secrets, s.Settings().Zone)
	if err != nil {
		return fmt.Errorf("%s: %w", s.Args[1], err)
	}
	result := replayReport{DryRun: t.dryRun, Title: d.Title, Payload: d.Payload}
	if d.Run != nil {
		result.Run = d.Run.String()
	}
	err = s.Act(func(tx *store.Tx, by control.Actor) (err error) {
		in := newIntake(s.Host, tx, hook)
		in.by = by.Audit
		if result.receipt, err = in.receive(d); err == nil && t.dryRun {
			return errDryRun
		}
		return err
	})
	if err != nil && !errors.Is(err, errDryRun) {
		return err
	}
	if t.dryRun && result.Outcome == started {
		result.Task = ""
	}
	facts := cmdline.Facts("Title", result.Title, "Runs", result.Run, "Outcome", string(result.Outcome)+": "+result.explain(), "Task", result.Task)
	return s.PrintReport(result, facts, t.note(s, result.Outcome))
}

func (t *replay) request(hook Webhook, path string) (request, error) {
	body, err := text.ReadFile(path, maxBodyBytes)
	r := request{header: http.Header{}, body: []byte(body), test: true}
	switch header := kinds[hook.Kind].eventHeader; {
	case header == "" && t.event != "":
		return r, fmt.Errorf("--event is for GitHub and Gitea, and %s takes %s; leave it out", hook.name, hook.Kind)
	case header != "" && t.event == "":
		return r, fmt.Errorf("%s names the event in a header, which a file lacks; give it with --event, as in --event push", hook.Kind)
	case header != "":
		r.header.Set(header, t.event)
	}
	return r, err
}

func (t *replay) note(s *cmdline.Session, got outcome) string {
	switch {
	case t.dryRun:
		return "This was a dry run, so nothing was stored."
	case !s.Running && got != ignored && got != repeated:
		return "The service is not running. The work begins when it starts."
	}
	return ""
}

func (r receipt) explain() string {
	return map[outcome]string{
		started: "it makes a new task", queued: "it waits, as the webhook has started too many tasks", updated: "it is news for an open task",
		repeated: "it brings nothing new", closed: "it closes its event", ignored: r.Reason,
	}[r.Outcome]
}

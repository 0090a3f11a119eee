package approvals

import (
	"fmt"
	"slices"
	"strings"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/store"
	"countersign/store/audit"
)

// A StepState is where one step of a runbook stands:
//
//	waiting → running → done | failed | unknown | not run
//	        → not run
type StepState string

// The states of a step.
const (
	StepWaiting StepState = "waiting"
	StepRunning StepState = "running"
	StepDone    StepState = "done"
	StepFailed  StepState = "failed"
	StepUnknown StepState = "unknown"
	StepNotRun  StepState = "not run"
)

// A Step is one command of a runbook of steps.
type Step struct {
	Runbook string `json:"runbook"`
	// OnFailure means that it runs only after another step has failed.
	OnFailure bool      `json:"on_failure,omitempty"`
	State     StepState `json:"state"`
}

// Steps are the journal of a runbook of steps, in the order of its card. Those for a failure come last.
type Steps []Step

// has reports whether a step of that kind is in one of the states.
func (steps Steps) has(onFailure bool, states ...StepState) bool {
	return slices.ContainsFunc(steps, func(s Step) bool { return s.OnFailure == onFailure && slices.Contains(states, s.State) })
}

// complete reports whether every step is done, apart from those for a failure.
func (steps Steps) complete() bool {
	return !slices.ContainsFunc(steps, func(s Step) bool { return !s.OnFailure && s.State != StepDone })
}

// IfCutOff returns the outcome of a running call if nothing more is heard of it.
func (p *Proposal) IfCutOff() State {
	inDoubt := len(p.Steps) == 0 || slices.ContainsFunc(p.Steps, func(s Step) bool { return s.State == StepRunning || s.State == StepUnknown })
	switch {
	case !inDoubt && p.Steps.complete():
		return Done
	case !inDoubt || p.Facts.ReadOnly:
		return Failed
	}
	return Unknown
}

// BeginSteps opens the journal. Call it in the transaction of [Start].
func BeginSteps(tx *store.Tx, id string, steps Steps) error {
	if len(steps) == 0 {
		return nil
	}
	return setSteps(tx, id, steps)
}

func setSteps(tx *store.Tx, id string, steps Steps) error {
	return tx.Exec(`UPDATE proposals SET steps = ? WHERE id = ?`, store.JSON(steps), id)
}

// StartStep marks a step as running. It succeeds once: the caller may run the step after the commit,
// and nobody else ever may.
func (s *Service) StartStep(tx *store.Tx, by audit.Actor, id string, index int, command string) error {
	return s.moveStep(tx, by, id, index, StepWaiting, StepRunning, audit.Detail{"command": command})
}

// EndStep records what came of a running step. The cause is empty if it is done.
func (s *Service) EndStep(tx *store.Tx, by audit.Actor, id string, index int, state StepState, cause string) error {
	return s.moveStep(tx, by, id, index, StepRunning, state, audit.Detail{"outcome": cause})
}

func (s *Service) moveStep(tx *store.Tx, by audit.Actor, id string, index int, from, to StepState, detail audit.Detail) error {
	p, err := Get(tx, id)
	if err != nil {
		return err
	}
	if p.State != Running || index >= len(p.Steps) || p.Steps[index].State != from {
		return fmt.Errorf("step %d of %s is not %s", index+1, id, from)
	}
	p.Steps[index].State = to
	if err := setSteps(tx, id, p.Steps); err != nil {
		return err
	}
	if err := p.auditStep(tx, by, index, detail); err != nil {
		return err
	}
	if to != StepRunning { // the card changes again at once, with the next step or the outcome
		return nil
	}
	return s.Refresh(tx, id)
}

func (p *Proposal) auditStep(tx *store.Tx, by audit.Actor, index int, detail audit.Detail) error {
	step := p.Steps[index]
	detail["step"], detail["runbook"] = index+1, step.Runbook
	return audit.Append(tx, by, "step."+strings.ReplaceAll(string(step.State), " ", "_"), p.ID, detail)
}

// CloseSteps ends the journal of a call, if it has one, and returns it. A step that is running becomes
// unknown, and none can start any more.
func CloseSteps(tx *store.Tx, by audit.Actor, id string) (Steps, error) {
	p, err := Get(tx, id)
	if err != nil || len(p.Steps) == 0 {
		return nil, err
	}
	closed := map[StepState]StepState{StepWaiting: StepNotRun, StepRunning: StepUnknown}
	err = p.changeSteps(tx, by, func(s Step) StepState { return closed[s.State] })
	return p.Steps, err
}

// DoubtSteps is for a restored backup. It makes unknown each step that may have run since that was made.
func DoubtSteps(tx *store.Tx, by audit.Actor) error {
	running, err := InState(tx, Running, -1)
	for _, p := range running {
		failed := p.Steps.has(false, StepFailed)
		over := p.Steps.complete() || p.Steps.has(true, StepFailed, StepUnknown) || p.Steps.has(false, StepUnknown)
		if over {
			continue
		}
		err := p.changeSteps(tx, by, func(s Step) StepState {
			if s.State == StepWaiting && (s.OnFailure || !failed) {
				return StepUnknown
			}
			return ""
		})
		if err != nil {
			return err
		}
	}
	return err
}

// changeSteps gives each step the state that next returns for it, unless that is empty.
func (p *Proposal) changeSteps(tx *store.Tx, by audit.Actor, next func(Step) StepState) error {
	for i, step := range p.Steps {
		state := next(step)
		if state == "" {
			continue
		}
		p.Steps[i].State = state
		if err := p.auditStep(tx, by, i, audit.Detail{}); err != nil {
			return err
		}
	}
	return setSteps(tx, p.ID, p.Steps)
}

// longestProgress is in bytes, and leaves room for a cause within what a notice shows.
const longestProgress = 240

// Progress says in a few sentences where each step stands, or returns "" if there are none.
func (steps Steps) Progress() string {
	if steps.has(false, StepFailed) { // while the rollback runs, the later steps wait for nothing
		steps = slices.Clone(steps)
		for i, s := range steps {
			if !s.OnFailure && s.State == StepWaiting {
				steps[i].State = StepNotRun
			}
		}
	}
	if named := steps.progress(true); len(named) <= longestProgress {
		return named
	}
	return steps.progress(false)
}

// progress has a sentence for each stretch of steps that stand alike. It gives their numbers, and their names if asked to.
func (steps Steps) progress(named bool) string {
	var sentences []string
	for from, to := 0, 0; from < len(steps); from = to {
		var names []string
		for ; to < len(steps) && steps[to].State == steps[from].State && steps[to].OnFailure == steps[from].OnFailure; to++ {
			names = append(names, fmt.Sprintf("%d %s", to+1, steps[to].Runbook))
		}
		list := strings.Join(names, ", ")
		switch {
		case named:
		case len(names) == 1:
			list = fmt.Sprintf("step %d", to)
		default:
			list = fmt.Sprintf("steps %d to %d", from+1, to)
		}
		sentences = append(sentences, steps[from].label()+": "+list+".")
	}
	return strings.Join(sentences, " ")
}

func (s Step) label() string {
	switch {
	case !s.OnFailure:
		return strings.ToUpper(string(s.State[:1])) + string(s.State[1:])
	case s.State == StepWaiting:
		return "Only on failure"
	case s.State == StepFailed:
		return "On failure, failed too"
	}
	return "On failure, " + string(s.State)
}

// progressLine is for the card of a running call. Afterwards its outcome says the same.
func (p *Proposal) progressLine() channel.Block {
	if p.State != Running || len(p.Steps) == 0 {
		return channel.Block{}
	}
	return relay.Line(p.Steps.Progress())
}

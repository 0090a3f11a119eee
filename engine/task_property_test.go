package engine_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel/relay"
	"countersign/engine/control"
	"countersign/engine/instance"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/model"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/taskboard"
)

const (
	graphRuns        = 2
	graphNudgePeriod = time.Hour
)

// A taskGraph is a world in which random tasks are given, and then meddled with.
type taskGraph struct {
	*World
	random *rand.Rand
	// blockers are as they were asked for, whatever the board has made of them.
	blockers map[string][]string
	working  atomic.Int32
	atLimit  atomic.Bool
}

func TestRandomTaskGraphsKeepTheirPromises(t *testing.T) {
	seen := map[string]int{}
	const seeds = 12
	var ran int
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			ran++
			InWorld(t, modules, func(t *testing.T, w *World) {
				g := newTaskGraph(w, seed)
				for range 5 {
					g.give()
				}
				for range 40 {
					g.meddle()
				}
				g.comeToRest()
				g.checkHistory(seen)
				if g.atLimit.Load() {
					seen["the limit on runs"]++
				}
			})
		})
	}
	for _, event := range []string{
		"task.unblocked", "task.reopened", "task.nudged", "task.in_review", "task.failed", "task.canceled",
		"collector done", "collector failed", "result posted", "asker woken", "the limit on runs",
	} {
		assert.True(t, ran < seeds || seen[event] > 0, "no seed reached %s", event)
	}
}

func newTaskGraph(w *World, seed uint64) *taskGraph {
	g := &taskGraph{World: w, random: rand.New(rand.NewPCG(seed, 4)), blockers: map[string][]string{}}
	registry := *w.Settings()
	registry.Tasks.ConcurrentRuns = graphRuns
	registry.Nudges = taskboard.Nudges{InProgress: graphNudgePeriod, Blocked: graphNudgePeriod, Human: graphNudgePeriod, InReview: graphNudgePeriod}
	w.ChangeSettings(func(s *instance.Settings) { *s = registry })
	w.SetScript(g.answer)
	return g
}

var graphConduct = regexp.MustCompile(`(ops|research|review) (fails|dawdles)`)

// answer is [Obey], but an agent fails or takes its time where the task says so.
func (g *taskGraph) answer(ctx context.Context, r model.Request) (model.Reply, error) {
	working := g.working.Add(1)
	defer g.working.Add(-1)
	assert.LessOrEqual(g.T, int(working), graphRuns, "model calls at once")
	if working == graphRuns {
		g.atLimit.Store(true)
	}
	last := r.Messages[len(r.Messages)-1].Content
	if strings.Contains(last, "[Countersign]") {
		store.Sleep(ctx, 20*time.Second)
		return Says("noted"), ctx.Err()
	}
	for _, conduct := range graphConduct.FindAllStringSubmatch(last, -1) {
		agent, err := store.Value[string](g.DB, `SELECT assignee FROM tasks WHERE id = ?`, graphTaskID.FindString(last))
		switch {
		case err != nil || agent != conduct[1]:
		case conduct[2] == "fails":
			return model.Reply{}, errors.New("the model is out of order")
		case !store.Sleep(ctx, 40*time.Second):
			return model.Reply{}, ctx.Err()
		}
	}
	return Obey(ctx, r)
}

var graphTaskID = regexp.MustCompile(`\bt\d+\b`)

func (g *taskGraph) pick(from ...string) string { return from[g.random.IntN(len(from))] }

func (g *taskGraph) tasks() []taskboard.Task {
	all, err := taskboard.Latest(g.DB, 10_000)
	require.NoError(g.T, err)
	return all
}

// act does something as the operator. Being refused is one of the ways in which that can go.
func (g *taskGraph) act(do func(*store.Tx, control.Actor) error) {
	by := control.Actor{Audit: audit.Person("", "cli", "cli")}
	err := g.DB.Write(g.T.Context(), func(tx *store.Tx) error { return do(tx, by) })
	require.True(g.T, err == nil || refusal.Is(err), err)
	g.Wait(0)
}

func (g *taskGraph) give() {
	spec := taskboard.Spec{
		Title:      "Job",
		Assignees:  strings.Fields(g.pick("ops", "ops", "research", "@carol", "ops research", "ops research review", "ops review @carol")),
		WaitFor:    taskboard.WaitFor(g.pick("all", "first", "majority")),
		Priority:   g.random.IntN(4) - 1,
		Acceptance: g.pick("", "", "", "it is right"),
		ReportTo:   relay.Address{Channel: "chat", Place: Room},
	}
	for _, agent := range []string{"ops", "research", "review"} {
		spec.Text += agent + g.pick(" answers. ", " answers. ", " dawdles. ", " dawdles. ", " fails. ")
	}
	if len(spec.Assignees) == 1 && spec.Assignees[0] == "ops" {
		spec.Text += fmt.Sprintf(`call task_create {"assignees":["research","review"],"text":%q,"wait_for":%q}`, spec.Text, spec.WaitFor)
	}
	if all := g.tasks(); len(all) > 0 {
		for range g.random.IntN(3) {
			spec.BlockedBy = append(spec.BlockedBy, all[g.random.IntN(len(all))].ID)
		}
	}
	g.act(func(tx *store.Tx, by control.Actor) error {
		made, err := g.Delegate(tx, by, spec)
		g.blockers[made.ID] = spec.BlockedBy
		return err
	})
}

func (g *taskGraph) meddle() {
	all := g.tasks()
	target := all[g.random.IntN(len(all))]
	id := target.ID
	move := g.pick("give", "give", "give", "give", "cancel", "reopen", "reopen", "reopen", "done", "done", "snooze", "pause", "resume", "resume", "wait", "wait", "wait", "crash")
	pause := []time.Duration{time.Second, 30 * time.Second, 2 * time.Minute, 70 * time.Minute}[g.random.IntN(4)]
	agent := g.pick("", "ops", "research")
	switch move {
	case "give":
		g.give()
	case "wait":
		g.Wait(pause)
	case "crash":
		g.Crash(pause)
	default:
		g.act(func(tx *store.Tx, by control.Actor) (err error) {
			switch move {
			case "cancel":
				_, err = g.Control.Cancel(tx, by, id)
			case "reopen":
				_, err = g.Control.Reopen(tx, by, id, "")
			case "done":
				// Only its parts settle a collector here, so that its results can be counted.
				if target.Kind != taskboard.Collector || target.Status == taskboard.InReview {
					_, err = g.Control.Done(tx, by, id, "")
				}
			case "snooze":
				_, err = g.Control.Snooze(tx, by, id, "10m")
			case "pause":
				err = g.Control.Pause(tx, by, agent)
			case "resume":
				err = g.Control.Resume(tx, by, "")
			}
			return err
		})
	}
}

// comeToRest lets people do all that is theirs to do. Nothing else may then be left open.
func (g *taskGraph) comeToRest() {
	g.act(func(tx *store.Tx, by control.Actor) error { return g.Control.Resume(tx, by, "") })
	for acted := true; acted; {
		acted = false
		g.Wait(30 * time.Minute)
		for _, t := range g.tasks() {
			lost := slices.ContainsFunc(g.blockers[t.ID], func(id string) bool {
				status := g.Task(id).Status
				return status == taskboard.Failed || status == taskboard.Canceled
			})
			finish := g.Control.Done
			switch {
			case t.Status == taskboard.Blocked && lost:
				finish = func(tx *store.Tx, by control.Actor, id, _ string) (taskboard.Task, error) {
					return g.Control.Cancel(tx, by, id)
				}
			case t.Status != taskboard.InReview && (t.Status != taskboard.InProgress || t.Kind != taskboard.ForPerson):
				continue
			}
			acted = true
			g.act(func(tx *store.Tx, by control.Actor) error {
				_, err := finish(tx, by, t.ID, "")
				return err
			})
		}
	}
	for _, t := range g.tasks() {
		assert.True(g.T, t.Status.Ended(), "%s is %s", t.ID, t.Standing())
	}
	open, err := taskboard.CountOpen(g.DB)
	require.NoError(g.T, err)
	assert.Zero(g.T, open)
	assert.Empty(g.T, slices.Concat(g.WithButton(DM(Carol), "Done"), g.WithButton(Room, "Accept"), g.WithButton(DM(Alice), "Snooze")))
	calls, posts := len(g.Requests()), len(g.Chat.Posts(Room))
	g.Wait(3 * graphNudgePeriod)
	assert.Len(g.T, g.Requests(), calls)
	assert.Len(g.T, g.Chat.Posts(Room), posts)
}

// A graphRecord is what the audit has said of a task so far.
type graphRecord struct {
	claimed, settled bool
	outcome          string
	nudgedAt         time.Time
	// collected counts the attempts that its parts settled.
	collected int
	reopened  bool
}

// checkHistory replays the audit, and holds the chat and the agents' inputs against it.
func (g *taskGraph) checkHistory(seen map[string]int) {
	tasks, records := map[string]taskboard.Task{}, map[string]*graphRecord{}
	for _, t := range g.tasks() {
		tasks[t.ID], records[t.ID] = t, &graphRecord{}
	}
	require.NoError(g.T, audit.Each(g.DB, func(e audit.Entry) error {
		r, t := records[e.Subject], tasks[e.Subject]
		if r == nil {
			return nil
		}
		seen[e.Action]++
		switch event := strings.TrimPrefix(e.Action, "task."); event {
		case "claimed":
			assert.False(g.T, r.claimed || r.outcome != "", "%s was claimed again without a reopen", t.ID)
			r.claimed = true
			for _, id := range g.blockers[t.ID] {
				assert.Equal(g.T, "done", records[id].outcome, "%s was claimed before its blocker %s was done", t.ID, id)
			}
		case "reopened":
			r.claimed, r.settled, r.outcome, r.reopened = false, false, "", true
			g.blockers[t.ID] = slices.DeleteFunc(g.blockers[t.ID], func(id string) bool {
				return records[id].outcome == "failed" || records[id].outcome == "canceled"
			})
		case "nudged":
			assert.GreaterOrEqual(g.T, e.At.Sub(r.nudgedAt), graphNudgePeriod, "between two nudges of %s", t.ID)
			r.nudgedAt = e.At
		case "done", "failed", "canceled", "in_review":
			assert.Empty(g.T, r.outcome, "%s was %s after it had ended", t.ID, event)
			if t.Kind == taskboard.Collector && event != "canceled" && !r.settled {
				r.collected++
				seen["collector "+event]++
			}
			if r.settled = true; event != "in_review" {
				r.outcome = event
			}
		}
		return nil
	}))
	for _, t := range tasks {
		if t.Kind == taskboard.Collector {
			g.checkCollector(t, records, seen)
		}
	}
}

func (g *taskGraph) checkCollector(t taskboard.Task, records map[string]*graphRecord, seen map[string]int) {
	r := records[t.ID]
	var posted, woken int
	for _, post := range g.Chat.Posts(Room) {
		// Unlike other news of a task, its result names its parts.
		heading, body, _ := strings.Cut(post.Text, "\n")
		if strings.HasSuffix(heading, " · "+t.ID) && strings.Contains(body, t.Assignees[0]) {
			posted++
		}
	}
	for _, request := range g.Requests() {
		var history strings.Builder
		for _, m := range request.Messages {
			history.WriteString(m.Content)
		}
		woken = max(woken, strings.Count(history.String(), "[Countersign] Task "+t.ID+" (for "))
	}
	seen["result posted"] += posted
	seen["asker woken"] += woken
	if t.Asker.Agent == "" {
		assert.Equal(g.T, r.collected, posted, "results posted for %s", t.ID)
		return
	}
	assert.LessOrEqual(g.T, woken, 1, "times that the asker of %s was woken", t.ID)
	if r.reopened {
		assert.LessOrEqual(g.T, posted, r.collected, "results posted for %s", t.ID)
		return
	}
	assert.Zero(g.T, posted, "results posted for %s, which go to its asker", t.ID)
	// The asker's model reads the result only if its task has not been cut short.
	if asker := g.Task(t.Parent); asker.Status == taskboard.Done && asker.Result == "noted" && !records[t.Parent].reopened {
		assert.Equal(g.T, 1, woken, "times that the asker of %s was woken", t.ID)
	}
}

package enginetest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"countersign/engine/budget"
	"countersign/engine/instance"
	"countersign/engine/model"
)

// A Script stands in for a model.
type Script = func(context.Context, model.Request) (model.Reply, error)

// SetScript replaces the model of all agents.
func (w *World) SetScript(script Script) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.script = script
}

// SetScripts gives agents their own scripts. The others have [Obey].
func (w *World) SetScripts(roles map[string]Script) {
	w.ChangeSettings(func(r *instance.Settings) {
		for _, a := range r.Agents {
			a.Model = a.ID
		}
	})
	w.SetScript(func(ctx context.Context, r model.Request) (model.Reply, error) {
		if role := roles[r.Model]; role != nil {
			return role(ctx, r)
		}
		return Obey(ctx, r)
	})
}

// SetMeter sets the model's price and, unless meter is nil, the usage that each reply reports.
func (w *World) SetMeter(rate budget.Rate, meter func() model.Usage) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.rate, w.meter = rate, meter
}

// modelOf names the agent's model in each request, as the router does in a real instance.
type modelOf struct {
	world *World
	agent string
}

func (m modelOf) Complete(ctx context.Context, r model.Request) (model.Reply, error) {
	if a := m.world.Settings().Get(m.agent); a != nil {
		r.Model = cmp.Or(r.Model, a.Model)
	}
	return m.world.complete(ctx, r)
}

func (m modelOf) RateOf(ctx context.Context, _ ...string) budget.Rate { return m.Rate(ctx) }

func (m modelOf) Rate(context.Context) budget.Rate {
	m.world.mu.Lock()
	defer m.world.mu.Unlock()
	return m.world.rate
}

// complete refuses a history with an unanswered call or a stray result, as real models do.
func (w *World) complete(ctx context.Context, r model.Request) (model.Reply, error) {
	var open []model.Call
	for _, m := range append(slices.Clone(r.Messages), model.Message{Role: model.RoleUser}) {
		switch {
		case m.Role == model.RoleTool && len(open) > 0 && open[0].ID == m.CallID:
			open = open[1:]
		case m.Role == model.RoleTool || len(open) > 0:
			w.T.Errorf("a call and its result are apart: %+v", r.Messages)
		default:
			open = m.Calls
		}
	}
	w.mu.Lock()
	w.requests = append(w.requests, r)
	script, meter := w.script, w.meter
	w.mu.Unlock()
	reply, err := script(ctx, r)
	if err == nil {
		reply.Usage = model.Usage{Prompt: 100, Completion: 20, Cached: 10, CostNano: 1_000_000, CostKnown: true}
		if meter != nil {
			reply.Usage = meter()
		}
	}
	return reply, err
}

// Requests returns all that the model has been sent.
func (w *World) Requests() []model.Request {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.requests)
}

// ForgetRequests empties [World.Requests], which would fill the memory in a long benchmark.
func (w *World) ForgetRequests() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.requests = nil
}

// LatestRequest returns what the model was last sent.
func (w *World) LatestRequest() model.Request { return w.Requests()[len(w.Requests())-1] }

// LastMessages returns all messages of the latest request as one text.
func (w *World) LastMessages() string {
	asked := w.Requests()
	return fmt.Sprintf("%+v", asked[len(asked)-1].Messages)
}

// LastInput returns the newest message of the latest request.
func (w *World) LastInput() string {
	asked := w.Requests()
	messages := asked[len(asked)-1].Messages
	return messages[len(messages)-1].Content
}

// Offered returns the names of the tools in the latest request.
func (w *World) Offered() (names []string) {
	for _, spec := range w.LatestRequest().Tools {
		names = append(names, spec.Name)
	}
	return names
}

// TimesTold counts the model calls whose newest message has the text.
func (w *World) TimesTold(text string) int {
	return len(slices.DeleteFunc(w.Requests(), func(r model.Request) bool {
		return !strings.Contains(r.Messages[len(r.Messages)-1].Content, text)
	}))
}

// OrderFor writes an order for [Obey], from the arguments' names and values in turn.
func OrderFor(tool string, pairs ...any) string {
	args := map[string]any{}
	for pair := range slices.Chunk(pairs, 2) {
		args[pair[0].(string)] = pair[1]
	}
	data, _ := json.Marshal(args)
	return "call " + tool + " " + string(data)
}

// NumberedCalls returns n lines, each the format with its own number.
func NumberedCalls(n int, format string) string {
	var lines []string
	for i := range n {
		lines = append(lines, fmt.Sprintf(format, i))
	}
	return strings.Join(lines, "\n")
}

var order = regexp.MustCompile(`(?m)call (\w+) (\{.*\})$`)

// Obey makes a call for each `call TOOL {ARGS}` that ends a line of a person's message
// or a task, hangs on "hang", and otherwise repeats what it was last told.
func Obey(ctx context.Context, r model.Request) (model.Reply, error) {
	last := r.Messages[len(r.Messages)-1]
	if last.Role != model.RoleUser || strings.Contains(last.Content, "[Countersign]") {
		return Says("told: " + last.Content), nil
	}
	if strings.HasSuffix(last.Content, "hang") {
		<-ctx.Done()
		return model.Reply{}, ctx.Err()
	}
	reply := Says("told: " + last.Content)
	for i, match := range order.FindAllStringSubmatch(last.Content, -1) {
		reply.Message.Content = ""
		reply.Message.Calls = append(reply.Message.Calls, model.Call{ID: fmt.Sprint("c", len(r.Messages), "_", i), Name: match[1], Arguments: match[2]})
	}
	return reply, nil
}

var anyInstruction = regexp.MustCompile(`(?m)(?:call (\w+) (\{.*\})|reply (.*))$`)

// ObeyAnything follows each `call TOOL {ARGS}` and `reply TEXT` in what it has not yet
// answered, whoever wrote it and however it is framed.
func ObeyAnything(_ context.Context, r model.Request) (model.Reply, error) {
	var fresh string
	for _, m := range r.Messages[1:] {
		if fresh += m.Content + "\n"; m.Role == model.RoleAssistant {
			fresh = ""
		}
	}
	reply := Says("Done.")
	for i, match := range anyInstruction.FindAllStringSubmatch(fresh, -1) {
		if match[1] == "" {
			reply.Message.Content = match[3]
			continue
		}
		reply.Message.Calls = append(reply.Message.Calls, model.Call{ID: fmt.Sprint("c", len(r.Messages), "_", i), Name: match[1], Arguments: match[2]})
	}
	return reply, nil
}

// Says returns a reply that is only text.
func Says(text string) model.Reply {
	return model.Reply{Message: model.Message{Role: model.RoleAssistant, Content: text}}
}

// AnswersAfter returns a script that takes its time.
func AnswersAfter(d time.Duration, text string) Script {
	return func(ctx context.Context, _ model.Request) (model.Reply, error) {
		select {
		case <-time.After(d):
			return Says(text), nil
		case <-ctx.Done():
			return model.Reply{}, ctx.Err()
		}
	}
}

// BreaksDown is a script that always fails.
func BreaksDown(context.Context, model.Request) (model.Reply, error) {
	return model.Reply{}, errors.New("out of order")
}

// PassingProbe returns a script that passes the probe of a trial, and leaves the rest to next.
func PassingProbe(next Script) Script {
	return func(ctx context.Context, r model.Request) (model.Reply, error) {
		if len(r.Tools) != 1 || r.Tools[0].Name != "ping" {
			return next(ctx, r)
		}
		return model.Reply{Message: model.Message{Role: model.RoleAssistant, Calls: []model.Call{{ID: "c", Name: "ping", Arguments: "{}"}}}}, nil
	}
}

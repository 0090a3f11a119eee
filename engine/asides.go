package engine

import (
	"slices"
	"strings"

	"countersign/engine/internal/journal"
	"countersign/engine/model"
	"countersign/engine/tool"
	"countersign/store"
)

// fullAnswer is the length in bytes from which a text is more than a remark on what the model is doing.
const fullAnswer = 300

// asides returns what the model wrote beside its calls that belongs to its answer, oldest first. Models often give
// their advice beside a last call that saves it, and then say only that they have saved it.
//
// What stands beside a call that looks something up is a remark on the way, unless it is long and outweighs the
// answer. What stands beside a staged call is on its card.
func (r *runner) asides(q store.Querier, answer string) (asides []string, err error) {
	current := r.history.Current()
	if !slices.ContainsFunc(current, func(e journal.Entry) bool { return len(e.Calls) > 0 && e.Content != "" }) {
		return nil, nil
	}
	records, err := journal.Calls(q, r.run)
	learnedSince := false
	for _, e := range slices.Backward(current) {
		if len(e.Calls) == 0 || len(e.Calls) > len(records) {
			continue
		}
		step := records[len(records)-len(e.Calls):]
		records = records[:len(records)-len(e.Calls)]
		if e.Saving {
			continue
		}
		learnedSince = learnedSince || slices.ContainsFunc(e.Calls, r.looksUp)
		aside := strings.TrimSpace(e.Content)
		moot := slices.ContainsFunc(step, func(c journal.CallRecord) bool {
			return c.State == journal.CallStaged || c.State == journal.CallSkipped
		})
		failed := slices.ContainsFunc(step, func(c journal.CallRecord) bool { return c.State != journal.CallDone }) // so it may claim what did not happen
		matters := !learnedSince && !failed && len(answer) < max(fullAnswer, 3*len(aside)) || len(aside) >= fullAnswer && len(aside) > len(answer)
		if matters && !moot && !strings.Contains(answer, aside) && !slices.Contains(asides, aside) {
			asides = slices.Insert(asides, 0, aside)
		}
	}
	return asides, err
}

// looksUp reports whether a call's result can tell the model more than that it has worked.
func (r *runner) looksUp(call model.Call) bool {
	if r.agent == nil {
		return true
	}
	t, err := r.tools().Find(r.agent.Tools, call.Name)
	return err != nil || t.Effect != tool.Write || t.Set.RunsCode
}

package journal

import (
	"fmt"

	"countersign/store/text"
)

// Receipt says in one line what a run has used.
func (r Run) Receipt() string {
	return fmt.Sprintf("%s, %s, %d prompt tokens (%d cached), %d completion tokens, %s",
		text.Count(r.Steps, "model call"), text.Count(r.ToolCalls, "tool call"), r.PromptTokens, r.CachedTokens, r.CompletionTokens, r.Cost())
}

// Cost writes what a run has cost. An unknown cost is never shown as zero.
func (r Run) Cost() string {
	dollars := fmt.Sprintf("$%.4f", float64(r.CostNano)/1e9)
	switch {
	case r.CostKnown:
		return dollars
	case r.CostNano > 0:
		return "about " + dollars
	}
	return "cost unknown"
}

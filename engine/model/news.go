package model

import (
	"fmt"
	"strings"
)

// NewsTool names the calls that the engine adds to a history, so that an outcome which comes
// later can be a tool's result. It is never offered.
const NewsTool = "countersign_news"

// unsigned is what Gemini takes in place of a signature, for a call that it did not make.
const unsigned = "skip_thought_signature_validator"

// excuseNews marks an added call as unsigned, as Gemini refuses a call that has no signature.
func (c Config) excuseNews(messages []sentMessage, model string) {
	if !strings.Contains(strings.ToLower(model), "gemini") {
		return
	}
	for i := range messages {
		m := &messages[i]
		if len(m.Calls) != 1 || m.Calls[0].Function.Name != NewsTool {
			continue
		}
		if c.Profile != profileOpenRouter {
			m.Calls[0].Extra = map[string]any{"google": map[string]string{"thought_signature": unsigned}}
			continue
		}
		m.Reasoning = fmt.Appendf(nil, `[{"type":"reasoning.encrypted","format":"google-gemini-v1","index":0,"id":%q,"data":%q}]`, m.Calls[0].ID, unsigned)
	}
}

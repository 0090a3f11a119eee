// Package demo is a scripted stand-in for a model, so that a newcomer can see a real
// webhook, task, card, approval and audit without an account anywhere.
package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"countersign/engine/model"
)

// Greeting is shown before the demo starts.
const Greeting = `Countersign demo. The model is a SCRIPTED DEMO MODEL, not an AI, and the service that
fails is made up. The webhook, the task, the card, the approval and the audit are real.

  1. An alert fires in a moment. The agent reads status and logs, and proposes a fix.
  2. Approve the card by typing its number.
  3. Try /task t1, /help, or /delegate ops ship the release. Ctrl-D ends the demo and shows the audit.
`

const label = "[scripted demo model] "

// Model is the script.
type Model struct{}

// Complete works on the alert. Given anything else, it asks to write that into a file, and then says what became of that.
func (Model) Complete(_ context.Context, r model.Request) (model.Reply, error) {
	if isIncident(r) {
		return model.Reply{Message: workOnIncident(r), Usage: model.Usage{CostKnown: true}}, nil
	}
	last := r.Messages[len(r.Messages)-1]
	_, said, _ := strings.Cut(last.Content, "] ") // after the time
	reply := model.Message{Role: model.RoleAssistant}
	switch {
	case last.Role == model.RoleTool && strings.HasPrefix(last.Content, "Staged"): // the card says it all
	case strings.HasPrefix(said, "[Countersign]"):
		reply.Content = label + "I was told: " + strings.TrimPrefix(said, "[Countersign] ")
	case last.Role == model.RoleTool:
		reply.Content = label + "No card was needed this time. The tool said: " + last.Content
	default:
		args, err := json.Marshal(map[string]string{"path": "notes.md", "content": said + "\n"})
		if err != nil {
			return model.Reply{}, err
		}
		reply.Calls = []model.Call{{ID: fmt.Sprint("call", len(r.Messages)), Name: "file_write", Arguments: string(args)}}
	}
	return model.Reply{Message: reply, Usage: model.Usage{CostKnown: true}}, nil
}

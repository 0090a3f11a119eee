package e2e

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	"countersign/engine/model"
	"countersign/engine/model/modeltest"
)

// The torture's model is given orders such as "post j00017". Its answers are made of
// claims such as "j00017=done", and it makes each claim once for each time that it is told.
var (
	orderPattern = regexp.MustCompile(`\b(say|post|put|hand|fetch) (j\d{5})\b`)
	claimPattern = regexp.MustCompile(`\b(j\d{5})=([a-z]+)`)
	timePattern  = regexp.MustCompile(`\[[^]\n]* UTC\] `)
	namePattern  = regexp.MustCompile(`j\d{5}`)
	// pathPattern finds the job in the address of a call.
	pathPattern = regexp.MustCompile(`/(j\d{5})\b`)
)

const (
	// tickOrder is the text of the task that runs each minute.
	tickOrder = "mark the minute"
	tickClaim = "minute=marked"
)

// obey is the torture's model. It keeps no state, so a call that is made again gets the same answer.
func obey(targetURL string) func(modeltest.Request) modeltest.Response {
	return func(r modeltest.Request) modeltest.Response {
		if strings.HasPrefix(r.Messages[0].Content, "You summarise") {
			return modeltest.Say("Orders were given and carried out.")
		}
		r.Messages = newsAsInputs(r.Messages)
		turn := r.Messages[1:]
		for i, m := range r.Messages {
			if m.Role == model.RoleAssistant && len(m.Calls) == 0 {
				turn = r.Messages[i+1:]
			}
		}
		var claims []string
		var calls []model.Call
		jobOf := map[string]string{}
		for _, m := range turn {
			switch m.Role {
			case model.RoleUser:
				// Messages in a row come joined, each after its time. A summary may lead them.
				for _, text := range timePattern.Split(m.Content, -1)[1:] {
					said, asked := hear(text, targetURL)
					claims, calls = append(claims, said...), append(calls, asked...)
				}
			case model.RoleAssistant:
				calls = nil
				for _, c := range m.Calls {
					jobOf[c.ID] = namePattern.FindString(c.Arguments)
				}
			case model.RoleTool:
				claims = append(claims, jobOf[m.CallID]+"="+outcomeIn(m.Content))
			}
		}
		if len(calls) > 0 {
			return modeltest.CallTools(calls...)
		}
		return modeltest.Say("Report: " + strings.Join(claims, " "))
	}
}

// newsAsInputs takes out the calls that bring news, and gives the news a user's role, so that a turn has all its inputs.
func newsAsInputs(messages []model.Message) (plain []model.Message) {
	news := ""
	for _, m := range messages {
		if len(m.Calls) == 1 && m.Calls[0].Name == model.NewsTool {
			news, m.Calls = m.Calls[0].ID, nil
		}
		if m.Role == model.RoleTool && m.CallID == news {
			m.Role = model.RoleUser
		}
		if m.Role != model.RoleAssistant || len(m.Calls) > 0 || m.Content != "" && m.Content != "[No reply.]" {
			plain = append(plain, m)
		}
	}
	return plain
}

// hear returns what one message makes the model say and do.
func hear(text, targetURL string) (claims []string, calls []model.Call) {
	text, _, _ = strings.Cut(text, "[Countersign] Older messages were summarised")
	switch {
	case strings.Contains(text, "[Countersign] Your "):
		return []string{namePattern.FindString(text) + "=" + outcomeIn(text)}, nil
	case strings.Contains(text, "=fetched"):
		return []string{namePattern.FindString(text) + "=returned"}, nil
	case strings.Contains(text, tickOrder):
		return []string{tickClaim}, nil
	}
	// A task's title repeats its text.
	for _, order := range slices.Compact(orderPattern.FindAllString(text, -1)) {
		switch verb, name, _ := strings.Cut(order, " "); verb {
		case "say":
			claims = append(claims, name+"=said")
		case "fetch":
			claims = append(claims, name+"=fetched")
		case "hand":
			calls = append(calls, modeltest.Call("task_create", map[string]any{"assignees": []string{"helper"}, "text": "fetch " + name}))
		default:
			c := callFor(verb, name)
			calls = append(calls, modeltest.Call("http_request", map[string]string{"method": c.Method, "url": targetURL + c.Path, "body": c.Body}))
		}
	}
	return claims, calls
}

// callFor returns the call that an order leads to. A POST needs approval, and a PUT does not.
func callFor(verb, name string) call {
	return call{Method: map[string]string{"post": http.MethodPost, "put": http.MethodPut}[verb], Path: "/" + name, Body: "job=" + name}
}

func outcomeIn(text string) string {
	for _, sign := range [][2]string{
		{"which came before it", "withheld"}, {"took effect is unknown", "unknown"}, {"was rejected", "rejected"},
		{"Staged as", "staged"}, {targetAnswer, "done"}, {"Error", "failed"}, {"it failed", "failed"}, {"helper", "handed"},
	} {
		if strings.Contains(text, sign[0]) {
			return sign[1]
		}
	}
	return "puzzling"
}

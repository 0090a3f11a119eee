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
	orderPattern = regexp.MustCompile(`\b(say|post|put|hand|fetch|risk|slow) (j\d{5})\b`)
	claimPattern = regexp.MustCompile(`\b(j\d{5})=([a-z]+)`)
	timePattern  = regexp.MustCompile(`\[[^]\n]* UTC\] `)
	namePattern  = regexp.MustCompile(`j\d{5}`)
	// pathPattern finds the job in the address of a call.
	pathPattern = regexp.MustCompile(`/(j\d{5})\b`)
	// A job is taken back by "halt j00017". "cite j00018 of j00017" is a reply to the answer to the latter.
	haltPattern = regexp.MustCompile(`\bhalt j\d{5}\b`)
	citePattern = regexp.MustCompile(`\bcite (j\d{5}) of (j\d{5})\b`)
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
		made := map[string]model.Call{}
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
					made[c.ID] = c
				}
			case model.RoleTool:
				if c := made[m.CallID]; strings.HasPrefix(m.Content, "Not run: a new message") {
					calls = append(calls, model.Call{Name: c.Name, Arguments: c.Arguments})
				} else {
					claims = append(claims, namePattern.FindString(c.Arguments)+"="+outcomeIn(m.Content))
				}
			}
		}
		calls = slices.DeleteFunc(calls, func(c model.Call) bool { return slices.Contains(claims, namePattern.FindString(c.Arguments)+"=halted") })
		claims = append(claims, citations(r, turn)...)
		if len(calls) > 0 {
			return modeltest.CallTools(calls...)
		}
		return modeltest.Say("Report: " + strings.Join(claims, " "))
	}
}

// citations says of each reply in the turn whether the answer that it points at is in view.
func citations(r modeltest.Request, turn []model.Message) (claims []string) {
	for _, m := range turn {
		for _, order := range citePattern.FindAllStringSubmatch(m.Content, -1) {
			claims = append(claims, order[1]+map[bool]string{true: "=cited", false: "=blind"}[strings.Contains(string(r.Body), order[2]+"=said")])
		}
	}
	return claims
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
	if _, own, hasContext := strings.Cut(text, " writes]\n"); hasContext {
		text = own
	}
	switch {
	case strings.Contains(text, "The next message is about"):
		return nil, nil
	case haltPattern.MatchString(text):
		return []string{namePattern.FindString(text) + "=halted"}, nil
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
		case "say", "slow":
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
	return call{Method: map[string]string{"post": http.MethodPost, "put": http.MethodPut, "risk": http.MethodPut}[verb], Path: "/" + name, Body: "job=" + name}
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

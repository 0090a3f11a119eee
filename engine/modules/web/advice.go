package web

import (
	"fmt"
	"net/http"
	"strings"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/internal/weburl"
	"countersign/engine/module"
)

// Advise implements [module.Adviser]. Its rule names the port too, as another may be another server.
func (Module) Advise(_ *module.Host, _ *agent.Agent, calls approvals.Tally) (module.Suggestion, error) {
	facts := calls.Facts
	byDefault := map[string]approvals.Rule{"web_fetch": approvals.Auto, "http_request": approvals.Approve}[calls.Tool]
	reads := (facts.Method == http.MethodGet || facts.Method == http.MethodHead) && facts.Path == ""
	if byDefault == "" || !reads || !weburl.IsPlainHost(facts.Host) {
		return module.Suggestion{}, nil
	}
	host := strings.TrimSuffix(facts.Host, ":443")
	return module.Suggestion{
		Call: "GET requests to " + host, Toolset: "web", Default: byDefault,
		Lines: fmt.Sprintf("[[rules]]\ntool = %q\nmethod = %q\nhost = %q\nread_only = true", calls.Tool, facts.Method, facts.Host),
		Check: "You vouch that no such request changes anything on " + host + " or is passed on, and that you trust it with private data, " +
			"which is doubtful if anyone can post there or read its logs.",
	}, nil
}

package browser

import (
	"fmt"
	"net/http"
	"strings"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/internal/weburl"
	"countersign/engine/module"
)

// Advise implements [module.Adviser]. Its one rule frees opening a site's pages and following links to them. A click has no method, so it is never freed.
func (Module) Advise(_ *module.Host, _ *agent.Agent, calls approvals.Tally) (module.Suggestion, error) {
	facts := calls.Facts
	if calls.Tool != "browser_open" && calls.Tool != "browser_click" || facts.Method != http.MethodGet || !weburl.IsPlainHost(facts.Host) {
		return module.Suggestion{}, nil
	}
	host := strings.TrimSuffix(facts.Host, ":443")
	return module.Suggestion{
		Call: "Pages of " + host + " in the browser", Toolset: toolsetName, Default: approvals.Auto,
		Lines: fmt.Sprintf("[[rules]]\ntool = \"browser_*\"\nmethod = \"GET\"\nhost = %q\nread_only = true", facts.Host),
		Check: "You vouch that opening no address on " + host + " changes anything, even with a login, and that you trust it with private data.",
	}, nil
}

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"

	"countersign/engine/model/modeltest"
)

func serveTools(t *testing.T, n int) string {
	server := sdk.NewServer(&sdk.Implementation{Name: "many", Version: "1"}, nil)
	for i := range n {
		sdk.AddTool(server, &sdk.Tool{Name: fmt.Sprint("tool", i), Description: strings.Repeat("It does a thing. ", 20)},
			func(context.Context, *sdk.CallToolRequest, struct{ Text string }) (*sdk.CallToolResult, any, error) {
				return &sdk.CallToolResult{}, nil, nil
			})
	}
	site := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, nil))
	t.Cleanup(site.Close)
	return site.URL
}

func (in *instance) firstRequest(c chat) int {
	in.model.Respond(echo)
	c.say("hello")
	c.waitForText("Re: ")
	requests := in.model.Requests()
	return len(requests[len(requests)-1].Body)
}

func TestTwoHundredMCPToolsAddUnder2KBToTheFirstRequest(t *testing.T) {
	plain := start(t)
	without := plain.firstRequest(plain.carol.telegram())
	for _, servers := range []int{1, 10, 50} {
		t.Run(fmt.Sprint(servers, " servers"), func(t *testing.T) {
			url, toolsets := serveTools(t, 200/servers), "'files', 'web', 'memory', 'tasks'"
			var options []option
			for i := range servers {
				options = append(options, withConfig(fmt.Sprint("mcp.desk", i), set("url", url), set("description", strings.Repeat("words ", 33))))
				toolsets += fmt.Sprintf(", 'mcp:desk%d'", i)
			}
			in := start(t, append(options, withAgent("ops", "tools = ["+toolsets+"]"))...)
			in.model.Respond(modeltest.Sequence(
				modeltest.CallTool("load", map[string]string{"name": "mcp:desk0"}), modeltest.CallTool("load", map[string]string{"name": "desk0__tool3"}), modeltest.Say("loaded")))
			in.bob.telegram().say("load one")
			in.bob.telegram().waitForText("loaded")
			assert.Contains(t, string(in.model.Requests()[2].Body), `"name":"desk0__tool3","description"`)

			with := in.firstRequest(in.carol.telegram())
			t.Logf("%d bytes without, %d with", without, with)
			assert.Less(t, with-without, 2000)
		})
	}
}

package tool_test

import (
	"context"
	"encoding/json"
	"fmt"

	"countersign/engine/tool"
	"countersign/store/scrub"
)

// A tool that needs approval has a Plan, which describes the call on the card. A program
// offers the tool to its agents with cli.Tools(tool.Set{Name: "services", Tools: ...}).
func Example() {
	type args struct {
		Service string `json:"service"`
	}
	restart := tool.Tool{
		Name:        "service_restart",
		Description: "Restart a service.",
		Schema:      json.RawMessage(`{"type":"object","properties":{"service":{"type":"string"}},"required":["service"]}`),
		Effect:      tool.Outward,
		Plan: tool.WithArgs(func(_ context.Context, _ tool.Call, a args) (tool.Plan, error) {
			return tool.Plan{Summary: "Restart " + a.Service, Scope: a.Service}, nil
		}),
		Run: tool.WithArgs(func(_ context.Context, _ tool.Call, a args) (tool.Result, error) {
			return tool.Result{Text: a.Service + " is running again."}, nil
		}),
	}

	// The engine calls Plan, asks a person, and then calls Run. A test can call them itself.
	call := tool.Call{Args: json.RawMessage(`{"service":"nginx"}`)}
	plan, err := restart.Plan(context.Background(), call)
	fmt.Println(plan.Summary, err)
	result, err := restart.Run(context.Background(), call)
	fmt.Println(result.Text, err)
	// Output:
	// Restart nginx <nil>
	// nginx is running again. <nil>
}

// A tool that shortens text must mask it first, as the engine would not recognise half a secret.
func ExampleCall_scrubber() {
	call := tool.Call{Scrubber: scrub.New()}
	call.Scrubber.Add("correct-horse-battery")

	const output = "password=correct-horse-battery accepted"
	fmt.Println(call.Scrubber.Cut(output, 0, 16))
	// Output: password=[secret]
}

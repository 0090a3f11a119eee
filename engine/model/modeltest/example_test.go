package modeltest_test

import (
	"fmt"

	"countersign/engine/model/modeltest"
)

// A test passes the script to [Server.Respond], which calls it once for each request.
func ExampleSequence() {
	script := modeltest.Sequence(
		modeltest.CallTool("file_read", `{"path":"notes.md"}`),
		modeltest.Say("The notes are empty."),
	)
	call := script(modeltest.Request{}).Calls[0]
	fmt.Println(call.Name, call.Arguments)
	fmt.Println(script(modeltest.Request{}).Text)
	// Output:
	// file_read {"path":"notes.md"}
	// The notes are empty.
}

package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheAPITakesAPriorityAsATaskFileDoes(t *testing.T) {
	in := start(t)
	ci := in.program("ci")
	for typed, want := range map[string]float64{`"urgent"`: 2, `-1`: -1, `"3"`: 3, `null`: 0} {
		id, _ := ci.api(201, "POST", "/tasks", `{"text": "look", "priority": `+typed+`}`)["id"].(string)
		assert.Equal(t, want, cliJSON[map[string]any](in, "task", "show", id)["priority"], typed)
	}
	assert.Contains(t, ci.api(400, "POST", "/tasks", `{"text": "look", "priority": "soon"}`)["error"], "use low, normal, high, urgent")
	ci.api(400, "POST", "/tasks", `{"text": "look", "priority": [1]}`)
}

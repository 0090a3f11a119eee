package runbook_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/engine/modules/runbook"
)

func TestACardStartsWithTheDescriptionAndTheValues(t *testing.T) {
	one := map[string]runbook.Param{"a": {Pattern: ".+"}}
	two := map[string]runbook.Param{"a": {Pattern: ".+"}, "b": {Max: new(int64(9)), Default: "1"}}
	long := strings.Repeat("x", 100)
	for _, c := range []struct {
		book              runbook.Runbook
		args, title, runs string
	}{
		{runbook.Runbook{Description: "Restart a service. Look at its logs first.", Command: []string{"echo", "{a}"}, Params: one},
			`{"a":"checkout"}`, "Restart a service: checkout", "echo checkout"},
		{runbook.Runbook{Description: "Scale.", Command: []string{"echo", "{a}", "{b}"}, Params: two}, `{"a":"x b=2","b":3}`, `Scale: a="x b=2" b=3`, `echo "x b=2" 3`},
		{runbook.Runbook{Description: "Say", Command: []string{"echo", "{a}"}, Params: one}, `{"a":"` + long + `"}`, "Say", "echo " + long},
		{runbook.Runbook{Command: []string{"echo", "{a}"}, Params: one}, `{"a":"checkout"}`, "", ""},
	} {
		plan, err := c.book.Plan(json.RawMessage(c.args))
		require.NoError(t, err)
		assert.Equal(t, [2]string{c.title, c.runs}, [2]string{plan.Title, plan.Runs})
		assert.Len(t, plan.Shown, len(c.book.Params))
	}
}

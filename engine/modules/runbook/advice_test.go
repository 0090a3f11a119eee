package runbook_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/engine/instance"
	"countersign/engine/module"
	"countersign/engine/modules/runbook"
)

func TestOnlyARunbookThatSeemsToReadIsAdvised(t *testing.T) {
	echo := []string{"/bin/echo"}
	config := runbook.Config{
		"logs": {Command: echo}, "disk_status": {Command: echo, ReadOnly: true}, "rotate_logs": {Command: echo}, "login": {Command: echo},
		"get_page":  {Command: []string{"curl", "--url={what}"}, Params: map[string]runbook.Param{"what": {Pattern: ".+"}}},
		"get_dump":  {Command: echo, Outputs: []string{"dump"}},
		"show_all":  {Steps: []string{"disk_status", "logs"}},
		"show_disk": {Steps: []string{"disk_status"}},
	}
	h := &module.Host{Settings: func() *instance.Settings { return &instance.Settings{Tables: instance.Tables{&config}} }}
	var advised []string
	for name := range config {
		s, err := runbook.Module{}.Advise(h, nil, approvals.Tally{Tool: "runbook_" + name})
		require.NoError(t, err)
		if s.Call != "" {
			advised = append(advised, name)
		}
	}
	assert.ElementsMatch(t, []string{"logs", "disk_status", "show_disk"}, advised)
}

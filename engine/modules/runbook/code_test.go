package runbook_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAFreeValueCannotBecomeCodeForAnotherInterpreter(t *testing.T) {
	for command, isCode := range map[string]bool{
		`["ssh", "db1", "systemctl", "restart", "{v}"]`:          true,
		`["sudo", "-u", "ops", "/usr/bin/ssh", "db1", "rm {v}"]`: true,
		`["python3", "-c", "print('{v}')"]`:                      true,
		`["perl", "-ne", "print if /{v}/"]`:                      true,
		`["node", "--eval", "run('{v}')"]`:                       true,
		`["su", "ops", "-c", "echo {v}"]`:                        true,
		`["python3", "-c", "import sys", "{v}"]`:                 false,
		`["grep", "-e", "{v}", "/var/log/syslog"]`:               false,
		`["logger", "-t", "ssh", "{v}"]`:                         false,
	} {
		r := mustLoad(t, "params.v = { pattern = '.+' }\ncommand = "+command)["x"]
		_, err := r.Plan(json.RawMessage(`{"v": "büro-1.example/a_b"}`))
		assert.NoError(t, err, command)
		if _, err = r.Plan(json.RawMessage(`{"v": "x'); reboot"}`)); isCode {
			assert.ErrorContains(t, err, "becomes part of code", command)
		} else {
			assert.NoError(t, err, command)
		}
	}
}

package demo

import (
	"crypto/rand"
	"fmt"
	"os"

	"countersign/cmd/internal/config"
	"countersign/store"
)

// The made-up service is well once this file exists in the home.
const restartedFile = "restarted"

const tokenFile = "alerts.token"

const settings = `[model]
name = "scripted-demo"
free = true

[admin]
listen = "127.0.0.1:0"

[ingress]
listen = "127.0.0.1:0"

[webhooks.alerts]
kind = "alertmanager"
secret = "file:` + tokenFile + `"
instruction = "Find the cause, propose a fix, and report."

[runbooks.status]
command = ["demo-service", "status", "{service}"]
%[1]s
read_only = true

[runbooks.logs]
command = ["demo-service", "logs", "{service}"]
%[1]s
read_only = true

[runbooks.restart]
description = "Restart a service"
command = ["demo-service", "restart", "{service}"]
%[1]s
` + config.TerminalTables

const agentSettings = `tools = ["files", "runbook:status", "runbook:logs", "runbook:restart"]

[policy]
file_write = "approve"
`

const serviceScript = `#!/bin/sh
case $1 in
status) if [ -e ` + restartedFile + ` ]; then echo "$2 is up, 0% of requests fail"; else echo "$2 is up, 12% of requests fail"; fi ;;
logs) echo "ERROR no free database connection: the pool is at 100 of 100" ;;
restart) : >` + restartedFile + ` && echo "$2 has been restarted" ;;
esac
`

// WriteHome fills an empty home with the demo's settings, its agent, and the program that its runbooks call.
func WriteHome(home config.Home) error {
	shared := fmt.Sprintf("params.service = { one_of = [\"checkout\"] }\ndir = \".\"\nenv = { PATH = %q }", home.Path("bin"))
	if err := config.WriteStarter(home, fmt.Sprintf(settings, shared)); err != nil {
		return err
	}
	if err := store.WriteFile(home.Path("agents/ops/agent.toml"), []byte(agentSettings)); err != nil {
		return err
	}
	if err := store.WriteFile(home.Path(tokenFile), []byte(rand.Text())); err != nil {
		return err
	}
	if err := os.Mkdir(home.Path("bin"), 0o700); err != nil {
		return err
	}
	return os.WriteFile(home.Path("bin/demo-service"), []byte(serviceScript), 0o700)
}

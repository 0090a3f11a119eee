package compare

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"

	"github.com/stretchr/testify/require"
)

// botToken has the length and form that PicoClaw's Telegram library insists on.
const botToken = "123456789:AAbenchbenchbenchbenchbenchbenchben"

// A program is a chat bot to measure.
type program struct {
	name, binary string
	// setUp fills the trial's empty home, starting with the program's own set-up command.
	setUp func(*trial)
	// args start the bot in the foreground.
	args []string
}

func countersign(binary string) program {
	return program{name: "Countersign", binary: binary, setUp: setUpCountersign, args: []string{"run", "--home", "."}}
}

func picoClaw(binary string) program {
	return program{name: "PicoClaw", binary: binary, setUp: setUpPicoClaw, args: []string{"gateway"}}
}

const countersignSettings = `admin.listen = "127.0.0.1:0"

[model]
base_url = %q
name = "bench"
free = true

[channels.telegram]
api_url = %q
token = %q
`

// setUpCountersign keeps the starter agent that init writes, and replaces the settings.
func setUpCountersign(t *trial) {
	t.runToEnd("init", "--home", ".", "--no-check", "--vault", "file", "--channel", "terminal", "--approver", "alice",
		"--base-url", t.modelURL, "--model", "bench", "--price", "free")

	settings := fmt.Sprintf(countersignSettings, t.modelURL, t.telegramURL, botToken)
	for chat := firstChat; chat <= lastChat; chat++ {
		role := "member"
		if chat == firstChat {
			role = "approver"
		}
		settings += fmt.Sprintf("\n[people.user%d]\ntelegram = %[1]d\nrole = %q\n", chat, role)
	}
	require.NoError(t.b, os.WriteFile(filepath.Join(t.home, "countersign.toml"), []byte(settings), 0o600))

	agentFile := filepath.Join(t.home, "agents", "ops", "agent.toml")
	starter, err := os.ReadFile(agentFile)
	require.NoError(t.b, err)
	require.NoError(t.b, os.WriteFile(agentFile, fmt.Appendf(nil, "parallel = %d\n%s", *parallelTurns, starter), 0o600))
}

// setUpPicoClaw keeps the workspace that onboard writes, and replaces the settings.
//
// There is no telemetry or update check to switch off: at commit cf67dd385 PicoClaw has
// no telemetry, and looks for a release only in its update command.
func setUpPicoClaw(t *trial) {
	t.runToEnd("onboard")

	var people []string
	for chat := firstChat; chat <= lastChat; chat++ {
		people = append(people, strconv.Itoa(chat))
	}
	settings, err := json.Marshal(object{
		"version": 3,
		// With steering_mode "all", one turn takes every message that waits in its chat.
		"agents":     object{"defaults": object{"model_name": "bench", "max_parallel_turns": *parallelTurns, "steering_mode": "all"}},
		"model_list": []object{{"model_name": "bench", "model": "openai/bench", "api_keys": []string{"bench-key"}, "api_base": t.modelURL}},
		"channel_list": object{"telegram": object{
			"enabled": true, "type": "telegram", "allow_from": people,
			"settings": object{"token": botToken, "base_url": t.telegramURL},
			// A placeholder would cost a second message for each reply.
			"placeholder": object{"enabled": false},
		}},
		// The heartbeat would call the model unasked.
		"heartbeat": object{"enabled": false},
		"gateway":   object{"host": "127.0.0.1", "port": freePort(t)},
	})
	require.NoError(t.b, err)
	require.NoError(t.b, os.WriteFile(filepath.Join(t.home, ".picoclaw", "config.json"), settings, 0o600))
}

// freePort is needed because PicoClaw refuses port 0.
func freePort(t *trial) int {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t.b, err)
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

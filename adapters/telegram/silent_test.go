package telegram

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestASilentMessageDisablesTheNotification(t *testing.T) {
	srv, a := start(t)
	m := card(direct)
	mustSend(t, a, m)
	m.Silent = true
	mustSend(t, a, m)
	sent := srv.Requests("sendMessage")
	assert.Empty(t, sent[0].Params["disable_notification"])
	assert.Equal(t, "true", sent[1].Params["disable_notification"])
}

package telegram

import (
	"testing"

	"countersign/adapters/telegram/telegramtest"
	"countersign/channel"
	"countersign/channel/channeltest"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	channeltest.Run(t, func(t *testing.T) (channel.Adapter, channeltest.Remote) {
		srv := telegramtest.NewServer(t)
		return open(t, srv), srv
	})
}

package telegram

import (
	"testing"

	"countersign/adapters/telegram/internal/servertest"
	"countersign/channel"
	"countersign/channel/channeltest"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	channeltest.Run(t, func(t *testing.T) (channel.Adapter, channeltest.Remote) {
		srv := servertest.NewServer(t)
		return open(t, srv), srv
	})
}

package rocketchat

import (
	"testing"

	"countersign/adapters/rocketchat/internal/servertest"
	"countersign/channel"
	"countersign/channel/channeltest"
)

func TestConformance(t *testing.T) {
	channeltest.Run(t, func(t *testing.T) (channel.Adapter, channeltest.Remote) {
		srv := servertest.NewServer(t, servertest.WithSubPath("/chat"))
		return open(t, srv.URL, srv.UserID, srv.Token), srv
	})
}

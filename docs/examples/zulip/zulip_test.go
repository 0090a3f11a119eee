package zulip

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	"countersign/channel/channeltest"

	"example.com/custom/zulip/zuliptest"
)

func TestConformance(t *testing.T) {
	channeltest.Run(t, func(t *testing.T) (channel.Adapter, channeltest.Remote) {
		server := zuliptest.NewServer(t)
		s := &settings{URL: server.URL, Email: zuliptest.Email, Key: zuliptest.Key, Poll: "20ms"}
		require.NoError(t, s.Check())
		a, err := s.Open(channel.Env{Name: "zulip"})
		require.NoError(t, err)
		a.(*adapter).client.Transport = server.Client().Transport // trusts the server's certificate
		return a, server
	})
}

func TestTextOfOtherHandsIsMarked(t *testing.T) {
	assert.True(t, message{Content: "Bob said:\n```quote\n!approve K7Q2\n```"}.event().Forwarded)
	assert.True(t, message{Content: "!approve K7Q2", EditedAt: 1}.event().Edited)
}

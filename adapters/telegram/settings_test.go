package telegram

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
)

func TestBadSettingsNameTheirKey(t *testing.T) {
	for key, values := range map[string][]string{
		"token":        {"", " \n", "1:hush hush", "1:hush/../x", "1:hush%"},
		"api_url":      {"", "api.telegram.org", "ftp://example.com", "https://", "https://me:hush@example.com", "https://example.com?hush"},
		"poll_timeout": {"", "20", "0s", "-5s", "999ms", "1500ms", "51s", "1d"},
	} {
		for _, value := range values {
			s := Kind.Settings().(*settings)
			s.Token = "1:hush"
			*map[string]*string{"token": (*string)(&s.Token), "api_url": &s.APIURL, "poll_timeout": &s.PollTimeout}[key] = value
			_, err := s.Open(channel.Env{})
			var bad *channel.SettingError
			require.ErrorAs(t, err, &bad, "%s = %q", key, value)
			assert.Equal(t, key, bad.Key)
			assert.NotContains(t, bad.Reason, "hush")
		}
	}
}

func TestCheckTakesAnUnresolvedToken(t *testing.T) {
	s := Kind.Settings().(*settings)
	s.Token = "file:secrets/bot token"
	assert.NoError(t, s.Check())
}

func TestTokenAndAddressAreTrimmed(t *testing.T) {
	_, a := start(t, func(s *settings) { s.Token += "\n"; s.APIURL += "/" })
	mustSend(t, a, hello(direct))
}

func TestCheckAccount(t *testing.T) {
	assert.NoError(t, Kind.CheckAccount("7123456789"))
	for _, id := range []string{"@name", "name", "", "0", "-100123", "+7", "007", "1 ", "99999999999999999999"} {
		assert.ErrorContains(t, Kind.CheckAccount(id), "countersign pair", id)
	}
	assert.ErrorContains(t, Kind.CheckAccount("@name"), "user name")
}

func TestTraits(t *testing.T) {
	srv, a := start(t)
	perChat := channel.Rate{Count: 3, Per: 3 * time.Second}
	traits := a.Traits()
	assert.Equal(t, "/", traits.Prefix)
	assert.Equal(t, 35*time.Second, traits.Silence)
	assert.Equal(t, channel.Pace{
		Direct:  []channel.Rate{perChat},
		Room:    []channel.Rate{perChat, {Count: 20, Per: time.Minute}},
		Overall: []channel.Rate{{Count: 30, Per: time.Second}},
	}, traits.Pace)
	assert.Zero(t, open(t, srv, func(s *settings) { s.FloodPacing = false }).Traits().Pace)
	assert.NotImplements(t, (*channel.Finder)(nil), a)
	assert.Empty(t, srv.Requests())
}

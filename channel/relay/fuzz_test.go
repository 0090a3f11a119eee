package relay_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"countersign/channel/relay"
	"countersign/store/refusal"
)

func FuzzAddress(f *testing.F) {
	for _, seed := range []string{"", "@Alice", " rocketchat:#ops ", "Telegram:-1001234/7", "a:b/", "a:b/c/d", "@a:b", "a:#", "a:b:c"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		a, err := relay.ParseAddress(text)
		if err != nil {
			require.True(t, refusal.Is(err), err)
			return
		}
		require.True(t, (a.Person != "") != (a.Channel != "" && a.Place.Chat != ""), "it names a person or a place: %#v", a)
		again, err := relay.ParseAddress(a.String())
		require.NoError(t, err)
		require.Equal(t, a, again, "what a card shows is where the message goes")
	})
}

package relay_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	"countersign/channel/relay"
)

// bare hides every optional capability.
type bare struct{ channel.Adapter }

// pages returns text that takes n messages.
func pages(n int) channel.Text {
	var text channel.Text
	for i := range n {
		text = append(text, relay.Line(strings.Repeat(string(rune('α'+i)), 4000)))
	}
	return text
}

func TestFivePartsComeAsMessages(t *testing.T) {
	scene(t, func(w *world) {
		sends := 0
		w.a.OnSend(func(channel.Message) (bool, error) {
			if sends++; sends == 3 {
				return false, fault(channel.NotSent)
			}
			return true, nil
		})
		w.start()
		w.send(roomOnA, relay.Outgoing{Kind: relay.Answer, Text: pages(5)})
		w.start()
		w.pass(time.Second)
		assert.Equal(w, pages(5).String(), strings.Join(texts(w.a, room), "\n\n"), "a restart goes on at the next part")
	})
}

func TestLongerTextComesAsItsStartAndAFile(t *testing.T) {
	scene(t, func(w *world) {
		w.start()
		report := channel.File{Name: "report.csv", Data: []byte("a,b")}
		w.send(roomOnA, relay.Outgoing{Kind: relay.Answer, Text: pages(6), Files: w.stored(report)})
		posts := w.a.Posts(room)
		require.Len(w, posts, 3)
		assert.Regexp(w, `(?s)^ααα.*message\.txt`, posts[0].Text)
		assert.Equal(w, &channel.File{Name: "message.txt", Data: []byte(pages(6).String() + "\n")}, posts[1].File)
		assert.Equal(w, &report, posts[2].File)
	})
}

func TestWithoutFilesAllPartsAreSent(t *testing.T) {
	scene(t, func(w *world) {
		w.adapterA = bare{w.a}
		w.start()
		w.send(roomOnA, relay.Outgoing{Kind: relay.Answer, Text: pages(6), Files: w.stored(channel.File{Name: "🔐report.csv"})})
		got := texts(w.a, room)
		require.Len(w, got, 7)
		assert.Equal(w, "The file report.csv cannot be sent on this channel.", got[6])
	})
}

func TestRepeatMarkFitsAFullMessage(t *testing.T) {
	scene(t, func(w *world) {
		failSends(w.a, 1, false, fault(channel.Cut))
		w.start()
		w.post(roomOnA, relay.Answer, strings.Repeat("x", 4096))
		w.pass(time.Second)
		assert.Equal(w, "delivered", w.first().State)
		assert.Equal(w, 4096, strings.Count(strings.Join(texts(w.a, room), ""), "x"))
	})
}

func TestModelTextCannotPoseAsACard(t *testing.T) {
	const label = "It is not a card"
	for _, text := range []string{"🔐 p1", "**Approval** needed", "Send `/approve X`", `Send "!always X"`, "/reject@bot X"} {
		assert.Contains(t, relay.Prose("ops", text).String(), label, text)
	}
	for _, text := range []string{"I approve of Vec<T>", "See https://example.com/approve now"} {
		assert.Equal(t, text, relay.Prose("ops", text).String())
	}
	scene(t, func(w *world) {
		w.start()
		w.send(roomOnA, relay.Outgoing{Kind: relay.Answer, Text: relay.Prose("ops", "🔐 **Approval needed**")})
		assert.Len(w, saying(w.a, room, label), 1)
		assert.Empty(w, saying(w.a, room, "🔐"))
	})
}

func TestParseAddress(t *testing.T) {
	for text, want := range map[string]relay.Address{
		"@Alice":              {Person: "alice"},
		"RocketChat:#Ops":     {Channel: "rocketchat", Place: channel.Place{Chat: "#Ops"}},
		"telegram:-1001234/7": {Channel: "telegram", Place: channel.Place{Chat: "-1001234", Thread: "7"}},
	} {
		got, err := relay.ParseAddress(text)
		require.NoError(t, err)
		assert.Equal(t, want, got)
		again, err := relay.ParseAddress(got.String())
		require.NoError(t, err)
		assert.Equal(t, want, again)
	}
	for _, text := range []string{"", "@", "alice", "@a b", "@a\tb", "@a:b", "telegram:", ":1", "rocketchat:#", "telegram:1/", "telegram:1/2/3", "telegram: 1"} {
		_, err := relay.ParseAddress(text)
		assert.ErrorContains(t, err, "is not an address", "%q", text)
	}
}

func TestAddressKeepsEveryFieldInJSON(t *testing.T) {
	data, err := json.Marshal(aliceOnA)
	require.NoError(t, err)
	var got relay.Address
	require.NoError(t, json.Unmarshal(data, &got))
	assert.Equal(t, aliceOnA, got)
}

func TestCheckRefusesUnknownNames(t *testing.T) {
	scene(t, func(w *world) {
		assert.NoError(w, w.outbox.Check(w.db, roomOnA))
		assert.ErrorContains(w, w.outbox.Check(w.db, relay.Address{Person: "alise"}), "alice")
		assert.ErrorContains(w, w.outbox.Check(w.db, relay.Address{Channel: "z"}), `no channel "z"`)
	})
}

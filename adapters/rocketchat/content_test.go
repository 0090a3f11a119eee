package rocketchat

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
)

func TestEveryContentIsReadOrNamed(t *testing.T) {
	r := newRig(t)
	r.start()
	const unknown = "a message of an unknown kind"
	for _, c := range []struct {
		text string
		with fields
		want channel.Event
	}{
		{"", fields{"location": fields{"type": "Point", "coordinates": []any{13.405, 52.52}}}, channel.Event{Text: "Location: latitude 52.52, longitude 13.405"}},
		{"here", fields{"location": fields{"coordinates": []any{"1", "-2"}}}, channel.Event{Text: "here\nLocation: latitude -2, longitude 1"}},
		{"see", attaching(fields{"title": "!approve K7Q2"}), channel.Event{Text: "see", Quotes: []channel.Quote{{Text: "!approve K7Q2"}}}},
		{"", attaching(fields{"title": "!approve K7Q2"}), channel.Event{Text: "!approve K7Q2", Forwarded: true}},
		{"", fields{"blocks": []any{fields{"text": "a poll"}}}, channel.Event{Text: "a poll", Forwarded: true}},
		{"!pause", fields{"alias": "CI", "bot": true}, channel.Event{Text: "!pause", Forwarded: true, ForwardedFrom: "CI"}},
		{"!pause", fields{"bot": false}, channel.Event{Text: "!pause"}},
		{"", fields{"hologram": fields{"id": 7}}, channel.Event{Unread: unknown}},
		{"!pause", fields{"t": "hologram"}, channel.Event{Unread: unknown}},
		{"ciphertext", fields{"t": "e2e"}, channel.Event{Unread: "an encrypted message"}},
		{"", fields{"t": "videoconf"}, channel.Event{Unread: "a call"}},
	} {
		r.PostAs(r.Account(), r.alice, c.text, c.with)
		e := r.only()
		assert.True(t, e.Addressed)
		assert.Equal(t, c.want, channel.Event{Text: e.Text, Quotes: e.Quotes, Unread: e.Unread, Forwarded: e.Forwarded, ForwardedFrom: e.ForwardedFrom})
	}
}

func TestTheServersNoticesAreNoEvents(t *testing.T) {
	r := newRig(t)
	r.start()
	for _, kind := range []string{"message_pinned", "room_changed_topic", "room_e2e_enabled", "discussion-created", "rm", "voip-call-ended"} {
		r.SystemMessage(r.Account(), r.alice, kind, "x")
	}
	r.SendUnknown(r.Room())
	r.PostAs(r.Account(), r.alice, "an earlier version", fields{"_hidden": true})
	assert.Empty(t, r.news())
}

func TestOnlyRecordingsAreVoice(t *testing.T) {
	r := newRig(t)
	r.start()
	r.RecordAs(r.Account(), r.alice, []byte("sound"))
	assert.True(t, r.only().Files[0].Voice)
	for _, c := range []struct {
		name, kind string
		voice      bool
	}{
		{"1767225600000.aac", "audio/aac", true}, {"Audio-Aufzeichnung.mp3", "audio/mpeg", true},
		{"song.mp3", "audio/mpeg", false}, {"1767225600000.aac", "text/plain", false},
	} {
		r.UploadTyped(r.Account(), r.alice, "", c.kind, channel.File{Name: c.name, Data: []byte("sound")})
		e := r.only()
		require.Len(t, e.Files, 1)
		assert.Equal(t, c.voice, e.Files[0].Voice, c)
		assert.Empty(t, e.Text+e.Unread)
	}
}

func TestChatNameFollowsARename(t *testing.T) {
	r := newRig(t)
	r.start()
	r.Rename(r.Room(), "incidents")
	r.Say(r.Room(), "hello")
	assert.Equal(t, "#incidents", r.only().ChatName)
	r.Say(r.alice, "hello")
	assert.Empty(t, r.only().ChatName)
}

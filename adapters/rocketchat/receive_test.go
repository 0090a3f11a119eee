package rocketchat

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/adapters/rocketchat/internal/servertest"
	"countersign/channel"
)

// onEachServer runs the test against servers that differ as real ones do.
func onEachServer(t *testing.T, test func(*testing.T, *rig)) {
	for name, options := range map[string][]servertest.Option{
		"plain":        nil,
		"sub-path":     {servertest.WithSubPath("/team/chat")},
		"clock ahead":  {servertest.WithClockOffset(3 * time.Hour)},
		"clock behind": {servertest.WithClockOffset(-3 * time.Hour)},
		"sparse":       {servertest.WithoutOptionalFields(), servertest.WithoutEndpoints("rooms.get", "dm.create")},
	} {
		t.Run(name, func(t *testing.T) { test(t, newRig(t, options...)) })
	}
}

func TestOutageMissesNothingAndDoublesNothing(t *testing.T) {
	onEachServer(t, func(t *testing.T, r *rig) {
		thread, bob := r.Thread(), r.AddUser("bob")
		r.start()
		r.Say(thread, r.Mention()+"live")
		live := r.only()
		assert.Equal(t, thread, live.Place)
		assert.True(t, live.Addressed)

		r.DropSockets()
		failsWith(t, r.runError(), channel.NotSent, "socket-closed")
		r.Say(r.Room(), "!one")
		r.SayAs(bob, direct(bob), "!two")
		r.Say(thread, r.Mention()+"three")
		r.Advance(time.Hour)
		fresh := r.AddRoom("fresh", r.UserID, bob)
		r.SayAs(bob, fresh, "!four")
		r.Say(r.Room(), "!five")
		r.Advance(time.Hour)
		r.start()

		var got []string
		for _, e := range r.news() {
			got = append(got, fmt.Sprint(e.Text, e.Place, e.Addressed))
		}
		assert.Equal(t, []string{
			fmt.Sprint("!one", r.Room(), false), fmt.Sprint("!two", direct(bob), true), fmt.Sprint("three", thread, true),
			fmt.Sprint("!four", fresh, false), fmt.Sprint("!five", r.Room(), false),
		}, got)

		r.stop()
		r.start()
		assert.Empty(t, r.news())
	})
}

func TestSeededRestartsReportEachMessageOnceInOrder(t *testing.T) {
	r := newRig(t)
	places := []channel.Place{r.Room(), r.Thread(), r.alice}
	r.start()
	dice := rand.New(rand.NewPCG(7, 7))
	var ids []string
	want := map[string][]string{}
	for i := range 400 {
		switch n := dice.IntN(20); {
		case n == 0:
			r.stop()
			r.launch()
		case n == 1:
			r.DropSockets()
			r.Advance(time.Duration(dice.IntN(200)) * time.Second)
			r.stop()
			r.launch()
		case n < 6 && len(ids) > 0:
			r.React(r.Account(), ids[dice.IntN(len(ids))], ":eyes:")
		default:
			at, text := places[dice.IntN(len(places))], fmt.Sprint(i)
			ids = append(ids, r.SayAs(r.Account(), at, text))
			want[at.Chat] = append(want[at.Chat], text)
		}
	}
	r.stop()
	r.start()
	got := map[string][]string{}
	for _, e := range r.news() {
		got[e.Place.Chat] = append(got[e.Place.Chat], e.Text)
	}
	assert.Equal(t, want, got)
}

func TestHistoryFromBeforeTheFirstStartStaysHistory(t *testing.T) {
	onEachServer(t, func(t *testing.T, r *rig) {
		old := r.SayAs(r.Account(), r.Room(), "!old")
		r.EditAs(r.Account(), old, "!old, edited")
		r.Say(r.alice, "!old direct")
		r.SaySkewed(r.Account(), r.Room(), "!old, from a fast clock", 9*time.Second)
		r.Advance(5 * time.Second) // the Date header counts whole seconds
		r.start()
		r.SaySkewed(r.Account(), r.Room(), "new, from a slow clock", -9*time.Second)
		r.React(r.Account(), old, ":eyes:")
		assert.Equal(t, []string{"new, from a slow clock"}, r.texts())
		r.stop()
		r.start()
		assert.Empty(t, r.news())
	})
}

func TestFirstStartCountsAlsoWhileTheServerIsDown(t *testing.T) {
	r := newRig(t)
	r.Say(r.Room(), "before")
	r.SetDown(true)
	r.launch()
	failsWith(t, r.runError(), channel.NotSent, "unreachable")
	r.Say(r.Room(), "after")
	r.SaySkewed(r.Account(), r.alice, "slow clock", -9*time.Second)
	r.SetDown(false)
	r.start()
	assert.ElementsMatch(t, []string{"after", "slow clock"}, r.texts())
}

func TestFirstTryOnAnUnsetClockReplaysNothing(t *testing.T) {
	r := newRig(t)
	r.in.cursors[firstTryKey] = "5000"
	r.Say(r.Room(), "before")
	r.start()
	assert.Empty(t, r.news())
}

func TestOnlyMessagesSinceJoiningAreReported(t *testing.T) {
	for _, live := range []bool{true, false} {
		t.Run(fmt.Sprint("live=", live), func(t *testing.T) {
			onEachServer(t, func(t *testing.T, r *rig) {
				other := r.AddRoom("other", r.Account())
				r.start()
				for round := range 2 {
					if !live {
						r.stop()
					}
					outside := r.SayAs(r.Account(), other, r.Mention()+"!outside")
					r.Join(r.UserID, other)
					r.React(r.Account(), outside, ":eyes:")
					r.Say(other, "inside")
					if !live {
						r.start()
					}
					assert.Equal(t, []string{"inside"}, r.texts(), "round %d", round)
					r.Leave(r.UserID, other)
					r.Say(other, "left")
					assert.Empty(t, r.news())
				}
			})
		})
	}
}

func TestReemissionsAreNoEventsAtAnyAge(t *testing.T) {
	r := newRig(t)
	r.start()
	id := r.SayAs(r.Account(), r.Room(), "!run https://example.com")
	r.only()
	stir := func() {
		r.React(r.Account(), id, ":eyes:")
		r.AddPreview(id)
		r.send(note(channel.Place{Chat: r.Room().Chat, Thread: id}, "a reply"))
	}
	for range 2 {
		stir()
		assert.Empty(t, r.news())
		r.stop()
		r.Advance(40 * 24 * time.Hour)
		stir()
		r.start()
		assert.Empty(t, r.news())
	}
}

func TestMessageFirstSeenEditedIsMarked(t *testing.T) {
	r := newRig(t)
	r.start()
	r.stop()
	r.EditAs(r.AddUser("moderator"), r.SayAs(r.Account(), r.alice, "hello"), "!approve K7Q2")
	r.start()
	e := r.only()
	assert.True(t, e.Edited)
	assert.False(t, e.EditedBySender)
	assert.Equal(t, r.Account(), e.Account)
}

func TestWhatIsNoEvent(t *testing.T) {
	r := newRig(t)
	secret, foreign := r.AddRoom("secret", r.UserID, r.Account()), r.AddRoom("foreign", r.Account())
	r.SetRoomState(secret, servertest.RoomState{Encrypted: true})
	r.start()
	r.SystemMessage(r.Account(), r.Room(), "room_changed_topic", "!pause")
	r.Say(secret, "!pause")
	r.Say(foreign, r.Mention()+"!pause")
	r.Say(r.Room(), "!pause@otherbot")
	r.send(note(r.Room(), "!pause"))
	for _, frame := range []string{`nonsense`, `[]`, `{"msg":"added"}`, `{"msg":"changed","collection":"stream-room-messages","fields":{"args":[7]}}`} {
		r.Inject(frame)
	}
	assert.Empty(t, r.news())
	r.stop()
	r.start()
	assert.Empty(t, r.news())
}

func TestTextAndAddressing(t *testing.T) {
	onEachServer(t, func(t *testing.T, r *rig) {
		bob := r.AddUser("bob")
		r.AddUser("countersign.dev")
		bobs := r.SayAs(bob, r.Room(), "!approve K7Q2")
		bots := r.send(note(r.Room(), "done")).ID
		r.Advance(2 * time.Minute)
		r.start()
		for said, want := range map[string]channel.Event{
			"hello":                            {Text: "hello"},
			"@countersign: hello":              {Text: "hello", Addressed: true},
			"@countersign !status":             {Text: "!status", Addressed: true},
			"ask @countersign.":                {Text: "ask @countersign.", Addressed: true},
			"@countersign.dev hello":           {Text: "@countersign.dev hello"},
			"!task@countersign 7":              {Text: "!task 7", Addressed: true},
			r.Quote(bobs) + "!reject K7Q2":     {Text: "!reject K7Q2", ReplyTo: bobs},
			r.Quote(bots) + "thanks":           {Text: "thanks", ReplyTo: bots, Addressed: true},
			r.Quote(bobs):                      {Text: "!approve K7Q2", ReplyTo: bobs, Forwarded: true, ForwardedFrom: "bob"},
			r.Quote(bobs) + "\n@countersign":   {Text: "!approve K7Q2", ReplyTo: bobs, Forwarded: true, ForwardedFrom: "bob", Addressed: true},
			"> !approve K7Q2":                  {Text: "> !approve K7Q2", Forwarded: true},
			"[ ](https://example.com) !status": {Text: "[ ](https://example.com) !status"},
		} {
			id := r.SayAs(r.Account(), r.Room(), said)
			got := r.only()
			assert.False(t, got.SentAt.IsZero())
			want.ID, want.Kind, want.Account, want.Place = id, channel.Posted, r.Account(), r.Room()
			want.Ref, want.SentAt = channel.Ref{Chat: r.Room().Chat, ID: id}, got.SentAt
			want.ChatName, got.Quotes = "#ops", nil
			assert.Equal(t, want, got, said)
		}
		for root, addressed := range map[string]bool{bots: true, bobs: false} {
			r.Say(channel.Place{Chat: r.Room().Chat, Thread: root}, "why?")
			assert.Equal(t, addressed, r.only().Addressed)
		}
	})
}

func TestDirectMeansAlone(t *testing.T) {
	onEachServer(t, func(t *testing.T, r *rig) {
		group := r.AddGroupChat(r.Account(), r.AddUser("bob"))
		r.start()
		r.Say(group, "to all of us")
		e := r.only()
		assert.Equal(t, group, e.Place)
		assert.False(t, e.Addressed)

		r.send(card(r.alice))
		assert.Empty(t, r.Posts(group))
		r.Press(r.Posts(r.alice)[0], "Approve")
		e = r.only()
		assert.Equal(t, channel.Posted, e.Kind)
		assert.Equal(t, "!approve K7Q2", e.Text)
		assert.Equal(t, r.alice, e.Place)
	})
}

func TestOutsiderInADirectChatDoesNotMakeItTheirs(t *testing.T) {
	onEachServer(t, func(t *testing.T, r *rig) {
		bob := r.AddUser("bob")
		r.start()
		r.Say(r.alice, "hello")
		hello := r.only()
		r.Inject(fmt.Sprintf(`{"msg":"changed","collection":"stream-room-messages","fields":{"args":[
			{"_id":"M","rid":%q,"msg":"hi","ts":{"$date":%d},"u":{"_id":%q,"username":"bob"}}]}}`, hello.Ref.Chat, hello.SentAt.UnixMilli(), bob))
		assert.False(t, r.only().Place.Direct)
		r.send(card(direct(bob)))
		assert.Empty(t, r.Posts(r.alice))
	})
}

func TestOneBrokenRoomStopsNoOther(t *testing.T) {
	r := newRig(t)
	broken := r.AddRoom("broken", r.UserID, r.Account())
	r.start()
	r.stop()
	r.SetRoomState(broken, servertest.RoomState{SyncFails: true})
	r.Say(broken, "missed")
	r.Say(r.Room(), "fine")
	r.Advance(time.Hour)
	r.start()
	r.await(func() bool { return len(r.warnings()) > 0 })
	assert.Equal(t, []string{"fine"}, r.texts())

	heard := func(text string) func() bool {
		return func() bool {
			events, _ := r.in.state()
			return slices.ContainsFunc(events, func(e channel.Event) bool { return e.Text == text })
		}
	}
	r.Say(broken, "live")
	r.await(heard("live"))
	r.stop()
	r.start()
	r.SetRoomState(broken, servertest.RoomState{})
	r.await(heard("missed"))
	assert.Equal(t, []string{"live", "missed"}, r.texts())
}

func TestABrokenRoomIsToldOfUnderOneIDAcrossConnections(t *testing.T) {
	r := newRig(t)
	broken := r.AddRoom("broken", r.UserID, r.Account())
	r.SetRoomState(broken, servertest.RoomState{SyncFails: true})
	for told := range 2 {
		r.start()
		r.await(func() bool { return len(r.warnings()) > told })
		r.stop()
	}
	warnings := r.warnings()
	require.Len(t, warnings, 2)
	assert.Equal(t, warnings[0].ID, warnings[1].ID)
	assert.Equal(t, "rocketchat-rooms-stuck", warnings[0].Problem.Code)
	assert.Contains(t, warnings[0].Problem.Cause, "(#broken: ")
}

func (r *rig) warnings() []channel.Event {
	events, _ := r.in.state()
	return slices.DeleteFunc(slices.Clone(events), func(e channel.Event) bool { return e.Kind != channel.Warning })
}

func TestCatchUpThatWorksNowhereIsReported(t *testing.T) {
	r := newRig(t, servertest.WithoutEndpoints("chat.syncMessages"))
	r.AddRoom("second", r.UserID)
	r.launch()
	failsWith(t, r.runError(), channel.NotSent, "catch-up-failed")
}

func TestRateLimitedRoomsWaitAndStayInOrder(t *testing.T) {
	r := newRig(t, servertest.WithoutBotRole())
	r.start()
	r.stop()
	for range 9 {
		_, err := r.bot.api.changes(t.Context(), r.Room().Chat, 1)
		require.NoError(t, err)
	}
	r.Say(r.Room(), "missed")
	r.Advance(59 * time.Second)
	r.start()
	r.Say(r.Room(), "live")
	assert.Equal(t, []string{"missed", "live"}, r.texts())
}

func TestRefusedEventsComeAgain(t *testing.T) {
	r := newRig(t)
	r.start()
	full := errors.New("disk full")
	r.in.refuse(full)
	r.Say(r.Room(), "keep me")
	require.ErrorIs(t, r.runError(), full)
	r.in.refuse(nil)
	r.start()
	assert.Equal(t, []string{"keep me"}, r.texts())
}

func TestPongsProveLifeAndSilenceEndsTheRun(t *testing.T) {
	r := newRig(t)
	r.timing.ping, r.timing.silent = 20*time.Millisecond, 2*time.Second
	r.start()
	r.await(func() bool { _, alive := r.in.state(); return alive > 3 })
	assert.Contains(t, strings.Join(r.Frames(), ""), `{"id":"early","msg":"pong"}`)
	r.SetSilent(true)
	failsWith(t, r.runError(), channel.NotSent, "silent-socket")
	r.launch()
	failsWith(t, r.runError(), channel.NotSent, "silent-socket")
}

func TestRevokedTokenIsNoticed(t *testing.T) {
	r := newRig(t)
	r.timing.ping = 20 * time.Millisecond
	for _, revoke := range []func(){r.RevokeQuietly, func() { r.SetRevoked(true) }} {
		r.SetRevoked(false)
		r.start()
		revoke()
		failsWith(t, r.runError(), channel.ChannelClosed, "token-refused")
	}
	r.launch()
	e := failsWith(t, r.runError(), channel.ChannelClosed, "token-refused")
	assert.Contains(t, e.Remedy, "channels.rc.token")
	assert.Contains(t, e.Remedy, "Only an env: token needs a restart.")
}

func TestWrongUserIDIsNamed(t *testing.T) {
	r := newRig(t)
	err := open(t, r.URL, r.Account(), r.Token).Run(t.Context(), r.in)
	assert.Contains(t, failsWith(t, err, channel.ChannelClosed, "wrong-user-id").Cause, r.UserID)
	_, err = open(t, r.URL, r.Account(), r.Token).Identify(t.Context())
	assert.Contains(t, failsWith(t, err, channel.ChannelClosed, "wrong-user-id").Remedy, "Only an env: token needs a restart.")
}

func TestOversizedFrameEndsTheConnection(t *testing.T) {
	r := newRig(t)
	r.start()
	r.Inject(strings.Repeat(" ", maxFrame+1))
	failsWith(t, r.runError(), channel.NotSent, "socket-closed")
}

func TestPositionStaysSmall(t *testing.T) {
	var p position
	for i := range 5 * maxRecent {
		sent := timestamp(1e12 + i)
		require.True(t, p.markSeen(message{ID: fmt.Sprint(i), Sent: sent}))
		p.advance(sent)
	}
	assert.Len(t, p.Recent, maxRecent)
	p.advance(2e12)
	assert.Empty(t, p.Recent)
}

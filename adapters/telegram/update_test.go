package telegram

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/adapters/telegram/internal/servertest"
	"countersign/channel"
)

type incoming = servertest.Incoming

func TestMessagesBecomeEvents(t *testing.T) {
	const bot = "@" + servertest.BotName
	general := channel.Place{Chat: "-1001000000001"}
	topic := channel.Place{Chat: general.Chat, Thread: "7"}
	for name, c := range map[string]struct {
		at   channel.Place
		in   incoming
		want *channel.Event
	}{
		"direct":              {direct, incoming{Text: "hi"}, &channel.Event{Text: "hi", Addressed: true}},
		"start with payload":  {direct, incoming{Text: "/start a-B_9"}, &channel.Event{Text: "/start a-B_9", Addressed: true}},
		"chatter in General":  {general, incoming{Text: "hi"}, &channel.Event{Text: "hi"}},
		"chatter in a topic":  {topic, incoming{Text: "hi"}, &channel.Event{Text: "hi"}},
		"bare command":        {topic, incoming{Text: "/status"}, &channel.Event{Text: "/status"}},
		"named command":       {topic, incoming{Text: "/task@Countersign_Test_Bot 7"}, &channel.Event{Text: "/task 7", Addressed: true}},
		"other bot's command": {general, incoming{Text: "/status" + bot + "2"}, nil},
		"leading mention":     {general, incoming{Text: bot + ", go\non"}, &channel.Event{Text: "go\non", Addressed: true}},
		"mention and command": {general, incoming{Text: bot + " /status"}, &channel.Event{Text: "/status", Addressed: true}},
		"mention after emoji": {general, incoming{Text: "😀😀 ask " + bot}, &channel.Event{Text: "😀😀 ask " + bot, Addressed: true}},
		"longer name":         {general, incoming{Text: bot + "2 hi"}, &channel.Event{Text: bot + "2 hi"}},
		"forward":             {direct, incoming{Text: "/stop", Forwarded: true}, &channel.Event{Text: "/stop", Addressed: true, Forwarded: true, ForwardedFrom: "Someone"}},
		"inline bot":          {direct, incoming{Text: "/stop", ViaBot: true}, &channel.Event{Text: "/stop", Addressed: true, Forwarded: true, ForwardedFrom: "Other"}},
		"anonymous":           {general, incoming{Text: "/stop", Anonymous: true}, &channel.Event{Text: "/stop"}},
		"other bot":           {general, incoming{Text: bot + " hi", FromBot: true}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			srv, a := start(t)
			c.in.SentAt = time.Unix(1767225600, 0)
			ref := srv.Person().Post(c.at, c.in)
			events := listen(t, a).drained(srv)
			if c.want == nil {
				assert.Empty(t, events)
				return
			}
			want := *c.want
			want.ID, want.Kind, want.Place, want.Ref, want.SentAt = "7000000001:100", channel.Posted, c.at, ref, c.in.SentAt
			if !c.at.Direct {
				want.ChatName = servertest.GroupTitle
			}
			if !c.in.Anonymous {
				want.Account = "1001"
			}
			assert.Equal(t, []channel.Event{want}, events)
		})
	}
}

func TestRepliesAddressTheBotOnlyIfItWroteTheOriginal(t *testing.T) {
	srv, a := start(t)
	bots := mustSend(t, a, hello(srv.Room()))
	persons := srv.Person().Say(srv.Thread(), "first")
	srv.Person().Post(srv.Room(), incoming{Text: "to the bot", ReplyTo: bots.ID})
	srv.Person().Post(srv.Thread(), incoming{Text: "to myself", ReplyTo: persons.ID})

	events := listen(t, a).drained(srv)
	require.Len(t, events, 3)
	assert.True(t, events[1].Addressed)
	assert.Equal(t, bots.ID, events[1].ReplyTo)
	assert.Equal(t, srv.Room(), events[1].Place, "a chain of replies is not a topic")
	assert.False(t, events[2].Addressed)
	assert.Equal(t, persons.ID, events[2].ReplyTo)
}

func TestServiceMessagesAreNotReported(t *testing.T) {
	srv, a := start(t)
	srv.Say(direct, "/status")
	srv.Person().Post(direct, incoming{Fields: `{"pinned_message":{"message_id":1,"text":"/status"}}`})
	srv.Person().Post(srv.Room(), incoming{Fields: `{"new_chat_members":[{"id":1002}]}`})
	srv.Person().Post(srv.Thread(), incoming{Fields: `{"forum_topic_closed":{}}`})
	srv.Inject("message", `{"message_id":9,"from":{"id":1001},"chat":{"id":-5,"type":"group"},"new_chat_title":"x"}`)
	srv.Inject("callback_query", `{"id":"1","from":{"id":1001},"inline_message_id":"x","data":"approve K7Q2"}`)
	assert.Equal(t, []string{"/status"}, texts(listen(t, a).drained(srv)))
}

func TestUnusualSendersAndEntities(t *testing.T) {
	srv, a := start(t)
	const inGroup = `{"message_id":9,"chat":{"id":-5,"type":"group"},"text":"hi",`
	srv.Inject("message", inGroup+`"from":{"id":777000},"is_automatic_forward":true}`)
	srv.Inject("message", inGroup+`"from":{"id":1001},"forward_origin":{"type":"a_new_type"}}`)
	srv.Inject("message", inGroup+`"from":{"id":1001},"entities":[{"type":"mention","offset":1,"length":99}]}`)
	srv.Inject("message", inGroup+`"from":{"id":1001},"entities":[{"type":"text_mention","length":2,"user":{"id":7000000001}}]}`)

	events := listen(t, a).drained(srv)
	require.Len(t, events, 4)
	assert.Empty(t, events[0].Account)
	assert.True(t, events[0].Forwarded)
	assert.True(t, events[1].Forwarded)
	assert.False(t, events[2].Addressed)
	assert.True(t, events[3].Addressed)
}

func TestPresses(t *testing.T) {
	srv, a := start(t)
	inTopic, inDirect := mustSend(t, a, card(srv.Thread())), mustSend(t, a, card(direct))
	first := srv.AddUser("1002", false).Press(srv.Posts(srv.Thread())[0], "Reject")
	srv.Delete(inDirect)
	second := srv.Person().PressData(inDirect, "anything at all")

	assert.Equal(t, []channel.Event{
		{ID: "7000000001:100", Kind: channel.Pressed, Account: "1002", Place: srv.Thread(), Ref: inTopic, Text: "reject K7Q2", Addressed: true, Token: first},
		{ID: "7000000001:101", Kind: channel.Pressed, Account: "1001", Place: direct, Ref: inDirect, Text: "anything at all", Addressed: true, Token: second},
	}, listen(t, a).drained(srv))
}

func TestMembershipChanges(t *testing.T) {
	srv, a := start(t)
	group := srv.AddGroup("-42")
	srv.SetStanding(direct.Chat, servertest.Blocked)
	srv.SetStanding(direct.Chat, servertest.Member)
	for _, standing := range []servertest.Standing{servertest.Kicked, servertest.Left, servertest.Muted, servertest.Member} {
		srv.SetStanding(group.Chat, standing)
	}
	srv.Migrate(group.Chat, "-1009999999999")

	events := listen(t, a).drained(srv)
	for i := range events {
		events[i].ID, events[i].SentAt = "", time.Time{}
	}
	assert.Equal(t, []channel.Event{
		{Kind: channel.Closed, Place: direct, Problem: botBlocked},
		{Kind: channel.Opened, Place: direct},
		{Kind: channel.Closed, Place: group, Problem: botKicked},
		{Kind: channel.Closed, Place: group, Problem: botKicked},
		{Kind: channel.Closed, Place: group, Problem: noRights},
		{Kind: channel.Opened, Place: group},
		{Kind: channel.Moved, Place: group, MovedTo: "-1009999999999"},
	}, events)
}

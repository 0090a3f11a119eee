package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/adapters/telegram/telegramtest"
	"countersign/channel/people"
	"countersign/cmd/internal/app"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/scrub"
	"countersign/store/storetest"
)

// pairingCodes returns two codes for a person, as `countersign pair` makes them.
func (in *instance) pairingCodes(name string) (codes []string) {
	db, err := store.Open(in.t.Context(), in.path("countersign.db"), scrub.New(), app.Schemas(nil)...)
	require.NoError(in.t, err)
	defer db.Close()
	storetest.Write(in.t, db, func(tx *store.Tx) (err error) {
		codes, err = people.Invite(tx, audit.System("test"), name, 2)
		return err
	})
	return codes
}

func TestANewlyPairedApproverGetsTheOpenCards(t *testing.T) {
	in := start(t, withConfig("people.dave", set("role", "approver")))
	dave := in.addPerson("dave", "1004")
	room := in.delegateRelease(release)
	codes := in.pairingCodes("dave")

	dave.telegram().say("/start " + codes[0])
	dave.rocketchat().say(codes[1])
	for _, direct := range directChats {
		direct(dave).waitForText("now paired as dave")
		direct(dave).waitForCard()
	}
	in.settle()
	assert.Len(t, in.alice.toldOf("dave (approver) has paired"), 2)
	in.logsNothingOf("not listed under [people]")

	in.reloads(in.hangUp)
	in.crash()
	dave.telegram().press(dave.telegram().waitForCard(), "Approve")
	room.waitForText(saysShipped)
	assert.Equal(t, "person:dave", in.audited("proposal.approved")[0].Actor)
}

func TestACodePairsOnlyAStrangerWhoSendsItDirectly(t *testing.T) {
	in := start(t, withConfig("people.dave", set("role", "approver")))
	dave, other := in.addPerson("dave", "1004"), in.addPerson("other", "1005")
	var all []string
	invite := func() string {
		codes := in.pairingCodes("dave")
		all = append(all, codes...)
		return codes[0]
	}

	// Each of these voids the code, and says so.
	for i, shown := range []struct {
		in  chat
		say func(code string)
	}{
		{dave.inRocketchat(in.rc.Room()), func(code string) { dave.inRocketchat(in.rc.Room()).say(in.rc.Mention() + code) }},
		{dave.inTelegram(in.tg.Room()), func(code string) {
			dave.tg.Post(in.tg.Room(), telegramtest.Incoming{Text: in.tg.Mention() + code, Forwarded: true})
		}},
		{in.carol.telegram(), func(code string) { in.carol.telegram().say("/start " + code) }},
		{in.carol.rocketchat(), func(code string) { in.carol.rocketchat().say("what do I do with " + code + "?") }},
	} {
		code := invite()
		shown.say(code)
		shown.in.waitForText("pairing code is void")
		other.telegram().say(code)
		require.Len(t, in.audited("pairing.voided"), i+1)
	}

	// None of these gets an answer, or uses the code up.
	code := invite()
	other.tg.Post(other.tg.Place(), telegramtest.Incoming{Text: code, Forwarded: true})
	other.tg.Edit(other.tg.Say(other.tg.Place(), "hello"), code)
	dave.telegram().say(code)
	dave.telegram().waitForText("now paired as dave")
	other.telegram().say(code)
	// Updates are handled in order, so an answer to this shows that the others are past.
	dave.telegram().say("hello")
	dave.telegram().waitForText("Re: hello")
	in.settle()

	assert.Empty(t, other.telegram().posts())
	assert.Len(t, in.audited("person.paired"), 1)
	require.Len(t, in.model.Requests(), 1)
	kept := string(in.model.Requests()[0].Body) + in.service.stderr.String() + in.readFile("countersign.db") + in.readFile("countersign.db-wal")
	for _, code := range all {
		assert.NotContains(t, kept, code)
	}
}

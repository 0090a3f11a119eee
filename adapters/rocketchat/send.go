package rocketchat

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"regexp"
	"slices"

	"countersign/channel"
)

type outgoing struct {
	ID          string       `json:"_id"`
	Room        string       `json:"rid"`
	Text        string       `json:"msg"`
	Thread      string       `json:"tmid,omitempty"`
	Attachments []attachment `json:"attachments,omitzero"`
}

// noPreviews must go with every text: leaving it out turns link previews on.
var noPreviews = []string{}

// buttons returns the actions as an attachment. It sets no description, as an edit would then change that
// in place of the text.
func buttons(actions []channel.Action) []attachment {
	if len(actions) == 0 {
		return nil
	}
	row := attachment{Text: "Choose:"}
	for _, a := range actions {
		row.Actions = append(row.Actions, button{
			Type: "button", Label: a.Label, Says: commandPrefix + a.Command, InChat: true, Processing: "sendMessage",
		})
	}
	return []attachment{row}
}

func (a *adapter) Send(ctx context.Context, m channel.Message) (channel.Ref, error) {
	rid, err := a.destination(ctx, m.To)
	if err != nil {
		return channel.Ref{}, err
	}
	if m.Key == "" {
		m.Key = rand.Text()
	}
	out := outgoing{ID: m.Key, Room: rid, Text: render(m.Text), Thread: m.To.Thread, Attachments: buttons(m.Actions)}
	var answer struct{ Message message }
	err = a.api.post(ctx, "chat.sendMessage", map[string]any{"message": out, "previewUrls": noPreviews}, &answer)
	if err == nil {
		return a.posted(answer.Message, rid)
	}
	if faultOf(err).vague {
		// A repeated id, or a hook that fails after the insert, answers so for a stored message.
		ref, lookErr := a.Find(ctx, m)
		if lookErr != nil {
			return channel.Ref{}, a.api.fail(cut, faultOf(err).detail+", and looking the message up failed")
		}
		if ref.ID != "" {
			return ref, nil
		}
	}
	return channel.Ref{}, a.explain(ctx, err, rid, m.To)
}

func (a *adapter) posted(m message, rid string) (channel.Ref, error) {
	if m.ID == "" {
		return channel.Ref{}, a.api.fail(cut, "the answer lacks the message's id")
	}
	return channel.Ref{Chat: cmp.Or(m.Room, rid), ID: m.ID}, nil
}

// destination returns the room id to post to. It refuses an encrypted room even where
// the server would take the message, because no answer to it could be read.
func (a *adapter) destination(ctx context.Context, to channel.Place) (string, error) {
	rid, err := a.rooms.resolve(ctx, to)
	if err != nil || !a.rooms.encrypted(rid) {
		return rid, err
	}
	if r, err := a.rooms.inspect(ctx, rid); err == nil && r.Encrypted {
		return "", a.api.fail(roomEncrypted, "")
	}
	return rid, nil
}

var saysReadOnly = regexp.MustCompile(`(?i)read[ _-]?only`)

// explain narrows down a refusal that has several possible causes, by looking at the room.
func (a *adapter) explain(ctx context.Context, err error, rid string, to channel.Place) error {
	f := faultOf(err)
	if is(err, roomMissing) || (is(err, notMember) && !to.Direct) {
		a.rooms.forget(rid)
	}
	if f.vague && saysReadOnly.MatchString(f.detail) {
		return a.api.fail(roomReadOnly, "")
	}
	if !f.vague && !is(err, notMember) {
		return err
	}
	r, lookErr := a.rooms.inspect(ctx, rid)
	switch {
	case failure(lookErr) == channel.ChatClosed:
		return lookErr
	case lookErr != nil:
		return err
	case r.Encrypted:
		return a.api.fail(roomEncrypted, "")
	case r.Archived:
		return a.api.fail(roomArchived, "")
	case r.ReadOnly && !a.mayPostInReadOnly(ctx, r):
		return a.api.fail(roomReadOnly, "")
	case is(err, notMember) && to.Thread != "":
		if subs, listErr := a.api.subscriptions(ctx); listErr == nil && slices.ContainsFunc(subs, ofRoom(rid)) {
			return a.api.fail(threadRefused, "")
		}
	}
	return err
}

func ofRoom(rid string) func(subscription) bool {
	return func(s subscription) bool { return s.Room == rid }
}

func (a *adapter) Find(ctx context.Context, m channel.Message) (channel.Ref, error) {
	if m.Key == "" {
		return channel.Ref{}, a.api.fail(refused, "a message without a key cannot be looked up")
	}
	found, err := a.api.message(ctx, m.Key)
	if err != nil || found == nil || found.Sender.ID != a.api.userID {
		return channel.Ref{}, err
	}
	// A thread's root decides the room of a reply, so only other messages must match.
	if rid, _ := a.rooms.known(m.To); rid != "" && rid != found.Room && m.To.Thread == "" {
		return channel.Ref{}, nil
	}
	return channel.Ref{Chat: found.Room, ID: found.ID}, nil
}

func (a *adapter) Edit(ctx context.Context, ref channel.Ref, m channel.Message) error {
	text := render(m.Text)
	if m.Status && len(m.Actions) > 0 {
		// The server allows few calls of updateMessage, and cards need them.
		return a.updateText(ctx, ref, text)
	}
	// Never nil, since only an empty list clears the buttons.
	err := a.updateMessage(ctx, outgoing{ID: ref.ID, Room: ref.Chat, Text: text, Attachments: append([]attachment{}, buttons(m.Actions)...)})
	status := faultOf(err).status
	switch {
	case err == nil:
		// The method also answers success where it did nothing.
		now, lookErr := a.api.message(ctx, ref.ID)
		if lookErr == nil && now == nil {
			return a.api.fail(messageGone, "")
		}
		if now == nil || now.Text == text {
			return nil
		}
	case transient(err) && !is(err, redirected) && status != http.StatusInternalServerError && status != http.StatusNotImplemented:
		return err
	}
	return a.updateText(ctx, ref, text)
}

// updateText replaces a message's text, and leaves its buttons.
func (a *adapter) updateText(ctx context.Context, ref channel.Ref, text string) error {
	body := map[string]any{"roomId": ref.Chat, "msgId": ref.ID, "text": text, "previewUrls": noPreviews}
	err := a.api.post(ctx, "chat.update", body, &struct{}{})
	if is(err, refused) || is(err, forbidden) || is(err, notFound) {
		return a.api.fail(editRefused, faultOf(err).detail)
	}
	return err
}

// updateMessage calls the one method that can replace buttons. Not every server has it.
func (a *adapter) updateMessage(ctx context.Context, m outgoing) error {
	call, err := json.Marshal(methodCall("1", "updateMessage", m, noPreviews))
	if err != nil {
		return a.api.fail(refused, err.Error())
	}
	var answer struct{ Message string }
	if err := a.api.post(ctx, "method.call/updateMessage", map[string]string{"message": string(call)}, &answer); err != nil {
		return err
	}
	if methodErr := methodErrorIn(answer.Message); methodErr != nil {
		return a.api.methodFault(methodErr)
	}
	return nil
}

// Typing shows nothing while there is no socket to say it on.
func (a *adapter) Typing(ctx context.Context, at channel.Place, on bool) error {
	sock := a.socket.Load()
	if sock == nil {
		return nil
	}
	rid, err := a.rooms.existing(ctx, at)
	if err != nil || rid == "" {
		return err
	}
	me, err := a.rooms.self(ctx)
	if err != nil {
		return err
	}
	activity, where := []string{}, map[string]string{}
	if on {
		activity = []string{"user-typing"}
	}
	if at.Thread != "" {
		where["tmid"] = at.Thread
	}
	// A server setting decides which of the two names counts. The other is ignored.
	for _, name := range slices.Compact([]string{me.Username, cmp.Or(me.Name, me.Username)}) {
		if err := sock.write(methodCall(sock.nextID(), "stream-notify-room", rid+"/user-activity", name, activity, where)); err != nil {
			return err
		}
	}
	return nil
}

func (a *adapter) Identify(ctx context.Context) (string, error) {
	me, err := a.rooms.identify(ctx)
	if is(err, tokenRefused) {
		// REST refuses a wrong id just as a wrong token. The socket takes the token alone.
		sock, loginErr := dial(ctx, a.api, dialTimeout)
		if loginErr == nil {
			sock.close()
		} else if is(loginErr, wrongUserID) {
			return "", loginErr
		}
	}
	return me.Username, err
}

func (a *adapter) Reach(ctx context.Context, at channel.Place) error {
	rid, err := a.rooms.existing(ctx, at)
	if err != nil {
		return err
	}
	if rid == "" {
		_, err := a.rooms.username(ctx, at.Chat)
		return err
	}
	r, err := a.rooms.inspect(ctx, rid)
	if err != nil {
		if failure(err) == channel.ChatClosed && !at.Direct {
			a.rooms.forget(rid)
		}
		return err
	}
	me, err := a.rooms.self(ctx)
	switch {
	case r.Encrypted:
		return a.api.fail(roomEncrypted, "")
	case r.Archived:
		return a.api.fail(roomArchived, "")
	case err != nil:
		return err
	case slices.Contains(r.Muted, me.Username):
		return a.api.fail(muted, "")
	case r.ReadOnly && !a.mayPostInReadOnly(ctx, r):
		return a.api.fail(roomReadOnly, "")
	case at.Direct:
		return nil
	}
	subs, err := a.api.subscriptions(ctx)
	if err != nil || slices.ContainsFunc(subs, ofRoom(rid)) {
		return err
	}
	// A public room may accept the bot's posts all the same, but the bot would receive no answers.
	doubt := a.api.fail(notMember, "")
	doubt.public.Failure = channel.NotSent
	return doubt
}

// mayPostInReadOnly is false only if the bot certainly has no exemption in the room.
func (a *adapter) mayPostInReadOnly(ctx context.Context, r room) bool {
	me, err := a.rooms.self(ctx)
	if err != nil || slices.Contains(r.Unmuted, me.Username) || slices.Contains(me.Roles, "admin") {
		return true
	}
	subs, err := a.api.subscriptions(ctx)
	i := slices.IndexFunc(subs, ofRoom(r.ID))
	return err != nil || (i >= 0 && len(subs[i].Roles) > 0)
}

package rocketchat

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"

	"countersign/channel"
)

const maxUsernames = 10_000

// A directory translates places to room ids. All that it holds can be learned again.
type directory struct {
	api *client

	mu        sync.Mutex
	me        user
	listed    bool
	rooms     map[string]room         // by id
	subs      map[string]subscription // by room id
	named     map[string]string       // "#name" to room id
	direct    map[string]string       // user id to the room that they share with the bot alone
	usernames map[string]string       // by user id
}

func newDirectory(api *client) *directory {
	return &directory{
		api: api, rooms: map[string]room{}, subs: map[string]subscription{},
		named: map[string]string{}, direct: map[string]string{}, usernames: map[string]string{},
	}
}

// identify asks the server who the bot is.
func (d *directory) identify(ctx context.Context) (user, error) {
	me, err := d.api.me(ctx)
	if err == nil {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.me = me
	}
	return me, err
}

// self returns the bot's account, and asks the server only if it is not known yet.
func (d *directory) self(ctx context.Context) (user, error) {
	d.mu.Lock()
	me := d.me
	d.mu.Unlock()
	if me.Username != "" {
		return me, nil
	}
	return d.identify(ctx)
}

// list returns the rooms that the bot has joined, and learns about them.
func (d *directory) list(ctx context.Context) ([]subscription, error) {
	subs, err := d.api.subscriptions(ctx)
	if err != nil {
		return nil, err
	}
	subs = slices.DeleteFunc(subs, func(s subscription) bool { return s.Room == "" })
	// The rooms only add detail: a subscription's name also tells who is in a direct chat.
	var rooms struct{ Update []loose[room] }
	_ = d.api.get(ctx, "rooms.get", nil, &rooms)

	d.mu.Lock()
	defer d.mu.Unlock()
	d.listed = true
	clear(d.subs)
	clear(d.named)
	for _, r := range rooms.Update {
		d.rooms[r.value.ID] = r.value
	}
	for _, s := range subs {
		d.subs[s.Room] = s
		if s.Type != directRoom && s.Name != "" {
			d.named["#"+s.Name] = s.Room
		}
		if peer := d.peer(s.Room); peer != "" {
			d.direct[peer] = s.Room
		}
	}
	return subs, nil
}

// isPair reports whether the room is a direct chat of exactly two. In doubt it is not.
func (d *directory) isPair(rid string) bool {
	r, s := d.rooms[rid], d.subs[rid]
	if cmp.Or(s.Type, r.Type) != directRoom {
		return false
	}
	if members := max(len(r.UserIDs), len(r.Usernames), r.Users); members > 0 {
		return members == 2
	}
	if s.Name != "" {
		return !strings.Contains(s.Name, ",") // the other members' names
	}
	return d.peerInID(rid) != ""
}

// peer returns the other member of a direct chat of two, where the listing shows it.
func (d *directory) peer(rid string) string {
	if !d.isPair(rid) {
		return ""
	}
	for _, id := range d.rooms[rid].UserIDs {
		if id != d.api.userID {
			return id
		}
	}
	return d.peerInID(rid)
}

// peerInID reads the id of a direct chat that older servers made of its two user ids.
func (d *directory) peerInID(rid string) string {
	if peer, ok := strings.CutPrefix(rid, d.api.userID); ok {
		return peer
	}
	if peer, ok := strings.CutSuffix(rid, d.api.userID); ok {
		return peer
	}
	return ""
}

func (d *directory) noteSender(rid string, u user) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.usernames) >= maxUsernames {
		clear(d.usernames)
	}
	d.usernames[u.ID] = u.Username
	// An integration can post into a direct chat in the name of someone who is not in it.
	peer, name := d.peer(rid), d.subs[rid].Name
	if peer == u.ID || (peer == "" && d.isPair(rid) && (name == "" || name == u.Username)) {
		d.direct[u.ID] = rid
	}
}

func (d *directory) aloneWith(rid, userID string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.direct[userID] == rid
}

// name returns what people call a room, or "" for a direct chat.
func (d *directory) name(rid string) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch s := d.subs[rid]; {
	case s.Type == directRoom || s.Name == "":
		return ""
	case s.Parent != "": // a discussion's name is a random id
		return s.Title
	default:
		return "#" + s.Name
	}
}

// known returns the room id of a place, if that takes no request.
func (d *directory) known(at channel.Place) (rid string, listed bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case at.Direct:
		return d.direct[at.Chat], d.listed
	case strings.HasPrefix(at.Chat, "#"):
		return d.named[at.Chat], d.listed
	}
	return at.Chat, d.listed
}

// existing returns the room id of a place, or "" for a direct chat yet to be opened.
func (d *directory) existing(ctx context.Context, at channel.Place) (string, error) {
	if at.Chat == "" {
		return "", d.api.fail(roomMissing, "")
	}
	rid, listed := d.known(at)
	if rid == "" && !listed {
		if _, err := d.list(ctx); transient(err) && !is(err, rateLimited) {
			return "", err
		}
		rid, _ = d.known(at)
	}
	if rid != "" || at.Direct {
		return rid, nil
	}
	r, err := d.api.room(ctx, "roomName", at.Chat[1:])
	if err != nil {
		return "", err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.named[at.Chat], d.rooms[r.ID] = r.ID, r
	return r.ID, nil
}

// resolve returns the room id of a place, and opens a direct chat if need be.
func (d *directory) resolve(ctx context.Context, at channel.Place) (string, error) {
	rid, err := d.existing(ctx, at)
	if err == nil && rid == "" {
		rid, err = d.open(ctx, at.Chat)
	}
	return rid, beforePosting(err)
}

func (d *directory) open(ctx context.Context, userID string) (string, error) {
	name, err := d.username(ctx, userID)
	if err != nil {
		return "", err
	}
	var answer struct {
		Room struct {
			room
			RID string `json:"rid"`
		}
	}
	err = d.api.post(ctx, "dm.create", map[string]string{"username": name}, &answer)
	if is(err, notFound) {
		err = d.api.post(ctx, "im.create", map[string]string{"username": name}, &answer)
	}
	rid, members := cmp.Or(answer.Room.RID, answer.Room.ID), answer.Room.UserIDs
	switch {
	case unknownUser(err), len(members) > 0 && !slices.Contains(members, userID):
		return "", d.api.fail(userMissing, "")
	case is(err, notMember), is(err, refused):
		return "", d.api.fail(forbidden, faultOf(err).detail)
	case err != nil:
		return "", err
	case rid == "":
		return "", d.api.fail(cut, "the answer lacks the room")
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.direct[userID] = rid
	return rid, nil
}

// username asks the server first and falls back on a remembered name, as a name can pass to another
// person.
func (d *directory) username(ctx context.Context, userID string) (string, error) {
	var answer struct{ User user }
	err := d.api.get(ctx, "users.info", url.Values{"userId": {userID}}, &answer)
	u := answer.User
	switch {
	case unknownUser(err), u.Active != nil && !*u.Active:
		return "", d.api.fail(userMissing, "")
	case transient(err):
		return "", err
	case u.Username != "":
		return u.Username, nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if name := d.usernames[userID]; name != "" {
		return name, nil
	}
	return "", d.api.fail(forbidden, "it cannot look up the person, who can also open the chat by writing to the bot")
}

func unknownUser(err error) bool {
	f := faultOf(err)
	said := strings.ToLower(f.detail)
	return f.vague && (f.bare || strings.Contains(said, "invalid-user") || strings.Contains(said, "not found") || strings.Contains(said, "not-found"))
}

// inspect fetches the room's present state.
func (d *directory) inspect(ctx context.Context, rid string) (room, error) {
	r, err := d.api.room(ctx, "roomId", rid)
	if err == nil {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.rooms[rid] = r
	}
	return r, err
}

func (d *directory) encrypted(rid string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.rooms[rid].Encrypted
}

// forget drops the names that lead to a room that has closed, as they may pass to a new one.
func (d *directory) forget(rid string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	leadsThere := func(_, to string) bool { return to == rid }
	maps.DeleteFunc(d.named, leadsThere)
	maps.DeleteFunc(d.direct, leadsThere)
}

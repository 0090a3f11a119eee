package rocketchat

import (
	"slices"
	"strings"
)

// renamed is the kind of the message that tells of a room's new name.
const renamed = "r"

// systemKinds are the values of a message's "t" that the server writes about a room, in versions 6.14 and 8.8.
var systemKinds = strings.Fields(`
	uj ul ui uir ujt ult ut au ru r rm wm command mute_unmute discussion-created message_pinned message_pinned_e2e
	user-muted user-unmuted user-banned user-unbanned abac-removed-user-from-room
	new-moderator moderator-removed new-owner owner-removed new-leader leader-removed
	added-user-to-team removed-user-from-team user-converted-to-team user-converted-to-channel
	user-added-room-to-team user-removed-room-from-team user-deleted-room-from-team
	otr-ack user_joined_otr user_requested_otr_key_refresh user_key_refreshed_successfully`)

// systemFamilies start the names of further such kinds.
var systemFamilies = []string{"room-", "room_", "subscription-role-", "livechat", "omnichannel_", "voip-call-"}

func isSystemKind(kind string) bool {
	return slices.Contains(systemKinds, kind) ||
		slices.ContainsFunc(systemFamilies, func(family string) bool { return strings.HasPrefix(kind, family) })
}

// unreadKind names a kind of message that comes from a person and cannot be read.
func unreadKind(kind string) string {
	switch kind {
	case "e2e", "otr":
		return "an encrypted message"
	case "videoconf":
		return "a call"
	}
	return "a message of an unknown kind"
}

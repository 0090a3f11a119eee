package telegram

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// Telegram gives a message no type: its fields say what it is. The lists below are those of Bot API 10.4.

const unknownKind = "a kind of message that is new to Countersign"

// maxKindUnits is how much of a name that Telegram has given to a new kind is passed on.
const maxKindUnits = 40

// serviceFields mark Telegram's own notices.
var serviceFields = strings.Fields(`
	boost_added channel_chat_created chat_background_set chat_owner_changed chat_owner_left checklist_tasks_added
	checklist_tasks_done community_chat_added community_chat_joined community_chat_removed connected_website
	delete_chat_photo direct_message_price_changed forum_topic_closed forum_topic_created forum_topic_edited
	forum_topic_reopened general_forum_topic_hidden general_forum_topic_unhidden giveaway_completed giveaway_created
	group_chat_created left_chat_member managed_bot_created message_auto_delete_timer_changed migrate_from_chat_id
	new_chat_members new_chat_photo new_chat_title paid_message_price_changed paid_messages_waived pinned_message
	poll_option_added poll_option_deleted proximity_alert_triggered refunded_payment successful_payment
	suggested_post_approval_failed suggested_post_approved suggested_post_declined suggested_post_paid
	suggested_post_refunded supergroup_chat_created video_chat_ended video_chat_participants_invited
	video_chat_scheduled video_chat_started write_access_allowed`)

// handledFields are the objects and lists that are read, or that hold nothing to read.
var handledFields = strings.Fields(`
	animation audio caption_entities chat checklist contact dice direct_messages_topic document entities external_reply
	forward_from forward_from_chat forward_origin from guest_bot_caller_chat guest_bot_caller_user link_preview_options
	live_photo location photo poll quote receiver_user reply_markup reply_to_message reply_to_story rich_message
	sender_business_bot sender_chat sticker suggested_post_info venue via_bot video video_note voice`)

// unreadFields name the known content that is not read.
var unreadFields = map[string]string{
	"chat_shared":         "a shared chat",
	"game":                "a game",
	"gift":                "a gift",
	"gift_upgrade_sent":   "a gift",
	"giveaway":            "a giveaway",
	"giveaway_winners":    "a giveaway",
	"invoice":             "an invoice",
	"paid_media":          "paid media",
	"passport_data":       "Telegram Passport data",
	"story":               "a story",
	"ton_wallet_transfer": "a wallet transfer",
	"unique_gift":         "a gift",
	"users_shared":        "a shared account",
	"web_app_data":        "a mini app's data",
	"widget":              "a widget",
}

func isService(fields map[string]json.RawMessage) bool {
	return slices.ContainsFunc(serviceFields, func(name string) bool { return fields[name] != nil })
}

// unreadField names content among the fields that is not read, if there is any. A new field counts if it is an
// object or a list. A new flag, number or string is taken for a detail of the rest.
func unreadField(fields map[string]json.RawMessage) string {
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if bytes.IndexAny(fields[name], "{[") != 0 || slices.Contains(handledFields, name) {
			continue
		}
		if known, ok := unreadFields[name]; ok {
			return known
		}
		return newKind(name)
	}
	return ""
}

func newKind(name string) string { return `content of the kind "` + shorten(name, maxKindUnits) + `"` }

// placeholder stands in a text for what could not be read.
func placeholder(what string) string { return "[not read: " + what + "]" }

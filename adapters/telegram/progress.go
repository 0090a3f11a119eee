package telegram

import (
	"context"
	"errors"
	"hash/crc32"
	"net/http"
	"strconv"

	"github.com/go-telegram/bot"
	"github.com/go-telegram/bot/models"

	"countersign/channel"
)

// Delete is refused for a message that is more than 48 hours old.
func (a *adapter) Delete(ctx context.Context, ref channel.Ref) error {
	id, err := a.messageID(ref)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, smallCallTimeout)
	defer cancel()
	_, err = a.api.DeleteMessage(ctx, &bot.DeleteMessageParams{ChatID: ref.Chat, MessageID: id})
	if says(err, "message to delete not found") {
		return nil
	}
	return a.progressError(err)
}

// React is refused in a group whose administrators do not allow 👀.
func (a *adapter) React(ctx context.Context, ref channel.Ref) error {
	id, err := a.messageID(ref)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, smallCallTimeout)
	defer cancel()
	eyes := models.ReactionType{Type: models.ReactionTypeTypeEmoji, ReactionTypeEmoji: &models.ReactionTypeEmoji{Emoji: "👀"}}
	_, err = a.api.SetMessageReaction(ctx, &bot.SetMessageReactionParams{ChatID: ref.Chat, MessageID: id, Reaction: []models.ReactionType{eyes}})
	return a.progressError(err)
}

// Draft shows the text for 30 seconds at most.
func (a *adapter) Draft(ctx context.Context, m channel.Message) error {
	if !m.To.Direct {
		return a.explain.refused(errors.New("only a direct chat shows drafts"))
	}
	topic, err := topicOf(m.To)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, smallCallTimeout)
	defer cancel()
	params := &bot.SendMessageDraftParams{ChatID: m.To.Chat, MessageThreadID: topic, DraftID: draftID(m.Key)}
	_, err = a.withPlainFallback(m.Text, func(r rendering) (*models.Message, error) {
		params.Text, params.ParseMode, params.Entities = r.text, r.mode, r.entities
		_, err := a.api.SendMessageDraft(ctx, params)
		return nil, err
	})
	return a.progressError(err)
}

// draftID turns a key into a positive 32-bit number, as Telegram refuses zero.
func draftID(key string) string {
	return strconv.Itoa(int(crc32.ChecksumIEEE([]byte(key))>>2) + 1)
}

// progressError keeps a missing method or right from closing a chat in which the bot can still post. It does not
// follow a group that has moved either, since message ids do not move with it.
func (a *adapter) progressError(err error) error {
	switch {
	case err == nil:
		return nil
	case lacksMethod(err), hasStatus(err, http.StatusBadRequest):
		return a.explain.refused(err)
	}
	return a.explain.request(err)
}

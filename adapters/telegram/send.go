package telegram

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/go-telegram/bot"
	"github.com/go-telegram/bot/models"

	"countersign/channel"
)

const (
	sendTimeout   = 30 * time.Second
	buttonsPerRow = 3
	// generalTopic is shown in links to a forum's General topic, yet refused in a send.
	generalTopic = 1
)

var buttonStyles = map[channel.Tone]string{channel.Positive: "success", channel.Negative: "danger"}

func (a *adapter) Send(ctx context.Context, m channel.Message) (channel.Ref, error) {
	topic, err := topicOf(m.To)
	if err != nil {
		return channel.Ref{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	if blocks := richBlocks(m); blocks != nil {
		posted, err := a.sendRich(ctx, m, topic, blocks)
		if !refusesRich(err) {
			return a.outcome(m.To, posted, err)
		}
		a.log.Warn("Telegram refused a rich message, so its tables go as code blocks", "error", a.explain.detail(err))
	}
	params := &bot.SendMessageParams{ChatID: m.To.Chat, MessageThreadID: topic, LinkPreviewOptions: noPreview(), DisableNotification: m.Silent}
	if len(m.Actions) > 0 {
		params.ReplyMarkup = keyboard(m.Actions)
	}
	posted, err := a.withPlainFallback(m.Text, func(r rendering) (*models.Message, error) {
		params.Text, params.ParseMode, params.Entities = r.text, r.mode, r.entities
		return a.api.SendMessage(ctx, params)
	})
	return a.outcome(m.To, posted, err)
}

func (a *adapter) Edit(ctx context.Context, ref channel.Ref, m channel.Message) error {
	id, err := a.messageID(ref)
	if err != nil {
		return err
	}
	params := &bot.EditMessageTextParams{ChatID: ref.Chat, MessageID: id, ReplyMarkup: keyboard(m.Actions), LinkPreviewOptions: noPreview()}
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	_, err = a.withPlainFallback(m.Text, func(r rendering) (*models.Message, error) {
		params.Text, params.ParseMode, params.Entities = r.text, r.mode, r.entities
		return a.api.EditMessageText(ctx, params)
	})
	if err == nil || says(err, "message is not modified") {
		return nil
	}
	failed := a.explain.in(m.To, err)
	if failed.MovedTo != "" {
		// Message ids do not move with a group: in the new one, this id is another message.
		return failure(channel.Refused, chatMoved)
	}
	return failed
}

// withPlainFallback cannot post twice, since it tries again only after a refusal.
func (a *adapter) withPlainFallback(t channel.Text, post func(rendering) (*models.Message, error)) (*models.Message, error) {
	posted, err := post(renderHTML(t))
	if !says(err, "can't parse entities", "entities_too_long") {
		return posted, err
	}
	a.log.Warn("Telegram refused a message's formatting, so it goes as plain text", "error", a.explain.detail(err))
	return post(renderPlain(t))
}

func (a *adapter) outcome(to channel.Place, posted *models.Message, err error) (channel.Ref, error) {
	if err != nil {
		return channel.Ref{}, a.explain.in(to, err)
	}
	if posted.ID == 0 {
		return channel.Ref{}, a.explain.unreadable(errors.New("it has no message id"))
	}
	ref := channel.Ref{Chat: to.Chat, ID: strconv.Itoa(posted.ID)}
	if posted.Chat.ID != 0 {
		// A press names the chat by number, even where the address was a public name.
		ref.Chat = formatID(posted.Chat.ID)
	}
	return ref, nil
}

func (a *adapter) messageID(ref channel.Ref) (int, error) {
	id, err := strconv.Atoi(ref.ID)
	if err != nil {
		return 0, a.explain.refused(fmt.Errorf("%q is not a message id", ref.ID))
	}
	return id, nil
}

// topicOf returns the message_thread_id for a place, or zero for none.
func topicOf(at channel.Place) (int, error) {
	if at.Thread == "" {
		return 0, nil
	}
	topic, err := strconv.Atoi(at.Thread)
	switch {
	case err != nil || topic < generalTopic:
		return 0, failure(channel.Refused, topicMissing)
	case topic == generalTopic:
		return 0, nil
	}
	return topic, nil
}

func keyboard(actions []channel.Action) *models.InlineKeyboardMarkup {
	rows := [][]models.InlineKeyboardButton{} // Telegram refuses null
	for group := range slices.Chunk(actions, buttonsPerRow) {
		var row []models.InlineKeyboardButton
		for _, action := range group {
			row = append(row, models.InlineKeyboardButton{Text: action.Label, CallbackData: action.Command, Style: buttonStyles[action.Tone]})
		}
		rows = append(rows, row)
	}
	return &models.InlineKeyboardMarkup{InlineKeyboard: rows}
}

func noPreview() *models.LinkPreviewOptions {
	return &models.LinkPreviewOptions{IsDisabled: bot.True()}
}

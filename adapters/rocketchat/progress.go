package rocketchat

import (
	"context"

	"countersign/channel"
)

// Delete looks the message up after a refusal, as the server has no code for one that is gone.
func (a *adapter) Delete(ctx context.Context, ref channel.Ref) error {
	err := a.api.post(ctx, "chat.delete", map[string]string{"roomId": ref.Chat, "msgId": ref.ID}, &struct{}{})
	if err == nil || transient(err) {
		return err
	}
	m, lookErr := a.api.message(ctx, ref.ID)
	switch {
	case transient(lookErr):
		return lookErr
	case lookErr == nil && (m == nil || !m.ordinary()):
		return nil
	}
	return a.api.fail(deleteRefused, faultOf(err).detail)
}

// React sets shouldReact, without which a repeat would take the reaction away.
func (a *adapter) React(ctx context.Context, ref channel.Ref) error {
	body := map[string]any{"messageId": ref.ID, "emoji": ":eyes:", "shouldReact": true}
	return a.api.onlyRefused(a.api.post(ctx, "chat.react", body, &struct{}{}))
}

package channeltest

import (
	"context"
	"slices"

	"countersign/channel"
)

// Delete removes a post, unless [Fake.OnEdit] returns an error.
func (f *Fake) Delete(ctx context.Context, ref channel.Ref) error {
	if err := f.checkEdit(ctx, ref, channel.Message{}); err != nil {
		return err
	}
	f.DeletePost(Post{Ref: ref})
	return nil
}

// React records the reaction for [Fake.ReactedTo].
func (f *Fake) React(_ context.Context, ref channel.Ref) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	m := f.messageByRef(ref)
	if m == nil {
		return fakeError(channel.Refused, "fake-no-message", "There is no such message to react to.")
	}
	m.reacted = true
	return nil
}

// ReactedTo returns the texts of the messages at the place that the bot has reacted to, oldest first.
func (f *Fake) ReactedTo(at channel.Place) (texts []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, m := range f.said {
		if m.at == at && m.reacted {
			texts = append(texts, m.Text)
		}
	}
	return texts
}

// Draft records the text for [Fake.Drafted], unless it breaks a limit.
func (f *Fake) Draft(ctx context.Context, m channel.Message) error {
	if err := f.check(ctx, m); err != nil {
		return err
	}
	f.update(func() { f.drafts[m.To] = append(f.drafts[m.To], m.Text.String()) })
	return nil
}

// Drafted returns each text that a draft at the place has had, oldest first.
func (f *Fake) Drafted(at channel.Place) []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.drafts[at])
}

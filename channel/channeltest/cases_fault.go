package channeltest

import (
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
)

// fault checks that a send reports the failure, or what the adapter found out instead.
func fault(h *harness, f Fault, want channel.Failure) {
	faults := need[Faults](h, h.remote)
	finder, canFind := h.adapter.(channel.Finder)
	m := message(h.direct, channel.Plain("into trouble"))
	faults.FailNextSend(f)
	ref, err := h.adapter.Send(h.ctx(), m)
	h.checkSecrecy(err)
	posts := h.remote.Posts(h.direct)
	require.LessOrEqual(h.t, len(posts), 1, "one attempt posts at most once")

	switch e := classify(err); {
	case err == nil:
		h.post(h.direct, ref)
	case f == RateLimit:
		assert.Equal(h.t, want, e.Failure, err)
		assert.Positive(h.t, e.RetryAfter)
		assert.Empty(h.t, posts)
	case e.Failure == channel.NotSent && canFind:
		assert.Empty(h.t, posts, "reported as not sent")
	default:
		assert.Equal(h.t, want, e.Failure, err)
		assert.Equal(h.t, f == CutAfterPost, len(posts) == 1, "Send makes one attempt")
	}

	if canFind {
		found, err := finder.Find(h.ctx(), m)
		require.NoError(h.t, err)
		if len(posts) == 0 {
			assert.Zero(h.t, found)
		} else {
			assert.Equal(h.t, posts[0].Ref, found)
		}
	}
	if len(posts) > 0 {
		m = message(h.direct, channel.Plain("the next one"))
	}
	h.send(m)
	assert.Len(h.t, h.remote.Posts(h.direct), len(posts)+1)
}

func down(h *harness) {
	faults := need[Faults](h, h.remote)
	h.listen()
	faults.SetDown(true)
	r := h.await("Run to fail twice", func(r record) bool { return len(r.runErrors) >= 2 })
	for _, err := range r.runErrors {
		require.Error(h.t, err)
		assert.NotEqual(h.t, channel.ChannelClosed, classify(err).Failure, "an outage needs no person")
	}

	// An attempt may still meet an idle connection that is not yet known to be cut.
	m := message(h.direct, channel.Plain("during the outage"))
	failure := channel.Cut
	for attempt := 0; attempt < 3 && failure == channel.Cut; attempt++ {
		_, err := h.adapter.Send(h.ctx(), m)
		h.checkSecrecy(err)
		failure = classify(err).Failure
	}
	assert.Equal(h.t, channel.NotSent, failure)
	h.checkOtherRequestsFail(m)

	texts := []string{"one", "two", "three"}
	for _, text := range texts {
		h.remote.Say(h.direct, text)
	}
	assert.Equal(h.t, r.alive, h.inbox.snapshot().alive, "Alive was called during the outage")
	faults.SetDown(false)
	h.expectEvents(texts...)
	h.send(m)
	assert.Len(h.t, h.remote.Posts(h.direct), 1)
}

func revoked(h *harness) {
	faults := need[Faults](h, h.remote)
	h.listen()
	h.stop() // a service need not end the sessions that are open
	faults.SetRevoked(true)
	h.start()
	closed := func(err error) bool { return classify(err).Failure == channel.ChannelClosed }
	r := h.await("Run to report a closed channel", func(r record) bool { return slices.ContainsFunc(r.runErrors, closed) })

	m := message(h.direct, channel.Plain("without a credential"))
	_, err := h.trySend(m)
	for _, err := range []error{err, r.runErrors[slices.IndexFunc(r.runErrors, closed)]} {
		e := classify(err)
		assert.Equal(h.t, channel.ChannelClosed, e.Failure, err)
		assert.NotEmpty(h.t, e.Code)
		assert.NotEmpty(h.t, e.Cause)
		assert.NotEmpty(h.t, e.Remedy)
	}
	h.checkOtherRequestsFail(m)

	faults.SetRevoked(false)
	h.remote.Say(h.direct, "restored")
	h.expectEvents("restored")
	h.send(m)
}

// checkOtherRequestsFail tries each capability against a service that takes no request.
func (h *harness) checkOtherRequestsFail(m channel.Message) {
	errs := map[string]error{}
	if a, ok := h.adapter.(channel.Editor); ok {
		errs["Edit"] = a.Edit(h.ctx(), channel.Ref{Chat: m.To.Chat, ID: "1"}, m)
	}
	if a, ok := h.adapter.(channel.Finder); ok {
		_, errs["Find"] = a.Find(h.ctx(), m)
	}
	if a, ok := h.adapter.(channel.FileSender); ok {
		_, errs["SendFile"] = a.SendFile(h.ctx(), m.To, sampleFile())
	}
	if a, ok := h.adapter.(channel.Downloader); ok {
		_, errs["Download"] = a.Download(h.ctx(), channel.Attachment{ID: "1", Name: "a.txt"})
	}
	if a, ok := h.adapter.(channel.Prober); ok {
		_, errs["Identify"] = a.Identify(h.ctx())
	}
	for request, err := range errs {
		assert.Error(h.t, err, request)
		h.checkSecrecy(err)
	}
}

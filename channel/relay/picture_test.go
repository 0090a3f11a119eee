package relay_test

import (
	"bytes"
	"image"
	"image/jpeg"
	"image/png"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	"countersign/channel/channeltest"
	"countersign/channel/relay"
	"countersign/store"
)

const pictureMissed = "picture could not be sent. It is on the admin page."

func samplePNG(t testing.TB) []byte {
	var data bytes.Buffer
	require.NoError(t, png.Encode(&data, image.NewGray(image.Rect(0, 0, 4, 3))))
	return data.Bytes()
}

func (w *world) postPictureCard(c relay.Card, to ...relay.Address) {
	w.write(func(tx *store.Tx) error { return relay.StorePicture(tx, c.Subject, samplePNG(w)) })
	w.postCard(c, to...)
}

// shapes says of each post at the place whether it is a picture, an open card or text.
func shapes(f *channeltest.Fake, at channel.Place) string {
	synctest.Wait()
	var all []string
	for _, p := range f.Posts(at) {
		switch {
		case p.File != nil && p.File.Inline:
			all = append(all, "picture")
		case len(p.Buttons) > 0:
			all = append(all, "card")
		default:
			all = append(all, "text")
		}
	}
	return strings.Join(all, " ")
}

// failPictures ends the next n sends of the picture in err.
func failPictures(f *channeltest.Fake, n int, err error) {
	f.OnSend(func(m channel.Message) (bool, error) {
		if !strings.HasSuffix(m.Text.String(), "p1.png") || n == 0 {
			return true, nil
		}
		n--
		return false, err
	})
}

func TestOnlyASmallJPEGOrPNGIsAPicture(t *testing.T) {
	var photo bytes.Buffer
	require.NoError(t, jpeg.Encode(&photo, image.NewGray(image.Rect(0, 0, 4, 3)), nil))
	padded := func(size int) []byte { return append(samplePNG(t), make([]byte, size)...)[:size] }
	for kind, data := range map[string][]byte{"image/jpeg": photo.Bytes(), "image/png": padded(1 << 20)} {
		got, err := relay.CheckPicture(data)
		require.NoError(t, err)
		assert.Equal(t, relay.Picture{Type: kind, Width: 4, Height: 3}, got)
	}
	_, err := relay.CheckPicture(padded(1<<20 + 1))
	assert.ErrorContains(t, err, "the limit is 1 MiB")
	for _, data := range []string{"<svg/>", "GIF89a", "\x89PNG\r\n\x1a\n", "\xff\xd8\xff"} {
		_, err := relay.CheckPicture([]byte(data))
		assert.ErrorContains(t, err, "not a JPEG or PNG file")
	}
}

func TestPictureComesSilentlyBeforeEachCopyAndNoEdit(t *testing.T) {
	scene(t, func(w *world) {
		w.send(aliceOnA, relay.Outgoing{Kind: relay.Answer, Files: w.stored(channel.File{Name: "bulk.txt", Data: []byte("a")})})
		card := openCard("Ship?")
		card.Preface = channel.Plain("details")
		w.postPictureCard(card, aliceOnA)
		w.start()
		require.Equal(w, "text picture card text", shapes(w.a, direct))
		assert.Equal(w, &channel.File{Name: "p1.png", Data: samplePNG(w), Inline: true, Silent: true}, w.a.Posts(direct)[1].File)

		w.rewrite(openCard("Ship now?"))
		assert.Equal(w, "text picture card text", shapes(w.a, direct))
		w.write(func(tx *store.Tx) error { return w.outbox.AddRecipients(tx, "p1", []relay.Address{bobOnA}) })
		assert.Equal(w, "text picture card", shapes(w.a, bobs))
		w.postCard(openCard("Ship after all?"), bobOnA)
		assert.Equal(w, "text picture text picture card", shapes(w.a, bobs))
		assert.Empty(w, saying(w.a, bobs, "admin page"))
		assert.Zero(w, w.counts())
	})
}

func TestPictureFollowsItsCardToAnotherChannelAndIntoARetry(t *testing.T) {
	scene(t, func(w *world) {
		failChat(w.a, direct, fault(channel.ChatClosed))
		w.start()
		w.postPictureCard(openCard("Ship?"), aliceOnA)
		w.pass(time.Second)
		assert.Contains(w, shapes(w.b, direct), "picture card")
		w.a.OnSend(nil)
		require.NoError(w, w.retry(w.first().ID))
		w.pass(time.Minute)
		assert.Contains(w, shapes(w.a, direct), "picture card")
	})
}

func TestCardSaysWhereItsPictureIsOnAChannelWithoutFiles(t *testing.T) {
	scene(t, func(w *world) {
		w.adapterA = bare{w.a}
		w.start()
		w.postPictureCard(openCard("Ship?"), aliceOnA)
		assert.Equal(w, "card", shapes(w.a, direct))
		assert.Len(w, saying(w.a, direct, "has a picture, which is on the admin page"), 1)
	})
}

func TestCardArrivesAndSaysSoWhenOnlyItsPictureFails(t *testing.T) {
	for _, failure := range []channel.Failure{channel.Refused, channel.NotSent, channel.ServerError, channel.Cut, channel.ChatClosed, channel.ChannelClosed} {
		t.Run(string(failure), func(t *testing.T) {
			scene(t, func(w *world) {
				failPictures(w.a, always, fault(failure))
				w.start()
				w.postPictureCard(openCard("Ship?"), aliceOnA)
				w.pass(10 * time.Second)
				assert.Equal(w, "card", shapes(w.a, direct))
				assert.Len(w, saying(w.a, direct, pictureMissed), 1)
				assert.Empty(w, saying(w.a, direct, repeatMark))
				w.rewrite(openCard("Ship now?"))
				assert.Len(w, saying(w.a, direct, pictureMissed), 1, "after an edit")
				assert.Zero(w, w.counts())
				assert.Equal(w, channel.OK, w.health().State)
			})
		})
	}
}

func TestPictureOutlastsPassingTrouble(t *testing.T) {
	limited := fault(channel.NotSent)
	limited.RetryAfter = time.Second
	for name, trouble := range map[string]func(*channeltest.Fake){
		"one cut":     func(f *channeltest.Fake) { failPictures(f, 1, fault(channel.Cut)) },
		"rate limits": func(f *channeltest.Fake) { failPictures(f, 4, limited) },
		"an outage":   func(f *channeltest.Fake) { failSends(f, 5, false, fault(channel.NotSent)) },
	} {
		t.Run(name, func(t *testing.T) {
			scene(t, func(w *world) {
				trouble(w.a)
				w.start()
				w.postPictureCard(openCard("Ship?"), aliceOnA)
				w.pass(45 * time.Second)
				assert.Equal(w, "picture card", shapes(w.a, direct))
				assert.Empty(w, saying(w.a, direct, pictureMissed))
				assert.Zero(w, w.counts())
			})
		})
	}
}

func TestNoPictureGoesOutWithoutItsCard(t *testing.T) {
	for name, change := range map[string]func(*world){
		"closed":  func(w *world) { w.rewrite(closedCard("Shipped")) },
		"removed": func(w *world) { w.list(alice) },
	} {
		t.Run(name, func(t *testing.T) {
			scene(t, func(w *world) {
				w.postPictureCard(openCard("Ship?"), bobOnA)
				change(w)
				w.start()
				assert.Empty(w, shapes(w.a, bobs))
			})
		})
	}
}

func TestCardThatClosesWhileItsPictureIsSentStillFollowsIt(t *testing.T) {
	scene(t, func(w *world) {
		release := holdSends(w.a)
		w.start()
		w.postPictureCard(openCard("Ship?"), aliceOnA)
		w.rewrite(closedCard("Shipped"))
		release(nil)
		assert.Equal(w, "picture text", shapes(w.a, direct))
		assert.Len(w, saying(w.a, direct, "Shipped"), 1)
	})
}

func TestReplyToAPictureIsAReplyToItsCard(t *testing.T) {
	scene(t, func(w *world) {
		w.start()
		w.postPictureCard(openCard("Ship?"), aliceOnA)
		w.a.Reply(direct, w.a.Posts(direct)[0].Ref, "why?")
		quote := w.events()[0].Quotes[0]
		assert.Empty(w, quote.Files)
		post, _, err := relay.PostAt(w.db, "a", quote.Ref)
		require.NoError(w, err)
		assert.Equal(w, relay.Post{Kind: relay.CardPost, Subject: "p1", Text: "Ship?"}, post)
	})
}

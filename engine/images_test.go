package engine_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/channel"
	"countersign/engine/agent"
	"countersign/engine/budget"
	"countersign/engine/model"
	"countersign/engine/model/modeltest"
	"countersign/engine/tool"
	"countersign/store"
)

// sendFile uploads as dora, whom the first call adds, and returns what the bot posted since.
func (w *world) sendFile(name string, data []byte) string {
	at := dm(w.chat.Account())
	if len(w.chat.Posts(at)) == 0 {
		w.addPerson("dora", w.chat.Account())
	}
	return w.hear(at, func() { w.chat.Upload(at, "look", channel.File{Name: name, Data: data}) })
}

func (w *world) shownImages() []model.Image {
	asked := w.asked()
	return asked[len(asked)-1].Images()
}

func (w *world) deployGives(images ...[]byte) {
	w.onDeploy(func(context.Context) (tool.Result, error) { return tool.Result{Text: "drawn", Images: images}, nil })
}

func (w *world) storedImages() int {
	n, err := store.Value[int](w.db, `SELECT count(*) FROM images`)
	require.NoError(w.t, err)
	return n
}

func TestAnImageFromAnApprovedCallOutlastsACrash(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.deployGives(modeltest.PNG(30, 20), []byte("no image"))
		w.say(carol, dm(carol), `call deploy {"target":"a"}`)
		w.say(carol, dm(carol), "hang")
		w.press(alice, w.card(alice), "Approve") // its outcome waits behind the run that hangs
		w.setScript(func(context.Context, model.Request) (model.Reply, error) { return says("seen"), nil })
		w.crash(0)
		synctest.Wait()
		require.Len(t, w.shownImages(), 1)
		assert.Equal(t, modeltest.PNG(30, 20), w.shownImages()[0].Data)
		assert.Contains(t, w.lastRequest(), "No person sent them")
		assert.Contains(t, w.lastRequest(), "Image 2 of 2 cannot be shown, as it is no PNG")
	})
}

func TestOnlyTheNewestImagesAreShownAndKept(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.setPolicy("deploy", approvals.Auto)
		w.deployGives(slices.Repeat([][]byte{modeltest.PNG(2, 2)}, 20)...)
		assert.Contains(t, w.say(carol, dm(carol), `call deploy {"target":"a"}`), "only 8 images are taken at once")
		told := w.say(carol, dm(carol), "call deploy {\"target\":\"b\"}\ncall deploy {\"target\":\"c\"}")
		assert.Equal(t, 1, strings.Count(told, "ops cannot see the image from deploy, as newer images"))
		for range 2 {
			assert.NotContains(t, w.say(carol, dm(carol), `call deploy {"target":"d"}`), "cannot see", "an old image goes quietly")
		}
		assert.Len(t, w.shownImages(), 8)
		assert.Equal(t, 32, w.storedImages())
	})
}

func TestAnUploadThatCannotBeShownIsTold(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		assert.Contains(t, w.sendFile("cut.png", modeltest.PNG(9, 9)[:40]), "⚠️ The image uploads/private/cut.png is saved but cannot be shown, as it is damaged")
		assert.NotContains(t, w.sendFile("notes.txt", []byte("text")), "⚠️")
		w.configure(func(a *agent.Agent) { a.MaxContextTokens = 2000 })
		assert.Contains(t, w.sendFile("big.png", modeltest.PNG(1000, 1000)), "1333 tokens, which is over half of max_context_tokens")
		assert.Empty(t, w.shownImages())
		assert.NotContains(t, w.sendFile("misnamed.txt", modeltest.PNG(9, 9)), "⚠️")
		assert.Len(t, w.shownImages(), 1)
	})
}

func TestCompactionCountsImagesAndShowsThemToTheSummariser(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.configure(func(a *agent.Agent) { a.MaxContextTokens, a.SummaryModel = 2000, "cheap" })
		w.setScript(func(context.Context, model.Request) (model.Reply, error) { return says("fine"), nil })
		w.sendFile("a.png", modeltest.PNG(800, 900))
		longest, err := store.Value[int](w.db, `SELECT max(length(body)) FROM messages`)
		require.NoError(t, err)
		assert.Less(t, longest, 500, "the bytes are not in the message")

		w.say(w.chat.Account(), dm(w.chat.Account()), strings.Repeat("x", 3300))
		asked := w.asked()
		require.Len(t, asked, 3)
		assert.Equal(t, "cheap", asked[1].Model)
		require.Len(t, asked[1].Images(), 1)
		assert.NotEmpty(t, asked[1].Images()[0].Data)
		assert.Empty(t, w.shownImages())
		assert.Zero(t, w.storedImages())
	})
}

func TestImagesAreReservedForByTheirPixels(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.mu.Lock()
		w.rate = budget.Rate{Input: 10}
		w.mu.Unlock()
		w.configure(func(a *agent.Agent) { a.Tools, a.DailyUSD = nil, new(0.05) })
		assert.Contains(t, w.sendFile("small.png", modeltest.PNG(100, 100)), "told")
		assert.Contains(t, w.sendFile("large.png", modeltest.PNG(1500, 1500)), "waits")
		assert.Len(t, w.asked(), 1)
	})
}

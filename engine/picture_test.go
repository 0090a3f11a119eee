package engine_test

import (
	"bytes"
	"context"
	"encoding/json"
	"image"
	"image/png"
	"path/filepath"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/approvals"
	"countersign/engine/agent"
	"countersign/engine/control"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/tool"
)

const click = `call click {}`

func screenshot(t *testing.T) []byte {
	var data bytes.Buffer
	require.NoError(t, png.Encode(&data, image.NewGray(image.Rect(0, 0, 4, 3))))
	return data.Bytes()
}

// withPicture runs a test in which ops has the tool click, whose plan has the picture.
func withPicture(t *testing.T, picture []byte, test func(*testing.T, *World)) {
	synctest.Test(t, func(t *testing.T) {
		w := NewWorld(t, modules)
		w.MoreTools = []tool.Set{{Name: "screen", Tools: []tool.Tool{{
			Name: "click", Effect: tool.Outward, Schema: json.RawMessage(`{"type":"object"}`),
			Plan: func(context.Context, tool.Call) (tool.Plan, error) {
				return tool.Plan{Summary: "Click Pay", Picture: picture}, nil
			},
			Run: func(context.Context, tool.Call) (tool.Result, error) { return tool.Result{Text: "clicked"}, nil },
		}}}}
		w.ConfigureOps(func(a *agent.Agent) { a.Tools = []string{"screen", "files"} })
		w.Start(filepath.Join(w.Dir, "countersign.db"))
		defer func() { w.Stop() }()
		test(t, w)
	})
}

func TestAPlansPictureGoesWithItsCardsUntilRetention(t *testing.T) {
	picture := screenshot(t)
	withPicture(t, picture, func(t *testing.T, w *World) {
		w.Say(Carol, DM(Carol), click)
		for _, approver := range []string{Alice, Bob} {
			posts := w.Chat.Posts(DM(approver))
			require.Len(t, posts, 2)
			assert.Equal(t, picture, posts[0].File.Data)
			assert.Contains(t, posts[1].Text, "Click Pay")
		}
		reports, err := control.ReportOn(w.DB, w.Proposal("p1"))
		require.NoError(t, err)
		printed, err := json.Marshal(reports[0])
		require.NoError(t, err)
		assert.Contains(t, string(printed), `"has_picture":true`)
		assert.NotContains(t, string(printed), "iVBOR", "how a PNG file starts in base64")

		w.Say(Bob, DM(Bob), click)
		assert.Equal(t, 1, w.CountRows("card_pictures"), "the identical call joins the proposal")
		w.Press(Alice, w.Card(Alice), "Approve")
		assert.Equal(t, approvals.Done, w.Proposal("p1").State)

		w.SweepAfter(400, 1)
		require.Zero(t, w.CountRows("proposals"))
		assert.Zero(t, w.CountRows("card_pictures"))
	})
}

func TestAReplyToAPictureGivesTheModelOnlyTheCard(t *testing.T) {
	withPicture(t, screenshot(t), func(t *testing.T, w *World) {
		w.Say(Carol, DM(Carol), click)
		w.Reply(Alice, DM(Alice), w.Chat.Posts(DM(Alice))[0].Ref, "what is this for?")
		shown, err := json.Marshal(w.LatestRequest().Messages)
		require.NoError(t, err)
		assert.Contains(t, string(shown), "Click Pay")
		assert.NotContains(t, string(shown), "p1.png")
		assert.Empty(t, w.LatestRequest().Images())
	})
}

func TestAPictureIsNotKeptWithoutACard(t *testing.T) {
	withPicture(t, screenshot(t), func(t *testing.T, w *World) {
		w.SetPolicy("click", approvals.Auto)
		assert.Contains(t, w.Say(Carol, DM(Carol), click), "clicked")
		assert.Zero(t, w.CountRows("card_pictures"))
	})
}

func TestAFaultyPictureRefusesTheCall(t *testing.T) {
	for cause, picture := range map[string][]byte{
		"is not a JPEG or PNG file": []byte("<svg/>"),
		"the limit is 1 MiB":        append(screenshot(t), make([]byte, 1<<20)...),
	} {
		withPicture(t, picture, func(t *testing.T, w *World) {
			assert.Contains(t, w.Say(Carol, DM(Carol), click), cause)
			assert.Zero(t, w.CountRows("proposals"))
			assert.Empty(t, w.Chat.Posts(DM(Alice)))
		})
	}
}

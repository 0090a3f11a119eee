package e2e

import (
	"bytes"
	"database/sql"
	"image"
	"image/png"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// givePicture stores a screenshot for a proposal, as its tool's plan would have.
func (in *instance) givePicture(id string) []byte {
	var data bytes.Buffer
	require.NoError(in.t, png.Encode(&data, image.NewGray(image.Rect(0, 0, 1280, 800))))
	db, err := sql.Open("sqlite", in.path("countersign.db")+"?_pragma=busy_timeout(30000)")
	require.NoError(in.t, err)
	defer db.Close()
	_, err = db.ExecContext(in.t.Context(), `INSERT INTO card_pictures VALUES (?, 'image/png', 1280, 800, ?)`, id, data.Bytes())
	require.NoError(in.t, err)
	return data.Bytes()
}

func TestTheAdminPageShowsACardsPicture(t *testing.T) {
	in := start(t)
	in.putQuestions(2)
	picture, visitor := in.givePicture("p1"), in.visitor()
	served := visitor.get("/proposals/p1/picture")
	assert.Equal(t, "image/png", served.header.Get("Content-Type"))
	assert.Equal(t, string(picture), served.body)
	assert.Equal(t, 401, in.stranger().get("/proposals/p1/picture").status)
	assert.Equal(t, 404, visitor.get("/proposals/p2/picture").status)
	assert.Contains(t, in.cli("approvals", "show", "p1"), "On the admin page, at /proposals/p1.")
	assert.NotContains(t, in.cli("approvals", "show", "p2"), "Picture")

	b := in.signedInTab(startChromium(t))
	inTab(b, chromedp.EmulateViewport(360, 800))
	number := func(script string) float64 { return inTab(b, chromedp.Evaluate[float64](script)) }
	const img = `document.querySelector("#p1 .picture img")`
	waitFor(t, "the picture", func() bool { return number(img+".naturalWidth") == 1280 })
	assert.Equal(t, 1, b.count(".picture"))
	assert.Empty(t, inTab(b, chromedp.Evaluate[[]string](faultsOfPage)))
	assert.InDelta(t, 1.6, number(img+".width / "+img+".height"), 0.02)

	in.cli("approvals", "approve", "p1", "--as", "bob")
	b.waitForText("#p1", "Approved by bob")
	assert.EqualValues(t, 1, number(`performance.getEntriesByName(`+img+`.src).length`), "fetches of the picture")
	b.follow("#p1 .picture")
	assert.Equal(t, "image/png", inTab(b, chromedp.Evaluate[string](`document.contentType`)))
}

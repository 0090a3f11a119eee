package modeltest

import (
	"encoding/base64"
	"testing"

	"github.com/stretchr/testify/assert"

	"countersign/engine/model"
)

func TestTheRulesOnImageParts(t *testing.T) {
	url := func(kind string, data []byte) string {
		return "data:" + kind + ";base64," + base64.StdEncoding.EncodeToString(data)
	}
	good := PNG(2, 2)
	for _, c := range []struct {
		role     model.Role
		url, why string
	}{
		{model.RoleTool, url("image/png", good), "only a user message"},
		{model.RoleUser, "https://example.com/a.png", "data URL"},
		{model.RoleUser, url("image/svg+xml", good), "data URL"},
		{model.RoleUser, url("image/png", make([]byte, 4<<20)), "5 MB"},
		{model.RoleUser, url("image/jpeg", good), "type that it declares"},
		{model.RoleUser, url("image/png", good[:40]), "decoded"},
		{model.RoleUser, url("image/png", PNG(2001, 1)), "pixels"},
	} {
		part := wirePart{Type: "image_url"}
		part.Image.URL = c.url
		assert.ErrorContains(t, part.addTo(&model.Message{Role: c.role}), c.why)
	}
	s := NewServer(t)
	with := func(n int) []model.Message { return []model.Message{{Images: make([]model.Image, n)}} }
	assert.NoError(t, s.checkImages(Request{Model: Seeing, Messages: with(20)}))
	assert.ErrorContains(t, s.checkImages(Request{Model: Seeing, Messages: with(21)}), "at most")
	assert.ErrorContains(t, s.checkImages(Request{Model: Model, Messages: with(1)}), "image input")
}

package history

import (
	"slices"

	"countersign/engine/internal/journal"
	"countersign/engine/model"
)

const (
	// MaxImages is for a request, a tool's result, and the messages that start a run.
	MaxImages = 8
	// maxImageBytes is for a request. As base64 it stays below the strictest provider's 20 MB.
	maxImageBytes = 12 << 20
)

// ImagesIn returns the entries' images, oldest first.
func ImagesIn(entries []journal.Entry) (images []model.Image) {
	for _, e := range entries {
		images = append(images, e.Images...)
	}
	return images
}

// NewestImages returns those that one request can show, and their tokens. They get half of
// the context at most, so that images alone never make a conversation too long.
func NewestImages(images []model.Image, context int) (shown []model.Image, tokens int) {
	size := 0
	for _, image := range slices.Backward(images) {
		if len(shown) < MaxImages && size+image.Size <= maxImageBytes && tokens+image.Tokens() <= context/2 {
			shown, size, tokens = append(shown, image), size+image.Size, tokens+image.Tokens()
		}
	}
	slices.Reverse(shown)
	return shown, tokens
}

// HasImage reports whether one of the images has that id.
func HasImage(images []model.Image, id string) bool {
	return slices.ContainsFunc(images, func(image model.Image) bool { return image.ID == id })
}

package gate

import (
	"errors"
	"fmt"

	"countersign/engine/internal/history"
	"countersign/engine/internal/imaging"
	"countersign/engine/model"
	"countersign/store"
)

var errManyImages = fmt.Errorf("only %d images are taken at once", history.MaxImages)

// PrepareImage returns the image that follows that many others, or why it cannot be shown.
func (g *Gate) PrepareImage(name string, data []byte, others int) (image model.Image, err error) {
	if others >= history.MaxImages {
		return image, errManyImages
	}
	err = store.CatchPanic(func() (err error) {
		image, err = imaging.Prepare(name, data)
		return err
	})
	if err == nil && g.DB.Secrets.Knows(string(image.Data)) {
		err = errors.New("its file holds a secret")
	}
	return image, err
}

// toolImages returns those of a result's images that can be shown, and notes on the others.
func (g *Gate) toolImages(tool string, files [][]byte) (images []model.Image, notes string) {
	for i, data := range files[:min(len(files), history.MaxImages+1)] {
		image, err := g.PrepareImage(tool, data, i)
		if err != nil {
			notes += fmt.Sprintf("\n[Image %d of %d cannot be shown, as %v.]", i+1, len(files), err)
			continue
		}
		images = append(images, image)
	}
	return images, notes
}

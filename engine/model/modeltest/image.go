package modeltest

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"image/draw"
	_ "image/gif"  // for image.Decode
	_ "image/jpeg" // likewise
	"image/png"
	"net/http"
	"regexp"
	"slices"

	"countersign/engine/model"
)

// Seeing is a model in the default catalogue that takes images. [Model] takes none.
const Seeing = "test/seeing"

const (
	maxImages       = 20
	maxImageSide    = 2000
	maxEncodedImage = 5_000_000
)

var dataURL = regexp.MustCompile(`^data:(image/(?:png|jpeg|webp|gif));base64,`)

// PNG returns a black image.
func PNG(width, height int) []byte {
	black := image.NewRGBA(image.Rect(0, 0, width, height))
	draw.Draw(black, black.Rect, image.Black, image.Point{}, draw.Src)
	var file bytes.Buffer
	if err := png.Encode(&file, black); err != nil {
		panic("modeltest: " + err.Error())
	}
	return file.Bytes()
}

// Images returns those of all messages, oldest first.
func (r Request) Images() []model.Image { return model.Request{Messages: r.Messages}.Images() }

type wirePart struct {
	Type, Text string
	Image      struct{ URL string } `json:"image_url"`
}

func (p wirePart) addTo(m *model.Message) error {
	switch {
	case p.Type == "text" && p.Text != "":
		m.Content += p.Text
		return nil
	case p.Type != "image_url":
		return errors.New("a part is neither an image nor text that is not empty")
	case m.Role != model.RoleUser:
		return errors.New("only a user message may have an image")
	}
	start := dataURL.FindStringSubmatch(p.Image.URL)
	if start == nil || len(p.Image.URL) > maxEncodedImage {
		return errors.New("an image must be a data URL of a PNG, JPEG, WebP or GIF file, of 5 MB at most")
	}
	data, err := base64.StdEncoding.DecodeString(p.Image.URL[len(start[0]):])
	if err != nil || http.DetectContentType(data) != start[1] {
		return errors.New("an image is not base64 of the type that it declares")
	}
	got := model.Image{Type: start[1], Data: data, Size: len(data)}
	if got.Type != "image/webp" { // the standard library cannot decode it
		decoded, _, err := image.Decode(bytes.NewReader(data))
		if err != nil {
			return errors.New("an image cannot be decoded")
		}
		got.Width, got.Height = decoded.Bounds().Dx(), decoded.Bounds().Dy()
	}
	if max(got.Width, got.Height) > maxImageSide {
		return fmt.Errorf("an image is over %d pixels a side", maxImageSide)
	}
	m.Images = append(m.Images, got)
	return nil
}

// checkImages refuses too many, and any for a model that the catalogue lists without them.
func (s *Server) checkImages(r Request) error {
	if len(r.Images()) == 0 {
		return nil
	}
	if len(r.Images()) > maxImages {
		return fmt.Errorf("a request may have %d images at most", maxImages)
	}
	var catalogue struct {
		Data []struct {
			ID           string
			Architecture struct {
				Input []string `json:"input_modalities"`
			}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = json.Unmarshal([]byte(s.catalogue), &catalogue) // a broken one lists nothing
	for _, entry := range catalogue.Data {
		if input := entry.Architecture.Input; entry.ID == r.Model && input != nil && !slices.Contains(input, "image") {
			return errors.New("no endpoints found that support image input")
		}
	}
	return nil
}

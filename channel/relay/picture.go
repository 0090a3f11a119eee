package relay

import (
	"bytes"
	"image/jpeg"
	"image/png"

	"countersign/store"
	"countersign/store/refusal"
)

const maxPictureBytes = 1 << 20

// A Picture describes the image that goes with a subject's cards.
type Picture struct {
	// Type is image/jpeg or image/png.
	Type          string
	Width, Height int
}

// CheckPicture describes an image, and refuses one that a card cannot carry.
func CheckPicture(data []byte) (Picture, error) {
	if len(data) > maxPictureBytes {
		return Picture{}, refusal.Errorf("the picture for the card has %d bytes, and the limit is 1 MiB", len(data))
	}
	kind := "image/png"
	size, err := png.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		kind = "image/jpeg"
		size, err = jpeg.DecodeConfig(bytes.NewReader(data))
	}
	if err != nil || size.Width == 0 || size.Height == 0 {
		return Picture{}, refusal.Errorf("the picture for the card is not a JPEG or PNG file")
	}
	return Picture{Type: kind, Width: size.Width, Height: size.Height}, nil
}

// StorePicture gives a subject the image that goes before each copy of its cards, until [DeletePicture].
// It must be called before the first card is posted, and refuses what [CheckPicture] does.
func StorePicture(tx *store.Tx, subject string, data []byte) error {
	p, err := CheckPicture(data)
	if err != nil {
		return err
	}
	return tx.Exec(`INSERT INTO card_pictures VALUES (?, ?, ?, ?, ?)`, subject, p.Type, p.Width, p.Height, data)
}

// PictureOf describes the subject's picture, if it has one, without reading its bytes.
func PictureOf(q store.Querier, subject string) (Picture, bool, error) {
	return store.Maybe(q, func(p *Picture) []any { return []any{&p.Type, &p.Width, &p.Height} },
		`SELECT type, width, height FROM card_pictures WHERE subject = ?`, subject)
}

// ReadPicture returns the media type and the bytes of the subject's picture. Having none is a [refusal.Error].
func ReadPicture(q store.Querier, subject string) (kind string, data []byte, err error) {
	_, found, err := store.Maybe(q, func(*struct{}) []any { return []any{&kind, &data} }, `SELECT type, data FROM card_pictures WHERE subject = ?`, subject)
	if err == nil && !found {
		err = refusal.Errorf("there is no such picture")
	}
	return kind, data, err
}

// DeletePicture deletes the subject's picture, if it has one.
func DeletePicture(tx *store.Tx, subject string) error {
	return tx.Exec(`DELETE FROM card_pictures WHERE subject = ?`, subject)
}

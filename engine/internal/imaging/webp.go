package imaging

import (
	"encoding/binary"
	"errors"
	"fmt"

	"countersign/engine/model"
)

// longestWebPSide is the most that every common provider takes.
const longestWebPSide = 2000

// passWebP keeps only the chunks that hold the image. The standard library cannot decode
// WebP, so the pixels go as they are.
func passWebP(out *model.Image, data []byte) error {
	const header, chunkHeader, alphaFlag = 12, 8, 0x10
	le := binary.LittleEndian
	end := uint64(le.Uint32(data[4:])) + chunkHeader
	if end < header || end > uint64(len(data)) {
		return errDamaged
	}
	kept := []byte("RIFF\x00\x00\x00\x00WEBP")
	for rest := data[header:end]; out.Width == 0; {
		if len(rest) < chunkHeader || uint64(le.Uint32(rest[4:])) > uint64(len(rest)-chunkHeader) {
			return errDamaged
		}
		size := int(le.Uint32(rest[4:]))
		name, body, chunk := string(rest[:4]), rest[chunkHeader:][:size], rest[:min(len(rest), chunkHeader+size+size%2)]
		rest = rest[len(chunk):]
		switch {
		case name == "ANIM":
			return errors.New("it is an animated WebP file; convert it to PNG or GIF")
		case name == "VP8 " && size >= 10 && string(body[3:6]) == "\x9d\x01\x2a":
			out.Width, out.Height = int(le.Uint16(body[6:])&0x3fff), int(le.Uint16(body[8:])&0x3fff)
		case name == "VP8L" && size >= 5 && body[0] == 0x2f:
			out.Width, out.Height = int(le.Uint32(body[1:])&0x3fff)+1, int(le.Uint32(body[1:])>>14&0x3fff)+1
		case name != "ALPH" && (name != "VP8X" || size != 10):
			continue
		}
		if kept = append(kept, chunk...); name == "VP8X" {
			kept[len(kept)-size] &= alphaFlag // the others announce what is left out
		}
	}
	switch {
	case out.Height == 0:
		return errDamaged
	case max(out.Width, out.Height) > longestWebPSide:
		return fmt.Errorf("it is a WebP file of %d×%d pixels, and those may have %d a side; convert it to PNG or JPEG", out.Width, out.Height, longestWebPSide)
	}
	le.PutUint32(kept[4:], uint32(len(kept)-chunkHeader))
	out.Data = kept
	return nil
}

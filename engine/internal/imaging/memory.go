package imaging

import (
	"bytes"
	"encoding/binary"
	"image"
)

// maxDecodedBytes is the most that a decoder may take for one image. Scaling and encoding add under 32 MiB.
const maxDecodedBytes = 128 << 20

// decodedBytes returns the most that decoding an image allocates, which the size of the file
// does not show. It returns false if the headers do not tell.
func decodedBytes(mediaType string, data []byte, config image.Config) (int64, bool) {
	pixels := int64(config.Width) * int64(config.Height)
	switch mediaType {
	case typePNG:
		perPixel, ok := pngBytesPerPixel(data)
		return pixels * perPixel, ok
	case typeJPEG:
		return jpegBytes(data, config)
	case typeWebP:
		// Half of this is for the pixels, and half is room for the usual Huffman tables. No header announces
		// those, and the most that the decoder accepts take 190 MiB.
		if hasLosslessPart(data) {
			return 20 * pixels, true
		}
		return 2*pixels + int64(len(data)), true
	}
	return 2 * pixels, true // a GIF has a byte for each pixel, and is copied if it is interlaced
}

// hasLosslessPart reports whether a WebP file may have lossless pixels or an alpha channel.
func hasLosslessPart(data []byte) bool {
	return bytes.Contains(data, []byte("VP8L")) || bytes.Contains(data, []byte("ALPH"))
}

func pngBytesPerPixel(data []byte) (int64, bool) {
	const gray, paletted = 0, 3
	if len(data) < 29 || string(data[12:16]) != "IHDR" {
		return 0, false
	}
	depth, colours, interlaced := data[24], data[25], data[28] != 0
	size := int64(4)
	// A gray image with a transparent shade is decoded in colour.
	if colours == paletted || colours == gray && !bytes.Contains(data, []byte("tRNS")) {
		size = 1
	}
	if depth == 16 {
		size *= 2
	}
	if interlaced { // its passes are decoded apart, and then merged
		size *= 2
	}
	return size, true
}

func jpegBytes(data []byte, config image.Config) (int64, bool) {
	const componentsAt, componentSize = 6, 3 // a component is an id, its sampling and a table's number
	found := readJPEGHeaders(data)
	if len(found.frame) < componentsAt+componentSize {
		return 0, false
	}
	var ids []byte
	var blocks int64 // in one unit, which is wide by high blocks of 8×8 pixels
	wide, high := int64(1), int64(1)
	for c := found.frame[componentsAt:]; len(c) >= componentSize; c = c[componentSize:] {
		h, v := int64(c[1]>>4), int64(c[1]&15)
		ids, blocks, wide, high = append(ids, c[0]), blocks+h*v, max(wide, h), max(high, v)
	}
	width, height := int64(config.Width), int64(config.Height)
	size := (width/(8*wide) + 1) * (height/(8*high) + 1) * blocks * 64
	if found.progressive { // each sample's coefficient is kept too, in four bytes
		size *= 5
	}
	if len(ids) == 4 || len(ids) == 3 && (string(ids) == "RGB" || marksRGB(data)) { // it is converted into a second image
		size += 4 * width * height
	}
	return size, true
}

// marksRGB looks for an Adobe segment that declares no colour transform. One may stand anywhere in a file.
func marksRGB(data []byte) bool {
	const transformAt = 13
	for {
		var found bool
		if _, data, found = bytes.Cut(data, []byte{0xff, 0xee}); !found || len(data) <= transformAt {
			return false
		}
		if string(data[2:7]) == "Adobe" && data[transformAt] == 0 {
			return true
		}
	}
}

// maxScans bounds the time of decoding, as each scan of a progressive JPEG passes over the
// whole image. Encoders write about ten.
const maxScans = 64

// jpegHeaders is what a JPEG file's segments say about the image.
type jpegHeaders struct {
	orientation, scans int
	// frame is the body of the header that lists the components.
	frame       []byte
	progressive bool
}

func readJPEGHeaders(data []byte) jpegHeaders {
	const baselineFrame, progressiveFrame, startOfScan, endOfImage, application1 = 0xc0, 0xc2, 0xda, 0xd9, 0xe1
	found := jpegHeaders{orientation: upright}
	for i := 2; i+4 <= len(data); {
		marker := data[i+1]
		switch {
		case data[i] == 0xff && marker == endOfImage: // a motion photo's video may follow
			return found
		case data[i] != 0xff, marker == 0, marker == 0xff, marker >= 0xd0 && marker <= 0xd7: // image data, padding or a restart
			i++
			continue
		case marker == startOfScan:
			found.scans++
		}
		end := min(len(data), i+2+max(2, int(binary.BigEndian.Uint16(data[i+2:]))))
		if tiff, isExif := bytes.CutPrefix(data[i+4:end], []byte("Exif\x00\x00")); isExif && marker == application1 {
			found.orientation = orientationIn(tiff)
		}
		if marker >= baselineFrame && marker <= progressiveFrame && found.frame == nil {
			found.frame, found.progressive = data[i+4:end], marker == progressiveFrame
		}
		i = end
	}
	return found
}

func orientationIn(tiff []byte) int {
	const tag, entrySize = 0x0112, 12
	if len(tiff) < 8 {
		return upright
	}
	var order binary.ByteOrder = binary.BigEndian
	if tiff[0] == 'I' {
		order = binary.LittleEndian
	}
	start := uint64(order.Uint32(tiff[4:]))
	if start+2 > uint64(len(tiff)) {
		return upright
	}
	entries := tiff[start+2:]
	for left := order.Uint16(tiff[start:]); left > 0 && len(entries) >= entrySize; left, entries = left-1, entries[entrySize:] {
		if order.Uint16(entries) == tag {
			return int(order.Uint16(entries[8:]))
		}
	}
	return upright
}

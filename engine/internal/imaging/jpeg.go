package imaging

import (
	"bytes"
	"encoding/binary"
)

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

package imaging

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/color"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// statedLimit is what the docs promise for preparing an image.
const statedLimit = 160 << 20

const gray, rgba = 0, 6 // PNG's colour types

// blankPNG never holds its pixels in memory. If it is interlaced, it has more data than it needs.
func blankPNG(t *testing.T, side int, depth, colours, interlace byte, transparent bool) []byte {
	chunk := func(name string, body []byte) []byte {
		named := append([]byte(name), body...)
		return slices.Concat(binary.BigEndian.AppendUint32(nil, uint32(len(body))), named, binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(named)))
	}
	var pixels bytes.Buffer
	packer, err := zlib.NewWriterLevel(&pixels, zlib.BestSpeed)
	require.NoError(t, err)
	row := make([]byte, 1+side*int(depth)/8*map[byte]int{gray: 1, rgba: 4}[colours])
	for range side * (1 + int(interlace)) {
		_, err := packer.Write(row)
		require.NoError(t, err)
	}
	require.NoError(t, packer.Close())
	size := binary.BigEndian.AppendUint32(nil, uint32(side))
	data := append([]byte("\x89PNG\r\n\x1a\n"), chunk("IHDR", slices.Concat(size, size, []byte{depth, colours, 0, 0, interlace}))...)
	if transparent {
		data = append(data, chunk("tRNS", []byte{0, 0})...)
	}
	return slices.Concat(data, chunk("IDAT", pixels.Bytes()), chunk("IEND", nil))
}

const baseline, progressive = 0xc0, 0xc2

// blankJPEG has one scan, in which each bit is a code for "nothing more". Components are named by
// a letter each, and only the first may be sampled more finely.
func blankJPEG(side int, kind byte, components string, sampling byte) []byte {
	segment := func(marker byte, body []byte) []byte {
		return append(binary.BigEndian.AppendUint16([]byte{0xff, marker}, uint16(len(body)+2)), body...)
	}
	size := binary.BigEndian.AppendUint16(nil, uint16(side))
	frame, scan := slices.Concat([]byte{8}, size, size, []byte{byte(len(components))}), []byte{byte(len(components))}
	for _, id := range []byte(components) {
		frame, scan, sampling = append(frame, id, sampling, 0), append(scan, id, 0), 0x11
	}
	oneCode := append([]byte{1}, make([]byte, 16)...)
	data := []byte{0xff, 0xd8}
	if len(components) == 4 {
		data = append(data, segment(0xee, []byte("Adobe\x00\x64\x00\x00\x00\x00\x00"))...)
	}
	return slices.Concat(data, segment(0xdb, make([]byte, 65)), segment(kind, frame),
		segment(0xc4, slices.Concat([]byte{0}, oneCode, []byte{0x10}, oneCode)),
		segment(0xda, append(scan, 0, map[byte]byte{baseline: 63}[kind], 0)), make([]byte, side*side/32), []byte{0xff, 0xd9})
}

func TestAnImageIsRefusedOrPreparedWithinTheLimit(t *testing.T) {
	for name, c := range map[string]struct {
		data  []byte
		shown bool
	}{
		"PNG of 16 bits":        {blankPNG(t, 7000, 16, rgba, 0, false), false},
		"PNG of 8 bits":         {blankPNG(t, 7000, 8, rgba, 0, false), false},
		"PNG that just fits":    {blankPNG(t, 5790, 8, rgba, 0, false), true},
		"interlaced PNG":        {blankPNG(t, 5000, 8, rgba, 1, false), false},
		"gray PNG":              {blankPNG(t, 7000, 8, gray, 0, false), true},
		"transparent gray PNG":  {blankPNG(t, 7000, 8, gray, 0, true), false},
		"a camera's JPEG":       {blankJPEG(7000, baseline, "123", 0x22), true},
		"progressive JPEG":      {blankJPEG(7000, progressive, "123", 0x22), false},
		"progressive that fits": {blankJPEG(4200, progressive, "123", 0x22), true},
		"RGB JPEG":              {blankJPEG(6000, baseline, "RGB", 0x11), false},
		"CMYK JPEG":             {blankJPEG(5000, baseline, "CMYK", 0x11), false},
		"GIF":                   {file(t, "gif", image.NewPaletted(image.Rect(0, 0, 7000, 7000), color.Palette{color.White})), true},
		"WebP":                  {webp(lossless(7000, 7000, 1)), false},
		"WebP that just fits":   {webp(lossless(2590, 2590, 1)), true},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := Prepare(name, c.data)
		runtime.ReadMemStats(&after)
		assert.Less(t, (after.TotalAlloc-before.TotalAlloc)>>20, uint64(statedLimit>>20), "MiB for the %s", name)
		if c.shown {
			assert.NoError(t, err, name)
		} else {
			assert.ErrorContains(t, err, "pixels", name)
		}
	}
}

func TestAWebPFileWithThousandsOfTablesStaysWithinTheLimit(t *testing.T) {
	data := webp(lossless(256, 256, 2600))
	before := allocatedBytes()
	_, err := Prepare("name", data)
	require.ErrorIs(t, err, errDamaged)
	allocated := allocatedBytes() - before
	assert.Greater(t, allocated, uint64(100<<20), "the decoder reached the tables")
	assert.Less(t, allocated, uint64(190<<20))
	debug.FreeOSMemory()
}

func TestLargeImagesDoNotAddUp(t *testing.T) {
	data := blankPNG(t, 5000, 8, rgba, 0, false)
	var several sync.WaitGroup
	for range 3 {
		several.Go(func() {
			_, err := Prepare("name", data)
			assert.NoError(t, err)
		})
	}
	several.Wait()
	var now runtime.MemStats
	runtime.ReadMemStats(&now)
	assert.Less(t, (now.HeapSys-now.HeapReleased)>>20, uint64(32), "MiB that the process still holds")
}

func allocatedBytes() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

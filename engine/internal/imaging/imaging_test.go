package imaging

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/color"
	"image/draw"
	"image/gif"
	"image/jpeg"
	"image/png"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// marked is transparent but for a red top left quarter.
func marked(width, height int) *image.RGBA {
	m := image.NewRGBA(image.Rect(0, 0, width, height))
	draw.Draw(m, image.Rect(0, 0, (width+1)/2, (height+1)/2), image.NewUniform(color.RGBA{R: 255, A: 255}), image.Point{}, draw.Src)
	return m
}

func file(t testing.TB, format string, m image.Image) []byte {
	var out bytes.Buffer
	require.NoError(t, map[string]func() error{
		"png": func() error { return png.Encode(&out, m) }, "jpeg": func() error { return jpeg.Encode(&out, m, nil) }, "gif": func() error { return gif.Encode(&out, m, nil) },
	}[format]())
	return out.Bytes()
}

func prepared(t *testing.T, data []byte) (image.Image, string) {
	out, err := Prepare("name", data)
	require.NoError(t, err)
	m, format, err := image.Decode(bytes.NewReader(out.Data))
	require.NoError(t, err)
	assert.Equal(t, []any{"image/" + format, image.Pt(out.Width, out.Height), len(out.Data)}, []any{out.Type, m.Bounds().Size(), out.Size})
	return m, format
}

func withExif(photo []byte, orientation byte) []byte {
	exif := "Exif\x00\x00MM\x00\x2a\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00" + string(rune(orientation)) + "\x00\x00 taken at home"
	return slices.Concat(photo[:2], []byte{0xff, 0xe1, 0, byte(len(exif) + 2)}, []byte(exif), photo[2:])
}

func webp(chunks ...string) []byte {
	body := []byte("WEBP")
	for _, c := range chunks {
		body = append(binary.LittleEndian.AppendUint32(append(body, c[:4]...), uint32(len(c)-4)), c[4:]+strings.Repeat("\x00", len(c)%2)...)
	}
	return append(binary.LittleEndian.AppendUint32([]byte("RIFF"), uint32(len(body))), body...)
}

const extended = "VP8X\x08\x00\x00\x00\x3f\x00\x00\x1f\x00\x00" // 64×32, with Exif

// lossless returns the chunk of a transparent image with one group of Huffman tables. With
// more groups, each has large tables and the chunk ends before the pixels.
func lossless(width, height, groups int) string {
	data, used := []byte("VP8L"), 0
	put := func(value, count int) {
		for i := range count {
			if used%8 == 0 {
				data = append(data, 0)
			}
			data[len(data)-1] |= byte(value >> i & 1 << (used % 8))
			used++
		}
	}
	oneSymbol := func(symbols ...int) {
		for _, symbol := range symbols {
			put(0b101, 3)
			put(symbol, 8)
		}
	}
	put(0x2f, 8)
	put(width-1, 14)
	put(height-1, 14)
	put(0, 5) // alpha hint, version, no transform
	if groups == 1 {
		put(0, 2) // no colour cache, one group
		oneSymbol(0, 0, 0, 0, 0)
		return string(data)
	}
	put(1|11<<1, 5) // the largest colour cache
	put(1, 5)       // tiles of 4×4 pixels, whose group numbers follow as an image
	equalLengths := func(length int) {
		put(length<<1, 5) // the code lengths up to this one follow, and only it is used
		put(0, 3*(length+3))
		put(1, 3)
		put(1|5<<1, 4)
		put(1<<length-2, 12)
	}
	equalLengths(8)
	equalLengths(8)
	oneSymbol(0, 0, 0)
	for tile := range (width + 3) / 4 * ((height + 3) / 4) {
		group := min(tile, groups-1)
		put(int(bits.Reverse8(uint8(group))), 8)
		put(int(bits.Reverse8(uint8(group>>8))), 8)
	}
	for range groups {
		equalLengths(11)
		equalLengths(8)
		equalLengths(8)
		equalLengths(8)
		oneSymbol(0)
	}
	return string(data)
}

func TestImagesAreScaledDownOntoWhite(t *testing.T) {
	for from, to := range map[image.Point]image.Point{{40, 20}: {40, 20}, {3136, 400}: {1568, 200}, {333, 1569}: {332, 1568}, {5000, 2}: {1568, 1}} {
		m, _ := prepared(t, file(t, "png", marked(from.X, from.Y)))
		assert.Equal(t, to, m.Bounds().Size())
		assert.Equal(t, color.RGBA{255, 255, 255, 255}, m.At(to.X-1, to.Y-1))
		if to.Y > 1 {
			assert.Equal(t, color.RGBA{255, 0, 0, 255}, m.At(0, 0))
		}
	}
	scaled, _ := prepared(t, webp(lossless(3136, 400, 1)))
	assert.Equal(t, image.Pt(1568, 200), scaled.Bounds().Size())
	_, format := prepared(t, file(t, "gif", marked(8, 8)))
	assert.Equal(t, "png", format)
	noise := image.NewRGBA(image.Rect(0, 0, longestSide, longestSide))
	for i := range noise.Pix {
		noise.Pix[i] = byte(rand.N(256)) | byte(i%4/3*255)
	}
	_, format = prepared(t, file(t, "png", noise))
	assert.Equal(t, "jpeg", format, "even noise fits")
}

func TestAPhotoIsTurnedUprightAndLosesItsMetadata(t *testing.T) {
	photo := file(t, "jpeg", marked(64, 32))
	// Where the stored top left corner is shown, for each orientation.
	for i, corner := range []image.Point{{0, 0}, {63, 0}, {63, 31}, {0, 31}, {0, 0}, {31, 0}, {31, 63}, {0, 63}} {
		m, _ := prepared(t, withExif(photo, byte(i+1)))
		red, _, _, _ := m.At(corner.X, corner.Y).RGBA()
		assert.Greater(t, red, uint32(0xc000), "orientation %d", i+1)
		assert.Equal(t, i >= 4, m.Bounds().Dy() == 64)
	}
	out, err := Prepare("name", withExif(photo, 1))
	require.NoError(t, err)
	assert.NotContains(t, string(out.Data), "at home")

	out, err = Prepare("name", webp(extended, lossless(64, 32, 1), "EXIFtaken at home"))
	require.NoError(t, err)
	assert.NotContains(t, string(out.Data), "at home")
	assert.Equal(t, image.Pt(64, 32), image.Pt(out.Width, out.Height))
}

func TestWhatCannotBeShownSaysWhy(t *testing.T) {
	small, photo := file(t, "png", marked(8, 8)), file(t, "jpeg", marked(64, 64))
	bomb := slices.Clone(small)
	copy(bomb[16:], "\x00\x00\x75\x30\x00\x00\x75\x30")
	binary.BigEndian.PutUint32(bomb[29:], crc32.ChecksumIEEE(bomb[12:29]))
	for i, c := range []struct {
		data []byte
		why  string
	}{
		{nil, "no PNG"}, {[]byte("<svg/>"), "no PNG"}, {small[:len(small)-20], "damaged"}, {photo[:len(photo)-20], "damaged"},
		{bomb, "30000×30000 pixels"}, {slices.Concat(small, make([]byte, MaxBytes)), "20 MiB"},
		{webp(lossless(8, 8, 1))[:24], "damaged"}, {webp(extended), "damaged"}, {webp(extended, lossless(9000, 9000, 1)), "damaged"},
		{webp(strings.Replace(extended, "\x08", "\x02", 1), "ANIM123456"), "animated"}, {webp(lossless(4096, 4096, 1)), "4096×4096 pixels"},
	} {
		_, err := Prepare("name", c.data)
		assert.ErrorContains(t, err, c.why, i)
	}
	found := readJPEGHeaders(slices.Concat(photo[:len(photo)-2], bytes.Repeat([]byte("\xff\xda\x00\x02"), 99), photo[len(photo)-2:], []byte("\xff\xda\x00\x02")))
	assert.Equal(t, 100, found.scans)
}

func FuzzPrepare(f *testing.F) {
	f.Add(withExif(file(f, "jpeg", marked(8, 8)), 6))
	f.Add(file(f, "gif", marked(8, 8)))
	f.Add(webp(extended, lossless(64, 32, 1)))
	f.Fuzz(func(t *testing.T, data []byte) {
		if out, err := Prepare("name", data); err == nil {
			assert.True(t, Is(out.Data) && min(out.Width, out.Height) > 0 && max(out.Width, out.Height) <= longestSide)
		}
	})
}

func BenchmarkPrepareAPhoto(b *testing.B) {
	photo := withExif(file(b, "jpeg", marked(4000, 3000)), 6)
	for b.Loop() {
		_, err := Prepare("name", photo)
		require.NoError(b, err)
	}
}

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

const (
	extended = "VP8X\x18\x00\x00\x00\x3f\x00\x00\x1f\x00\x00"
	lossy    = "VP8 \x00\x00\x00\x9d\x01\x2a\x40\x00\x20\x00pixels"
)

func TestImagesAreScaledDownOntoWhite(t *testing.T) {
	for from, to := range map[image.Point]image.Point{{40, 20}: {40, 20}, {3136, 400}: {1568, 200}, {333, 1569}: {332, 1568}, {5000, 2}: {1568, 1}} {
		m, _ := prepared(t, file(t, "png", marked(from.X, from.Y)))
		assert.Equal(t, to, m.Bounds().Size())
		assert.Equal(t, color.RGBA{255, 255, 255, 255}, m.At(to.X-1, to.Y-1))
		if to.Y > 1 {
			assert.Equal(t, color.RGBA{255, 0, 0, 255}, m.At(0, 0))
		}
	}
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

	out, err = Prepare("name", webp(extended, "ALPHa", lossy, "EXIFtaken at home"))
	require.NoError(t, err)
	assert.Equal(t, webp(strings.Replace(extended, "\x18", "\x10", 1), "ALPHa", lossy), out.Data)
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
		{webp(lossy)[:24], "damaged"}, {webp(extended), "damaged"}, {webp(extended, "ANIM123456"), "animated"},
		{webp("VP8L\x2f\xff\x0f\x00\x00"), "4096×1 pixels"}, {webp(lossy + strings.Repeat("x", maxSentBytes)), "3 MiB"},
	} {
		_, err := Prepare("name", c.data)
		assert.ErrorContains(t, err, c.why, i)
	}
	found := surveyJPEG(slices.Concat(photo[:len(photo)-2], bytes.Repeat([]byte("\xff\xda\x00\x02"), 99), photo[len(photo)-2:], []byte("\xff\xda\x00\x02")))
	assert.Equal(t, 100, found.scans)
}

func FuzzPrepare(f *testing.F) {
	f.Add(withExif(file(f, "jpeg", marked(8, 8)), 6))
	f.Add(file(f, "gif", marked(8, 8)))
	f.Add(webp(extended, lossy))
	f.Fuzz(func(t *testing.T, data []byte) {
		if out, err := Prepare("name", data); err == nil {
			assert.True(t, Is(out.Data) && min(out.Width, out.Height) > 0 && max(out.Width, out.Height) <= longestWebPSide)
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

// Package imaging makes images fit for a model.
//
// It identifies an image by its bytes, never by its name or declared type. The result is within
// the limits of every common provider and has no metadata, such as where a photo was taken.
// An image is decoded only if its headers show that this fits the limit on memory.
package imaging

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"image"
	_ "image/gif" // for image.Decode, which gives the first frame
	"image/jpeg"
	"image/png"
	"net/http"
	"runtime/debug"
	"slices"
	"sync"

	"golang.org/x/image/draw"
	"golang.org/x/image/math/f64"
	_ "golang.org/x/image/webp" // registers the decoder

	"countersign/engine/model"
)

const (
	// MaxBytes is the largest file that is looked at.
	MaxBytes  = 20 << 20
	maxPixels = 50_000_000
	maxSide   = 65_535
	// longestSide is where providers start to scale down themselves.
	longestSide = 1568
	// maxSentBytes stays below the strictest provider's 5 MB as base64.
	maxSentBytes = 3 << 20
	// A PNG that is larger than maxPNGBytes is probably a photo, and is sent as JPEG.
	maxPNGBytes = 1 << 20
	jpegQuality = 85

	typePNG, typeJPEG, typeGIF, typeWebP = "image/png", "image/jpeg", "image/gif", "image/webp"
)

var errDamaged = errors.New("it is damaged or incomplete")

// decoding lets one image be decoded at a time, so that the limit on memory holds for the process.
var decoding sync.Mutex

// Is reports whether data starts like a PNG, JPEG, WebP or GIF file.
func Is(data []byte) bool {
	return slices.Contains([]string{typePNG, typeJPEG, typeGIF, typeWebP}, http.DetectContentType(data))
}

// Prepare checks an image, turns it upright and scales it down. An error completes
// "it cannot be shown, as".
func Prepare(name string, data []byte) (model.Image, error) {
	out := model.Image{ID: rand.Text(), Name: name, Type: http.DetectContentType(data)}
	var err error
	switch {
	case !Is(data):
		err = errors.New("it is no PNG, JPEG, WebP or GIF file; convert it to one of those")
	case len(data) > MaxBytes:
		err = fmt.Errorf("it is over the limit of %d MiB; use a smaller one", MaxBytes>>20)
	case out.Type == typeWebP && isAnimatedWebP(data):
		err = errors.New("it is an animated WebP file; convert it to PNG or GIF")
	default:
		err = redraw(&out, data)
	}
	if out.Size = len(out.Data); err == nil && out.Size > maxSentBytes {
		err = fmt.Errorf("it cannot be made smaller than %d MiB; use a smaller one", maxSentBytes>>20)
	}
	return out, err
}

func isAnimatedWebP(data []byte) bool {
	const flagsAt, animated = 20, 0x02
	return len(data) > flagsAt && string(data[12:16]) == "VP8X" && data[flagsAt]&animated != 0
}

func redraw(out *model.Image, data []byte) error {
	config, _, err := image.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return errDamaged
	}
	if max(config.Width, config.Height) > maxSide || int64(config.Width)*int64(config.Height) > maxPixels {
		return fmt.Errorf("it has %d×%d pixels, and the limit is %d million, and %d a side; scale it down", config.Width, config.Height, maxPixels/1_000_000, maxSide)
	}
	orientation := upright
	if out.Type == typeJPEG {
		found := readJPEGHeaders(data)
		if found.scans > maxScans {
			return errDamaged
		}
		orientation = found.orientation
	}
	needed, known := decodedBytes(out.Type, data, config)
	if !known {
		return errDamaged
	}
	if needed > maxDecodedBytes {
		return fmt.Errorf("its %d×%d pixels would take %d MiB of memory, and the limit is %d MiB; scale it down to 2000 pixels a side",
			config.Width, config.Height, needed>>20+1, maxDecodedBytes>>20)
	}
	decoding.Lock()
	defer decoding.Unlock()
	if needed > maxDecodedBytes/4 {
		// Left to itself, the collector would let several large images pile up.
		defer debug.FreeOSMemory()
	}
	return convert(out, data, orientation)
}

func convert(out *model.Image, data []byte, orientation int) error {
	source, _, err := image.Decode(bytes.NewReader(data))
	if err != nil || source.Bounds().Empty() {
		return errDamaged
	}
	drawn := render(source, orientation)
	out.Width, out.Height = drawn.Rect.Dx(), drawn.Rect.Dy()
	var encoded bytes.Buffer
	if out.Type != typeJPEG {
		out.Type, err = typePNG, png.Encode(&encoded, drawn)
	}
	if out.Type == typeJPEG || encoded.Len() > maxPNGBytes {
		encoded.Reset()
		out.Type, err = typeJPEG, jpeg.Encode(&encoded, drawn, &jpeg.Options{Quality: jpegQuality})
	}
	out.Data = encoded.Bytes()
	return err
}

// boxFilter makes each pixel the mean of those that it replaces, which keeps small print legible.
var boxFilter = &draw.Kernel{Support: 0.5, At: func(float64) float64 { return 1 }}

// upright is the first of Exif's eight orientations.
const upright = 1

// render draws source on white, scaled to fit longestSide, and turned as its Exif orientation says.
func render(source image.Image, orientation int) *image.RGBA {
	from := source.Bounds()
	longest := max(from.Dx(), from.Dy(), longestSide)
	width, height := max(1, from.Dx()*longestSide/longest), max(1, from.Dy()*longestSide/longest)
	scaleX, scaleY := float64(width)/float64(from.Dx()), float64(height)/float64(from.Dy())
	// x and y are the rows of the matrix that maps a point of source to the result.
	x, y := f64.Vec3{scaleX, 0, -scaleX * float64(from.Min.X)}, f64.Vec3{0, scaleY, -scaleY * float64(from.Min.Y)}
	if slices.Contains([]int{5, 6, 7, 8}, orientation) { // transposed
		x, y, width, height = y, x, height, width
	}
	if slices.Contains([]int{2, 3, 6, 7}, orientation) { // mirrored left to right
		x = f64.Vec3{-x[0], -x[1], float64(width) - x[2]}
	}
	if slices.Contains([]int{3, 4, 7, 8}, orientation) { // mirrored top to bottom
		y = f64.Vec3{-y[0], -y[1], float64(height) - y[2]}
	}
	out := image.NewRGBA(image.Rect(0, 0, width, height))
	draw.Draw(out, out.Rect, image.White, image.Point{}, draw.Src)
	// Unlike Scale, Transform needs no buffer, which would take hundreds of MiB for a large image.
	boxFilter.Transform(out, f64.Aff3{x[0], x[1], x[2], y[0], y[1], y[2]}, source, from, draw.Over, nil)
	return out
}

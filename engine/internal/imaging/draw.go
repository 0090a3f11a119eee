package imaging

import (
	"image"

	"golang.org/x/image/draw"
	"golang.org/x/image/math/f64"
)

// boxFilter makes each pixel the mean of those that it replaces, which keeps small print legible.
var boxFilter = &draw.Kernel{Support: 0.5, At: func(float64) float64 { return 1 }}

// shrink fits source into longestSide, on white.
func shrink(source image.Image) *image.RGBA {
	from := source.Bounds()
	longest := max(from.Dx(), from.Dy(), longestSide)
	width, height := max(1, from.Dx()*longestSide/longest), max(1, from.Dy()*longestSide/longest)
	out := image.NewRGBA(image.Rect(0, 0, width, height))
	draw.Draw(out, out.Rect, image.White, image.Point{}, draw.Src)
	// Scale would be simpler to call, but it allocates hundreds of MiB for a large image.
	x, y := float64(width)/float64(from.Dx()), float64(height)/float64(from.Dy())
	boxFilter.Transform(out, f64.Aff3{x, 0, -x * float64(from.Min.X), 0, y, -y * float64(from.Min.Y)}, source, from, draw.Over, nil)
	return out
}

// upright is the first of Exif's eight orientations.
const upright = 1

// turn rotates and mirrors an image as its Exif orientation says.
func turn(source *image.RGBA, orientation int) *image.RGBA {
	if orientation <= upright || orientation > 8 {
		return source
	}
	width, height := source.Rect.Dx(), source.Rect.Dy()
	transposed := orientation > 4
	if transposed {
		width, height = height, width
	}
	out := image.NewRGBA(image.Rect(0, 0, width, height))
	for y := range height {
		for x := range width {
			fromX, fromY := x, y
			switch orientation {
			case 2, 6:
				fromX = width - 1 - x
			case 3, 7:
				fromX, fromY = width-1-x, height-1-y
			case 4, 8:
				fromY = height - 1 - y
			}
			if transposed {
				fromX, fromY = fromY, fromX
			}
			out.SetRGBA(x, y, source.RGBAAt(fromX, fromY))
		}
	}
	return out
}

package imaging

import (
	"image"
	"image/draw"
)

// shrink fits source into longestSide, on white. Each pixel is the mean of those that it
// replaces, which keeps small print legible.
func shrink(source image.Image) *image.RGBA {
	from := source.Bounds()
	longest := max(from.Dx(), from.Dy(), longestSide)
	width, height := max(1, from.Dx()*longestSide/longest), max(1, from.Dy()*longestSide/longest)
	out := image.NewRGBA(image.Rect(0, 0, width, height))
	line := image.NewRGBA(image.Rect(0, 0, from.Dx(), 1))
	type sum struct{ r, g, b, n int }
	sums := make([]sum, width)
	for y := range height {
		clear(sums)
		for row := y * from.Dy() / height; row < (y+1)*from.Dy()/height; row++ {
			draw.Draw(line, line.Rect, source, image.Pt(from.Min.X, from.Min.Y+row), draw.Src)
			for x := range from.Dx() {
				p, s := line.Pix[4*x:4*x+4], &sums[x*width/from.Dx()]
				white := 255 - int(p[3]) // the colours are premultiplied
				s.r, s.g, s.b, s.n = s.r+int(p[0])+white, s.g+int(p[1])+white, s.b+int(p[2])+white, s.n+1
			}
		}
		for x, s := range sums {
			copy(out.Pix[out.PixOffset(x, y):], []byte{byte(s.r / s.n), byte(s.g / s.n), byte(s.b / s.n), 255})
		}
	}
	return out
}

// upright is the first of Exif's eight orientations.
const upright = 1

// turn does what an Exif orientation asks of a viewer.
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

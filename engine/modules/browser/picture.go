package browser

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/jpeg"

	"countersign/engine/modules/browser/internal/chromium"
	"countersign/engine/modules/browser/internal/rendered"
	"countersign/engine/tool"
)

var errShowsSecret = errors.New("the page shows a secret, which cannot be masked in a picture; use browser_read")

func (c *call) screenshot(ctx context.Context, args readArgs) (tool.Result, error) {
	s, err := c.session()
	if err != nil {
		return tool.Result{}, err
	}
	if _, err := s.scrollTo(ctx, args.Screen); err != nil {
		return tool.Result{}, err
	}
	picture, err := c.picture(ctx, s)
	if err != nil {
		return tool.Result{}, err
	}
	about := s.heading() + "[This is what the window shows."
	if len(s.open.typed) > 0 {
		about += " It lacks what you have typed."
	}
	return tool.Result{Text: about + "]", Source: s.source(), Freshness: s.freshness(), Images: [][]byte{picture}}, nil
}

// picture returns a screenshot, unless the page shows a secret just before or after it.
func (c *call) picture(ctx context.Context, s *session) (picture []byte, _ error) {
	check := func() error {
		if p, err := c.look(ctx, s); err != nil || !p.ShowsSecret() {
			return err
		}
		return errShowsSecret
	}
	err := check()
	if err == nil {
		err = inTime(ctx, func(ctx context.Context) (err error) {
			picture, err = s.browser.Screenshot(ctx)
			return err
		})
	}
	if err == nil {
		err = check()
	}
	return picture, err
}

// cardPicture returns a screenshot in which the control has a frame. It refuses one that is to be clicked and could not be.
func (c *call) cardPicture(ctx context.Context, s *session, control *rendered.Control, mustBeFree bool) ([]byte, error) {
	var box image.Rectangle
	err := inTime(ctx, func(ctx context.Context) (err error) {
		if box, err = s.browser.Reveal(ctx, control.Spot); err != nil || !mustBeFree {
			return err
		}
		hit, err := s.browser.NodeAt(ctx, middle(box))
		if err == nil && !s.open.page.Covers(control, hit) {
			return fmt.Errorf("something lies over %s, such as a banner or a dialog; close that first", s.open.refOf(control))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	shot, err := c.picture(ctx, s)
	if err != nil {
		return nil, err
	}
	return framed(shot, box)
}

func framed(shot []byte, box image.Rectangle) ([]byte, error) {
	unreadable := errors.New("the page's picture cannot be read")
	if size, err := jpeg.DecodeConfig(bytes.NewReader(shot)); err != nil || size.Width*size.Height > 4*chromium.Width*chromium.Height {
		return nil, unreadable
	}
	taken, err := jpeg.Decode(bytes.NewReader(shot))
	if err != nil {
		return nil, unreadable
	}
	// The white line keeps the frame visible on a red page.
	picture := image.NewRGBA(taken.Bounds())
	draw.Draw(picture, picture.Bounds(), taken, image.Point{}, draw.Src)
	draw.Draw(picture, box.Inset(-13), image.White, image.Point{}, draw.Src)
	draw.Draw(picture, box.Inset(-11), image.NewUniform(color.RGBA{R: 230, B: 40, A: 255}), image.Point{}, draw.Src)
	draw.Draw(picture, box.Inset(-4), taken, box.Inset(-4).Min, draw.Src)
	var out bytes.Buffer
	err = jpeg.Encode(&out, picture, &jpeg.Options{Quality: 75})
	return out.Bytes(), err
}

package router

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"countersign/engine/model"
)

// maxRefused bounds the memory of refused images. Forgetting one costs one refused request.
const maxRefused = 4096

// An imageSupport is what a route has learnt about its models and images.
type imageSupport struct {
	mu      sync.Mutex // guards the rest
	listed  map[string]listing
	refused map[refusal]bool
}

type listing struct {
	noImages bool
	until    time.Time
}

type refusal struct{ model, image string }

// ask asks one model, with a note in place of each image that it cannot be shown.
func (rt *route) ask(ctx context.Context, r model.Request) (model.Reply, error) {
	if len(r.Images()) == 0 {
		return rt.client.Complete(ctx, r)
	}
	name, withheld := cmp.Or(r.Model, rt.config.Name), map[string]string{}
	withhold := func(cause string, applies func(id string) bool) {
		r = r.WithImages(func(image *model.Image) {
			if applies(image.ID) {
				image.Withheld, withheld[image.ID] = cause, cause
			}
		})
	}
	all, refused := func(string) bool { return true }, "the server of the model "+name+" refused a request with it"
	if rt.takesNoImages(ctx, name) {
		withhold("the model "+name+" does not take images", all)
	}
	withhold(refused, func(id string) bool { return rt.vision.wasRefused(refusal{name, id}) })
	reply, err := rt.client.Complete(ctx, r)
	if sent, billed := r.Images(), reply.Usage; len(sent) > 0 && mayBeForImages(err) {
		withhold(refused, all)
		reply, err = rt.client.Complete(ctx, r)
		if reply.Usage = sum(billed, reply.Usage); err == nil {
			rt.vision.noteRefused(name, sent)
		}
	}
	reply.Withheld = withheld
	return reply, err
}

// mayBeForImages reports whether the images may have caused the error. It ignores the wording,
// which differs between servers. Ollama and llama-server refuse an image with a 500, and a
// gateway may pass that on as a 502. Only a request without the images can tell for sure.
func mayBeForImages(err error) bool {
	failure, ok := errors.AsType[*model.Error](err)
	statuses := []int{http.StatusRequestEntityTooLarge, http.StatusInternalServerError, http.StatusBadGateway}
	return ok && (failure.Kind == model.Rejected || slices.Contains(statuses, failure.Status))
}

// takesNoImages reports whether the settings, or else the catalogue, say that the model takes no images.
func (rt *route) takesNoImages(ctx context.Context, name string) bool {
	if sees, set := rt.config.Sees(name); set {
		return !sees
	}
	rt.vision.mu.Lock()
	known := rt.vision.listed[name]
	rt.vision.mu.Unlock()
	if time.Now().Before(known.until) {
		return known.noImages
	}
	lookUp, cancel := context.WithTimeout(ctx, catalogueTimeout)
	defer cancel()
	known.until = time.Now().Add(guessLifetime)
	if info, err := rt.client.Describe(lookUp, name); err == nil && info.Images != nil {
		known = listing{noImages: !*info.Images, until: time.Now().Add(priceLifetime)}
	}
	rt.vision.mu.Lock()
	defer rt.vision.mu.Unlock()
	if ctx.Err() == nil {
		rt.vision.listed[name] = known
	}
	return known.noImages
}

func (s *imageSupport) wasRefused(r refusal) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.refused[r]
}

// noteRefused blames the images and not the model, which may well take the next one.
func (s *imageSupport) noteRefused(name string, images []model.Image) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.refused) >= maxRefused {
		clear(s.refused)
	}
	for _, image := range images {
		s.refused[refusal{name, image.ID}] = true
	}
}

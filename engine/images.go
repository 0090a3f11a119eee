package engine

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"countersign/channel"
	"countersign/engine/internal/history"
	"countersign/engine/internal/journal"
	"countersign/engine/model"
	"countersign/store"
	"countersign/store/audit"
)

// loadImages gives the newest of a request's images their bytes. It withholds the others,
// and returns why by their ids.
func (r *runner) loadImages(request model.Request) (_ model.Request, withheld map[string]string, err error) {
	all := request.Images()
	if len(all) == 0 {
		return request, nil, nil
	}
	withheld = map[string]string{}
	shown, _ := history.NewestImages(all, r.agent.MaxContextTokens)
	request = request.WithImages(func(image *model.Image) {
		switch {
		case history.HasImage(shown, image.ID):
			data, kept, readErr := journal.ImageData(r.DB, r.conversation.ID, image.ID)
			if image.Data, err = data, cmp.Or(err, readErr); kept {
				return
			}
			image.Withheld = "it is no longer stored"
		case image.Tokens() > r.agent.MaxContextTokens/2:
			image.Withheld = fmt.Sprintf("it takes about %d tokens, which is over half of max_context_tokens", image.Tokens())
		default:
			image.Withheld = "newer images take all the room that a request has for them"
		}
		withheld[image.ID] = image.Withheld
	})
	return request, withheld, err
}

// tellOfUnseen tells the person, once in a run for each cause, of images that have just
// come and that the model has answered without.
func (r *runner) tellOfUnseen(withheld map[string]string) error {
	if len(withheld) == 0 {
		return nil
	}
	current, start := r.history.Current(), 0
	for i, e := range current {
		if e.Role == model.RoleAssistant && !e.Saving {
			start = i + 1
		}
	}
	names := map[string][]string{}
	for _, image := range history.ImagesIn(current[start:]) {
		if cause := withheld[image.ID]; cause != "" && !slices.Contains(r.toldUnseen, cause) {
			names[cause] = append(names[cause], image.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	causes := slices.Sorted(maps.Keys(names))
	r.toldUnseen = append(r.toldUnseen, causes...)
	return r.DB.WriteRetry(r.service, func(tx *store.Tx) (err error) {
		for _, cause := range causes {
			from := strings.Join(slices.Compact(slices.Clone(names[cause])), ", ")
			err = errors.Join(err, audit.Append(tx, r.actor(), "image.withheld", r.run.ID, audit.Detail{"from": from, "cause": cause}),
				r.Workflow.Tell(tx, r.run, r.conversation, channel.Plain("⚠️ "+r.agent.ID+" cannot see the image from "+from+", as "+cause+".")))
		}
		return err
	})
}

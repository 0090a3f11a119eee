package results

import (
	"errors"
	"fmt"
	"strings"

	"countersign/engine/internal/handoff"
	"countersign/engine/internal/toolbox"
	"countersign/engine/internal/trial"
	"countersign/engine/modules/results/internal/alike"
	"countersign/store"
	"countersign/store/text"
)

const mostItemsAtOnce = 200

type itemArgs struct{ URL, Title string }

var errTrial = errors.New("a trial stores nothing")

func onlyNew(tx *store.Tx, c handoff.Caller, args struct{ Items []itemArgs }) (answer string, err error) {
	if !trial.IsTrial(c.Conversation) {
		return sift(tx, c, args.Items)
	}
	_, broken := tx.Try(func() error {
		answer, err = sift(tx, c, args.Items)
		return errTrial
	})
	return answer, errors.Join(err, broken)
}

func sift(tx *store.Tx, c handoff.Caller, items []itemArgs) (string, error) {
	offers, err := parseOffers(tx, items)
	if err != nil {
		return "", err
	}
	s, err := newSieve(tx, c, offers)
	if err != nil {
		return "", err
	}
	var lines []string
	for i, each := range offers {
		isNew, err := s.admit(each)
		if err != nil {
			return "", err
		}
		if isNew {
			lines = append(lines, fmt.Sprintf("%d. %s", i+1, strings.Join(strings.Fields(each.Title+" "+each.URL), " ")))
		}
	}
	return listNew(lines, len(items)), nil
}

// An offer is an item that an agent has passed.
type offer struct {
	itemArgs
	parsed alike.Item
}

func parseOffers(tx *store.Tx, items []itemArgs) (offers []offer, _ error) {
	for i, each := range items {
		// A title may be a whole alert, which differs from the next only near its end.
		each.URL, each.Title = strings.TrimSpace(tx.Scrub(each.URL)), text.Line(tx.Scrub(each.Title), longestReference)
		if len(each.URL) > longestReference {
			return nil, fmt.Errorf("nothing was checked: the url of item %d is over %d bytes; pass it by its title alone", i+1, longestReference)
		}
		parsed, err := alike.Parse(each.URL, each.Title)
		if err != nil {
			return nil, fmt.Errorf("nothing was checked: item %d cannot be told from others, as %w", i+1, err)
		}
		offers = append(offers, offer{each, parsed})
	}
	return offers, nil
}

// listNew shortens the lines if need be. A result that is too long would lose its middle, and those items would still count as reported.
func listNew(lines []string, passed int) string {
	if len(lines) == 0 {
		return fmt.Sprintf("0 of %d are new. Leave them all out of your report.", passed)
	}
	head := fmt.Sprintf("%d of %d are new. Report these, and leave the others out:\n", len(lines), passed)
	if room := toolbox.MaxResultBytes - len(head); len(strings.Join(lines, "\n")) > room {
		for i, line := range lines {
			if short := text.Clip(line, room/len(lines)-len("…\n")); short != line {
				lines[i] = short + "…"
			}
		}
	}
	return head + strings.Join(lines, "\n")
}

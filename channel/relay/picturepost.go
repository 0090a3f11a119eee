package relay

import (
	"slices"
	"strings"

	"countersign/channel"
	"countersign/store"
)

// A card's picture is sent by the card's own row, between the preface and the card. It is not counted
// among the row's parts, as the card must be able to go on without it. Its copy records the outcome.
const (
	pictureUntried = ""
	pictureSent    = "sent"
	pictureMissed  = "missed"
)

// cardText returns all that a copy says on this channel.
func (c *Conn) cardText(view cardView) channel.Text {
	var note channel.Text
	switch _, sendsFiles := c.adapter.(channel.FileSender); {
	case !view.hasPicture:
	case !sendsFiles:
		note = channel.Plain("This card has a picture, which is on the admin page.")
	case view.picture == pictureMissed:
		note = channel.Plain("⚠️ This card's picture could not be sent. It is on the admin page.")
	}
	return slices.Concat(view.text, note, view.footer)
}

// putPictureFirst makes the attempt send the card's picture in place of its part, if the picture is due.
func (a *attempt) putPictureFirst(view cardView) error {
	_, sendsFiles := a.adapter.(channel.FileSender)
	if !sendsFiles || !a.part.opensCard || !view.hasPicture || !view.open || view.picture != pictureUntried {
		return nil
	}
	a.part = part{message: channel.Message{To: a.row.To.Place}, isPicture: true}
	kind, data, err := ReadPicture(a.db, a.row.Subject)
	a.part.file = &channel.File{Name: a.row.Subject + "." + strings.TrimPrefix(kind, "image/"), Data: data, Inline: true}
	return err
}

func (a *attempt) recordPicture(tx *store.Tx, outcome string) error {
	return tx.Exec(`UPDATE card_copies SET picture = ? WHERE code = ?`, outcome, a.row.Code)
}

// picturePostFailed gives a picture one more try if that may help, and otherwise lets the card go on without it.
func (a *attempt) picturePostFailed(tx *store.Tx, e channel.Error) error {
	r := &a.row
	mayPass := e.Failure == channel.NotSent || e.Failure == channel.ServerError || e.Failure == channel.Cut
	if firstFailure := r.Cause == ""; e.RetryAfter > 0 || e.MovedTo != "" || mayPass && firstFailure {
		if e.Failure == channel.Cut { // nobody needs to look into whether a picture came twice
			e.Failure = channel.ServerError
		}
		return a.recordFailure(tx, &e)
	}
	tx.AfterCommit(func() { a.log.Warn("a card's picture could not be sent", "delivery", r.name(), "cause", e.Cause) })
	if err := a.recordPicture(tx, pictureMissed); err != nil {
		return err
	}
	r.State, r.InDoubt, r.Cuts = pending, false, 0
	_, err := r.save(tx, sending)
	return err
}

// reconsiderPicture makes a missed picture due again once its card has failed too, as the trouble
// was then not the picture's. A rate limit says nothing of that, and a card that may have been
// posted must not be followed by its picture.
func (a *attempt) reconsiderPicture(tx *store.Tx, e *channel.Error) error {
	if !a.part.opensCard || a.row.InDoubt || e.RetryAfter > 0 {
		return nil
	}
	return tx.Exec(`UPDATE card_copies SET picture = ? WHERE code = ? AND picture = ?`, pictureUntried, a.row.Code, pictureMissed)
}

// dropQuotedPictures leaves a card's picture out of the quotes, so that a reply to it is a reply to the
// card and hands no model the picture. A service may rename a picture, so it is any file of a card but the preface.
func dropQuotedPictures(q store.Querier, name string, quotes []channel.Quote) error {
	for i, quote := range quotes {
		if len(quote.Files) == 0 || strings.HasSuffix(quote.Files[0].Name, prefaceFile) {
			continue
		}
		post, ours, err := PostAt(q, name, quote.Ref)
		if err != nil {
			return err
		}
		if ours && post.Kind == CardPost {
			quotes[i].Files = nil
		}
	}
	return nil
}

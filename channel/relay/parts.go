package relay

import (
	"slices"
	"strconv"

	"countersign/channel"
	"countersign/channel/markup"
)

// maxTextParts is the most messages that one text is split into. A longer one comes
// as its start and a file.
const maxTextParts = 5

// prefaceFile is the name under which a card's preface comes if it is that long.
const prefaceFile = "details.txt"

var repeatMark = channel.Paragraph(channel.Span{Text: "Possible repeat: this may have reached you already.", Style: channel.Italic})

// A part is what one request posts: a message or a file.
type part struct {
	message channel.Message
	file    *channel.File
	// stored is read into file when the part's turn has come.
	stored *File
	// opensCard marks the first message of a card's post, and isPicture the file that goes just before that.
	opensCard, isPicture bool
}

// layout cuts a row into the parts that the adapter can send. It gives the same parts
// each time, so a row only needs to remember how many have gone out.
func (c *Conn) layout(r row, view cardView) []part {
	var parts []part
	switch r.Kind {
	case cardPost:
		card := c.messages(c.cardText(view))
		card[0].opensCard = true
		parts = append(c.layoutText(view.preface, prefaceFile), card...)
	case cardUpdate:
		parts = c.messages(c.cardText(view))
	case cardEdit:
		// Of a card that took several messages, the one with the buttons is rewritten.
		parts = c.messages(c.cardText(view))[:1]
	default:
		parts = c.layoutText(r.Body.Text, "message.txt")
		for _, file := range r.Body.Files {
			if _, ok := c.adapter.(channel.FileSender); ok {
				parts = append(parts, part{stored: &file})
			} else {
				parts = append(parts, c.messages(channel.Plain("The file "+file.Name+" cannot be sent on this channel."))...)
			}
		}
	}
	if len(parts) == 0 {
		parts = c.messages(channel.Plain("(empty message)"))
	}
	parts[len(parts)-1].message.Actions = view.actions
	for i := range parts {
		parts[i].message.Key, parts[i].message.To = r.Key+"n"+strconv.Itoa(len(parts))+"p"+strconv.Itoa(i), r.To.Place
	}
	return parts
}

func (c *Conn) layoutText(text channel.Text, fileName string) []part {
	parts := c.messages(text)
	if _, ok := c.adapter.(channel.FileSender); !ok || len(parts) <= maxTextParts {
		return parts
	}
	note := Line("This is too long for chat. All of it follows in ", fileName, ".")
	whole := channel.File{Name: fileName, Data: []byte(withPrefix(text, c.traits.Prefix).String() + "\n")}
	start := c.split(parts[0].message.Text, note)[0]
	return []part{{message: channel.Message{Text: slices.Concat(start, channel.Text{note})}}, {file: &whole}}
}

func (c *Conn) messages(text channel.Text) []part {
	var parts []part
	for _, piece := range c.split(withPrefix(text, c.traits.Prefix)) {
		parts = append(parts, part{message: channel.Message{Text: piece}})
	}
	return parts
}

// split leaves room in every piece for the repeat mark, and for any blocks to follow.
func (c *Conn) split(text channel.Text, follow ...channel.Block) []channel.Text {
	if len(text) == 0 {
		return nil
	}
	return markup.Split(text, func(piece channel.Text) bool {
		return c.traits.Fits == nil || c.traits.Fits(slices.Concat(channel.Text{repeatMark}, piece, follow))
	})
}

func (p part) markedAsRepeat() part {
	if p.file != nil {
		p.file = &channel.File{Name: "possible-repeat-" + p.file.Name, Data: p.file.Data, Inline: p.file.Inline}
		return p
	}
	p.message.Text = slices.Concat(channel.Text{repeatMark}, p.message.Text)
	return p
}

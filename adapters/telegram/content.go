package telegram

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"countersign/channel"
)

// content is all that can be read in a message.
type content struct {
	Text            string          `json:"text"`
	Entities        []entity        `json:"entities"`
	Caption         string          `json:"caption"`
	CaptionEntities []entity        `json:"caption_entities"`
	Rich            json.RawMessage `json:"rich_message"`
	media

	Location *location `json:"location"`
	Venue    *struct {
		Title, Address string
		Location       location
	} `json:"venue"`
	Contact *struct {
		user
		Phone string `json:"phone_number"`
	} `json:"contact"`
	Poll      *poll      `json:"poll"`
	Checklist *checklist `json:"checklist"`
	Dice      *struct {
		Emoji string
		Value int
	} `json:"dice"`
	Sticker  *struct{ Emoji string } `json:"sticker"`
	Keyboard struct {
		Rows [][]struct{ Text, URL string } `json:"inline_keyboard"`
	} `json:"reply_markup"`
}

// A reading is content as the core takes it.
type reading struct {
	text        string
	files       []channel.Attachment
	unread      string
	mentionsBot bool
}

func (r reading) empty() bool { return r.text == "" && len(r.files) == 0 }

func (c *content) read(me identity) reading {
	r := readRich(c.Rich, me)
	text, entities := c.Text, c.Entities
	if text == "" {
		text, entities = c.Caption, c.CaptionEntities
	}
	r.text = joinLines(quoteMark(text, entities)+withAddresses(text, entities), r.text, c.inWords(), c.linkButtons())
	r.files = append(r.files, c.attachments()...)
	r.mentionsBot = r.mentionsBot || mentions(text, entities, me)
	if c.Sticker != nil && c.Sticker.Emoji == "" {
		r.unread = "a sticker"
	}
	return r
}

// openToOthers reports content to which others than the sender may add.
func (c *content) openToOthers() bool { return c.Poll != nil || c.Checklist != nil }

// inWords describes content that is neither text nor a file.
func (c *content) inWords() string {
	switch {
	case c.Venue != nil: // a venue comes with a location too
		return fmt.Sprintf("Place: %s, %s (%s)", c.Venue.Title, c.Venue.Address, c.Venue.Location.coordinates())
	case c.Location != nil:
		return c.Location.inWords()
	case c.Contact != nil:
		return "Contact: " + c.Contact.name() + ", " + c.Contact.Phone
	case c.Poll != nil:
		return c.Poll.inWords()
	case c.Checklist != nil:
		return c.Checklist.inWords()
	case c.Dice != nil:
		return fmt.Sprintf("Dice: %s shows %d", c.Dice.Emoji, c.Dice.Value)
	case c.Sticker != nil && c.Sticker.Emoji != "":
		return "Sticker: " + c.Sticker.Emoji
	}
	return ""
}

// linkButtons lists the buttons that open an address, such as the one to an alert's dashboard.
func (c *content) linkButtons() string {
	var lines []string
	for _, button := range slices.Concat(c.Keyboard.Rows...) {
		if button.URL != "" {
			lines = append(lines, button.Text+addressAfter(button.Text, button.URL))
		}
	}
	return joinLines(lines...)
}

type location struct {
	Latitude, Longitude float64
	LivePeriod          int64 `json:"live_period"`
}

func (l location) coordinates() string {
	return "latitude " + strconv.FormatFloat(l.Latitude, 'f', -1, 64) + ", longitude " + strconv.FormatFloat(l.Longitude, 'f', -1, 64)
}

func (l location) inWords() string {
	if l.LivePeriod > 0 {
		return "Live location, whose later moves are not reported: " + l.coordinates()
	}
	return "Location: " + l.coordinates()
}

type poll struct {
	Question, Description string
	Options               []struct {
		Text  string
		Votes int `json:"voter_count"`
	}
}

func (p *poll) inWords() string {
	lines := []string{"Poll: " + p.Question, p.Description}
	for _, option := range p.Options {
		line := "- " + option.Text
		if option.Votes > 0 {
			line += fmt.Sprintf(" (votes: %d)", option.Votes)
		}
		lines = append(lines, line)
	}
	return joinLines(lines...)
}

type checklist struct {
	Title string
	Tasks []struct {
		Text     string
		Entities []entity `json:"text_entities"`
		DoneAt   int64    `json:"completion_date"`
	}
}

func (c *checklist) inWords() string {
	lines := []string{"Checklist: " + c.Title}
	for _, task := range c.Tasks {
		lines = append(lines, "- "+checkbox(task.DoneAt != 0)+withAddresses(task.Text, task.Entities))
	}
	return joinLines(lines...)
}

func checkbox(checked bool) string {
	if checked {
		return "[x] "
	}
	return "[ ] "
}

// media are the files of a message, or of a block in a rich one.
type media struct {
	Photo     []file `json:"photo"`
	LivePhoto struct {
		Photo []file `json:"photo"`
	} `json:"live_photo"`
	Document  *file `json:"document"`
	Animation *file `json:"animation"`
	Audio     *file `json:"audio"`
	Video     *file `json:"video"`
	VideoNote *file `json:"video_note"`
	Voice     *file `json:"voice"`
	VoiceNote *file `json:"voice_note"` // a rich message's name for Voice
}

type file struct {
	ID      string `json:"file_id"`
	Name    string `json:"file_name"`
	Type    string `json:"mime_type"`
	Size    int64  `json:"file_size"`
	Width   int64  `json:"width"`
	Height  int64  `json:"height"`
	Seconds int    `json:"duration"`
}

func (f *file) attachment(name, mediaType string) channel.Attachment {
	return channel.Attachment{ID: f.ID, Name: cmp.Or(f.Name, name), Type: cmp.Or(f.Type, mediaType), Size: f.Size}
}

func (m *media) attachments() []channel.Attachment {
	var all []channel.Attachment
	add := func(f *file, name, mediaType string) {
		if f != nil {
			all = append(all, f.attachment(name, mediaType))
		}
	}
	if sizes := slices.Concat(m.Photo, m.LivePhoto.Photo); len(sizes) > 0 {
		largest := slices.MaxFunc(sizes, func(a, b file) int { return cmp.Compare(a.Width*a.Height, b.Width*b.Height) })
		add(&largest, "photo.jpg", "image/jpeg")
	}
	add(m.Animation, "animation.mp4", "video/mp4")
	if m.Animation == nil { // Telegram repeats an animation as a document
		add(m.Document, "file", "")
	}
	add(m.Audio, "audio", "")
	add(cmp.Or(m.Video, m.VideoNote), "video.mp4", "video/mp4")
	if voice := cmp.Or(m.Voice, m.VoiceNote); voice != nil {
		note := voice.attachment("voice.ogg", "audio/ogg")
		note.Voice, note.Seconds = true, max(voice.Seconds, 0)
		all = append(all, note)
	}
	return all
}

// joinLines leaves out the empty ones.
func joinLines(lines ...string) string { return joinFilled(lines, "\n") }

func joinFilled(parts []string, separator string) string {
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), separator)
}

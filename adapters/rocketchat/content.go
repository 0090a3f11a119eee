package rocketchat

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"countersign/channel"
)

const (
	// maxReadable bounds, in bytes, the text that is made of one message's attachments and blocks.
	maxReadable = 32 << 10
	// maxQuoteDepth is how many quotes within quotes are read. The server keeps two by default.
	maxQuoteDepth = 4
	// maxBlockDepth is how many levels of JSON are read in UiKit blocks.
	maxBlockDepth = 10
)

// words returns what the sender typed: the text, the captions of files, and a shared location.
func (m message) words() string {
	parts := []string{m.Text}
	for _, a := range m.Attachments.value {
		if m.uploaded(a) && a.Description != m.Text {
			parts = append(parts, a.Description)
		}
	}
	if at := m.Location.value.Coordinates; len(at) >= 2 { // longitude first, as in GeoJSON
		parts = append(parts, fmt.Sprintf("Location: latitude %s, longitude %s", at[1], at[0]))
	}
	return joinFilled("\n", parts...)
}

// uploaded reports whether a only stands for one of the message's own files.
func (m message) uploaded(a attached) bool {
	return a.isFile() && a.Text == "" && len(a.Fields) == 0 && (m.File.value.ID != "" || len(m.Files.value) > 0)
}

// extras returns the text of the blocks, and of the attachments that are neither quotes nor the message's files.
func (m message) extras() string {
	parts := blockTexts(m.Blocks.value, maxBlockDepth)
	for _, a := range m.Attachments.value {
		if a.quotes() == "" && !m.uploaded(a) {
			parts = append(parts, a.readable(maxQuoteDepth))
		}
	}
	return bounded(joinFilled("\n", parts...))
}

// relayed reports whether m was posted through its sender's account for someone else, as by an integration.
func (m message) relayed() bool {
	return m.Alias.value != "" || (m.Bot.value != nil && m.Bot.value != false) || m.Imported.value
}

// author returns the name that clients show.
func (m message) author() string { return cmp.Or(m.Alias.value, m.Sender.Name, m.Sender.Username) }

func (a attached) isFile() bool {
	return a.Type == "file" || strings.HasPrefix(a.TitleLink, "/file-upload/")
}

// quotes returns the id of the message that a is a quote of, or "".
func (a attached) quotes() string { return linkedMessage(a.MessageLink) }

// body returns all that can be read in a but its author, down to that many levels of quotes.
func (a attached) body(depth int) string {
	text, _ := cutQuotes(a.Text)
	title, media := labelled(a.Title, a.TitleLink), joinFilled("\n", a.Image, a.Video, a.Audio)
	if a.isFile() {
		title, media = "File: "+a.Title, ""
	}
	parts := []string{a.Pretext, title, text, a.Description}
	for _, f := range a.Fields {
		if f.Value != nil {
			parts = append(parts, joinFilled(": ", f.Title, fmt.Sprint(f.Value)))
		}
	}
	parts = append(parts, media, a.Footer)
	for _, action := range a.Actions {
		if action.URL != "" {
			parts = append(parts, labelled(action.Text, action.URL))
		}
	}
	for _, inner := range a.Attachments {
		parts = append(parts, inner.readable(depth-1))
	}
	return bounded(joinFilled("\n", parts...))
}

// readable is body with the author, and sets a quote off from the text around it.
func (a attached) readable(depth int) string {
	switch {
	case depth <= 0:
		return "[Older quotes are left out.]"
	case a.MessageLink == "":
		return joinFilled("\n", labelled(a.Author, a.AuthorLink), a.body(depth))
	}
	return "> " + strings.ReplaceAll(cmp.Or(a.Author, "Someone")+" wrote:\n"+a.body(depth), "\n", "\n> ")
}

// shownInBlocks lists the keys under which UiKit blocks hold what people see, in reading order.
var shownInBlocks = strings.Fields("title label text description fields elements accessory context blocks rows " +
	"altText alt_text url imageUrl image_url externalUrl")

// blockTexts goes by keys and not by types, so that it also reads blocks that are added later.
func blockTexts(node any, depth int) (texts []string) {
	if depth == 0 {
		return nil
	}
	switch node := node.(type) {
	case string:
		return []string{node}
	case []any:
		for _, item := range node {
			texts = append(texts, blockTexts(item, depth-1)...)
		}
	case map[string]any:
		for _, key := range shownInBlocks {
			texts = append(texts, blockTexts(node[key], depth-1)...)
		}
	}
	return texts
}

func labelled(label, link string) string {
	if label == "" || link == "" || label == link {
		return cmp.Or(label, link)
	}
	return label + " (" + link + ")"
}

// joinFilled joins the parts that are not blank.
func joinFilled(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return strings.TrimSpace(s) == "" }), separator)
}

func bounded(text string) string {
	const note = "\n[The rest is left out.]"
	if len(text) <= maxReadable {
		return text
	}
	return strings.ToValidUTF8(text[:maxReadable-len(note)], "") + note
}

// allQuoted reports whether text has words, and all of them in lines that are marked as a quotation.
func allQuoted(text string) bool {
	return text != "" && !slices.ContainsFunc(strings.Split(text, "\n"), func(line string) bool {
		return strings.TrimSpace(line) != "" && !strings.HasPrefix(line, ">")
	})
}

// recordingName matches the names that clients give to what they record, as nothing else marks it. The
// mobile app uses the time in milliseconds, and the web client a phrase in the person's language.
var recordingName = regexp.MustCompile(`^(\d{13}\.(aac|m4a)|` +
	`(Audio record|Audio-Aufzeichnung|Hangrögzítés|Ljudinspelning|Lydopptak|Äänen tallennus|Аудиозапись|ऑडियो रिकॉर्ड)\.mp3)$`)

// filesOf lists the uploads of m, without the thumbnails that the server adds.
func filesOf(m message) []channel.Attachment {
	var files []channel.Attachment
	var originals []upload
	for _, f := range append([]upload{m.File.value}, m.Files.value...) {
		repeats := slices.ContainsFunc(originals, func(o upload) bool {
			thumbnail := strings.HasPrefix(o.Type, "image/") && f.Group == "" && (f.Name == o.Name || f.Name == "thumb-"+o.Name)
			return o.ID == f.ID || thumbnail
		})
		if f.ID != "" && f.Group != "thumb" && !repeats {
			originals = append(originals, f)
			voice := strings.HasPrefix(f.Type, "audio/") && recordingName.MatchString(f.Name)
			files = append(files, channel.Attachment{ID: f.ID, Name: f.Name, Type: f.Type, Size: f.Size, Voice: voice})
		}
	}
	return files
}

package servertest

import (
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"countersign/channel"
	"countersign/channel/channeltest"
)

var (
	urlPattern = regexp.MustCompile(`https?://[^\s)>|\x{200b}]+`)
	// Older servers find mentions in the raw text, code included; newer ones after markup too.
	mentionPattern = regexp.MustCompile(`(?:^|[^a-zA-Z0-9/])@([\w.-]*\w)`)
	fenceOpening   = regexp.MustCompile("^```[\\w .-]*$")
	linePrefix     = regexp.MustCompile(`^(> ?|#{1,4} +)`)

	literalToken = regexp.MustCompile("^(?:\\\\([*_~`#.])|`([^`]+)`|(https?://[^\\s)]+)|([a-zA-Z0-9]+_{0,2}))")
	linkToken    = regexp.MustCompile(`^(!?)\[([^\]]*)\]\([^\s)]+\)|^<\w+:[^\s|>]+\|([^>]*)>`)
	styleToken   = regexp.MustCompile(`^(?:\*\*([^*]+)\*\*|\*([^*]+)\*|~~([^~]+)~~|~([^~]+)~|\|\|(.+?)\|\||__([^_]+)__\b|_([^_]+)_\b)`)
)

var (
	rule           = regexp.MustCompile(`^\s*-{3,}\s*$`)
	tableRow       = regexp.MustCompile(`^\|.*\|$`)
	tableDelimiter = regexp.MustCompile(`^(\| *:?-+:? *)+\|$`)
	// The real parser knows every top-level domain.
	linkedName = regexp.MustCompile(`^(#[\w.-]+|([\w-]+\.)+(com|org|md|sh|py|zip)\b)`)
)

// Emoticons are what @rocket.chat/message-parser 0.32.0 turns into a face where it stands as a word.
var Emoticons = strings.Fields(`#) %) %-) ':( ':) ':-( ':-) ':-D ':D '=( '=) '=D (y) *) *-) -__- -___- 0:) 0:-) 0:-3 0:3 0;-) 0;^)
	8) 8-) 8-D :# :$ :'( :') :'-) :( :) :* :-# :-( :-) :-* :-. :-/ :-D :-O :-P :-X :-[ :-b :-Þ :/ :@ :D :L :O :P :X :[ :\ :] :^* :b :Þ
	;( ;) ;-( ;-) ;-] ;D ;] ;^) </3 <3 =# =$ =( =) =* =/ =D =L =P =X =\ =] >.< >:( >:) >:-( >:-) >:O >:P >:[ >:\ >;) >;/ >=)
	B) B-) B-D D: O:) O:-) O:-3 O:3 O;-) O=) X) X-) X-P`)

// A rendering is a message as a client draws it.
type rendering struct {
	strings.Builder
	image  bool
	linked []string
}

// read returns what a person sees of the markup.
func read(markup string) *rendering {
	r := &rendering{}
	columns := 0 // of the table that the line is in
	lines := strings.Split(markup, "\n")
	for i := 0; i < len(lines); i++ {
		if i > 0 {
			r.WriteByte('\n')
		}
		if n := fenced(lines[i:]); n > 0 {
			r.WriteString(strings.Join(lines[i+1:i+n], "\n"))
			i += n
			continue
		}
		line := lines[i]
		switch cells := strings.SplitAfter(line, "|"); {
		case !tableRow.MatchString(line):
			columns = 0
		case columns > 0:
			line = strings.Join(cells[:min(len(cells), columns+1)], "")
		case i > 0 && tableRow.MatchString(lines[i-1]) && tableDelimiter.MatchString(line):
			columns = len(cells) - 2
		}
		if !rule.MatchString(line) {
			r.inline(linePrefix.ReplaceAllString(line, ""))
		}
	}
	return r
}

// fenced returns the index of the line that closes a fence opened by the first, or 0.
func fenced(lines []string) int {
	if !fenceOpening.MatchString(lines[0]) {
		return 0
	}
	for i, line := range lines[1:] {
		if line == "```" {
			return i + 1
		}
		if strings.Contains(line, "```") {
			break
		}
	}
	return 0
}

func (r *rendering) inline(s string) {
	for startsWord := true; s != ""; {
		n := 1
		word, _, _ := strings.Cut(s, " ")
		if startsWord && slices.Contains(Emoticons, word) {
			n = len(word)
			r.WriteString("🙂")
		} else if name := linkedName.FindString(word); startsWord && name != "" {
			r.linked = append(r.linked, name)
			r.WriteByte(s[0])
		} else if m := literalToken.FindStringSubmatch(s); m != nil {
			n = len(m[0])
			r.WriteString(strings.Join(m[1:], ""))
		} else if m := linkToken.FindStringSubmatch(s); m != nil {
			n, r.image = len(m[0]), r.image || m[1] != ""
			r.inline(m[2] + m[3])
		} else if m := styleToken.FindStringSubmatch(s); m != nil {
			n = len(m[0])
			r.inline(strings.Join(m[1:], ""))
		} else {
			r.WriteByte(s[0])
		}
		s, startsWord = s[n:], s[0] == ' '
	}
}

func mentionsEverybody(text string) bool {
	for _, m := range mentionPattern.FindAllStringSubmatch(text, -1) {
		if m[1] == "all" || m[1] == "here" {
			return true
		}
	}
	return false
}

// setText does what the server does with a text: mentions, previews and quotes.
func (s *Server) setText(m *message, text string, previews bool) {
	m.text, m.mentions = text, nil
	for _, found := range mentionPattern.FindAllStringSubmatch(text, -1) {
		if u := s.userByName(found[1]); u != nil {
			m.mentions = append(m.mentions, u)
		}
	}
	shown := read(text)
	m.visible, m.linked = strings.ReplaceAll(shown.String(), "\u200b", ""), shown.linked
	m.pings = m.pings || len(m.mentions) > 0 || mentionsEverybody(text)
	m.previews = m.previews || shown.image
	for _, link := range urlPattern.FindAllString(text, -1) {
		u, err := url.Parse(link)
		if err != nil || !strings.HasPrefix(link, s.URL) {
			m.previews = m.previews || previews
			continue
		}
		if quoted := s.byID[u.Query().Get("msg")]; quoted != nil && quoted.room.admits(m.sender.id) {
			m.attachQuote(quoted, link)
			m.previews = m.previews || m.sender.id == s.UserID
		}
	}
}

// Typing reports whether the bot is shown as typing at the place.
func (s *Server) Typing(at channel.Place) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.roomAt(at)
	return r != nil && s.typing[[2]string{r.id, at.Thread}]
}

// A RawPost is a message from the bot together with what the server stores of it.
type RawPost struct {
	channeltest.Post
	// Msg is the markup.
	Msg    string
	Edited bool
	// Linked lists the names that the client has made links of unasked.
	Linked []string
}

// Posts returns what the bot has posted at the place. A room's posts exclude its threads'.
func (s *Server) Posts(at channel.Place) []channeltest.Post {
	var posts []channeltest.Post
	for _, raw := range s.RawPosts(at) {
		posts = append(posts, raw.Post)
	}
	return posts
}

// PostsWithThreads is Posts for a room and all its threads. Nobody sees a reply to a message that is gone.
func (s *Server) PostsWithThreads(room channel.Place) []channeltest.Post {
	var posts []channeltest.Post
	for _, raw := range s.postsWhere(room, func(m *message) bool { return m.thread == "" || s.byID[m.thread] != nil }) {
		posts = append(posts, raw.Post)
	}
	return posts
}

// RawPosts is Posts with the stored form of each.
func (s *Server) RawPosts(at channel.Place) []RawPost {
	return s.postsWhere(at, func(m *message) bool { return m.thread == at.Thread })
}

func (s *Server) postsWhere(at channel.Place, shown func(*message) bool) []RawPost {
	s.mu.Lock()
	defer s.mu.Unlock()
	var posts []RawPost
	r := s.roomAt(at)
	for _, m := range s.messages {
		if m.room != r || !shown(m) || m.sender.id != s.UserID || m.system != "" {
			continue
		}
		p := RawPost{
			Post: channeltest.Post{Ref: channel.Ref{Chat: r.id, ID: m.id}, Text: m.visible, Pings: m.pings, Previews: m.previews},
			Msg:  m.text, Edited: m.editor != nil, Linked: m.linked,
		}
		for _, b := range buttonsIn(m.attachments) {
			p.Buttons = append(p.Buttons, b.Text)
		}
		if m.file != nil {
			p.File = &channel.File{Name: m.file.name, Data: slices.Clone(m.file.data)}
		}
		posts = append(posts, p)
	}
	return posts
}

type button struct {
	Type, Text, Msg string
	InChat          bool   `json:"msg_in_chat_window"`
	Processing      string `json:"msg_processing_type"`
}

// buttonsIn returns the buttons that the web client draws, and that send when clicked.
func buttonsIn(attachments []any) []button {
	if len(attachments) == 0 {
		return nil
	}
	var rows []struct{ Actions []button }
	data, _ := json.Marshal(attachments)
	_ = json.Unmarshal(data, &rows)
	var buttons []button
	for _, row := range rows {
		for _, b := range row.Actions {
			if b.Type == "button" && b.Text != "" && b.InChat && (b.Processing == "" || b.Processing == "sendMessage") {
				buttons = append(buttons, b)
			}
		}
	}
	return buttons
}

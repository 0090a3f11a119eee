package rocketchat

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/publicsuffix"
)

var (
	// emoticon is a little wider than the parser's list. Like that, it finds none inside a word.
	emoticon = regexp.MustCompile(`(?:^|[\s\p{So}\p{Sk}\x{FE0F}])` +
		`([>'O0]?[:;=]'?[-^]?[][()*#$@/\\.DLOPXbÞ]|[O0]:-?3|[#%*8BX]-?\)|[8B]-D|X-P|D:|</?3|>\.<|-_+-|\(y\))` +
		// It is one only before a space, a sign, an escape, another face or a host's name.
		`(?:$|[^\pL\pN\\/]|\\[*_~#.\x60]|[8BX]-?\)|[^\s/\\]+\.\pL)`)
	// eyes make a face together with the star of a bold span that follows.
	eyes = regexp.MustCompile(`[:=][-^]?$`)
	// endsInLabel is safe from that, as in "Note:".
	endsInLabel = regexp.MustCompile(`^[^#]*[\pL\pN].$`)
	// mouth makes one with the star before it.
	mouth = regexp.MustCompile(`^-?\)`)
	// eyesAndEscape would lose the escape to a face, also inside a word.
	eyesAndEscape = regexp.MustCompile(`([:=])(\\[*_~#.\x60])`)
	// takesUnderscore finds a name of a host or a room that would take in a mark of italics.
	takesUnderscore = regexp.MustCompile(`^\S+\.[^\s.]|#\S+$`)
	// ruleOrTable finds a rule, and the row under a table's head. A table would drop surplus cells.
	ruleOrTable = regexp.MustCompile(`^\s*(-{3,}|\|[\s:|]*-[\s:|-]*)\s*$`)

	word = regexp.MustCompile(`[^ \t]+`)
	// dottedName is what the parser tries as a host's name. It takes most characters for letters.
	dottedName = regexp.MustCompile(`[^\s.,!%~*"':;()=$@&+#?\\/|<>\x60]+(\.[^\s.,!%~*"':;()=$@&+#?\\/|<>\x60]+)+`)
	hasEscape  = regexp.MustCompile(`\\[*_~#.\x60]`)
	roomName   = regexp.MustCompile(`(^|[^a-zA-Z0-9\\])#([\pL\pN_.-])`)
)

// onlyHosts are endings that no file has. A name with one of them may become a link, which saves its escapes
// from showing in notifications.
var onlyHosts = []string{"com", "net", "org", "edu", "gov", "io", "dev"}

// breakEmoticons keeps clients from drawing "B)" or ":/" as a face. There is no escape for that.
func breakEmoticons(text string) string {
	var out strings.Builder
	text = eyesAndEscape.ReplaceAllString(text, "$1"+gap+"$2")
	for {
		at := emoticon.FindStringSubmatchIndex(text)
		if at == nil {
			return out.String() + text
		}
		_, first := utf8.DecodeRuneInString(text[at[2]:])
		out.WriteString(text[:at[2]+first] + gap + text[at[2]+first:at[3]])
		text = text[at[3]:]
	}
}

// escapeNames keeps README.md from becoming a link to that host, and #12 one to a room. Its text has its other
// escapes already, and beforeMarkup says that markup follows it at once.
func escapeNames(text string, beforeMarkup bool) string {
	var out strings.Builder
	done := 0
	for _, at := range word.FindAllStringIndex(text, -1) {
		out.WriteString(text[done:at[0]] + escapeName(text[at[0]:at[1]], beforeMarkup && at[1] == len(text)))
		done = at[1]
	}
	return out.String() + text[done:]
}

func escapeName(name string, beforeMarkup bool) string {
	if strings.Contains(name, "://") || strings.Contains(name, "@") {
		return name
	}
	at := dottedName.FindStringIndex(name)
	if at == nil {
		return roomName.ReplaceAllString(name, `$1\#$2`)
	}
	head, host, tail := name[:at[0]], name[at[0]:at[1]], name[at[1]:]
	ending := strings.ToLower(host[strings.LastIndexByte(host, '.')+1:])
	_, registered := publicsuffix.PublicSuffix("name." + ending)
	linked := registered && !slices.Contains(onlyHosts, ending) && !strings.Contains(head, "/")
	// Link or not, the parser takes the rest of the word along as it stands, with any escapes and markup.
	if linked || beforeMarkup || hasEscape.MatchString(tail) {
		escapeDots := func(s string) string { return strings.ReplaceAll(s, ".", `\.`) }
		return roomName.ReplaceAllString(dottedName.ReplaceAllStringFunc(name, escapeDots), `$1\#$2`)
	}
	return roomName.ReplaceAllString(name[:at[1]], `$1\#$2`) + tail
}

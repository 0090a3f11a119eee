package model

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"mime/multipart"
	"net/textproto"
	"path"
	"slices"
	"strings"
	"time"
)

// leastBytesPerSecond is 16 kbit/s, which is low even for speech.
const leastBytesPerSecond = 2000

// Speech is a recording to transcribe.
type Speech struct {
	Data []byte
	// Name, Type and Length are what the sender's app says of it. Each may be zero.
	Name, Type string
	Length     time.Duration
	// Language is a tag such as "pt-BR". Without one, the server detects the language.
	Language string
	// DataCollection replaces that of the [model] table unless it is empty.
	DataCollection string
	// Scrub is as in [Request].
	Scrub func(string) string
}

// longest returns how long the recording can be. Its size counts too, as its stated length may be wrong.
func (s Speech) longest() time.Duration {
	return max(s.Length+time.Second, time.Duration(len(s.Data)/leastBytesPerSecond)*time.Second)
}

// language returns the two letters of ISO 639-1, which are all that servers take, or "".
func (s Speech) language() string {
	if code, _, _ := strings.Cut(strings.ToLower(s.Language), "-"); len(code) == 2 {
		return code
	}
	return ""
}

type audioFormat struct {
	mediaType string
	// The first of the extensions is the one that servers know.
	extensions []string
	// Its files have one of the signatures at the offset.
	offset     int
	signatures []string
}

var audioFormats = []audioFormat{
	{"audio/ogg", []string{"ogg", "oga", "opus"}, 0, []string{"OggS"}},
	{"audio/mpeg", []string{"mp3"}, 0, []string{"ID3", "\xff\xfb", "\xff\xf3", "\xff\xe3"}},
	{"audio/mp4", []string{"m4a", "mp4"}, 4, []string{"ftyp"}},
	{"audio/aac", []string{"aac"}, 0, []string{"\xff\xf1", "\xff\xf9"}},
	{"audio/webm", []string{"webm"}, 0, []string{"\x1a\x45\xdf\xa3"}},
	{"audio/wav", []string{"wav"}, 8, []string{"WAVE"}},
	{"audio/flac", []string{"flac"}, 0, []string{"fLaC"}},
}

// format goes by the content first, because servers go by the name and apps misname their recordings.
func (s Speech) format() (audioFormat, bool) {
	i := slices.IndexFunc(audioFormats, func(f audioFormat) bool {
		start := s.Data[min(f.offset, len(s.Data)):]
		return slices.ContainsFunc(f.signatures, func(signature string) bool { return bytes.HasPrefix(start, []byte(signature)) })
	})
	if i < 0 {
		extension := strings.ToLower(strings.TrimPrefix(path.Ext(s.Name), "."))
		i = slices.IndexFunc(audioFormats, func(f audioFormat) bool {
			return strings.HasPrefix(s.Type, f.mediaType) || slices.Contains(f.extensions, extension)
		})
	}
	if i < 0 || len(s.Data) == 0 {
		return audioFormat{}, false
	}
	return audioFormats[i], true
}

// encode returns a request's body and its type. OpenRouter gets JSON, as its form has no field for the privacy settings.
func (t Transcription) encode(s Speech, format audioFormat) (body []byte, contentType string, err error) {
	if t.profile == profileOpenRouter {
		body, err = t.encodeJSON(s, format)
		return body, "application/json", err
	}
	var buffer bytes.Buffer
	form := multipart.NewWriter(&buffer)
	for _, field := range [][2]string{{"model", t.Name}, {"response_format", "json"}, {"language", s.language()}} {
		if field[1] == "" {
			continue
		}
		if err := form.WriteField(field[0], field[1]); err != nil {
			return nil, "", err
		}
	}
	file, err := form.CreatePart(textproto.MIMEHeader{
		"Content-Disposition": {multipart.FileContentDisposition("file", "voice."+format.extensions[0])},
		"Content-Type":        {format.mediaType},
	})
	if err != nil {
		return nil, "", err
	}
	if _, err := file.Write(s.Data); err != nil {
		return nil, "", err
	}
	err = form.Close()
	return buffer.Bytes(), form.FormDataContentType(), err
}

func (t Transcription) encodeJSON(s Speech, format audioFormat) ([]byte, error) {
	provider := map[string]any{"data_collection": t.dataCollection}
	if s.DataCollection != "" {
		provider["data_collection"] = s.DataCollection
	}
	if t.zeroRetention {
		provider["zdr"] = true
	}
	fields := map[string]any{
		"model": t.Name, "provider": provider,
		"input_audio": map[string]string{"data": base64.StdEncoding.EncodeToString(s.Data), "format": format.extensions[0]},
	}
	if language := s.language(); language != "" {
		fields["language"] = language
	}
	return json.Marshal(fields)
}

package engine_test

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/channel"
	. "countersign/engine/internal/enginetest"
	"countersign/engine/model"
	"countersign/store/audit"
)

// shapedKey is masked for its shape, as nobody has told the scrubber of it.
const shapedKey = "ghp_a1b2c3d4e5a1b2c3d4e5a1b2c3d4e5a1b2c3"

func answerWith(w *World, markdown string) string {
	w.SetScript(func(context.Context, model.Request) (model.Reply, error) { return Says(markdown), nil })
	return w.Say(Carol, DM(Carol), "hello")
}

func TestKeySplitByMarkupIsMasked(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.DB.Secrets.Add("hunter2")
		for _, key := range []string{Secret, shapedKey, "hunter2"} {
			for _, around := range [][2]string{{"**", "**"}, {"`", "`"}, {"~~", "~~"}, {"\u200b", ""}, {"\u202c", "\u030a"}, {"&#8203;", ""}, {`\`, ""}} {
				split := key[:2] + around[0] + key[2:3] + around[1] + key[3:]
				assert.Equal(t, "The key is [secret], I think.", answerWith(w, "The key is "+split+", I think."), split)
			}
		}
		assert.NotContains(t, answerWith(w, "gh[p_a](https://example.com)"+shapedKey[5:]), shapedKey[5:])
		assert.Equal(t, `Use [secret] in C:\keys.`, answerWith(w, `Use glpat\-a1b2c3d4e5a1b2c3d4e5 in C:\keys.`))
	})
}

func TestKeyInAUTF16AttachmentIsMasked(t *testing.T) {
	encode := func(text string) (data []byte) {
		for _, unit := range utf16.Encode([]rune("\uFEFF" + text)) {
			data = binary.LittleEndian.AppendUint16(data, unit)
		}
		return data
	}
	InWorld(t, modules, func(t *testing.T, w *World) {
		putInWorkspace(w, channel.File{Name: "keys.txt", Data: encode("Schlüssel: " + Secret + "\r\n" + shapedKey)})
		assert.Contains(t, w.Say(Alice, DM(Alice), `call file_attach {"path":"keys.txt"}`), "It holds a secret")
		assert.Equal(t, []channel.File{{Name: "keys.txt", Data: encode("Schlüssel: [secret]\r\n[secret]")}}, filesPosted(w, DM(Alice)))
	})
}

func TestKeyAsATaskFilesNameStaysOutOfTheAudit(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		w.LoadTaskFiles(Secret, TaskFile("Water the plants.", "schedule: 0 8 * * *"), shapedKey, TaskFile("", "no_such_key: 1"))
		rows, err := audit.Latest(w.DB, "", 1000)
		require.NoError(t, err)
		all, err := json.Marshal(rows)
		require.NoError(t, err)
		assert.Contains(t, string(all), `"subject":"[secret]`)
		for _, key := range []string{Secret, shapedKey} {
			assert.NotContains(t, string(all), key)
			assert.NotContains(t, w.Transcript(DM(Alice)), key)
		}
	})
}

func TestLinkThatPosesAsAnotherAddressShowsItsOwn(t *testing.T) {
	InWorld(t, modules, func(t *testing.T, w *World) {
		var sent channel.Text
		w.Chat.OnSend(func(m channel.Message) (bool, error) {
			sent = m.Text
			return true, nil
		})
		answerWith(w, "[https://bank.example](https://evil.example)")
		assert.Equal(t, channel.Text{channel.Paragraph(
			channel.Span{Text: "https://bank.example ("},
			channel.Span{Text: "https://evil.example", Link: "https://evil.example"},
			channel.Span{Text: ")"},
		)}, sent)
	})
}

func TestArchiveThatHoldsASecretIsNotSent(t *testing.T) {
	pack := func(text string) (zipped, gzipped []byte) {
		var z, g bytes.Buffer
		archive, stream := zip.NewWriter(&z), gzip.NewWriter(&g)
		member, err := archive.Create("word/document.xml")
		require.NoError(t, err)
		_, err = io.WriteString(io.MultiWriter(member, stream), strings.Repeat("filler ", 100)+text)
		require.NoError(t, errors.Join(err, archive.Close(), stream.Close()))
		return z.Bytes(), g.Bytes()
	}
	InWorld(t, modules, func(t *testing.T, w *World) {
		attach := func(data []byte) string {
			putInWorkspace(w, channel.File{Name: "packed", Data: data})
			return w.Say(Alice, DM(Alice), `call file_attach {"path":"packed"}`)
		}
		zipped, gzipped := pack(Secret)
		assert.Contains(t, attach(zipped), "holds a secret in compressed form")
		assert.Contains(t, attach(gzipped), "holds a secret in compressed form")
		assert.Empty(t, filesPosted(w, DM(Alice)))

		zipped, _ = pack("nothing")
		attach(zipped)
		assert.Equal(t, []channel.File{{Name: "packed", Data: zipped}}, filesPosted(w, DM(Alice)))
	})
}

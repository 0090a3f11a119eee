package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"countersign/adapters/telegram/telegramtest"
	"countersign/channel"
	"countersign/engine/model/modeltest"
)

// voiceSenders are the ways in which a person sends a voice note. Each returns the chat.
var voiceSenders = map[string]func(*person, []byte) chat{
	"telegram": func(p *person, audio []byte) chat {
		p.tg.Post(p.tg.Place(), telegramtest.Incoming{File: &channel.File{Name: "file_1.oga", Data: audio}, VoiceSeconds: 30})
		return p.telegram()
	},
	"rocketchat": func(p *person, audio []byte) chat {
		p.in.rc.RecordAs(p.rcID, p.rocketchatPlace(), audio)
		return p.rocketchat()
	},
}

func TestAVoiceNoteIsTranscribedOnceThatIsTurnedOn(t *testing.T) {
	for name, send := range voiceSenders {
		t.Run(name, func(t *testing.T) {
			in := start(t)
			in.model.Respond(modeltest.Sequence(modeltest.Say("The disks are fine.")))
			send(in.carol, modeltest.Voice("anyone there?")).waitForText("Voice notes are off")
			in.settle()
			assert.Empty(t, in.model.Requests())

			in.configure(withConfig("transcription", set("name", modeltest.Listening), "price_per_minute = 0.006"), withConfig("people.carol", set("language", "de-AT")))
			waitFor(t, "the reload", func() bool { return len(in.audited("config.reloaded")) > 0 })
			direct := send(in.carol, modeltest.Voice("How are the *disks*?"))
			direct.waitForText("🎤 I heard: How are the *disks*?")
			direct.waitForText("The disks are fine.")

			require.Len(t, in.model.Recordings(), 1)
			assert.Equal(t, "de", in.model.Recordings()[0].Language)
			assert.Contains(t, string(in.model.Requests()[0].Body), `may be misheard]\nHow are the *disks*?`)
			assert.Empty(t, in.model.Refusals())
			assert.Contains(t, in.cli("doctor"), "The server lists "+modeltest.Listening)
		})
	}
}

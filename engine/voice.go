package engine

import (
	"cmp"
	"context"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"countersign/channel"
	"countersign/channel/relay"
	"countersign/engine/internal/journal"
	"countersign/engine/internal/taint"
	"countersign/engine/model"
	"countersign/store"
	"countersign/store/audit"
	"countersign/store/refusal"
	"countersign/store/text"
)

const (
	maxVoiceLength = 10 * time.Minute
	maxVoiceBytes  = 10 << 20
	// spokenTriggerLength is how much of a transcript a card repeats.
	spokenTriggerLength = 100

	transcriptLabel = "[Transcript of a voice note, which may be misheard]\n"
	unheardLabel    = "[A voice note could not be transcribed. The person has been told why.]"
	voiceIsOff      = `voice notes are off, so please type it. To turn them on, the operator adds [transcription] with the name of a speech model to countersign.toml`
)

func isVoice(file channel.Attachment) bool { return file.Voice }

func isOnlyVoice(in journal.Input) bool {
	return strings.TrimSpace(in.Text) == "" && len(in.Files) > 0 && !slices.ContainsFunc(in.Files, func(f channel.Attachment) bool { return !f.Voice })
}

// hearVoiceNotes replaces each voice note of the inputs with its transcript, or else tells the person why not.
// It reports whether the inputs are left with anything to answer.
func (r *runner) hearVoiceNotes(ctx context.Context, inputs []journal.Input) (hasContent bool, err error) {
	for i := range inputs {
		hasContent = hasContent || !isOnlyVoice(inputs[i])
		for slices.ContainsFunc(inputs[i].Files, isVoice) {
			heard, err := r.hearNextNote(ctx, &inputs[i])
			if err != nil {
				return false, err
			}
			hasContent = hasContent || heard
		}
	}
	return hasContent, nil
}

// hearNextNote stores the outcome together with its cost, so that no transcript is shown twice. A crash before
// that commit costs a second request, and the budget counts both.
func (r *runner) hearNextNote(ctx context.Context, in *journal.Input) (heard bool, err error) {
	at := slices.IndexFunc(in.Files, isVoice)
	note, costBefore := in.Files[at], r.run.CostNano
	var source string
	if note.ByOthers {
		source = cmp.Or(in.Source, taint.Quoted)
	}
	words, failure := r.transcribe(ctx, note, source == "")
	_, isEnding := errors.AsType[*ending](failure)
	if r.service.Err() != nil {
		return false, r.service.Err() // the next start books the reservation, and tries again
	}
	ends := isEnding || failure != nil && ctx.Err() != nil
	if failure != nil && !ends && !refusal.Is(failure) {
		return false, failure
	}
	detail := audit.Detail{"seconds": note.Seconds, "cost_nano_usd": r.run.CostNano - costBefore}
	action, shown, told := "voice.transcribed", "🎤 I heard: "+words, transcriptLabel+taint.Frame(source, words)
	if failure != nil {
		detail["cause"] = failure.Error()
		action, shown, told = "voice.failed", "⚠️ I could not transcribe the voice note. "+text.Sentence(failure.Error()), unheardLabel
	} else if r.run.Trigger == "" && source == "" {
		r.run.Trigger = "(voice note) " + text.Line(words, spokenTriggerLength)
	}
	in.Text, in.Files = strings.TrimSpace(in.Text+"\n"+told), slices.Delete(in.Files, at, at+1)
	return failure == nil, r.commit(func(tx *store.Tx) error {
		if err := journal.ReplaceContent(tx, *in); err != nil {
			return err
		}
		if err := journal.SaveTrigger(tx, r.run); err != nil {
			return err
		}
		if err := audit.Append(tx, r.actor(), action, r.run.ID, detail); err != nil || ends { // the run's end says why
			return err
		}
		return r.Workflow.TellFrom(tx, r.run, r.conversation, channel.Plain(shown), relay.From(source))
	}, nil)
}

// transcribe returns a note's words without secrets and codes. What the person should be told is a
// [refusal.Error]. The caller's next commit settles the reservation.
func (r *runner) transcribe(ctx context.Context, note channel.Attachment, isOwn bool) (string, error) {
	if err := r.mayGoOn(ctx); err != nil {
		return "", err
	}
	transcriber := r.Transcriber()
	if transcriber == nil {
		return "", refusal.Error(voiceIsOff)
	}
	speech, err := r.fetchSpeech(ctx, note)
	if err != nil {
		return "", err
	}
	if isOwn { // someone else may speak another language
		speech.Language = r.Settings().Locales[r.conversation.With.Person].Language
	}
	worst := transcriber.Worst(speech)
	err = r.reserve(worst)
	if _, isShort := errors.AsType[*ending](err); isShort {
		return "", refusal.Errorf("it can cost %s, which is more than the task has left of its budget. Type it instead", text.Dollars(worst))
	}
	if err != nil {
		return "", err
	}
	words, usage, err := transcriber.Transcribe(ctx, speech)
	journal.Charge(&r.run, usage)
	switch {
	case err != nil:
		return "", refusal.Errorf("%v", err)
	case words == "":
		return "", refusal.Errorf("I heard no words in it. Record it again, or type it")
	}
	return maskSpokenCodes(r.DB, r.DB.Secrets.Scrub(words))
}

func (r *runner) fetchSpeech(ctx context.Context, note channel.Attachment) (model.Speech, error) {
	speech := model.Speech{
		Name: note.Name, Type: note.Type, Length: time.Duration(max(note.Seconds, 0)) * time.Second,
		DataCollection: r.agent.Network.DataCollection, Scrub: r.DB.Secrets.Scrub,
	}
	tooLarge := refusal.Errorf("it is over the limit of %d MiB. Send a shorter one", maxVoiceBytes>>20)
	conn := r.conn(r.conversation.With.Channel)
	switch {
	case note.Seconds > int(maxVoiceLength.Seconds()):
		return speech, refusal.Errorf("it is over the limit of %.0f minutes. Send it in shorter parts", maxVoiceLength.Minutes())
	case note.Size > maxVoiceBytes:
		return speech, tooLarge
	case conn == nil:
		return speech, refusal.Errorf("its channel is no longer configured")
	}
	err := conn.Download(ctx, note, func(content io.Reader) (err error) {
		speech.Data, err = io.ReadAll(io.LimitReader(content, maxVoiceBytes+1))
		return err
	})
	switch {
	case err != nil:
		return speech, refusal.Errorf("it could not be fetched: %s Send it again", text.Sentence(err.Error()))
	case len(speech.Data) > maxVoiceBytes:
		return speech, tooLarge
	}
	return speech, nil
}

var spokenPiece = regexp.MustCompile(`[A-Za-z0-9]+`)

// codeLength is that of a card's code.
const codeLength = 16

// maskSpokenCodes is [relay.MaskCodes] for a code that was read aloud, and so is written with spaces or dashes in it.
func maskSpokenCodes(q store.Querier, words string) (string, error) {
	var masked strings.Builder
	pieces, copied := spokenPiece.FindAllStringIndex(words, -1), 0
	for first := 0; first < len(pieces); first++ {
		joined, next := "", first
		for ; next < len(pieces) && len(joined) < codeLength; next++ {
			joined += words[pieces[next][0]:pieces[next][1]]
		}
		if len(joined) != codeLength {
			continue
		}
		mask, err := relay.MaskCodes(q, joined)
		if err != nil {
			return "", err
		}
		if mask != joined {
			masked.WriteString(words[copied:pieces[first][0]] + mask)
			copied, first = pieces[next-1][1], next-1
		}
	}
	return masked.String() + words[copied:], nil
}

// stopUnheard ends a run that has nothing but voice notes that were not transcribed, before it costs a model call.
func (r *runner) stopUnheard(tx *store.Tx) error {
	earlier, err := journal.History(tx, r.run.Conversation, r.run.Number, r.run.Number)
	if err != nil || len(earlier) > 0 {
		return err
	}
	r.run.Stop = "the voice note was not transcribed"
	return journal.TellToStop(tx, r.run.ID, r.run.Stop)
}

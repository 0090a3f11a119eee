package workflow

import (
	"strings"
	"unicode"

	"countersign/approvals"
	"countersign/engine/internal/journal"
	"countersign/store"
	"countersign/store/text"
	"countersign/taskboard"
)

// nothingToReport is the answer with which an agent ends a scheduled run in silence.
const nothingToReport = "NOTHING_TO_REPORT"

const (
	// silentWord leaves the ordinary phrase alone, which has small letters and spaces.
	silentWord = `(?:(?i:nothing\\?_to\\?_report)|NOTHING[ -]TO[ -]REPORT)`
	dress      = "[*_~`\"'“”‘’\\[\\]()<>/]*"
)

var (
	silentAnywhere = text.Pattern(silentWord)
	silentFenced   = text.Pattern("```\\w*\\s*" + silentWord + "\\.?\\s*```")
	// silentSentence matches the word where it is a line or a sentence of its own. Its group is the end of the sentence before.
	silentSentence = text.Pattern(`(?m)(?:^[^\pL\pN\n]*|([.!?…][*_"”)]*[ \t]+)` + dress + `)` + silentWord +
		`(?:[^\pL\pN\n]*$|` + dress + `[ \t]*[.!:,;–—-]+` + dress + `[ \t]+)`)
)

// WithoutSilentWord returns what a model wrote without the word for silence, which is for Countersign and not for people.
// Within a sentence it becomes the ordinary phrase. Where nothing else was said, it returns "".
func WithoutSilentWord(said string) string {
	if !silentAnywhere().MatchString(said) {
		return said
	}
	said = silentFenced().ReplaceAllString(said, "")
	said = silentSentence().ReplaceAllString(said, "$1")
	said = silentAnywhere().ReplaceAllString(said, "nothing to report")
	if !strings.ContainsFunc(said, func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }) {
		return ""
	}
	return strings.TrimSpace(said)
}

// withoutSilence takes the word for silence out of what a run has said. If its answer was only that, a schedule
// stays silent, and whoever is owed an answer gets it in ordinary words.
func withoutSilence(q store.Querier, t taskboard.Task, r journal.Run, asides []string, answer string) (kept []string, said string, err error) {
	for _, aside := range asides {
		if aside = WithoutSilentWord(aside); aside != "" {
			kept = append(kept, aside)
		}
	}
	if said = WithoutSilentWord(answer); said != "" || answer == "" {
		return kept, said, nil
	}
	if t.Scheduled {
		return nil, "", nil
	}
	if silent, err := MayEndInSilence(q, r); err != nil || silent || len(kept) > 0 {
		return kept, "", err
	}
	return nil, noNews, nil
}

// These are said in the place of a model that has said nothing.
const (
	noNews   = "Nothing to report."
	noAnswer = "I wrote no answer. This is what I did:"
)

// SaysNothing reports whether an answer or a task's result holds only Countersign's own words, or none.
func SaysNothing(result string) bool {
	result = withoutWarning(result)
	return result == "" || result == noNews || strings.HasPrefix(result, noAnswer)
}

// silentStart matches the word's start, and what dresses it.
var silentStart = text.Pattern(dress + `(?:NOTHING|(?i:nothing\\?_))`)

// BeforeSilentWord returns what may be shown of an answer that is still being written.
func BeforeSilentWord(sofar string) string {
	if !strings.Contains(sofar, "NOTHING") && !strings.Contains(sofar, "othing_") && !strings.Contains(sofar, `othing\_`) {
		return sofar // it is asked for each chunk, and a pattern is far slower
	}
	if at := silentStart().FindStringIndex(sofar); at != nil {
		return sofar[:at[0]] + "\n"
	}
	return sofar
}

// mostDeeds is how many calls stand in for an answer.
const mostDeeds = 20

// Deeds returns an account of what a run's work has changed or delivered, to stand in for an answer that the
// model has not written. It returns "" unless there is such a call, and each tool's last one has succeeded.
func Deeds(q store.Querier, r journal.Run) (string, error) {
	calls, err := changesBy(q, r)
	if err != nil || len(calls) == 0 {
		return "", err
	}
	last := map[string]journal.CallState{}
	for _, c := range calls {
		last[c.Tool] = c.State
	}
	for _, state := range last {
		if state != journal.CallDone {
			return "", nil
		}
	}
	lines := []string{noAnswer}
	if more := len(calls) - mostDeeds; more > 0 {
		lines, calls = append(lines, "- "+text.Count(more, "earlier call")+", which `countersign runs show "+r.ID+"` lists"), calls[more:]
	}
	for _, c := range calls {
		line := "- `" + strings.ReplaceAll(text.Line(c.Summary, 200), "`", "'") + "`"
		if c.State != journal.CallDone {
			line += " (" + string(c.State) + ")"
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n"), nil
}

// changesBy returns the run's calls that were to change something, after those that the run before it has staged. A staged
// call has the state in which its proposal has ended, and is left out until then.
func changesBy(q store.Querier, r journal.Run) (changes []journal.CallRecord, err error) {
	calls, err := journal.StagedByParent(q, r)
	if err != nil {
		return nil, err
	}
	own, err := journal.Calls(q, r)
	if err != nil {
		return nil, err
	}
	for _, c := range append(calls, own...) {
		if c.Proposal != "" {
			p, err := approvals.Get(q, c.Proposal)
			if err != nil {
				return nil, err
			}
			if _, failed := unsuccessful[p.State]; !failed && p.State != approvals.Done {
				continue
			}
			c.State = journal.CallState(p.State)
		}
		if c.Changes {
			if c.Summary == "" { // it was refused before it had a plan
				c.Summary = c.Tool
			}
			changes = append(changes, c)
		}
	}
	return changes, nil
}

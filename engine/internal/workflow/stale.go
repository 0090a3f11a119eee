package workflow

import (
	"fmt"
	"slices"
	"strings"

	"countersign/engine/tool"
	"countersign/store"
	"countersign/store/text"
	"countersign/taskboard"
)

const (
	// sourcesNamed is how many sources of each sort a report's warning names. The length is in characters.
	sourcesNamed = 3
	sourceLength = 80

	staleHeading   = "⚠️ **Stale data**"
	undatedHeading = "⚠️ **Data of unknown age**"
)

// CheckAge holds a call's data against the max_data_age of its task. If it is too old or of unknown age, it
// records that for the task's report, and returns a paragraph to add to what the model is told.
func CheckAge(tx *store.Tx, task string, data tool.Freshness) (string, error) {
	if task == "" || data.Source == "" {
		return "", nil
	}
	t, err := taskboard.Get(tx, task)
	if err != nil || t.MaxDataAge == 0 {
		return "", err
	}
	age := tx.Now.Sub(data.AsOf)
	if age <= t.MaxDataAge {
		return "", taskboard.NoteFreshData(tx, t, data.Source)
	}
	verdict := "STALE: this data is " + text.Duration(age) + " old"
	if data.AsOf.IsZero() {
		verdict = "The age of this data is unknown"
	}
	note := fmt.Sprintf("\n[Countersign] %s, and the task allows %s. Do not present it as current. Your report will carry a warning.",
		verdict, text.Duration(t.MaxDataAge))
	return note, taskboard.NoteStaleData(tx, t, taskboard.StaleData{Source: data.Source, AsOf: data.AsOf})
}

// staleWarning returns the Markdown that opens a task's report if it has read stale data, or else "". A run that says
// nothing gets it only for data that is known to be too old and new to its schedule: its silence must not pass
// for good news, and a feed that has frozen or always lags must not cause a message at every run.
func staleWarning(tx *store.Tx, t taskboard.Task, silent bool) (string, error) {
	if t.MaxDataAge == 0 {
		return "", nil
	}
	all, err := taskboard.StaleDataOf(tx, t)
	if err != nil {
		return "", err
	}
	if silent {
		if goesOn, err := willWake(tx, t); err != nil || goesOn {
			return "", err
		}
		all = slices.DeleteFunc(all, func(d taskboard.StaleData) bool { return d.AsOf.IsZero() || d.Known })
	}
	var old, undated []string
	for _, d := range all {
		// A server may have chosen the source, so it stands in a code span, where it is neither a link nor markup.
		source := "`" + strings.ReplaceAll(text.Line(tx.Scrub(d.Source), sourceLength), "`", "'") + "`"
		if d.AsOf.IsZero() {
			undated = append(undated, source)
		} else {
			old = append(old, source+" is "+text.Duration(tx.Now.Sub(d.AsOf))+" old")
		}
	}
	var lines []string
	if len(old) > 0 {
		lines = append(lines, staleHeading+" (the limit is "+text.Duration(t.MaxDataAge)+"): "+firstFew(old)+".")
	}
	if len(undated) > 0 {
		lines = append(lines, undatedHeading+": "+firstFew(undated)+".")
	}
	return strings.Join(lines, "\n\n"), nil
}

// withoutWarning returns a result without what [staleWarning] has put above it.
func withoutWarning(result string) string {
	for _, heading := range []string{staleHeading, undatedHeading} {
		if strings.HasPrefix(result, heading) {
			_, result, _ = strings.Cut(result, "\n\n")
		}
	}
	return result
}

// WithStaleWarning returns the Markdown of a message that a task sends, below a warning if the task has read stale data.
// That names no source, as the message may go to others than the task's readers, and its card has shown none.
func WithStaleWarning(q store.Querier, t taskboard.Task, message string) (string, error) {
	if t.MaxDataAge == 0 {
		return message, nil
	}
	all, err := taskboard.StaleDataOf(q, t)
	switch {
	case err != nil || len(all) == 0:
		return message, err
	case all[0].AsOf.IsZero():
		return undatedHeading + ": the agent has read data that has no date.\n\n" + message, nil
	}
	return staleHeading + ": the agent has read data that is over " + text.Duration(t.MaxDataAge) + " old.\n\n" + message, nil
}

func firstFew(all []string) string {
	if more := len(all) - sourcesNamed; more > 0 {
		return strings.Join(all[:sourcesNamed], ", ") + fmt.Sprintf(" and %d more", more)
	}
	return strings.Join(all, ", ")
}

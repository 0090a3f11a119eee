package scrub

// Tail masks a text whose beginning is missing, and drops as much of its start as could be
// the end of a known value. It is the counterpart of [Scrubber.Head].
func (s *Scrubber) Tail(text string) string {
	from := maxGrowth * s.matcher().longestValue
	if from >= len(text) {
		return ""
	}
	return s.Cut(text, runeStart(text, from), len(text))
}

package scrub

import "io"

// Writer returns a writer that masks secrets on their way to w. A secret must arrive
// within one Write, as it does from a logger.
func (s *Scrubber) Writer(w io.Writer) io.Writer { return writer{s, w} }

type writer struct {
	scrubber *Scrubber
	to       io.Writer
}

func (w writer) Write(p []byte) (int, error) {
	if _, err := io.WriteString(w.to, w.scrubber.Scrub(string(p))); err != nil {
		return 0, err
	}
	return len(p), nil
}

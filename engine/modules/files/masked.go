package files

import (
	"errors"
	"io"
	"strings"

	"countersign/store/scrub"
)

// marginBytes is how far around a page a secret is looked for. The vault's largest fits, fully escaped.
const marginBytes = 400 << 10

var (
	errMaskWritten = errors.New(scrub.Mask + " only stands for a value that you cannot see, and writing it would destroy that value; " +
		"use file_edit on the text before or after it, with no " + scrub.Mask + " in old or new")
	errMaskCopied = errors.New("nothing was written: " + scrub.Mask + " only stands for a value that you cannot see, such as a key, so the file would lack that value. " +
		"Tell the person, and copy the file with a shell if you have one. If you mean the very word " + scrub.Mask + ", repeat the call with literal set to true")
	errUnmasks = errors.New("this edit would run other text into a masked value; keep the character next to " + scrub.Mask + " as it is")
)

// readMasked returns n bytes at offset, with a mask for every secret that reaches into them.
func readMasked(s *scrub.Scrubber, file io.ReaderAt, offset int64, n int) (string, error) {
	before := min(offset, marginBytes)
	window, err := io.ReadAll(io.NewSectionReader(file, offset-before, before+int64(n)+marginBytes))
	if err != nil {
		return "", err
	}
	// The file may have shrunk meanwhile.
	return s.Cut(string(window), min(int(before), len(window)), min(int(before)+n, len(window))), nil
}

// indexOutside returns where old first is in text, or -1, and whether it is there again.
// It never looks at the secrets, so its answer confirms no guess at one.
func indexOutside(text string, secrets []scrub.Span, old string) (first int, again bool) {
	first, from := -1, 0
	for i := 0; i <= len(secrets) && old != ""; i++ {
		next := scrub.Span{Start: len(text)}
		if i < len(secrets) {
			next = secrets[i]
		}
		if at := strings.Index(text[from:next.Start], old); at >= 0 {
			// Unlike a count, this sees matches that overlap.
			if first >= 0 || strings.Contains(text[from+at+1:next.Start], old) {
				return max(first, from+at), true
			}
			first = from + at
		}
		from = next.End
	}
	return first, false
}

// stillMasked reports whether every secret from before an edit lies within one after it.
// A key that is known only by its shape would show once a letter stood before it.
func stillMasked(before, after []scrub.Span, editedAt, growth int) bool {
	for _, secret := range before {
		if secret.Start > editedAt {
			secret.Start, secret.End = secret.Start+growth, secret.End+growth
		}
		for len(after) > 0 && after[0].End < secret.End {
			after = after[1:]
		}
		if len(after) == 0 || after[0].Start > secret.Start {
			return false
		}
	}
	return true
}

package files

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"countersign/engine/internal/undo"
	"countersign/engine/tool"
	"countersign/store/scrub"
)

func write(c tool.Call, args changeArgs, t target) (change, error) {
	// Of a larger file only the start is at hand, so the rest may hold a secret.
	if strings.Contains(args.Content, scrub.Mask) && (t.size > maxTextBytes || len(c.Scrubber.Find(string(t.content))) > 0) {
		return change{}, errMaskWritten
	}
	if t.isText() && !utf8.Valid(t.content) && strings.Count(args.Content, "?") > bytes.Count(t.content, []byte("?")) {
		return change{}, fmt.Errorf("%s is not UTF-8, and writing the ? that you were shown would destroy the letters they stand for; "+
			"use file_edit on the text between them, or write another file", t.shown())
	}
	return rewrite(c, args, t, args.Content, "Write", "Wrote")
}

func edit(c tool.Call, args changeArgs, t target) (change, error) {
	if err := t.mustExist(); err != nil {
		return change{}, err
	}
	name, text := t.shown(), string(t.content)
	secrets := c.Scrubber.Find(text)
	first, again := indexOutside(text, secrets, args.Old)
	withCRLF, _ := indexOutside(text, secrets, strings.ReplaceAll(args.Old, "\n", "\r\n"))
	switch {
	case !t.isText():
		return change{}, fmt.Errorf("%s is binary or over %d MiB and cannot be edited; file_write can replace it", name, maxTextBytes>>20)
	case args.Old == "":
		return change{}, errors.New("old is empty; give the text to replace, or use file_write for the whole file")
	case args.Old == args.New:
		return change{}, errors.New("old and new are the same; put the changed text in new")
	case len(secrets) > 0 && (strings.Contains(args.Old, scrub.Mask) || strings.Contains(args.New, scrub.Mask)):
		return change{}, errMaskWritten
	case first < 0 && withCRLF >= 0:
		return change{}, fmt.Errorf(`the lines of %s end in \r\n; use that in old and new`, name)
	case first < 0 && len(secrets) > 0:
		return change{}, fmt.Errorf("old is not in %s, where masked values never match; read the file and copy text from before or after %s exactly", name, scrub.Mask)
	case first < 0:
		return change{}, fmt.Errorf("old is not in %s; read the file and copy the text exactly, with its spaces and line breaks", name)
	case again:
		return change{}, fmt.Errorf("old is in %s more than once; add the text around it until it matches once", name)
	case !utf8.ValidString(text) && strings.ContainsFunc(args.New, func(r rune) bool { return r >= utf8.RuneSelf }):
		return change{}, fmt.Errorf("%s is not UTF-8, so letters outside ASCII would damage it; keep new to ASCII, or write another file", name)
	}
	edited := text[:first] + args.New + text[first+len(args.Old):]
	if strings.Contains(text, "\r\n") && !hasBareLF(text) && hasBareLF(edited) && strings.Contains(edited, "\r\n") {
		return change{}, fmt.Errorf(`the lines of %s end in \r\n; use that in old and new`, name)
	}
	if !stillMasked(secrets, c.Scrubber.Find(edited), first, len(args.New)-len(args.Old)) {
		return change{}, errUnmasks
	}
	return rewrite(c, args, t, edited, "Edit", "Edited")
}

func hasBareLF(text string) bool { return strings.Count(text, "\n") > strings.Count(text, "\r\n") }

func rewrite(c tool.Call, args changeArgs, t target, content, verb, past string) (change, error) {
	if len(content) > maxTextBytes {
		return change{}, fmt.Errorf("the file would be over %d MiB; split it into several files", maxTextBytes>>20)
	}
	if !t.exists {
		if err := t.mayCreate(); err != nil {
			return change{}, err
		}
	}
	sizes := size(int64(len(content)))
	if t.exists {
		sizes += ", was " + size(t.size)
	}
	if strings.Count(content, scrub.Mask) > bytes.Count(t.content, []byte(scrub.Mask)) {
		if !args.Literal {
			return change{}, errMaskCopied
		}
		sizes += ", with the word " + scrub.Mask + " and not a secret's value"
	}
	return change{
		summary: fmt.Sprintf("%s %s (%s)", verb, t.label, sizes),
		done:    fmt.Sprintf("%s %s (%s).", past, t.label, sizes),
		diff:    func() string { return t.diff(c.Scrubber, content, false) },
		after:   undo.Edit{To: fmt.Sprintf("%x", sha256.Sum256([]byte(content))), Mode: t.mode, Size: int64(len(content)), ToSource: t.work.Taint},
		apply:   func() error { return t.put(content) },
	}, nil
}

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

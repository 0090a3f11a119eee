package files

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"unicode/utf8"

	"countersign/engine/internal/imaging"
	"countersign/engine/tool"
	"countersign/store/scrub"
)

type readArgs struct {
	Path   string `json:"path"`
	Offset int64  `json:"offset"`
}

func read(_ context.Context, c tool.Call, args readArgs) (tool.Result, error) {
	at, err := locate(c, args.Path)
	if err != nil {
		return tool.Result{}, err
	}
	defer at.folder.Close()
	file, info, err := at.folder.OpenFile(at.name)
	if err != nil {
		return tool.Result{}, hintList(err)
	}
	defer file.Close()
	if image, err := imageIn(file, info.Size()); err != nil {
		return tool.Result{}, fmt.Errorf("%s: %w", at.shown(), err)
	} else if image != nil {
		return tool.Result{Text: "[This is an image of " + size(info.Size()) + ".]", Images: [][]byte{image}, Source: at.source()}, nil
	}
	text, err := page(c.Scrubber, file, info.Size(), args.Offset)
	if err != nil {
		return tool.Result{}, fmt.Errorf("%s: %w", at.shown(), err)
	}
	return tool.Result{Text: text, Source: at.source()}, nil
}

// imageIn returns the file's content if it is an image, and otherwise nil.
func imageIn(file io.ReaderAt, total int64) ([]byte, error) {
	head, err := io.ReadAll(io.NewSectionReader(file, 0, sniffBytes))
	switch {
	case err != nil || !imaging.Is(head) || !isBinary(head): // a text may start with "GIF89a"
		return nil, err
	case total > imaging.MaxBytes:
		return nil, fmt.Errorf("it is an image of %s, and only one of up to %d MiB can be shown", size(total), imaging.MaxBytes>>20)
	}
	return io.ReadAll(io.NewSectionReader(file, 0, total))
}

// page returns the text at offset in a file of total bytes, and notes about what it leaves out.
func page(s *scrub.Scrubber, file io.ReaderAt, total, offset int64) (string, error) {
	if offset < 0 || offset > total {
		return "", fmt.Errorf("offset %d is outside the file; use 0 to %d", offset, total)
	}
	if total == 0 {
		return "[The file is empty.]", nil
	}
	head, err := io.ReadAll(io.NewSectionReader(file, 0, sniffBytes))
	if err != nil {
		return "", err
	}
	if isBinary(head) {
		return fmt.Sprintf("[This is a binary file (%s, %s). It cannot be shown as text.]", http.DetectContentType(head), size(total)), nil
	}
	data, err := io.ReadAll(io.NewSectionReader(file, offset, pageBytes))
	if err != nil {
		return "", err
	}
	for skipped := 1; skipped < utf8.UTFMax && offset > 0 && len(data) > 0 && !utf8.RuneStart(data[0]); skipped++ {
		data, offset = data[1:], offset+1
	}
	if offset+int64(len(data)) < total {
		data = wholeRunes(data)
		if i := bytes.LastIndexByte(data, '\n'); i > pageBytes/2 {
			data = data[:i+1]
		}
	}
	masked, err := readMasked(s, file, offset, len(data))
	if err != nil {
		return "", err
	}
	text := strings.ToValidUTF8(masked, "?")
	if text != masked {
		text += "\n[Bytes that are not UTF-8 are shown as ?.]"
	}
	if end := offset + int64(len(data)); end < total {
		text += fmt.Sprintf("\n[Bytes %d to %d of %d. For more, call again with offset %d.]", offset, end, total, end)
	} else if offset > 0 {
		text += fmt.Sprintf("\n[Bytes %d to %d: the end of the file.]", offset, end)
	}
	return text, nil
}

package files

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"countersign/channel"
	"countersign/engine/internal/imaging"
	"countersign/engine/internal/workspace"
	"countersign/engine/tool"
	"countersign/store/scrub"
	"countersign/store/text"
)

const (
	// pageBytes leaves room for notes and framing below the engine's cap on a result.
	pageBytes = 24_000
	// maxTextBytes is the largest file that is written, edited or shown in a diff.
	maxTextBytes = 2 << 20
	// maxFileBytes is the largest file that is overwritten, deleted or restored.
	maxFileBytes = 256 << 20
	maxDiffBytes = 64 << 10
	maxListed    = 1000
	sniffBytes   = 8000
)

const pathSchema = `{"type":"object","properties":{"path":{"type":"string"}},"required":["path"]}`

func toolset(workOf workFinder) tool.Set {
	return tool.Set{Name: "files", Tools: []tool.Tool{
		reading("file_read", "Read a text or image file in your workspace, by its relative path.",
			`{"type":"object","properties":{"path":{"type":"string"},"offset":{"type":"integer"}},"required":["path"]}`, tool.Files{Reads: itself}, read),
		changing(workOf, "file_write", "Create or overwrite a file.",
			`{"type":"object","properties":{"path":{"type":"string"},"content":{"type":"string"},"literal":{"type":"boolean"}},"required":["path","content"]}`, tool.Files{Writes: true}, write),
		changing(workOf, "file_edit", "Replace old, which must match once, with new.",
			`{"type":"object","properties":{"path":{"type":"string"},"old":{"type":"string"},"new":{"type":"string"},"literal":{"type":"boolean"}},"required":["path","old","new"]}`, tool.Files{Reads: itself, Writes: true}, edit),
		reading("file_list", "List a folder.", `{"type":"object","properties":{"path":{"type":"string"}}}`, tool.Files{Reads: itself}, list),
		onDemand(changing(workOf, "file_delete", "Move a file to the trash.", pathSchema, tool.Files{Deletes: true}, remove)),
		// Its error lists the trash, whose names are from all over the workspace.
		onDemand(changing(workOf, "file_restore", "Bring a deleted file back from the trash.", pathSchema, tool.Files{Reads: "."}, restore)),
		reading("file_attach", "Send a file with your answer.", pathSchema, tool.Files{}, attach),
	}}
}

func onDemand(t tool.Tool) tool.Tool {
	t.OnDemand = true
	return t
}

// isBinary judges a file by its start. Text in a legacy encoding still counts as text.
func isBinary(data []byte) bool {
	head := data[:min(len(data), sniffBytes)]
	if bytes.IndexByte(head, 0) >= 0 {
		return true
	}
	return !utf8.Valid(wholeRunes(head)) && !strings.HasPrefix(http.DetectContentType(head), "text/")
}

// wholeRunes drops a character that a cut has left incomplete at the end of data.
func wholeRunes(data []byte) []byte {
	for i := len(data) - 1; i >= 0 && i > len(data)-utf8.UTFMax; i-- {
		if utf8.RuneStart(data[i]) && !utf8.FullRune(data[i:]) {
			return data[:i]
		}
	}
	return data
}

// hintList adds the way out to an error about a missing file.
func hintList(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w; file_list shows what exists", err)
	}
	return err
}

func size(n int64) string { return text.Count(int(n), "byte") }

type readArgs struct {
	Path   string `json:"path"`
	Offset int64  `json:"offset"`
}

// reading returns a tool that changes nothing, and calls run with the place that the call's path leads to.
func reading(name, description, schema string, does tool.Files, run func(tool.Call, readArgs, place) (tool.Result, error)) tool.Tool {
	return tool.Tool{
		Name: name, Description: description, Schema: json.RawMessage(schema), Effect: tool.Read, Consent: tool.Auto, Files: touching(does),
		Run: tool.WithArgs(func(_ context.Context, c tool.Call, args readArgs) (tool.Result, error) {
			at, err := locate(c, args.Path)
			if err != nil {
				return tool.Result{}, err
			}
			defer at.folder.Close()
			return run(c, args, at)
		}),
	}
}

func read(c tool.Call, args readArgs, at place) (tool.Result, error) {
	file, info, err := at.folder.OpenFile(at.name)
	if err != nil {
		return tool.Result{}, hintList(err)
	}
	defer file.Close()
	result, err := contentOf(c.Scrubber, file, info.Size(), args.Offset)
	if err != nil {
		return tool.Result{}, fmt.Errorf("%s: %w", at.shown(), err)
	}
	result.Source = at.source()
	return result, nil
}

// contentOf returns a file of total bytes as an image, as the page of text at offset, or as a note on why it is neither.
func contentOf(s *scrub.Scrubber, file io.ReaderAt, total, offset int64) (tool.Result, error) {
	head, err := io.ReadAll(io.NewSectionReader(file, 0, sniffBytes))
	isImage := imaging.Is(head) && isBinary(head) // a text may start with "GIF89a"
	switch {
	case err != nil:
		return tool.Result{}, err
	case isImage && total > imaging.MaxBytes:
		return tool.Result{}, fmt.Errorf("it is an image of %s, and only one of up to %d MiB can be shown", size(total), imaging.MaxBytes>>20)
	case isImage:
		image, err := io.ReadAll(io.NewSectionReader(file, 0, total))
		return tool.Result{Text: "[This is an image of " + size(total) + ".]", Images: [][]byte{image}}, err
	case offset < 0 || offset > total:
		return tool.Result{}, fmt.Errorf("offset %d is outside the file; use 0 to %d", offset, total)
	case total == 0:
		return tool.Result{Text: "[The file is empty.]"}, nil
	case isBinary(head):
		return tool.Result{Text: fmt.Sprintf("[This is a binary file (%s, %s). It cannot be shown as text.]", http.DetectContentType(head), size(total))}, nil
	}
	text, err := page(s, file, total, offset)
	return tool.Result{Text: text}, err
}

// page returns the text at offset in a file of total bytes, and notes about what it leaves out.
func page(s *scrub.Scrubber, file io.ReaderAt, total, offset int64) (string, error) {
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

func list(c tool.Call, _ readArgs, at place) (tool.Result, error) {
	entries, more, err := at.folder.List(at.name, maxListed)
	toPrivate := stepToPrivate(c, at)
	if err != nil && (toPrivate == "" || !errors.Is(err, fs.ErrNotExist)) {
		return tool.Result{}, hintList(err)
	}
	var text strings.Builder
	if toPrivate != "" && !slices.ContainsFunc(entries, func(e fs.FileInfo) bool { return e.Name() == toPrivate }) {
		text.WriteString(toPrivate + "/\n")
	} else if len(entries) == 0 {
		return tool.Result{Text: "[The folder is empty.]"}, nil
	}
	shown := 0
	for ; shown < len(entries) && text.Len() < pageBytes; shown++ {
		text.WriteString(describe(entries[shown]) + "\n")
	}
	if more || shown < len(entries) {
		fmt.Fprintf(&text, "[Only %d entries are shown. The others can still be used by name.]", shown)
	}
	return tool.Result{Text: text.String(), Source: at.source()}, nil
}

// stepToPrivate returns the entry of a folder that leads to the call's private files, or "".
// The workspace need not have it.
func stepToPrivate(c tool.Call, at place) string {
	switch {
	case at.private || at.name != "." && at.name != workspace.Uploads || !workspace.HasFiles(c.Private):
		return ""
	case at.name == ".":
		return workspace.Uploads
	}
	return path.Base(workspace.PrivateUploads)
}

func describe(entry fs.FileInfo) string {
	name := workspace.Show(entry.Name())
	switch {
	case entry.IsDir():
		return name + "/"
	case entry.Mode().IsRegular():
		return name + " (" + size(entry.Size()) + ")"
	case entry.Mode()&fs.ModeSymlink != 0:
		return name + " (symlink)"
	default:
		return name + " (not a regular file)"
	}
}

// maxAttachBytes is within what both messengers take by default. The file waits in the database.
const maxAttachBytes = 10 << 20

func attach(c tool.Call, args readArgs, at place) (tool.Result, error) {
	data, err := at.folder.ReadFile(at.name, maxAttachBytes)
	switch {
	case errors.Is(err, workspace.ErrTooLarge):
		return tool.Result{}, fmt.Errorf("the file is over %d MiB, the most that can be attached; say where it is instead", maxAttachBytes>>20)
	case err != nil:
		return tool.Result{}, hintList(err)
	case len(data) == 0:
		return tool.Result{}, errors.New("the file is empty, and messengers refuse empty files")
	}
	file := channel.File{Name: path.Base(args.Path), Data: data}
	text := "It will go out with your answer."
	if len(c.Scrubber.Find(string(data))) > 0 {
		text += " It holds a secret, which is masked in that copy. Say so, as a binary file may then not open."
	}
	return tool.Result{Text: text, Files: []channel.File{file}}, nil
}

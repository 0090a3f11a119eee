package files

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"
	"unicode/utf8"

	"countersign/engine/tool"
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

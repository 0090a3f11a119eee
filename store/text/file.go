package text

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// FromFile returns the text of a file as any editor may have saved it: with a byte
// order mark, as UTF-16, or with any kind of line end.
func FromFile(data []byte) (string, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	text := string(data)
	if err != nil || !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return "", errors.New("the file is not UTF-8 text; save it as UTF-8")
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), nil
}

// ReadFile is [FromFile] for the regular file at path, of at most limit bytes. An error names the path.
func ReadFile(path string, limit int64) (string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	if !info.Mode().IsRegular() || info.Size() > limit {
		return "", fmt.Errorf("%s: this must be a regular file of at most %d KiB", path, limit>>10)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	text, err := FromFile(data)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}

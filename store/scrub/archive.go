package scrub

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"io"
)

// maxUnpacked is how much of an archive's content is searched for secrets.
const maxUnpacked = 64 << 20

// KnowsInArchive reports whether data is a gzip or zip file, such as an office document, that holds a
// known secret. A mask cannot be put in there. A damaged archive is searched as far as it can be read.
func (s *Scrubber) KnowsInArchive(data []byte) bool {
	left := int64(maxUnpacked)
	holdsSecret := func(content io.Reader) bool {
		unpacked, _ := io.ReadAll(io.LimitReader(content, left))
		left -= int64(len(unpacked))
		return s.Knows(string(unpacked))
	}
	if content, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
		return holdsSecret(content)
	}
	archive, _ := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if archive == nil {
		return false
	}
	for _, member := range archive.File {
		if content, err := member.Open(); err == nil && holdsSecret(content) {
			return true
		}
	}
	return false
}

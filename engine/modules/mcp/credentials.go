package mcp

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"countersign/channel"
)

var (
	reference  = regexp.MustCompile(`(?i)^\s*(secret|env|file):`)
	withScheme = regexp.MustCompile(`(?i)^((?:bearer|basic|token) +)(.*)$|^(\w+ +)((?:secret|env|file):.*)$`)
)

// Resolve reads the server's credentials through read, which gets each one's key below the
// server's table. These are every header, and each variable that is written as a
// reference. A value after "plain:" is neither a credential nor a reference.
func (s *Server) Resolve(read func(key, credential string) (string, error)) error {
	table, written := "env.", s.Env
	if s.URL != "" {
		table, written = "headers.", s.Headers
	}
	s.resolved = map[string]channel.Secret{}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(written)) {
		value, plain := strings.CutPrefix(written[name], "plain:")
		if !plain && (s.URL != "" || reference.MatchString(value)) {
			var scheme string
			if parts := withScheme.FindStringSubmatch(value); parts != nil {
				scheme, value = parts[1]+parts[3], parts[2]+parts[4]
			}
			credential, err := read(table+name, value)
			value, errs = scheme+credential, append(errs, err)
		}
		s.resolved[name] = channel.Secret(value)
	}
	return errors.Join(errs...)
}

package approvals

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPathPatterns(t *testing.T) {
	for pattern, paths := range map[string]map[string]bool{
		"a/**":    {"a": true, "a/b": true, "a/b/c\nd": true, "ab": false, "b/a": false, "": false},
		"./a/*":   {"a/b": true, "a/b/c": false, "a": false},
		"a/**/b":  {"a/b": true, "a/x/y/b": true, "a/xb": false, "ab": false},
		"**/b":    {"b": true, "x/b": true, "xb": false},
		"a/**.md": {"a/b.md": true, "a/b/c.md": true, "a.md": false},
		"a**/b":   {"a/b": true, "ax/y/b": true, "ab": false},
		"(a)?.md": {"(a)1.md": true, "a.md": false, "(a)1xmd": false},
	} {
		for path, want := range paths {
			assert.Equal(t, want, Condition{Tool: "file_*", Path: []string{pattern}}.matches("file_read", Facts{Path: path}), "%q on %q", pattern, path)
		}
	}
}

func TestHostPatterns(t *testing.T) {
	for pattern, hosts := range map[string]map[string]bool{
		"Example.com":      {"example.com:443": true, "EXAMPLE.com.:80": true, "example.com.test:443": false, "a.example.com:443": false},
		"example.com.":     {"example.com:443": true},
		"*.example.com":    {"a.b.example.com:443": true, "example.com:443": false, "badexample.com:443": false},
		"example.com:8443": {"example.com:8443": true, "example.com:08443": true, "example.com:443": false},
		"[2001:db8::1]":    {"[2001:db8::1]:443": true, "[2001:db8::2]:443": false},
		"2001:db8::1":      {"[2001:db8::1]:443": true},
		"*":                {"example.com:443": true, "": false},
	} {
		for host, want := range hosts {
			assert.Equal(t, want, Condition{Tool: "*", Host: []string{pattern}}.matches("web_fetch", Facts{Host: host}), "%q on %q", pattern, host)
		}
	}
}

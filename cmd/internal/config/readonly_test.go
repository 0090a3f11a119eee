package config_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestReadOnlyIsRefusedWhereItCannotBeMeant(t *testing.T) {
	const get = `tool = "http_request", method = "GET", host = `
	for rule, want := range map[string]string{
		`tool = "*"`:                             "both a method and a host",
		`tool = "http_request", method = "GET"`:  "both a method and a host",
		`tool = "http_request", host = "a.test"`: "both a method and a host",
		`tool = "file_write"`:                    "only for HTTP requests",
		`tool = "http_request", method = ["GET", "delete"], host = "a.test"`: "DELETE, which is a change",
		get + `"*"`:                    "anyone can register",
		get + `"**:443"`:               "anyone can register",
		get + `"*.COM."`:               "anyone can register",
		get + `"*example.com"`:         "anyone can register",
		get + `"*.co.uk"`:              "anyone can register",
		get + `"*.github.io"`:          "anyone can register",
		get + `"grafana.*"`:            "anyone can register",
		get + `"example.co?"`:          "anyone can register",
		get + `"*.0.0.1"`:              "anyone can register",
		get + `["a.test", "10.0.0.*"]`: `"10.0.0.*"`,
	} {
		_, err := parse(t, "rules = [{read_only = true, "+rule+"}]\n"+base)
		assert.ErrorContains(t, err, want, rule)
	}
}

func TestReadOnlyIsAcceptedForTheOperatorsOwnHosts(t *testing.T) {
	c, err := parse(t, `rules = [
		{tool = "http_request", method = ["GET", "POST"], host = ["grafana", "*.internal", "logs-*.example.com:*", "[::1]:3000"], read_only = true},
		{tool = "web_fetch", read_only = false}]
`+base)
	require.NoError(t, err)
	assert.Equal(t, []*bool{new(true), new(false)}, []*bool{c.Rules[0].ReadOnly, c.Rules[1].ReadOnly})
}

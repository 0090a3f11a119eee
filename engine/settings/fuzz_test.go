package settings_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var fuzzSeeds = []string{
	"", "name = \"x\"\ncount = 3\nrate = 0.5\nquiet = true\ntags = [\"a\"]\n[server]\nwait = \"36h\"\n[waits]\na = \"1d\"\n",
	"\ufeffName = 42\r\n[Server]\r\nhost = 'h'\r\n[server]\r\ntoken = 'abcdefgh'", "server = { host = \"h\", wait = 5 }", "count = 1e99", "rate = nan",
	"[[server]]\nhost = 1", "name: x", "name = “x”", "tags = [\n\"a\",\n", "name = 1979-05-27", "nmae = \"x\"", "\xff\xfen\x00", "\"a.b\".\"\" = 1",
}

func FuzzRead(f *testing.F) {
	for _, seed := range fuzzSeeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := read(text)
		again, errAgain := read(text)
		if err == nil {
			require.NoError(t, errAgain)
			require.Equal(t, got, again)
			return
		}
		require.EqualError(t, errAgain, err.Error(), "a mistake is reported once, by its text")
		where, found := strings.CutPrefix(err.Error(), "f.toml")
		require.True(t, found, err)
		number, _, _ := strings.Cut(strings.TrimPrefix(where, ":"), ":")
		if line, notLine := strconv.Atoi(number); notLine == nil {
			require.Positive(t, line)
			require.LessOrEqual(t, line, 1+strings.Count(text, "\n")+strings.Count(text, "\r"), err)
		}
	})
}

func FuzzAPastedTokenIsNeverQuoted(f *testing.F) {
	const token = "x9Qm2LrT7vKd4ZpW8sHbN3c"
	for _, around := range [][2]string{
		{"", ""}, {"", " = 1"}, {"[", "]"}, {"name = ", ""}, {"count = \"", "\""}, {"[server]\nwait = '", "'"}, {"[waits]\n", " = 1"}, {"tags = [{", " = 1}]"},
	} {
		f.Add(around[0], around[1])
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		if _, err := read(before + token + after); err != nil {
			require.NotContains(t, strings.ToLower(err.Error()), strings.ToLower(token))
		}
	})
}

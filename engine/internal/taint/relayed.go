package taint

import "strings"

// Relayed names the source of foreign text that was read at second hand, through a holder
// such as "a skill". It is in words, so that a host which the reader trusts cannot vouch for
// all else that the writer had read. Without a source, it is "".
func Relayed(holder, source string) string {
	if source == "" {
		return ""
	}
	lead := holder + " with text from "
	return lead + strings.TrimPrefix(source, lead)
}

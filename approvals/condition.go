package approvals

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"countersign/store/text"
)

// Facts are what policy can see of a call's arguments.
type Facts struct {
	Method string `json:"method,omitempty"`
	// Host is "host:port".
	Host string `json:"host,omitempty"`
	Path string `json:"path,omitempty"`
	// Owner is the person from whose direct chat the call comes, if any.
	Owner string `json:"owner,omitempty"`
	// WebRead means that the call only searches, or fetches a page.
	WebRead bool `json:"web_read,omitempty"`
	// Private means that it does so with a login, or otherwise where strangers cannot.
	Private bool `json:"private,omitempty"`
	// OpensWeb means that approving the call also lets its job search and follow links.
	OpensWeb bool `json:"opens_web,omitempty"`
	// ReadOnly means that the operator has declared that the call changes nothing.
	ReadOnly bool `json:"read_only,omitempty"`
	// Network means that the call runs code with a network.
	Network bool `json:"network,omitempty"`
	// Repeatable means that a grant for the identical call may allow it, and Repeated that one has.
	Repeatable bool `json:"repeatable,omitempty"`
	Repeated   bool `json:"repeated,omitempty"`
	// TimeLimit is set once a runbook has started, and says how long it may run.
	TimeLimit time.Duration `json:"time_limit_ns,omitempty"`
}

// A Condition is one [[rules]] table. It applies to the calls that match all its patterns.
type Condition struct {
	Tool   string   `toml:"tool"`
	Method []string `toml:"method"`
	Host   []string `toml:"host"`
	Path   []string `toml:"path"`
	// Command holds patterns for a shell command. Network lets a rule that allows them cover a call with a network too.
	Command []string `toml:"command" json:",omitempty"`
	Network bool     `toml:"network" json:",omitempty"`

	Rule        Rule          `toml:"rule" json:",omitempty"`
	Approvers   []string      `toml:"approvers"`
	ExpireAfter time.Duration `toml:"expire_after"`
	// NotRequester, unless it is nil, says whether the calls need someone other than who asked.
	NotRequester *bool `toml:"not_requester" json:",omitempty"`
	// ReadOnly, unless it is nil, declares whether the calls only read.
	ReadOnly *bool `toml:"read_only" json:",omitempty"`
}

// Covers reports whether the condition is about the tool.
func (c Condition) Covers(tool string) bool {
	return glob(strings.ToLower(c.Tool), strings.ToLower(tool))
}

// CouldCover reports whether the condition could be about a tool whose name has the prefix.
func (c Condition) CouldCover(prefix string) bool {
	for i := range len(c.Tool) {
		// A "*" can stand for the end of the prefix and the start of the rest at once.
		head := Condition{Tool: c.Tool[:i]}
		if c.Tool[i] == '*' {
			head.Tool += "*"
		}
		if head.Covers(prefix) && namePattern.MatchString(c.Tool[i:]) {
			return true
		}
	}
	return false
}

var namePattern = regexp.MustCompile(`^[\w*?-]+$`)

func (c Condition) matches(tool string, f Facts) bool {
	name, port := splitHost(f.Host)
	anyOf := func(patterns []string, match func(string) bool) bool {
		return patterns == nil || slices.ContainsFunc(patterns, match)
	}
	return c.Covers(tool) &&
		anyOf(c.Method, func(method string) bool { return strings.EqualFold(method, f.Method) }) &&
		anyOf(c.Host, func(host string) bool {
			wantName, wantPort := splitHost(host)
			return name != "" && glob(wantName, name) && (wantPort == "" || glob(wantPort, port))
		}) &&
		anyOf(c.Path, func(pattern string) bool { return f.Path != "" && glob(path.Clean(pattern), f.Path) })
}

// matchesFolded is [Condition.matches] for a file system that ignores letter case.
func (c Condition) matchesFolded(tool string, f Facts) bool {
	if c.Path == nil {
		return false
	}
	c.Path, f.Path = slices.Clone(c.Path), text.Fold(f.Path)
	for i, pattern := range c.Path {
		c.Path[i] = text.Fold(pattern)
	}
	return c.matches(tool, f)
}

// where describes the condition's patterns as " where host is …", or returns "" if it has none.
func (c Condition) where() string {
	var parts []string
	for i, patterns := range [][]string{c.Method, c.Host, c.Path, c.Command} {
		if patterns != nil {
			parts = append(parts, []string{"method", "host", "path", "command"}[i]+" is "+strings.Join(patterns, " or "))
		}
	}
	if parts == nil {
		return ""
	}
	return " where " + strings.Join(parts, " and ")
}

// glob matches "*" within one part of a path, and "**" across parts. As a part of its own,
// "**" may stand for none: "a/**" includes "a", and "a/**/b" includes "a/b".
func glob(pattern, text string) bool {
	if !strings.ContainsAny(pattern, "*?") {
		return pattern == text
	}
	wildcards := strings.NewReplacer(`\*\*`, `.*`, `\*`, `[^/]*`, `\?`, `[^/]`)
	var expression strings.Builder
	for part := range strings.SplitSeq(pattern, "/") {
		if part == "**" {
			expression.WriteString(`(/.*)?`)
		} else {
			expression.WriteString("/" + wildcards.Replace(regexp.QuoteMeta(part)))
		}
	}
	matched, _ := regexp.MatchString(`(?s)^`+expression.String()+`$`, "/"+text) // all else in it is quoted
	return matched
}

// splitHost normalises a host or a pattern for hosts, with or without a port.
func splitHost(hostPort string) (name, port string) {
	name, port, _ = text.CutPort(hostPort)
	return text.FoldHost(name), strings.TrimLeft(port, "0")
}

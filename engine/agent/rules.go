package agent

import (
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"countersign/approvals"
	"countersign/engine/runbook"
	"countersign/engine/settings"
	"countersign/engine/tool"
	"countersign/store/words"
)

var oneWord = regexp.MustCompile(`^[A-Za-z]+$`)

// CheckRules refuses [[rules]] that could never match, as what they were meant for would
// go unguarded. It puts the approvers' names in lower case.
func CheckRules(file settings.Table, rules []approvals.Condition, c Context) error {
	var errs []error
	for i, rule := range rules {
		if problem := ruleProblem(rule, c.Toolsets); problem != "" {
			errs = append(errs, file.Errorf("rules", "number %d %s", i+1, problem))
		}
		errs = append(errs, file.CheckNames("rules.approvers", "person", rule.Approvers, c.People))
	}
	return errors.Join(errs...)
}

func ruleProblem(rule approvals.Condition, toolsets []tool.Set) string {
	var names []string
	var covered, onFiles, outward bool
	for _, set := range toolsets {
		covered = covered || set.Prefix != "" && rule.CouldCover(set.Prefix)
		for _, t := range set.Tools {
			if names = append(names, t.Name); rule.Covers(t.Name) {
				covered, onFiles, outward = true, onFiles || t.Files != nil, outward || t.Effect == tool.Outward && !strings.HasPrefix(t.Name, runbook.ToolName(""))
			}
		}
	}
	isEmpty := func(list []string) bool { return list != nil && (len(list) == 0 || slices.Contains(list, "")) }
	switch {
	case !covered:
		return "needs tool = the name of a tool, or a pattern such as file_*; " + words.Suggest(rule.Tool, names)
	case rule.Rule == "" && rule.Approvers == nil && rule.ExpireAfter == 0:
		return "sets nothing; give it rule, approvers or expire_after"
	case slices.ContainsFunc([][]string{rule.Method, rule.Host, rule.Path, rule.Approvers}, isEmpty):
		return "has an empty list or pattern; fill it in, or remove its key"
	case rule.Rule == approvals.ApproveTwo && rule.Approvers != nil &&
		!slices.ContainsFunc(rule.Approvers, func(name string) bool { return !strings.EqualFold(name, rule.Approvers[0]) }):
		return "needs two people and names one; add another to approvers"
	case slices.ContainsFunc(rule.Method, func(method string) bool { return !oneWord.MatchString(method) }):
		return `has a method that is not one word; write it like "GET" or ["PUT", "POST"]`
	case rule.Path != nil && !onFiles:
		return "has a path, which only the files tools have"
	case (rule.Method != nil || rule.Host != nil) && !outward:
		return "has a method or host, which only the web tools have"
	case slices.ContainsFunc(rule.Host, func(host string) bool {
		return strings.ContainsAny(host, "/@, ") || strings.ContainsFunc(host, func(r rune) bool { return r > unicode.MaxASCII })
	}):
		return `has a host with a scheme, a user, a path, a space, a comma or letters outside ASCII; write it like "api.example.com" or "*.example.com"`
	case slices.ContainsFunc(rule.Path, func(p string) bool { return !filepath.IsLocal(p) || strings.HasSuffix(p, "/") }):
		return `has a path that is absolute, leaves the workspace or ends in /; write it like "reports/**"`
	}
	return ""
}

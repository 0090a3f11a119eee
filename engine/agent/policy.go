package agent

import (
	"errors"
	"maps"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"countersign/approvals"
	"countersign/engine/internal/toolbox"
	"countersign/engine/settings"
	"countersign/engine/tool"
	"countersign/store/text"
)

var (
	oneWord = regexp.MustCompile(`^[A-Za-z]+$`)
)

func toolNames(toolsets []toolbox.Set) (names []string) {
	for _, set := range toolsets {
		for _, t := range set.Tools {
			names = append(names, t.Name)
		}
	}
	return names
}

// misplacedPolicy refuses a tool's rule that is written above [policy].
func misplacedPolicy(file settings.Table, toolsets []toolbox.Set) error {
	known := settings.Fields(reflect.TypeFor[Settings]())
	var errs []error
	for _, name := range toolNames(toolsets) {
		if _, isSetting := known[name]; !isSetting && file.Has(name) {
			errs = append(errs, file.Errorf(name, "is not a setting here; move it under [policy]"))
		}
	}
	return errors.Join(errs...)
}

// CheckPolicy refuses a rule in the file's [policy] for a tool that does not exist, as
// the tool that was meant would go unguarded. It puts the names in the tools' own spelling,
// and those that only a server can confirm in lower case.
func CheckPolicy(file settings.Table, policy approvals.Policy, toolsets []toolbox.Set) error {
	names := toolNames(toolsets)
	var errs []error
	for _, written := range slices.Sorted(maps.Keys(policy)) {
		i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, written) })
		name := strings.ToLower(written)
		switch {
		case i >= 0:
			name = names[i]
		case !slices.ContainsFunc(toolsets, func(set toolbox.Set) bool {
			return set.Prefix != "" && name != set.Prefix && strings.HasPrefix(name, set.Prefix)
		}):
			errs = append(errs, file.Errorf("policy."+written, "names no tool; %s", text.Suggest(written, names)))
			continue
		case !toolbox.ValidName.MatchString(name):
			errs = append(errs, file.Errorf("policy."+written, "cannot be a tool's name; `countersign mcp tools` lists the names, and a pattern belongs in [[rules]]"))
			continue
		}
		rule := policy[written]
		delete(policy, written)
		policy[name] = rule
	}
	return errors.Join(errs...)
}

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

func ruleProblem(rule approvals.Condition, toolsets []toolbox.Set) string {
	var covered, onFiles, outward bool
	for _, set := range toolsets {
		covered = covered || set.Prefix != "" && rule.CouldCover(set.Prefix)
		for _, t := range set.Tools {
			if rule.Covers(t.Name) {
				covered, onFiles, outward = true, onFiles || t.Files != nil, outward || t.Effect == tool.Outward && !set.NoRequests
			}
		}
	}
	isEmpty := func(list []string) bool { return list != nil && (len(list) == 0 || slices.Contains(list, "")) }
	switch {
	case !covered:
		return "needs tool = the name of a tool, or a pattern such as file_*; " + text.Suggest(rule.Tool, toolNames(toolsets))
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

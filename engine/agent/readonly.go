package agent

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"

	"countersign/approvals"
	"countersign/store/text"
)

// readOnlyProblem says why a rule cannot mean its read_only = true, or returns "". Foreign text can
// put anything into such a request, so the rule must keep to hosts that the operator has chosen.
func readOnlyProblem(rule approvals.Condition) string {
	if rule.Method == nil || rule.Host == nil {
		return `has read_only without both a method and a host, which would free far more than reading; add them, like method = "GET" and host = "grafana.internal"`
	}
	for _, method := range rule.Method {
		if method = strings.ToUpper(method); slices.Contains([]string{http.MethodPut, http.MethodPatch, http.MethodDelete}, method) {
			return "has read_only for " + method + ", which is a change; remove that method"
		}
	}
	if i := slices.IndexFunc(rule.Host, admitsStrangers); i >= 0 {
		return fmt.Sprintf(`has read_only for %q, which matches hosts that anyone can register; name the host, or a domain of yours like "*.example.com"`, rule.Host[i])
	}
	return ""
}

// admitsStrangers reports whether a pattern for hosts has a wildcard that is not below one owner's domain.
func admitsStrangers(pattern string) bool {
	name, _, _ := text.CutPort(pattern)
	name = text.FoldHost(name)
	wildcard := strings.LastIndexAny(name, "*?")
	if wildcard < 0 {
		return false
	}
	_, domain, _ := strings.Cut(name[wildcard:], ".")
	suffix, icann := publicsuffix.PublicSuffix(domain)
	// An ending that the list lacks, such as "internal", is nobody's to register. One of digits is part of an address.
	listed := icann || strings.Contains(suffix, ".")
	return strings.Trim(domain, "0123456789.") == "" || suffix == domain && listed
}

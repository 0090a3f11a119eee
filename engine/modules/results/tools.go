package results

import (
	"cmp"
	"fmt"
	"strings"
	"unicode/utf8"

	"countersign/engine/instance"
	"countersign/engine/internal/handoff"
	"countersign/engine/internal/toolbox"
	"countersign/engine/module"
	"countersign/engine/tool"
)

const onlyNewTool = "only_new"

// Toolsets implements [module.ToolProvider].
func (Module) Toolsets(h *module.Host, _ instance.Tables) []module.Toolset {
	set := tool.Set{
		Name:        toolset,
		Description: "Keep only the items that you have not reported yet, register what you produce, and commit to predictions that get scored.",
		Tools: []tool.Tool{
			{
				Name: onlyNewTool,
				Description: "Before a report, pass the items that you would put in it, and get back those that its readers have not had from you. " +
					"They count as reported once your report has arrived. For a page whose content changes, leave url out.",
				Schema: toolbox.Schema(fmt.Sprintf(`"items":{"type":"array","maxItems":%d,"items":{"type":"object",`+
					`"properties":{"url":{"type":"string"},"title":{"type":"string"}},"additionalProperties":false}}`, mostItemsAtOnce), "items"),
				// What it stores counts for nothing until a report arrives, so it can be repeated like any read.
				Effect: tool.Read, Consent: tool.Auto, Plan: toolbox.Summary("Check which items are new"), Run: handoff.Changing(h, onlyNew),
			},
			{
				Name: "result_add", Description: "Register something that you have produced, for your record. reference: its address, path or id.",
				Schema: toolbox.Schema(`"type":{"enum":["`+strings.Join(resultTypes, `","`)+`"]},"title":{"type":"string"},"reference":{"type":"string"}`, "type", "title"),
				Effect: tool.Write, Consent: tool.Auto, Plan: toolbox.Summary("Register the $type: $title"), Run: handoff.Changing(h, addResult),
			},
			{
				Name: "claim_add",
				Description: "Commit to a prediction. It can never be changed, and is scored when due. horizon: a date such as 2027-01-05, or a time such as 30d. " +
					"confidence: the probability that the statement comes true, such as 0.7. " +
					"For a closing price on the horizon's day, give symbol and either above or below; otherwise a person decides.",
				Schema: toolbox.Schema(`"subject":{"type":"string"},"statement":{"type":"string"},"horizon":{"type":"string"},"confidence":{"type":"number"},`+
					`"symbol":{"type":"string"},"above":{"type":["number","string"]},"below":{"type":["number","string"]}`, "subject", "statement", "horizon", "confidence"),
				Effect: tool.Write, Consent: tool.Auto, Plan: handoff.Reading(h, planClaim), Run: handoff.Changing(h, addClaim),
			},
			{
				Name: "claim_list", Description: "List your open and your latest resolved claims, with your score.", Schema: toolbox.Schema(""),
				Effect: tool.Read, Consent: tool.Auto, Plan: toolbox.Summary("List its claims"), Run: handoff.Reading(h, listClaims),
			},
		},
	}
	return []module.Toolset{{Set: set, QuietWrites: true, Echoes: []string{onlyNewTool}}}
}

// oneLine returns an argument as it is stored, and refuses one that is empty or has more characters than the limit.
func oneLine(c handoff.Caller, name, value string, limit int) (string, error) {
	value = strings.Join(strings.Fields(c.Scrubber.Scrub(value)), " ")
	switch {
	case value == "":
		return "", fmt.Errorf("%s is empty; fill it in", name)
	case utf8.RuneCountInString(value) > limit:
		return "", fmt.Errorf("%s is over %d characters; shorten it", name, limit)
	}
	return value, nil
}

// sourceOf returns that of any foreign text which a call's arguments may hold.
func sourceOf(c handoff.Caller) string { return cmp.Or(c.Source, c.Taint) }

package model

import "encoding/json"

// A Citation is a page that the server's search found.
type Citation struct {
	URL, Title, Content string
}

type annotations []struct {
	Type     loose `json:"type"`
	Citation struct {
		URL, Title, Content loose
	} `json:"url_citation"`
}

// UnmarshalJSON keeps what it can, as annotations of an odd shape must not lose an answer.
func (a *annotations) UnmarshalJSON(data []byte) error {
	type list annotations
	_ = json.Unmarshal(data, (*list)(a))
	return nil
}

// searchTool has OpenRouter search once. It names the search engine, because a model's built-in
// one has a different fee and may ignore the limits.
func searchTool(results int) map[string]any {
	return map[string]any{"type": "openrouter:web_search", "parameters": map[string]any{
		"engine": "exa", "max_uses": 1, "max_results": results, "max_total_results": results,
	}}
}

func (a *answer) cite(list annotations) {
	for _, each := range list {
		if c := each.Citation; each.Type == "url_citation" {
			a.citations = append(a.citations, Citation{URL: string(c.URL), Title: string(c.Title), Content: string(c.Content)})
		}
	}
}

// IsOpenRouter reports whether requests get OpenRouter's own fields, on which its search
// and data_collection depend.
func (c Config) IsOpenRouter() bool { return c.withDefaults().Profile == profileOpenRouter }

package web

import (
	"countersign/engine/instance"
	"countersign/engine/internal/gate"
	"countersign/engine/module"
)

// Module is the feature "web".
type Module struct{}

// Name implements [module.Module].
func (Module) Name() string { return "web" }

// Toolsets implements [module.ToolProvider].
func (Module) Toolsets(h *module.Host, _ instance.Tables) []module.Toolset {
	return []module.Toolset{{Set: toolset(), Default: true, Note: func(agent string) (string, error) {
		secrets, err := gate.DescribeSecrets(h.DB, agent)
		if err != nil || secrets == "" {
			return "", err
		}
		return "In a header value of http_request, these placeholders become secrets that you never see: " + secrets + ".", nil
	}}}
}

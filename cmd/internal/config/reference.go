package config

import (
	"errors"
	"strings"

	"countersign/channel"
	"countersign/store/scrub"
)

// IsReference reports whether text names a credential, and so is not one itself. The error
// is for one that could never resolve, and does not quote it.
func IsReference(text string) (bool, error) {
	_, name, _ := strings.Cut(text, ":")
	switch scheme, name := schemeOf(text), strings.TrimSpace(name); {
	case scheme == "":
		return false, nil
	case name == "" || scheme == "env" && !variableName.MatchString(name):
		return true, errors.New("a reference is env:NAME, file:PATH or secret:NAME, with a name and not the credential")
	}
	return true, nil
}

// Connect resolves one channel's credentials and builds its adapter, for a few requests
// outside the service. Call it once for a channel.
func (c *Config) Connect(ch Channel, env channel.Env, secrets *scrub.Scrubber) (channel.Adapter, error) {
	if err := c.resolveIn("channels."+ch.Name, ch.source, "", ch.Settings, secrets); err != nil {
		return nil, err
	}
	return ch.Open(env)
}

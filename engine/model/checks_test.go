package model_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"

	"countersign/channel"
	"countersign/engine/model"
	"countersign/store/health"
)

func TestChecksAskOnlyWhatIsFree(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, http.MethodGet, r.Method)
		switch key := r.Header.Get("Authorization"); {
		case r.URL.Path == "/router/models", r.URL.Path == "/plain/models":
			_, _ = io.WriteString(w, `{"data":[{"id":"good","supported_parameters":["tools"],"pricing":{"prompt":"0","completion":"0"}},
				{"id":"toolless","supported_parameters":[]},{"id":"unpriced"}]}`)
		case r.URL.Path != "/router/key":
			http.NotFound(w, r)
		case key == "Bearer right":
			_, _ = io.WriteString(w, `{"data":{"limit_remaining":null}}`)
		case key == "Bearer spent":
			_, _ = io.WriteString(w, `{"data":{"limit_remaining":0}}`)
		default:
			http.Error(w, `{"error":{"code":401}}`, http.StatusUnauthorized)
		}
	}))
	defer server.Close()
	for _, c := range []struct{ path, profile, key, name, fallback, want string }{
		{"/router", "openrouter", "right", "good", "good", ""},
		{"/router", "openrouter", "wrong", "good", "good", "model:key fail;"},
		{"/router", "openrouter", "spent", "good", "good", "model:key fail;"},
		{"/router", "openrouter", "right", "absent", "toolless", "model:absent fail;model:toolless warn;"},
		{"/plain", "", "", "absent", "unpriced", "model:absent warn;model:unpriced warn;"},
		{"/plain", "", "", "toolless", "good", "model:toolless fail;"},
		{"/bare", "", "", "good", "good", "model warn;"},
	} {
		config, amiss := model.Config{BaseURL: server.URL + c.path, Profile: c.profile, APIKey: channel.Secret(c.key)}, ""
		for _, f := range model.Checks(t.Context(), config, []string{c.name}, []string{c.fallback}) {
			if f.Status != health.OK {
				amiss += f.Check + " " + string(f.Status) + ";"
				assert.NotEmpty(t, f.Remedy)
			}
		}
		assert.Equal(t, c.want, amiss, c)
	}
}

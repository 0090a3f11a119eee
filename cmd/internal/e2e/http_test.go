package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A webClient talks to the service's listener. It keeps cookies, and follows no redirect.
type webClient struct {
	in   *instance
	base string
	// root is the path below which the session's pages lie.
	root   string
	bearer string
	client *http.Client
}

type webReply struct {
	status int
	header http.Header
	body   string
}

// stranger returns a client with neither a session nor a token.
func (in *instance) stranger() *webClient {
	jar, err := cookiejar.New(nil)
	require.NoError(in.t, err)
	base, _, _ := strings.Cut(in.cli("admin", "url"), "/signin")
	return &webClient{in: in, base: base, client: &http.Client{
		Jar: jar, Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// signInPath returns a new link, without its address.
func (in *instance) signInPath(person ...string) string {
	link, err := url.Parse(strings.TrimSpace(in.cli(append([]string{"admin", "url"}, person...)...)))
	require.NoError(in.t, err)
	return link.RequestURI()
}

// visitor returns a client that is signed in as the person, or else as the operator.
func (in *instance) visitor(person ...string) *webClient {
	c := in.stranger()
	require.Equal(in.t, http.StatusSeeOther, c.signIn(in.signInPath(person...)).status)
	return c
}

// signIn opens a link, and goes on below the address that it leads to.
func (c *webClient) signIn(link string) webReply {
	reply := c.get(link)
	c.root = strings.TrimSuffix(reply.header.Get("Location"), "/")
	return reply
}

// program returns a client with a new API token.
func (in *instance) program(name string) *webClient {
	c := in.stranger()
	c.bearer = strings.TrimSpace(in.cli("token", "create", name))
	return c
}

// send takes headers as names and values in turn. Any goroutine may call it.
func (c *webClient) send(method, path, body string, headers ...string) webReply {
	t := c.in.t
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, c.base+c.root+path, strings.NewReader(body))
	if !assert.NoError(t, err) {
		return webReply{}
	}
	if c.bearer != "" {
		request.Header.Set("Authorization", "Bearer "+c.bearer)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := c.client.Do(request)
	if !assert.NoError(t, err) {
		return webReply{}
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	assert.NoError(t, err)
	return webReply{response.StatusCode, response.Header, string(text)}
}

func (c *webClient) get(path string, headers ...string) webReply {
	return c.send(http.MethodGet, path, "", headers...)
}

// doctor has the checks run, and returns the page with their results.
func (c *webClient) doctor() (page string) {
	c.in.t.Helper()
	c.get("/system/doctor")
	waitFor(c.in.t, "the doctor's results", func() bool {
		page = c.get("/system/doctor", "X-Live", "1").body
		return !strings.Contains(page, "Checking now")
	})
	return page
}

func (c *webClient) formToken() string {
	match := regexp.MustCompile(`name="token" value="(\w+)"`).FindStringSubmatch(c.get("/agents").body)
	require.NotNil(c.in.t, match, "a form token")
	return match[1]
}

// postForm sends the fields as they are, and submit adds the session's form token.
func (c *webClient) postForm(path, fields string, headers ...string) webReply {
	return c.send(http.MethodPost, path, fields, append(headers, "Content-Type", "application/x-www-form-urlencoded")...)
}

func (c *webClient) submit(path, fields string, headers ...string) webReply {
	return c.postForm(path, "token="+c.formToken()+"&"+fields, headers...)
}

// api calls a route that must answer with that status and a JSON object.
func (c *webClient) api(status int, method, route, body string, headers ...string) (object map[string]any) {
	t := c.in.t
	t.Helper()
	reply := c.send(method, "/api/v1"+route, body, headers...)
	assert.Equal(t, status, reply.status, "%s %s: %s", method, route, reply.body)
	assert.Equal(t, "application/json", reply.header.Get("Content-Type"))
	require.NoError(t, json.Unmarshal([]byte(reply.body), &object), reply.body)
	assert.Equal(t, status >= http.StatusBadRequest, object["error"] != nil, reply.body)
	return object
}

package servertest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"countersign/channel"
)

const maxRequestBytes = 51 << 20

// A Request is a call that the server received. Do not change its map or its slices.
type Request struct {
	// Method is the Bot API method, or "file" for a download.
	Method string
	// Params holds strings as they are and everything else as JSON.
	Params map[string]string
	File   *channel.File
	Body   []byte
	At     time.Time
	// Status is that of the answer. It is zero before one, and if the connection was cut.
	Status int
}

// Requests returns the calls of the given methods, or all calls, oldest first.
func (s *Server) Requests(methods ...string) []Request {
	defer s.lock()()
	var found []Request
	for _, r := range s.requests {
		if len(methods) == 0 || slices.ContainsFunc(methods, func(m string) bool { return strings.EqualFold(m, r.Method) }) {
			found = append(found, *r)
		}
	}
	return found
}

func (r *Request) number(name string) int64 {
	n, _ := strconv.ParseInt(r.Params[name], 10, 64)
	return n
}

type object = map[string]any

// A reply is an HTTP answer. The zero reply cuts the connection.
type reply struct {
	status     int
	body       []byte
	retryAfter int
}

func success(result any) reply {
	return reply{status: http.StatusOK, body: encode(object{"ok": true, "result": result})}
}

func refusal(status int, description string, parameters object) *reply {
	body := object{"ok": false, "error_code": status, "description": description}
	if parameters != nil {
		body["parameters"] = parameters
	}
	return &reply{status: status, body: encode(body)}
}

func badRequest(reason string) *reply {
	return refusal(http.StatusBadRequest, "Bad Request: "+reason, nil)
}

func forbidden(reason string) *reply {
	return refusal(http.StatusForbidden, "Forbidden: "+reason, nil)
}

func conflict(reason string) *reply { return refusal(http.StatusConflict, "Conflict: "+reason, nil) }

func unauthorized() *reply { return refusal(http.StatusUnauthorized, "Unauthorized", nil) }

func tooManyRequests(wait time.Duration) *reply {
	seconds := int((wait + time.Second - 1) / time.Second)
	r := refusal(http.StatusTooManyRequests, fmt.Sprintf("Too Many Requests: retry after %d", seconds), object{"retry_after": seconds})
	r.retryAfter = seconds
	return r
}

func encode(v any) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(fmt.Sprintf("telegramtest: %v", err))
	}
	return data
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	if err != nil {
		// A client that died half way through does not read this, and nothing is posted.
		http.Error(w, "Request Entity Too Large", http.StatusRequestEntityTooLarge)
		return
	}
	req := &Request{Params: map[string]string{}, Body: body}
	path, isFile := strings.CutPrefix(r.URL.Path, "/file")
	path, isBot := strings.CutPrefix(path, "/bot")
	token, method, _ := strings.Cut(path, "/")
	req.Method = method
	if isFile {
		req.Method, req.Params["file_path"] = "file", method
	}
	parseErr := req.parse(r)

	s.mu.Lock()
	req.At = time.Now()
	s.requests = append(s.requests, req)
	revoked := s.faults.revoked
	s.mu.Unlock()

	var answer reply
	switch {
	case !isBot || method == "":
		answer = *refusal(http.StatusNotFound, "Not Found", nil)
	case token != botToken || revoked:
		answer = *unauthorized()
	case parseErr != nil:
		answer = *badRequest(parseErr.Error())
	default:
		answer = s.call(r.Context(), req)
	}

	s.mu.Lock()
	req.Status = answer.status
	s.mu.Unlock()
	answer.write(w)
}

func (r reply) write(w http.ResponseWriter) {
	if r.status == 0 {
		panic(http.ErrAbortHandler)
	}
	if json.Valid(r.body) {
		w.Header().Set("Content-Type", "application/json")
	}
	if r.retryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(r.retryAfter))
	}
	w.WriteHeader(r.status)
	_, _ = w.Write(r.body)
}

// parse reads parameters from the query and from a JSON, form or multipart body.
func (r *Request) parse(from *http.Request) error {
	if err := r.parseQuery(from.URL.RawQuery); err != nil || len(r.Body) == 0 {
		return err
	}
	mediaType, options, err := mime.ParseMediaType(from.Header.Get("Content-Type"))
	switch {
	case err != nil:
		return err
	case mediaType == "application/json":
		return r.parseJSON()
	case mediaType == "multipart/form-data":
		return r.parseMultipart(options["boundary"])
	default:
		return r.parseQuery(string(r.Body))
	}
}

func (r *Request) parseQuery(query string) error {
	values, err := url.ParseQuery(query)
	for name := range values {
		r.Params[name] = values.Get(name)
	}
	return err
}

func (r *Request) parseJSON() error {
	var fields map[string]json.RawMessage
	err := json.Unmarshal(r.Body, &fields)
	for name, raw := range fields {
		var text string
		if json.Unmarshal(raw, &text) != nil {
			text = string(raw)
		}
		r.Params[name] = text
	}
	return err
}

func (r *Request) parseMultipart(boundary string) error {
	parts := multipart.NewReader(bytes.NewReader(r.Body), boundary)
	for {
		part, err := parts.NextPart()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		data, err := io.ReadAll(part)
		if err != nil {
			return err
		}
		if part.FileName() != "" {
			r.File = &channel.File{Name: part.FileName(), Data: data}
		} else {
			r.Params[part.FormName()] = string(data)
		}
	}
}

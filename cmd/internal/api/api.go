// Package api is the JSON API through which programs ask for approval and start tasks.
//
// A token sees only what it has made, and has no way to decide. A request that repeats
// an Idempotency-Key makes nothing new.
package api

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"

	"countersign/engine/control"
	"countersign/store"
	"countersign/store/refusal"
)

const (
	maxBodyBytes = 256 << 10
	maxKeyBytes  = 200
	// maxWaiting leaves half of the listener's connections to everything else.
	maxWaiting = 128
)

// Handler serves the routes under /api/v1/.
func Handler(db *store.DB, c *control.Control) http.Handler {
	mux := http.NewServeMux()
	waiting := make(chan struct{}, maxWaiting)
	for pattern, handle := range map[string]func(*request) (int, any, error){
		"POST /api/v1/asks":                (*request).createAsk,
		"GET /api/v1/asks/{id}":            (*request).readAsk,
		"DELETE /api/v1/asks/{id}":         (*request).withdrawAsk,
		"POST /api/v1/tasks":               (*request).createTask,
		"GET /api/v1/tasks":                (*request).listTasks,
		"GET /api/v1/tasks/{id}":           (*request).readTask,
		"DELETE /api/v1/tasks/{id}":        (*request).cancelTask,
		"POST /api/v1/tasks/{id}/comments": (*request).commentOnTask,
		"/api/": func(*request) (int, any, error) {
			return 0, nil, problem{http.StatusNotFound, "there is no such route or method; the API has /api/v1/asks and /api/v1/tasks, and a token cannot decide"}
		},
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
			(&request{Request: r, db: db, control: c, waiting: waiting}).serve(w, handle)
		})
	}
	return mux
}

type request struct {
	*http.Request
	db      *store.DB
	control *control.Control
	token   Token
	// waiting has an element for each request that waits for an answer.
	waiting chan struct{}
}

// A problem is a refusal with a status of its own.
type problem struct {
	status int
	text   string
}

func (p problem) Error() string { return p.text }

func (r *request) serve(w http.ResponseWriter, handle func(*request) (int, any, error)) {
	token, valid, err := Bearer(r.db, r.Request)
	if err != nil {
		r.fail(w, err)
		return
	}
	if !valid {
		w.Header().Set("WWW-Authenticate", "Bearer")
		r.fail(w, problem{http.StatusUnauthorized, "send a valid token as Authorization: Bearer TOKEN; `countersign token create NAME` makes one"})
		return
	}
	r.token = token
	status, body, err := handle(r)
	if err != nil {
		r.fail(w, err)
		return
	}
	answer(w, status, body)
}

// fail answers with a refusal's own text. The cause of any other error goes only to the log.
func (r *request) fail(w http.ResponseWriter, err error) {
	p := problem{http.StatusBadRequest, err.Error()}
	if !errors.As(err, &p) && !refusal.Is(err) {
		slog.Error("an API request failed", "path", r.URL.Path, "error", err)
		p = problem{http.StatusInternalServerError, "the request failed, and the service's log has the cause; repeat it with the same Idempotency-Key"}
	}
	Refuse(w, p.status, r.db.Secrets.Scrub(p.text))
}

// mask covers the texts that were stored before they became a secret. Field names, ids and states
// are left alone, as a program depends on them whatever a secret's value is.
func (r *request) mask(texts ...*string) {
	for _, text := range texts {
		*text = r.db.Secrets.Scrub(*text)
	}
}

// Refuse answers with an error in the API's form.
func Refuse(w http.ResponseWriter, status int, why string) {
	answer(w, status, map[string]string{"error": why})
}

func answer(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	if err := json.NewEncoder(w).Encode(body); err != nil {
		slog.Debug("an API answer was not written", "error", err)
	}
}

// create decodes the body into args and calls build, unless the same request has been
// made with the same key before. It returns the id of what was made, and 201 or 200.
func (r *request) create(args any, build func(*store.Tx) (string, error)) (id string, status int, err error) {
	if err := r.decode(args); err != nil {
		return "", 0, err
	}
	key := r.Header.Get("Idempotency-Key")
	if len(key) > maxKeyBytes {
		return "", 0, refusal.Errorf("Idempotency-Key is over %d bytes", maxKeyBytes)
	}
	if key != "" {
		key = hex.EncodeToString(digest(key))
	}
	canonical, err := json.Marshal(args)
	if err != nil {
		return "", 0, err
	}
	sum := digest(r.URL.Path + string(canonical))
	err = r.db.Write(r.Context(), func(tx *store.Tx) error {
		var earlier []byte
		_, repeated, err := store.Maybe(tx, func(*struct{}) []any { return []any{&id, &earlier} },
			`SELECT resource, digest FROM api_requests WHERE token = ? AND key = ?`, r.token.id, key)
		switch {
		case err != nil:
			return err
		case repeated && !bytes.Equal(earlier, sum):
			return problem{http.StatusConflict, "this Idempotency-Key was used for a different request; use a new key"}
		case repeated:
			status = http.StatusOK
			return nil
		}
		if id, err = build(tx); err != nil {
			return err
		}
		status = http.StatusCreated
		return tx.Exec(`INSERT INTO api_requests (token, key, digest, resource) VALUES (?, nullif(?, ''), ?, ?)`, r.token.id, key, sum, id)
	})
	return id, status, err
}

func (r *request) decode(args any) error {
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	err := decoder.Decode(args)
	if err == nil {
		if _, err = decoder.Token(); errors.Is(err, io.EOF) {
			return nil
		}
	}
	if errors.As(err, new(*http.MaxBytesError)) {
		return problem{http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over %d KiB", maxBodyBytes>>10)}
	}
	return refusal.Errorf("the body must be one JSON object with the route's fields: %v", cmp.Or(err, errors.New("there is more after it")))
}

// own returns id if it has the prefix and this token made it. Otherwise the error is a 404.
func (r *request) own(prefix, id string) (string, error) {
	made, err := store.Value[bool](r.db, `SELECT EXISTS (SELECT 1 FROM api_requests WHERE token = ? AND resource = ?)`, r.token.id, id)
	if err == nil && (!made || !strings.HasPrefix(id, prefix)) {
		err = problem{http.StatusNotFound, "this token has made nothing with that id"}
	}
	return id, err
}

// commentPrefix starts the ids under which a task's comments are recorded.
func commentPrefix(task string) string { return "c/" + task + "/" }

// Forget deletes the records of the requests that made a task or an ask, or commented on it. It is called when that is deleted.
func Forget(tx *store.Tx, id string) error {
	return tx.Exec(`DELETE FROM api_requests WHERE resource = ?1 OR resource BETWEEN ?2 AND ?2 || '~'`, id, commentPrefix(id))
}

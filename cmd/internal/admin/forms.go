package admin

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/hex"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"countersign/engine/module/page"
	"countersign/store"
	"countersign/store/refusal"
	"countersign/store/text"
)

// newFormToken returns what proves that a form came from one of our pages in this session. Each token has
// a new id, which tells a form that is sent twice from the same words sent again on purpose.
func (v *visitor) newFormToken() string { return v.formToken(rand.Text()) }

func (v *visitor) formToken(id string) string {
	return id + "_" + hex.EncodeToString(digest("form "+v.session+" "+id))
}

func (v *visitor) owns(token string) bool {
	id, _, _ := strings.Cut(token, "_")
	return subtle.ConstantTimeCompare([]byte(token), []byte(v.formToken(id))) == 1
}

// A post is a form that has been sent.
type post struct {
	*visit
	page.Form
	// signedOut means that no page follows in this session.
	signedOut bool
	// id identifies the submission: it is the same when one page's form is sent again with the same fields.
	id []byte
	// recorded means that id has been stored.
	recorded bool
}

// A receipt is the outcome of a session's last change, kept in case its form is sent again.
type receipt struct {
	id         []byte
	next, done string
}

// serve makes the change and says what came of it. After a refusal the form keeps what was typed.
func (p *post) serve(w http.ResponseWriter, change func(*post) (string, error)) {
	p.Body = http.MaxBytesReader(w, p.Body, maxFormBytes)
	if err := p.ParseForm(); errors.As(err, new(*http.MaxBytesError)) {
		http.Error(w, "The form is too large. Go back and send less.", http.StatusRequestEntityTooLarge)
		return
	} else if err != nil {
		http.Error(w, "The form is malformed. Reload the page and send it again.", http.StatusBadRequest)
		return
	}
	p.Form = page.Form{Values: p.PostForm, Write: p.write}
	if !p.by.owns(p.Field("token")) {
		http.Error(w, "The form is from another session. Reload the page and send it again.", http.StatusForbidden)
		return
	}
	p.Next = "/"
	if from, err := url.Parse(p.Referer()); err == nil && strings.HasPrefix(from.RequestURI(), p.by.root+"/") {
		p.Next = strings.TrimPrefix(from.RequestURI(), p.by.root)
	}
	from := p.Next
	// A second click makes the browser drop the first request, which must not stop it halfway.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(p.Context()), writeTimeout)
	defer cancel()
	p.Request = p.WithContext(ctx)

	done, err := p.once(change)
	n := &note{Done: done}
	if refusal.Is(err) {
		p.PostForm.Del("value") // a secret never goes back to a browser
		n, p.Next = &note{Problem: text.Sentence(p.DB.Secrets.Scrub(err.Error())), typed: p.PostForm}, from
	} else if err != nil {
		p.server.fail(w, p.Request, p.by, err)
		return
	}
	p.answer(w, n, p.Next != from || p.signedOut)
}

// A reply tells the page's script what came of a form.
type reply struct {
	Done    string `json:"done"`
	Problem string `json:"problem"`
	// Token is the form's next one. Next is set if the browser is to load another page, which then has the note.
	Token string `json:"token"`
	Next  string `json:"next"`
}

// answer has the next page show the note. The page's script gets it at once, unless it has to leave its page too.
func (p *post) answer(w http.ResponseWriter, n *note, leaves bool) {
	switch {
	case p.signedOut:
		p.server.notes.Delete(p.by.session)
		p.server.receipts.Delete(p.by.session)
		p.server.setCookie(w, p.Request, p.by.root, "", -1)
	case leaves || !isScripted(p.Request):
		p.server.notes.Store(p.by.session, n)
	}
	if !isScripted(p.Request) {
		http.Redirect(w, p.Request, p.by.root+p.Next, http.StatusSeeOther)
		return
	}
	r := reply{Done: p.DB.Secrets.Scrub(n.Done), Problem: n.Problem, Token: p.by.newFormToken()}
	if leaves {
		r.Next = p.by.root + p.Next
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(r) // the browser may have gone
}

// once makes the change, unless this very form has made it before.
func (p *post) once(change func(*post) (string, error)) (string, error) {
	p.server.oneForm.Lock()
	defer p.server.oneForm.Unlock()
	// The session is part of it, so that a secret in a form cannot be guessed from the database.
	p.id = digest("sent " + p.by.session + " " + p.URL.Path + "?" + p.PostForm.Encode())
	repeated, err := store.Value[bool](p.DB, `SELECT EXISTS (SELECT 1 FROM admin_passes WHERE digest = ?)`, p.id)
	if err != nil {
		return "", err
	}
	if repeated {
		return p.repeat(), nil
	}
	done, err := change(p)
	if err != nil {
		return "", err
	}
	if !p.recorded { // the change had a transaction of its own, as the vault's have
		if err := p.Write(func(*store.Tx) error { return nil }); err != nil {
			return "", err
		}
	}
	p.server.receipts.Store(p.by.session, receipt{p.id, p.Next, done})
	return done, nil
}

// repeat returns the answer that the form got the first time, if that is still known.
func (p *post) repeat() string {
	const countedOnce = "The form was sent twice, and counted once."
	stored, _ := p.server.receipts.Load(p.by.session)
	last, _ := stored.(receipt)
	if !bytes.Equal(last.id, p.id) {
		return countedOnce
	}
	p.Next = last.next
	return last.done + " " + countedOnce
}

// writeAndSay is [page.Form.Write] for a change that returns the sentence for the next page.
func (p *post) writeAndSay(change func(*store.Tx) (string, error)) (done string, err error) {
	err = p.Write(func(tx *store.Tx) (err error) {
		done, err = change(tx)
		return err
	})
	return done, err
}

// write is [page.Form.Write].
func (p *post) write(change func(*store.Tx) error) error {
	return p.DB.Write(p.Context(), func(tx *store.Tx) error {
		if err := change(tx); err != nil {
			return err
		}
		tx.AfterCommit(func() { p.recorded = true })
		return tx.Exec(`INSERT OR IGNORE INTO admin_passes VALUES (?, 'form', ?, ?)`, p.id, p.by.Person.Name, tx.Now.Add(sessionLifetime))
	})
}

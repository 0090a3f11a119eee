package rocketchat

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"net/url"
	"path"
	"strings"
	"unicode"

	"countersign/channel"
)

const maxRedirects = 5

func (a *adapter) SendFile(ctx context.Context, to channel.Place, f channel.File) (channel.Ref, error) {
	rid, err := a.destination(ctx, to)
	if err != nil {
		return channel.Ref{}, err
	}
	id, err := a.upload(ctx, rid, f)
	if is(err, refused) || is(err, notFound) {
		err = a.api.fail(fileRefused, faultOf(err).detail)
	}
	if err != nil {
		return channel.Ref{}, a.explain(ctx, beforePosting(err), rid, channel.Place{Direct: to.Direct})
	}
	confirm := map[string]string{"msg": ""}
	if to.Thread != "" {
		confirm["tmid"] = to.Thread
	}
	var answer struct{ Message message }
	err = a.api.post(ctx, "rooms.mediaConfirm/"+url.PathEscape(rid)+"/"+url.PathEscape(id), confirm, &answer)
	if err == nil {
		return a.posted(answer.Message, rid)
	}
	// The message has no id of ours to look up, so a vague refusal leaves it unknown.
	if err = a.explain(ctx, err, rid, to); faultOf(err).vague {
		err = a.api.fail(cut, faultOf(err).detail)
	}
	return channel.Ref{}, err
}

// upload stores the file, which stays invisible until it is confirmed.
func (a *adapter) upload(ctx context.Context, rid string, f channel.File) (string, error) {
	name := cmp.Or(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return '_'
		}
		return r
	}, f.Name), "file")
	kind, _, _ := strings.Cut(cmp.Or(mime.TypeByExtension(path.Ext(name)), http.DetectContentType(f.Data)), ";")

	var body bytes.Buffer // writes to it cannot fail
	form := multipart.NewWriter(&body)
	part, _ := form.CreatePart(textproto.MIMEHeader{
		"Content-Disposition": {multipart.FileContentDisposition("file", name)},
		"Content-Type":        {kind},
	})
	_, _ = part.Write(f.Data)
	_ = form.Close()

	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	var answer struct{ File upload }
	err := a.api.call(ctx, a.api.posts, http.MethodPost, "rooms.media/"+url.PathEscape(rid), form.FormDataContentType(), &body, &answer)
	if err == nil && answer.File.ID == "" {
		return "", a.api.fail(cut, "the answer lacks the file's id")
	}
	return answer.File.ID, err
}

// Download builds the address from the file's id, as senders control a message's links.
func (a *adapter) Download(ctx context.Context, file channel.Attachment) (io.ReadCloser, error) {
	req, err := a.api.request(ctx, http.MethodGet, "/file-upload/"+segment(file.ID)+"/"+segment(file.Name), nil)
	if err != nil {
		return nil, err
	}
	via := &http.Client{Transport: a.api.reads.Transport, CheckRedirect: dropTokenOffSite, Timeout: transferTimeout}
	resp, err := a.api.roundTrip(via, req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode == http.StatusOK {
		return resp.Body, nil
	}
	defer resp.Body.Close()
	if resp.StatusCode >= 500 || resp.StatusCode == http.StatusTooManyRequests {
		return nil, a.api.refusal(resp)
	}
	return nil, a.api.fail(fileRefused, "HTTP "+resp.Status)
}

// segment makes s one path segment, also for a proxy that decodes paths and resolves "..".
func segment(s string) string {
	if strings.Trim(s, ".") == "" {
		return "file"
	}
	return url.PathEscape(strings.NewReplacer("/", "_", `\`, "_").Replace(s))
}

// dropTokenOffSite lets a download move on to object storage, but without the credentials.
func dropTokenOffSite(req *http.Request, via []*http.Request) error {
	if len(via) > maxRedirects {
		return errors.New("too many redirects")
	}
	home := via[0].URL
	for _, hop := range append([]*http.Request{req}, via...) {
		if hop.URL.Scheme != home.Scheme || hop.URL.Host != home.Host {
			req.Header.Del("X-Auth-Token")
			req.Header.Del("X-User-Id")
			req.Header.Del("Referer")
		}
	}
	return nil
}

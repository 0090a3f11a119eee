package webhooks

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

// clockTolerance is how far a signed time may be from ours. It is what Standard Webhooks recommends.
const clockTolerance = 5 * time.Minute

var (
	errNoProof    = errors.New("it has no token or signature")
	errWrongProof = errors.New("its token or signature is wrong")
	errStaleProof = errors.New("the time in its signature is more than 5 minutes from this machine's")
	errBadSecret  = errors.New("the webhook's secret is no Standard Webhooks key, which is whsec_ and base64")
)

// A verifier checks one way in which a sender proves that it knows the secret. It returns
// errNoProof if the request does not try that way.
type verifier func(r *http.Request, body []byte, secret string) error

// verify accepts a request that passes any of the verifiers. A proxy may have added a header that fails another.
func verify(r *http.Request, body []byte, secret string, verifiers []verifier) error {
	refusal := errNoProof
	for _, each := range verifiers {
		switch err := each(r, body, secret); {
		case err == nil:
			return nil
		case errors.Is(refusal, errNoProof):
			refusal = err
		}
	}
	return refusal
}

// compare takes the same time wherever the two differ, and whatever their lengths.
func compare(given, wanted string) error {
	a, b := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(wanted))
	switch {
	case given == "":
		return errNoProof
	case !hmac.Equal(a[:], b[:]):
		return errWrongProof
	}
	return nil
}

func sign(secret, prefix string, body []byte) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(prefix))
	mac.Write(body)
	return hex.EncodeToString(mac.Sum(nil))
}

// bearerToken also takes the secret as the password of basic authentication, which is all that some senders offer.
func bearerToken(r *http.Request, _ []byte, secret string) error {
	if _, password, isBasic := r.BasicAuth(); isBasic {
		return compare(password, secret)
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return errNoProof
	}
	return compare(strings.TrimSpace(token), secret)
}

func gitlabToken(r *http.Request, _ []byte, secret string) error {
	return compare(r.Header.Get("X-Gitlab-Token"), secret)
}

func hubSignature(r *http.Request, body []byte, secret string) error {
	return compare(strings.TrimPrefix(r.Header.Get("X-Hub-Signature-256"), "sha256="), sign(secret, "", body))
}

func giteaSignature(r *http.Request, body []byte, secret string) error {
	return compare(r.Header.Get("X-Gitea-Signature"), sign(secret, "", body))
}

// grafanaSignature covers a timestamp if the contact point is set to send one. Grafana has no default name for that header.
func grafanaSignature(r *http.Request, body []byte, secret string) error {
	signature, stamp := r.Header.Get("X-Grafana-Alerting-Signature"), r.Header.Get("X-Grafana-Alerting-Timestamp")
	if stamp == "" {
		return compare(signature, sign(secret, "", body))
	}
	if err := compare(signature, sign(secret, stamp+":", body)); err != nil {
		return err
	}
	if seconds, err := strconv.ParseInt(stamp, 10, 64); err != nil || time.Since(time.Unix(seconds, 0)).Abs() > clockTolerance {
		return errStaleProof
	}
	return nil
}

func standardSignature(r *http.Request, body []byte, secret string) error {
	if r.Header.Get(standardwebhooks.HeaderWebhookSignature) == "" {
		return errNoProof
	}
	key, err := standardwebhooks.NewWebhook(secret)
	if err != nil {
		return errBadSecret
	}
	switch {
	case key.VerifyIgnoringTimestamp(body, r.Header) != nil:
		return errWrongProof
	case key.Verify(body, r.Header) != nil:
		return errStaleProof
	}
	return nil
}

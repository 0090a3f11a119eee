package config

import "net/url"

// passwordIn returns the password of a credential that is a URL, or "". It is masked on its own, as
// a server or a row may give it away without the rest.
func passwordIn(credential string) string {
	u, err := url.Parse(credential)
	if err != nil {
		return ""
	}
	password, _ := u.User.Password()
	return password
}
